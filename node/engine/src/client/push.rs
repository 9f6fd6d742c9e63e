//! Output that a client did not ask for. Back-pressure cannot slow it, so it has limits instead.

use std::collections::BTreeMap;
use std::mem;

use super::{Clients, Mode, Serial};
use crate::config::OutputLimit;
use crate::{ClientId, UnixMillis};

#[derive(Debug, Default)]
pub struct Pushes {
    pub limit: OutputLimit,
    pub disconnections: u64,
    /// The subscribers that are past the soft limit, and since when.
    behind: BTreeMap<Serial, UnixMillis>,
}

impl Clients {
    /// Sends an array, which RESP3 clients get as a push. A client that is too far behind is disconnected.
    #[inline]
    pub fn push(&mut self, id: ClientId, array: &[u8]) {
        let limit = self.pushes.limit.hard;
        let client = self.attend(id);
        client.unsent_pushes += array.len();
        if client.mode.contains(Mode::CLOSING) || (client.unsent_pushes > limit && limit != 0) {
            return self.cut_off(id);
        }
        let start = client.reply.bytes.len();
        client.reply.bytes.extend_from_slice(array);
        if client.reply.is_resp3() || client.mode.contains(Mode::ROUTED) {
            client.reply.bytes[start] = b'>';
        }
    }

    pub fn cut_off_slow_subscribers(&mut self, now: UnixMillis) {
        let (OutputLimit { soft, seconds, .. }, before) =
            (self.pushes.limit, mem::take(&mut self.pushes.behind));
        let behind = self.iter().filter(|(_, client)| {
            client.mode.contains(Mode::SUBSCRIBED) && client.unsent_pushes > soft && soft != 0
        });
        for (id, serial) in behind.map(|(id, client)| (id, client.serial)).collect::<Vec<_>>() {
            let since = before.get(&serial).copied().unwrap_or(now);
            self.pushes.behind.insert(serial, since);
            if now.seconds_since(since) > seconds {
                self.cut_off(id);
            }
        }
    }

    /// The client stays on its lists, which may be in use, until the node has closed its connection.
    #[cold]
    fn cut_off(&mut self, id: ClientId) {
        if !self[id].mode.contains(Mode::CLOSING) {
            self.attend(id).mode.insert(Mode::CLOSING | Mode::KILLED);
            self.pushes.disconnections += 1;
        }
    }
}
