//! Sending an invalidation, in the form that its receiver can take.

use std::mem;

use levee_common::clients::start_invalidation;
use levee_common::resp::{Protocol, Reply};

use crate::client::{Client, Mode, Serial};
use crate::{ClientId, Engine};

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
            Some(serial) => match self.clients.find(Serial(serial)) {
                Some(receiver) if !self.clients[receiver].mode.contains(Mode::CLOSING) => receiver,
                _ => {
                    let notice = tracker.break_redirect();
                    if self.clients[client].reply.is_resp3() {
                        self.clients.push(client, notice.as_bytes());
                    }
                    return;
                }
            },
        };
        let Client { mode, reply, .. } = &self.clients[receiver];
        let protocol = if mode.contains(Mode::ROUTED) { Protocol::Resp3 } else { reply.protocol };
        // RESP2 has no way to mix pushes with replies.
        if protocol == Protocol::Resp2 && !(tracker.redirect.is_some() && mode.contains(Mode::SUBSCRIBED)) {
            return;
        }
        let mut frame = Reply { bytes: mem::take(&mut self.tracking.frame), ..Reply::new(protocol) };
        start_invalidation(&mut frame);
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
