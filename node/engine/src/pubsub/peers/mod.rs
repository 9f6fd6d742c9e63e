//! Pub/sub between the members of a cluster, free of sockets: the node carries each link's bytes.
//!
//! Every member opens a link to every other. It sends the channels and patterns that its clients listen to,
//! and gets back the messages that match them. All that is known about a link goes with it, so a new one
//! starts from a full list, and nothing is ever sent twice.

mod audience;
mod deferred;
mod hold;
mod record;
mod source;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use levee_common::topology::{MemberId, Topology};

use self::audience::Audience;
use self::deferred::Deferred;
use self::hold::Holds;
pub use self::record::BrokenLink;
use self::record::{Reader, Record};
use self::source::Source;
use super::Topic;
use crate::{Engine, UnixMillis};

/// The most bytes that wait in the engine for one link.
const MAX_QUEUED: usize = 32 << 20;

/// One of the two links between this member and another, named for what the other is to this one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Link {
    /// Opened by this member, to get that one's messages.
    Source(MemberId),
    /// Opened by that member, to get this one's messages.
    Audience(MemberId),
}

/// Counts the names that have gained a first subscriber, so that a peer can say how many it knows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Revision(u64);

#[derive(Clone, Copy, Debug, Default)]
pub struct PeerStats {
    pub sent: u64,
    pub received: u64,
    /// Not sent, because the member's queue was full.
    pub dropped: u64,
}

#[derive(Default)]
pub struct Peers {
    sources: BTreeMap<MemberId, Source>,
    audiences: BTreeMap<MemberId, Audience>,
    readers: BTreeMap<Link, Reader>,
    revision: Revision,
    holds: Holds,
    deferred: Deferred,
    has_output: bool,
    pub stats: PeerStats,
}

impl Peers {
    /// Queues a message for each member that wants it.
    #[inline]
    fn offer(&mut self, channel: &[u8], message: &[u8]) {
        for audience in self.audiences.values_mut() {
            self.has_output |= audience.offer(channel, message, &mut self.stats);
        }
    }

    /// Like [`offer`](Self::offer), but in turn after any message that waits for the log.
    #[inline]
    pub fn forward(&mut self, channel: &[u8], message: &[u8]) {
        if self.deferred.is_empty() { self.offer(channel, message) } else { self.defer(channel, message) }
    }

    pub(super) fn announce(&mut self, topic: Topic, name: &[u8], is_wanted: bool) {
        self.revision.0 += u64::from(is_wanted);
        for source in self.sources.values_mut() {
            source.queue(Record::Interest { topic, name, is_wanted });
            self.has_output = true;
        }
    }

    pub fn retire_backlogs(&mut self, now: UnixMillis) {
        self.audiences.values_mut().for_each(|audience| audience.retire_backlog(now));
    }

    /// How many members this one gets messages from.
    pub fn linked_sources(&self) -> usize {
        self.sources.values().filter(|source| source.is_linked()).count()
    }
}

impl Engine {
    pub(crate) fn meet_members(&mut self, me: MemberId, topology: &Topology) {
        let peers = &mut self.pubsub.peers;
        peers.sources.retain(|id, _| topology.members.contains_key(id));
        peers.audiences.retain(|id, _| topology.members.contains_key(id));
        for &id in topology.members.keys().filter(|&&id| id != me) {
            peers.sources.entry(id).or_insert_with(Source::expected);
            peers.audiences.entry(id).or_insert_with(|| Audience::expected(self.store.now()));
        }
        self.release_subscribers();
    }

    /// Starts a link afresh, in place of any earlier one.
    pub fn link_opened(&mut self, link: Link) {
        let peers = &mut self.pubsub.peers;
        peers.readers.insert(link, Reader::default());
        match link {
            Link::Source(id) => peers.sources.get_mut(&id).map(Source::open),
            Link::Audience(id) => peers.audiences.get_mut(&id).map(Audience::reset),
        };
        peers.has_output = true;
    }

    /// Notes that a link has ended, or could not be opened.
    pub fn link_closed(&mut self, link: Link) {
        let peers = &mut self.pubsub.peers;
        peers.readers.remove(&link);
        match link {
            Link::Source(id) => peers.sources.get_mut(&id).map(Source::close),
            Link::Audience(id) => peers.audiences.get_mut(&id).map(Audience::reset),
        };
        self.release_subscribers();
    }

    /// Takes the next bytes that a link has brought. After an error the node must close it.
    pub fn link_received(&mut self, link: Link, bytes: &[u8]) -> Result<(), BrokenLink> {
        let mut reader = self.pubsub.peers.readers.remove(&link).ok_or(BrokenLink::Unknown)?;
        reader.read(bytes, |record| self.apply_record(link, record))?;
        self.pubsub.peers.readers.insert(link, reader);
        self.release_subscribers();
        Ok(())
    }

    fn apply_record(&mut self, link: Link, record: Record<'_>) -> Result<(), BrokenLink> {
        let peers = &mut self.pubsub.peers;
        match (link, record) {
            (Link::Source(_), Record::Message { channel, message }) => {
                peers.stats.received += 1;
                self.pubsub.deliver(&mut self.clients, channel, message);
            }
            (Link::Source(id), Record::Revision(revision)) => {
                peers.sources.get_mut(&id).ok_or(BrokenLink::Unknown)?.acknowledge(revision);
            }
            (Link::Audience(id), Record::Interest { topic, name, is_wanted }) => {
                peers.audiences.get_mut(&id).ok_or(BrokenLink::Unknown)?.note(topic, name, is_wanted);
            }
            (Link::Audience(id), Record::Revision(revision)) => {
                peers.audiences.get_mut(&id).ok_or(BrokenLink::Unknown)?.reach(revision, &mut peers.stats);
                peers.has_output = true;
            }
            _ => return Err(BrokenLink::Malformed),
        }
        Ok(())
    }

    /// Whether some link has gained output since [`begin_link_output`](Self::begin_link_output).
    #[inline]
    pub fn has_link_output(&self) -> bool {
        self.pubsub.peers.has_output
    }

    /// Starts a round of [`take_link_output`](Self::take_link_output), over the links that have room.
    pub fn begin_link_output(&mut self) {
        let peers = &mut self.pubsub.peers;
        peers.has_output = false;
        peers.holds.close_round();
    }

    /// The bytes to send on a link, if any. After an error the node must close it.
    pub fn take_link_output(&mut self, link: Link) -> Result<Vec<u8>, BrokenLink> {
        let (pubsub, unknown) = (&mut self.pubsub, BrokenLink::Unknown);
        match link {
            Link::Audience(id) => Ok(pubsub.peers.audiences.get_mut(&id).ok_or(unknown)?.take_output()),
            Link::Source(id) => {
                let source = pubsub.peers.sources.get_mut(&id).ok_or(unknown)?;
                let output = source.take_output(&pubsub.channels, &pubsub.patterns, pubsub.peers.revision);
                pubsub.peers.has_output |= source.is_listing();
                output
            }
        }
    }
}
