//! Removing the expired fields of hashes. Until then, readers only hide them.
//!
//! A hash's earliest deadline is scheduled in its key's zone. The expiry pass puts the hashes that it finds due
//! in a queue, where they take turns at short steps. Each removal is logged as `HDEL`, so that no reader of the
//! log needs a clock.

use std::collections::VecDeque;
use std::mem;

use levee_common::slot::Slot;

use super::maintenance::{HELD_RETRY_MS, SEGMENT_COST, STEP_ENTRIES};
use super::{Backlog, Database, Event, EventClass, OpenKey, Store};
use crate::UnixMillis;
use crate::structures::Blob;
use crate::value::WrongType;
use crate::value::hash::{Hash, HashMut};

const FIELDS_EXPIRED: Event = Event(EventClass::HASH, "hexpired");

/// Hashes with expired fields, by database and key. Their zones no longer remember them.
#[derive(Default)]
pub(super) struct DueHashes(VecDeque<(usize, Blob)>);

impl DueHashes {
    pub fn push(&mut self, database: usize, key: &[u8]) {
        self.0.push_back((database, Blob::new(&[key])));
    }

    /// Whether the expiry pass should wait before it finds more.
    pub fn is_full(&self) -> bool {
        self.0.len() >= 64
    }

    /// Hands the hashes back to their zones.
    pub fn abandon(&mut self, databases: &mut [Database]) {
        for (database, key) in self.0.drain(..) {
            let address = databases[database].address(Slot::of_key(&key), &key);
            databases[database].schedule_fields(address, UnixMillis(i64::MIN));
        }
    }
}

/// How many fields a step looked at, and how many of those it removed.
#[derive(Clone, Copy, Default)]
struct Work {
    visited: usize,
    removed: usize,
}

impl Store {
    /// Reads a hash as [`get`](Self::get) reads a key. A small one first loses its expired fields.
    #[inline(always)]
    pub fn get_hash(&mut self, key: &[u8]) -> Result<Option<Hash<'_>>, WrongType> {
        let now = self.now;
        let Some((address, mut place)) = self.find_counted(key) else { return Ok(None) };
        if self.database().deadlines.covers_fields
            && let hash = self.database().at(address, place).hash(now)?
            && hash.may_hide_fields()
            && hash.expires_in_one_step()
            && self.may_tidy(key)
        {
            let mut key = self.open_untouched(key);
            key.expire_fields(&mut std::iter::empty());
            let Some(remaining) = key.place else { return Ok(None) };
            place = remaining;
        }
        self.touch(address, place).hash(now).map(Some)
    }

    /// Expiry leaves alone a hash that a snapshot or a move is still reading.
    fn may_tidy(&mut self, key: &[u8]) -> bool {
        !(self.is_walking() || self.changes.effects.is_exporting())
            || !self.walk_needs(self.selected, self.slot, key)
    }

    pub(super) fn expire_some_fields(&mut self) -> Backlog {
        let (mut cost, mut removed) = (0, 0);
        // Removing a field costs about as much again as looking at it.
        while cost + removed < STEP_ENTRIES / 2
            && let Some((database, key)) = self.maintenance.due_hashes.0.pop_front()
        {
            if self.held.covers(database, &key) {
                let address = self.databases[database].address(Slot::of_key(&key), &key);
                self.databases[database].schedule_fields(address, UnixMillis(self.now.0 + HELD_RETRY_MS));
                continue;
            }
            let own_slot = mem::replace(&mut self.slot, Slot::of_key(&key));
            let (work, is_still_due) = self.in_database(database, |store| {
                if !store.may_tidy(&key) {
                    return (Work::default(), true);
                }
                let mut key = store.open_untouched(&key);
                let work = key.remove_expired(|hash, now, take| hash.expire_some(now, take));
                let is_still_due = key.has_due_fields();
                if !is_still_due {
                    key.schedule_fields();
                }
                (work, is_still_due)
            });
            self.slot = own_slot;
            if is_still_due {
                self.maintenance.due_hashes.0.push_back((database, key));
            }
            (cost, removed) = (cost + SEGMENT_COST + work.visited, removed + work.removed);
        }
        match cost {
            0 => Backlog::None,
            _ if removed * 32 > cost => Backlog::Heavy,
            _ => Backlog::Light,
        }
    }
}

impl OpenKey<'_> {
    /// Has the background pass come for the hash's earliest deadline.
    #[inline]
    pub fn schedule_fields(&mut self) {
        if let Some(earliest) = self.entry().map(|entry| entry.earliest_field_deadline()) {
            self.store.databases[self.store.selected].schedule_fields(self.address, earliest);
        }
    }

    #[inline(always)]
    fn has_due_fields(&self) -> bool {
        self.store.database().deadlines.covers_fields
            && self.entry().is_some_and(|entry| entry.earliest_field_deadline().has_passed(self.now()))
    }

    /// Must precede a write to the named fields of a hash: removes those that have expired, so that the write
    /// does the same when it is replayed. The key may go with them.
    #[inline(always)]
    pub fn prepare_fields<'n>(&mut self, names: impl IntoIterator<Item = &'n [u8]>) {
        if self.has_due_fields() {
            self.expire_fields(&mut names.into_iter());
        }
    }

    /// Removes all the expired fields of a small hash, and of a big one those that are named.
    #[inline(never)]
    fn expire_fields(&mut self, names: &mut dyn Iterator<Item = &[u8]>) {
        if !self.store.removes_expired {
            return;
        }
        self.remove_expired(|hash, now, take| {
            if hash.view().expires_in_one_step() {
                return hash.expire_some(now, take);
            }
            names.fold(0, |visited, name| {
                let field = hash.field(name);
                if field.get().is_some_and(|field| field.is_expired(now)) {
                    field.remove();
                    take(name);
                }
                visited + 1
            })
        });
    }

    /// Logs and reports the fields that `remove` hands over. It returns how many it looked at.
    fn remove_expired(
        &mut self,
        remove: impl FnOnce(&mut HashMut<'_>, UnixMillis, &mut dyn FnMut(&[u8])) -> usize,
    ) -> Work {
        let (now, is_logged, key) = (self.now(), self.is_logged(), self.key);
        let Some(Ok(mut hash)) = self.entry_mut().map(|entry| entry.hash_mut()) else {
            return Work::default();
        };
        let (mut names, mut removed) = (Vec::new(), 0);
        let visited = remove(&mut hash, now, &mut |name| {
            names.extend(is_logged.then(|| Blob::new(&[name])));
            removed += 1;
        });
        if removed > 0 {
            let is_emptied = hash.view().is_empty() && self.remove().is_some();
            let (changes, database) = (&mut self.store.changes, self.store.selected);
            let command: Vec<_> =
                [b"HDEL", key].into_iter().chain(names.iter().map(|name| &**name)).collect();
            changes.effects.append(database, &command);
            changes.stats.expired_fields += removed as u64;
            changes.journal.record(database, key, FIELDS_EXPIRED);
            if is_emptied {
                changes.journal.record(database, key, Event::DEL);
            }
        }
        Work { visited, removed }
    }
}
