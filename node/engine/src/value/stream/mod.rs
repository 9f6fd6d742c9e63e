//! Streams: entries in the order of their ids, and the consumer groups that read them.
//!
//! A stream's three parts are open to be read and set one by one, which is how a snapshot saves and restores it.
//! Each list in them can be read on from any id.

mod block;
mod entries;
mod group;
mod id;
mod progress;
mod redis_size;
#[cfg(test)]
mod tests;
mod trim;

pub use self::block::{BlockBuilder, Field, Record};
pub use self::entries::{Entries, payload_size};
pub use self::group::{Consumer, Delivery, Group, Name};
pub use self::id::{IdText, StreamId};
pub use self::progress::Progress;
pub use self::trim::{Goal, Trim, Trimmed};
use super::{Collection, Limits, Object, WrongType};
use crate::store::{Entry, Value, ValueMut};
use crate::structures::{ChunkedMap, prefetch};

/// Counters stop here, so that each can be sent and logged as an integer.
const MAX_COUNT: u64 = i64::MAX as u64;

/// A stream has no packed form.
pub type BigStream = Box<Stream>;

#[derive(Clone, Default)]
pub struct Stream {
    pub entries: Entries,
    pub history: History,
    pub groups: ChunkedMap<Name, Group>,
}

/// What a stream remembers of entries that it may no longer have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct History {
    /// New ids must be above this.
    pub last_id: StreamId,
    /// The highest id that was deleted by name rather than trimmed, or zero.
    pub max_deleted_id: StreamId,
    pub entries_added: u64,
}

/// What the removal of an entry does about the groups that refer to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum References {
    /// It stays on their pending lists.
    #[default]
    Keep,
    /// It leaves their pending lists.
    Delete,
    /// It is not removed until every group has read and acknowledged it.
    Respect,
}

impl Stream {
    /// Appends an entry of at least one field, whose id is above the [last](History::last_id).
    #[inline]
    pub fn add(&mut self, id: StreamId, fields: &[Field<'_>], limits: &Limits) {
        self.entries.push(id, fields, limits);
        self.history.last_id = id;
        self.history.entries_added = (self.history.entries_added + 1).min(MAX_COUNT);
    }

    /// Returns whether the entry was there.
    pub fn delete(&mut self, id: StreamId) -> bool {
        let existed = self.entries.remove(id);
        if existed {
            self.history.max_deleted_id = self.history.max_deleted_id.max(id);
        }
        existed
    }

    /// The id of the oldest entry, or zero.
    #[inline]
    pub fn first_id(&self) -> StreamId {
        self.entries.first().map_or(StreamId::ZERO, |record| record.id)
    }

    /// Deals with the groups' references to an entry, and returns whether it may be removed.
    pub fn release(&mut self, id: StreamId, references: References) -> bool {
        let is_done_with = |group: &Group| id <= group.last_delivered && group.pending().get(&id).is_none();
        match references {
            References::Keep => true,
            References::Delete => {
                for group in self.groups.values_mut() {
                    group.acknowledge(id);
                }
                true
            }
            References::Respect => self.groups.iter().all(|(_, group)| is_done_with(group)),
        }
    }

    /// The highest id that no group has yet to read.
    fn read_by_all(&self) -> StreamId {
        self.groups.iter().map(|(_, group)| group.last_delivered).min().unwrap_or(StreamId::MAX)
    }
}

impl Collection for BigStream {
    fn encoding(&self) -> &'static str {
        "stream"
    }

    fn footprint(&self, samples: usize) -> usize {
        let of_group = |name: &Name, group: &Group| group::name_footprint(name) + group.footprint(samples);
        size_of::<Stream>()
            + self.entries.footprint(samples)
            + self.groups.estimate_footprint(samples, of_group)
    }

    fn prefetch_slots(&self, _: &[u8]) {
        prefetch(&self.entries);
        prefetch(&self.history);
        prefetch(&self.groups);
    }

    fn prefetch_member(&self, _: &[u8]) {
        self.entries.prefetch_ends();
        self.groups.last().inspect(|&group| prefetch(group));
    }
}

impl Entry {
    pub fn of_stream(key: &[u8], stream: Stream) -> Self {
        Self::boxed(key, Object::Stream(Box::new(stream)), None)
    }

    #[inline]
    pub fn stream(&self) -> Result<&Stream, WrongType> {
        match self.value() {
            Value::Object(Object::Stream(stream)) => Ok(stream),
            _ => Err(WrongType),
        }
    }

    #[inline]
    pub fn stream_mut(&mut self) -> Result<&mut Stream, WrongType> {
        match self.value_mut() {
            ValueMut::Object(Object::Stream(stream)) => Ok(stream),
            _ => Err(WrongType),
        }
    }
}
