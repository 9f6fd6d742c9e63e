//! Sending an invalidation, in the form that its receiver can take.

use std::mem;

use levee_common::resp::{Protocol, Reply};

use crate::client::Mode;
use crate::{ClientId, Engine};

/// The starts of the two forms, which lack only the keys.
const AS_PUSH: &[u8] = b"*2\r\n$10\r\ninvalidate\r\n";
const AS_MESSAGE: &[u8] = b"*3\r\n$7\r\nmessage\r\n$20\r\n__redis__:invalidate\r\n";

#[derive(Clone, Copy)]
pub(super) enum Stale<'a> {
    Key(&'a [u8]),
    /// An encoded array of keys.
    Keys(&'a [u8]),
    Everything,
}

impl Engine {
    /// Does nothing if the client is not tracking.
    pub(super) fn send_invalidation(&mut self, client: ClientId, stale: Stale<'_>) {
        let Some(tracker) = &mut self.tracking.trackers[client.0] else { return };
        let receiver = match tracker.redirect {
            None => client,
            Some(serial) => match self.clients.find(serial) {
                Some(receiver) if !self.clients[receiver].mode.contains(Mode::CLOSING) => receiver,
                _ => {
                    tracker.is_redirect_broken = true;
                    if self.clients[client].reply.is_resp3() {
                        let notice = format!("*2\r\n$21\r\ntracking-redir-broken\r\n:{}\r\n", serial.0);
                        self.clients.push(client, notice.as_bytes());
                    }
                    return;
                }
            },
        };
        let protocol = self.clients[receiver].reply.protocol;
        let is_listening =
            tracker.redirect.is_some() && self.clients[receiver].mode.contains(Mode::SUBSCRIBED);
        let start = match protocol {
            Protocol::Resp3 => AS_PUSH,
            Protocol::Resp2 if is_listening => AS_MESSAGE,
            // RESP2 has no way to mix pushes with replies.
            Protocol::Resp2 => return,
        };
        let mut frame = Reply { bytes: mem::take(&mut self.tracking.frame), protocol };
        frame.bytes.extend_from_slice(start);
        match stale {
            Stale::Key(key) => frame.bulks([key]),
            Stale::Keys(array) => frame.bytes.extend_from_slice(array),
            Stale::Everything => frame.null(),
        }
        self.clients.push(receiver, &frame.bytes);
        frame.bytes.clear();
        frame.bytes.shrink_to(64 << 10);
        self.tracking.frame = frame.bytes;
    }
}
