//! A consumer group: how far it has read, and what its consumers have yet to acknowledge.

use std::rc::Rc;

use super::{MAX_COUNT, StreamId};
use crate::UnixMillis;
use crate::structures::ChunkedMap;

/// The name of a group or consumer. A consumer shares its own with each entry that is pending for it.
pub type Name = Rc<[u8]>;

#[derive(Clone)]
pub struct Group {
    pub last_delivered: StreamId,
    /// How many entries were ever added up to `last_delivered`, where that is known.
    pub entries_read: Option<u64>,
    pending: ChunkedMap<StreamId, Delivery>,
    consumers: ChunkedMap<Name, Consumer>,
}

/// The latest delivery of an entry that has not been acknowledged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delivery {
    pub consumer: Name,
    pub time: UnixMillis,
    pub count: u64,
}

#[derive(Clone)]
pub struct Consumer {
    /// When it last asked for entries.
    pub seen: UnixMillis,
    /// When it last got any.
    pub active: Option<UnixMillis>,
    pending: ChunkedMap<StreamId, ()>,
}

impl Delivery {
    pub fn idle_millis(&self, now: UnixMillis) -> i64 {
        (now.0 - self.time.0).max(0)
    }

    pub fn next_count(&self) -> u64 {
        (self.count + 1).min(MAX_COUNT)
    }
}

impl Consumer {
    pub fn pending_count(&self) -> usize {
        self.pending.len()
    }

    pub fn pending_from(&self, start: StreamId) -> impl Iterator<Item = StreamId> {
        self.pending.up_from(start).map(|&(id, ())| id)
    }
}

impl Group {
    pub fn new(last_delivered: StreamId, entries_read: Option<u64>) -> Self {
        Self {
            last_delivered,
            entries_read,
            pending: ChunkedMap::default(),
            consumers: ChunkedMap::default(),
        }
    }

    pub fn pending(&self) -> &ChunkedMap<StreamId, Delivery> {
        &self.pending
    }

    pub fn consumers(&self) -> &ChunkedMap<Name, Consumer> {
        &self.consumers
    }

    #[inline]
    pub fn consumer_mut(&mut self, name: &[u8]) -> Option<&mut Consumer> {
        self.consumers.get_mut(name)
    }

    /// What is pending for one of the group's consumers, from `start` on.
    pub fn pending_for<'a>(
        &'a self,
        consumer: &'a Consumer,
        start: StreamId,
    ) -> impl Iterator<Item = &'a (StreamId, Delivery)> {
        consumer
            .pending_from(start)
            .map(|id| self.pending.get_key_value(&id).expect("both lists have the id"))
    }

    /// The consumer's name as deliveries hold it, and whether the consumer had to be made.
    #[inline]
    pub fn enlist(&mut self, name: &[u8], now: UnixMillis) -> (Name, bool) {
        if let Some((name, _)) = self.consumers.get_key_value(name) {
            return (name.clone(), false);
        }
        let name = Name::from(name);
        self.consumers
            .insert(name.clone(), Consumer { seen: now, active: None, pending: ChunkedMap::default() });
        (name, true)
    }

    /// Notes that a consumer asked for entries, and whether it got any that count as work.
    #[inline]
    pub fn note_visit(&mut self, name: &[u8], now: UnixMillis, was_served: bool) {
        if let Some(consumer) = self.consumer_mut(name) {
            consumer.seen = now;
            consumer.active = if was_served { Some(now) } else { consumer.active };
        }
    }

    /// Removes a consumer with its pending entries, and returns how many those were.
    pub fn dismiss(&mut self, name: &[u8]) -> Option<usize> {
        let consumer = self.consumers.remove(name)?;
        for id in consumer.pending_from(StreamId::ZERO) {
            self.pending.remove(&id);
        }
        Some(consumer.pending_count())
    }

    /// Makes an entry pending for an [enlisted](Self::enlist) consumer, in place of any other.
    #[inline]
    pub fn assign(&mut self, id: StreamId, delivery: Delivery) {
        let consumer = delivery.consumer.clone();
        if let Some(earlier) = self.pending.insert(id, delivery) {
            if earlier.consumer == consumer {
                return;
            }
            self.list_of(&earlier.consumer).remove(&id);
        }
        self.list_of(&consumer).insert(id, ());
    }

    /// Returns whether the entry was pending.
    #[inline]
    pub fn acknowledge(&mut self, id: StreamId) -> bool {
        self.pending.remove(&id).and_then(|delivery| self.list_of(&delivery.consumer).remove(&id)).is_some()
    }

    #[inline]
    fn list_of(&mut self, name: &[u8]) -> &mut ChunkedMap<StreamId, ()> {
        &mut self.consumer_mut(name).expect("deliveries go to enlisted consumers").pending
    }

    pub(super) fn footprint(&self, samples: usize) -> usize {
        self.pending.estimate_footprint(0, |_, _| 0)
            + self.consumers.estimate_footprint(samples, |name, consumer| {
                name_footprint(name) + consumer.pending.estimate_footprint(0, |_, ()| 0)
            })
    }
}

pub(super) fn name_footprint(name: &Name) -> usize {
    2 * size_of::<usize>() + name.len()
}
