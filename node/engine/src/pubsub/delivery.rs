//! Handing a message to this node's subscribers. It is encoded once, and copied to each.

use levee_common::glob;
use levee_common::resp::Reply;

use super::PubSub;
use crate::ClientId;
use crate::client::Clients;
use crate::structures::Rosters;

/// One huge message should not leave its buffer behind.
const KEPT_FRAME_BYTES: usize = 64 << 10;

impl PubSub {
    /// Returns how many subscriptions the message reached.
    #[inline]
    pub(crate) fn deliver(&mut self, clients: &mut Clients, channel: &[u8], message: &[u8]) -> usize {
        let frame = &mut self.frame;
        let mut reached = send_to_roster(&self.channels, clients, frame, [b"message", channel, message]);
        if self.patterns.is_empty() {
            return reached;
        }
        for (pattern, subscribers) in self.patterns.candidates(channel) {
            if glob::matches(pattern, channel) {
                send(subscribers.iter().copied(), clients, frame, &[b"pmessage", pattern, channel, message]);
                reached += subscribers.len();
            }
        }
        reached
    }

    pub(crate) fn deliver_in_shard(
        &mut self,
        clients: &mut Clients,
        channel: &[u8],
        message: &[u8],
    ) -> usize {
        send_to_roster(&self.shard_channels, clients, &mut self.frame, [b"smessage", channel, message])
    }
}

#[inline]
fn send_to_roster(rosters: &Rosters, clients: &mut Clients, frame: &mut Reply, words: [&[u8]; 3]) -> usize {
    let [_, channel, _] = words;
    let Some(roster) = rosters.get(channel) else { return 0 };
    send(roster.seats().map(|seat| ClientId(seat.client as usize)), clients, frame, &words);
    roster.seats().len()
}

#[inline]
fn send(
    subscribers: impl Iterator<Item = ClientId>,
    clients: &mut Clients,
    frame: &mut Reply,
    words: &[&[u8]],
) {
    frame.bulks(words);
    subscribers.for_each(|subscriber| clients.push(subscriber, &frame.bytes));
    frame.bytes.clear();
    frame.bytes.shrink_to(KEPT_FRAME_BYTES);
}
