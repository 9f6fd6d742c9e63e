//! Another member as an audience: what its clients listen to, and the messages on their way there.

use std::mem;

use levee_common::glob;

use super::record::{Reader, Record};
use super::{MAX_QUEUED, PeerStats, Revision};
use crate::UnixMillis;
use crate::pubsub::Topic;
use crate::structures::{PrefixMap, Rosters, Seat};

/// Several times the longest pause between a member's attempts to open its link.
const BACKLOG_MILLIS: i64 = 2000;
const MAX_BACKLOG: usize = 1 << 20;
/// The member counts as one listener, however many it stands for.
const MEMBER: Seat = Seat { client: 0, stamp: 0 };

pub(super) struct Audience {
    channels: Rosters,
    patterns: PrefixMap<()>,
    output: Vec<u8>,
    unacknowledged: Option<Revision>,
    /// A node that has just started cannot know what a member wants, so until a deadline it keeps everything.
    backlog: Option<(UnixMillis, Vec<u8>)>,
}

impl Audience {
    pub fn expected(now: UnixMillis) -> Self {
        Self::with_backlog(Some((UnixMillis(now.0 + BACKLOG_MILLIS), Vec::new())))
    }

    fn with_backlog(backlog: Option<(UnixMillis, Vec<u8>)>) -> Self {
        let (channels, patterns) = (Rosters::default(), PrefixMap::of_patterns());
        Self { channels, patterns, output: Vec::new(), unacknowledged: None, backlog }
    }

    pub fn reset(&mut self) {
        *self = Self::with_backlog(self.backlog.take());
    }

    pub fn retire_backlog(&mut self, now: UnixMillis) {
        self.backlog.take_if(|(deadline, _)| deadline.has_passed(now));
    }

    pub fn note(&mut self, topic: Topic, name: &[u8], is_wanted: bool) {
        match (topic, is_wanted) {
            (Topic::Pattern, true) => *self.patterns.get_or_default(name) = (),
            (Topic::Pattern, false) => _ = self.patterns.retain(name, |()| false),
            (_, true) => _ = self.channels.join(name, MEMBER),
            (_, false) => _ = self.channels.take(name),
        }
    }

    /// The member's list is complete up to `revision`.
    pub fn reach(&mut self, revision: Revision, stats: &mut PeerStats) {
        self.unacknowledged = Some(revision);
        let Some((_, backlog)) = self.backlog.take() else { return };
        let replayed = Reader::default().read(&backlog, |record| {
            if let Record::Message { channel, message } = record {
                self.offer(channel, message, stats);
            }
            Ok(())
        });
        replayed.expect("the backlog holds whole records");
    }

    /// Returns whether the message was queued for sending.
    #[inline]
    pub fn offer(&mut self, channel: &[u8], message: &[u8], stats: &mut PeerStats) -> bool {
        let record = Record::Message { channel, message };
        if let Some((_, backlog)) = &mut self.backlog {
            if backlog.len() + channel.len() + message.len() <= MAX_BACKLOG {
                record.encode(backlog);
            } else {
                stats.dropped += 1;
            }
            return false;
        }
        if !self.wants(channel) {
            return false;
        }
        if self.output.len() >= MAX_QUEUED {
            stats.dropped += 1;
            return false;
        }
        record.encode(&mut self.output);
        stats.sent += 1;
        true
    }

    #[inline]
    fn wants(&self, channel: &[u8]) -> bool {
        (!self.channels.is_empty() && self.channels.get(channel).is_some())
            || self.patterns.candidates(channel).any(|(pattern, ())| glob::matches(pattern, channel))
    }

    pub fn take_output(&mut self) -> Vec<u8> {
        if let Some(revision) = self.unacknowledged.take() {
            Record::Revision(revision).encode(&mut self.output);
        }
        mem::take(&mut self.output)
    }
}
