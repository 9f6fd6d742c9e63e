//! What happens when a key changes, beyond the change itself.

use super::Entry;
use super::snapshot::Snapshots;
use crate::log::EffectLog;

bitflags::bitflags! {
    /// The classes of keyspace event, as `notify-keyspace-events` selects them.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct EventClass: u16 {
        const GENERIC = 1 << 0;
        const STRING = 1 << 1;
        const LIST = 1 << 2;
        const SET = 1 << 3;
        const HASH = 1 << 4;
        const SORTED_SET = 1 << 5;
        const STREAM = 1 << 6;
        const EXPIRED = 1 << 7;
        const EVICTED = 1 << 8;
        const KEY_MISS = 1 << 9;
        const NEW = 1 << 10;
    }
}

impl EventClass {
    /// The events that say a key's value or deadline is not what it was.
    pub const CHANGES: Self = Self::all().difference(Self::KEY_MISS).difference(Self::NEW);
}

/// Something that happened to a key, under the name that keyspace notifications give it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event(pub EventClass, pub &'static str);

impl Event {
    pub const DEL: Self = Self(EventClass::GENERIC, "del");
    pub const EXPIRE: Self = Self(EventClass::GENERIC, "expire");
    pub const PERSIST: Self = Self(EventClass::GENERIC, "persist");
    pub const EXPIRED: Self = Self(EventClass::EXPIRED, "expired");
    pub const EVICTED: Self = Self(EventClass::EVICTED, "evicted");
    pub(super) const KEY_MISS: Self = Self(EventClass::KEY_MISS, "keymiss");
    pub(super) const NEW: Self = Self(EventClass::NEW, "new");
}

#[derive(Clone, Copy, Debug, Default)]
pub struct KeyspaceStats {
    pub hits: u64,
    pub misses: u64,
    pub expired: u64,
    pub evicted: u64,
    pub expired_fields: u64,
    /// Changes to keys, expiry aside.
    pub changes: u64,
}

/// Events that those who watch keys have not yet seen.
#[derive(Debug, Default)]
pub struct Journal {
    /// Events of other classes are not kept.
    pub wanted: EventClass,
    keys: Vec<u8>,
    /// The database, the event, and the length of its key.
    events: Vec<(usize, Event, usize)>,
}

impl Journal {
    #[inline]
    pub(super) fn record(&mut self, database: usize, key: &[u8], event: Event) {
        if self.wanted.intersects(event.0) {
            self.keys.extend_from_slice(key);
            self.events.push((database, event, key.len()));
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    /// Hands over each event with its database and key, oldest first.
    pub fn drain(&mut self, mut visit: impl FnMut(usize, &[u8], Event)) {
        let mut keys = &self.keys[..];
        for (database, event, len) in self.events.drain(..) {
            visit(database, keys.split_off(..len).expect("each event has its key"), event);
        }
        self.keys.clear();
        self.keys.shrink_to(64 << 10);
    }
}

/// Everyone who is told about changes.
#[derive(Default)]
pub struct Changes {
    pub(super) snapshots: Snapshots,
    pub effects: EffectLog,
    pub journal: Journal,
    pub stats: KeyspaceStats,
}

impl Changes {
    /// Logs an expiry as a deletion, so that no reader of the log needs a clock.
    pub(super) fn expired(&mut self, database: usize, mut entry: Entry) {
        self.log_removal(database, &mut entry);
        self.stats.expired += 1;
        if !entry.is_absent_marker() {
            self.journal.record(database, entry.key(), Event::EXPIRED);
        }
    }

    pub(super) fn evicted(&mut self, database: usize, mut entry: Entry) {
        self.log_removal(database, &mut entry);
        self.stats.evicted += 1;
        if !entry.is_absent_marker() {
            self.journal.record(database, entry.key(), Event::EVICTED);
        }
    }

    /// Logs a removal that no command asked for.
    pub(super) fn log_removal(&mut self, database: usize, entry: &mut Entry) {
        self.snapshots.preserve(database, entry);
        self.effects.append(database, &[b"DEL", entry.key()]);
    }
}
