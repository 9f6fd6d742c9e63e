//! Output that a client did not ask for. Back-pressure cannot slow it, so it has limits instead.

use levee_common::clients::limits::Overrun;

use super::{Client, Clients, Mode};
use crate::ClientId;

impl Clients {
    /// Sends an array, which RESP3 clients get as a push. A client that is too far behind is disconnected.
    #[inline]
    pub fn push(&mut self, id: ClientId, array: &[u8]) {
        if let Some(client) = self.admit_push(id, array.len()) {
            let start = client.reply.bytes.len();
            client.reply.bytes.extend_from_slice(array);
            if client.reply.is_resp3() || client.mode.contains(Mode::ROUTED) {
                client.reply.bytes[start] = b'>';
            }
        }
    }

    /// The same, for what looks alike in both protocols.
    pub fn push_verbatim(&mut self, id: ClientId, frame: &[u8]) {
        if let Some(client) = self.admit_push(id, frame.len()) {
            client.reply.bytes.extend_from_slice(frame);
        }
    }

    #[inline]
    fn admit_push(&mut self, id: ClientId, size: usize) -> Option<&mut Client> {
        let limit = self.budget.limits.output.pubsub;
        let client = self.attend(id);
        client.unsent_pushes += size;
        if client.mode.contains(Mode::CLOSING) {
            return None;
        }
        if limit.forbids(client.unsent_pushes) {
            self.cut_off(id, Overrun::Output);
            return None;
        }
        self.afford(id, size).then(|| &mut self[id])
    }
}
