//! Output that a client did not ask for. Back-pressure cannot slow it, so it has limits instead.

use levee_common::clients::limits::Overrun;

use super::{Clients, Mode};
use crate::ClientId;

impl Clients {
    /// Sends an array, which RESP3 clients get as a push. A client that is too far behind is disconnected.
    #[inline]
    pub fn push(&mut self, id: ClientId, array: &[u8]) {
        let limit = self.budget.limits.output.pubsub;
        let client = self.attend(id);
        client.unsent_pushes += array.len();
        if client.mode.contains(Mode::CLOSING) {
            return;
        }
        if limit.forbids(client.unsent_pushes) {
            return self.cut_off(id, Overrun::Output);
        }
        if !self.afford(id, array.len()) {
            return;
        }
        let client = &mut self[id];
        let start = client.reply.bytes.len();
        client.reply.bytes.extend_from_slice(array);
        if client.reply.is_resp3() || client.mode.contains(Mode::ROUTED) {
            client.reply.bytes[start] = b'>';
        }
    }
}
