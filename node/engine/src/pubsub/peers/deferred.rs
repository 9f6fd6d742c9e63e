//! Messages from transactions and scripts, which other members must not hear before the writes beside them are safe.

use std::collections::VecDeque;

use super::{MAX_QUEUED, Peers};
use crate::Engine;
use crate::log::LogOffset;

#[derive(Default)]
pub(super) struct Deferred {
    messages: VecDeque<Message>,
    bytes: usize,
}

struct Message {
    /// Not known until its transaction or script has ended.
    awaited: Option<LogOffset>,
    channel: Box<[u8]>,
    text: Box<[u8]>,
}

impl Message {
    fn size(&self) -> usize {
        size_of::<Self>() + self.channel.len() + self.text.len()
    }
}

impl Deferred {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }
}

impl Peers {
    pub fn defer(&mut self, channel: &[u8], text: &[u8]) {
        if self.deferred.bytes >= MAX_QUEUED {
            self.stats.dropped += 1;
        } else if !self.audiences.is_empty() {
            let message = Message { awaited: None, channel: channel.into(), text: text.into() };
            self.deferred.bytes += message.size();
            self.deferred.messages.push_back(message);
        }
    }
}

impl Engine {
    /// Passes on the messages whose part of the log has settled. Call it between commands.
    #[inline]
    pub fn release_messages(&mut self) {
        let (head, settled, peers) =
            (self.store.changes.effects.head(), self.settled(), &mut self.pubsub.peers);
        let newest = peers.deferred.messages.iter_mut().rev().take_while(|message| message.awaited.is_none());
        newest.for_each(|message| message.awaited = Some(head));
        while let Some(message) =
            peers.deferred.messages.pop_front_if(|message| message.awaited <= Some(settled))
        {
            peers.deferred.bytes -= message.size();
            peers.offer(&message.channel, &message.text);
        }
    }

    /// Drops the messages that wait for a log which may never settle.
    pub fn drop_messages(&mut self) {
        let peers = &mut self.pubsub.peers;
        peers.stats.dropped += std::mem::take(&mut peers.deferred).messages.len() as u64;
    }
}
