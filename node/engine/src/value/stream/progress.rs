//! How many entries a group has read, and how many it has left.
//!
//! Neither is counted by walking the stream. They follow from its counters, unless a deletion has left a gap in
//! the stretch concerned: then they are unknown.

use std::cmp::Ordering;

use super::{Group, History, MAX_COUNT, Stream, StreamId};

/// A stream's counters at one moment.
#[derive(Clone, Copy)]
pub struct Progress {
    history: History,
    len: u64,
    first_id: StreamId,
}

impl Stream {
    #[inline]
    pub fn progress(&self) -> Progress {
        Progress { history: self.history, len: self.entries.len() as u64, first_id: self.first_id() }
    }
}

impl Progress {
    /// Moves a group on to the next entry, which has this id.
    #[inline]
    pub fn advance(&self, group: &mut Group, id: StreamId) {
        let from = std::mem::replace(&mut group.last_delivered, id);
        group.entries_read = match group.entries_read {
            Some(read) if from >= self.first_id && !self.has_gap_from(from) => {
                Some((read + 1).min(MAX_COUNT))
            }
            _ => self.added_through(id),
        };
    }

    /// How many entries the group has yet to read. Counters that were set by hand can make that negative.
    pub fn lag(&self, group: &Group) -> Option<i64> {
        if self.len == 0 || group.last_delivered.max(self.history.max_deleted_id) < self.first_id {
            return Some(self.len as i64);
        }
        let counted = group.entries_read.filter(|_| !self.has_gap_from(group.last_delivered));
        let read = counted.or_else(|| self.added_through(group.last_delivered))?;
        Some(self.history.entries_added as i64 - read as i64)
    }

    #[inline]
    fn has_gap_from(&self, id: StreamId) -> bool {
        self.history.max_deleted_id != StreamId::ZERO && id <= self.history.max_deleted_id
    }

    /// How many entries were ever added up to `id`, which is known only at the ends of a stream that has some.
    pub fn added_through(&self, id: StreamId) -> Option<u64> {
        let History { last_id, max_deleted_id, entries_added } = self.history;
        if id != StreamId::ZERO && id < max_deleted_id || id > last_id {
            return None;
        }
        if id == last_id {
            return Some(entries_added);
        }
        let gone = (max_deleted_id < self.first_id).then(|| entries_added.saturating_sub(self.len))?;
        match id.cmp(&self.first_id) {
            Ordering::Less => Some(gone),
            Ordering::Equal => Some(gone + 1),
            Ordering::Greater => None,
        }
    }
}
