//! What stream commands leave in the effect log.
//!
//! A delivery is logged as a forced `XCLAIM` with its time and count, and a group's position as `XGROUP SETID`.

use super::{CONSUMER_CREATED, UNANNOUNCED};
use crate::UnixMillis;
use crate::commands::Digits;
use crate::store::OpenKey;
use crate::value::stream::{Group, IdText, StreamId};

/// Keeps each logged command small, however many entries were delivered.
const IDS_PER_COMMAND: usize = 16;

/// Whether a command comes from the log, which is replayed with the clock at 1970. Its times and counters are
/// then taken as they stand, where a client's would be cut back to what is plausible.
pub fn is_replay(now: UnixMillis) -> bool {
    now == UnixMillis(0)
}

/// Logs the words of all the parts as one command.
#[inline]
pub fn log_joined(key: &mut OpenKey<'_>, parts: &[&[&[u8]]]) {
    let mut words: [&[u8]; 32] = [&[]; _];
    match words.get_mut(..parts.iter().map(|part| part.len()).sum()) {
        Some(words) => {
            words.iter_mut().zip(parts.iter().copied().flatten()).for_each(|(slot, word)| *slot = word);
            key.log_instead(words);
        }
        None => key.log_instead(&parts.concat()),
    }
}

/// Where a group stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Position(StreamId, Option<u64>);

impl Position {
    #[inline]
    pub fn of(group: &Group) -> Self {
        Self(group.last_delivered, group.entries_read)
    }

    /// Logs `XGROUP` with a subcommand that takes a position.
    pub fn log(self, key: &mut OpenKey<'_>, subcommand: &[u8], group: &[u8], options: &[&[u8]]) {
        if !key.is_logged() {
            return;
        }
        let (id, mut digits) = (self.0.text(), Digits::new());
        let read = digits.of(self.1.map_or(-1, |read| read as i64));
        log_joined(key, &[&[b"XGROUP", subcommand, key.key(), group, &id, b"ENTRIESREAD", read], options]);
    }
}

/// What one consumer's read or claim did to its group, gathered while the stream is borrowed.
pub struct Visit<'a> {
    pub group: &'a [u8],
    pub consumer: &'a [u8],
    pub made_consumer: bool,
    pub moved_to: Option<Position>,
    /// Pending ids that were dropped because their entries are gone.
    pub dropped: Vec<StreamId>,
    /// Each with its count, while the log is on.
    deliveries: Option<Vec<(StreamId, u64)>>,
    has_delivered: bool,
}

impl<'a> Visit<'a> {
    #[inline]
    pub fn new(key: &OpenKey<'_>, group: &'a [u8], consumer: &'a [u8]) -> Self {
        let (dropped, deliveries) = (Vec::new(), key.is_logged().then(Vec::new));
        Self {
            group,
            consumer,
            made_consumer: false,
            moved_to: None,
            dropped,
            deliveries,
            has_delivered: false,
        }
    }

    #[inline]
    pub fn delivered(&mut self, id: StreamId, count: u64) {
        self.has_delivered = true;
        if let Some(deliveries) = &mut self.deliveries {
            deliveries.push((id, count));
        }
    }

    pub fn has_delivered(&self) -> bool {
        self.has_delivered
    }

    /// Reports and logs the changes. The deliveries count as made at `time`.
    #[inline]
    pub fn finish(self, key: &mut OpenKey<'_>, time: UnixMillis) {
        if self.made_consumer {
            key.changed(CONSUMER_CREATED);
        }
        if self.has_delivered || self.moved_to.is_some() || !self.dropped.is_empty() {
            key.changed(UNANNOUNCED);
        }
        if let Some(deliveries) = &self.deliveries {
            self.log(key, deliveries, time);
        }
    }

    fn log(&self, key: &mut OpenKey<'_>, deliveries: &[(StreamId, u64)], time: UnixMillis) {
        let (name, Self { group, consumer, .. }) = (key.key(), self);
        if self.made_consumer {
            key.log_instead(&[b"XGROUP", b"CREATECONSUMER", name, group, consumer]);
        }
        for run in deliveries.chunk_by(|a, b| a.1 == b.1).flat_map(|run| run.chunks(IDS_PER_COMMAND)) {
            let (mut time_digits, mut count_digits) = (Digits::new(), Digits::new());
            let (time, count) = (time_digits.of(time.0), count_digits.of(run[0].1));
            let options: &[&[u8]] = &[b"TIME", time, b"RETRYCOUNT", count, b"FORCE", b"JUSTID"];
            log_with_ids(
                key,
                &[b"XCLAIM", name, group, consumer, b"0"],
                run.iter().map(|&(id, _)| id),
                options,
            );
        }
        for ids in self.dropped.chunks(IDS_PER_COMMAND) {
            log_with_ids(key, &[b"XACK", name, group], ids.iter().copied(), &[]);
        }
        if let Some(position) = self.moved_to {
            position.log(key, b"SETID", group, &[]);
        }
    }
}

fn log_with_ids(
    key: &mut OpenKey<'_>,
    head: &[&[u8]],
    mut ids: impl ExactSizeIterator<Item = StreamId>,
    tail: &[&[u8]],
) {
    let count = ids.len();
    let texts: [Option<IdText>; IDS_PER_COMMAND] = std::array::from_fn(|_| ids.next().map(StreamId::text));
    let words = texts.each_ref().map(|text| text.as_deref().unwrap_or_default());
    log_joined(key, &[head, &words[..count], tail]);
}
