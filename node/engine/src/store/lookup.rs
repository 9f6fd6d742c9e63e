//! Finding a key: what counts as a hit or as use, and what becomes of one that has expired.

use levee_common::slot::Slot;

use super::access::{self, Scale};
use super::database::Address;
use super::{Entry, Event, Store};
use crate::UnixMillis;
use crate::structures::table::Place;

/// What a lookup does with an absent marker.
#[derive(Clone, Copy)]
pub(super) enum Marker {
    Show,
    Hide,
    /// Any write makes it untrue.
    Remove,
}

impl Store {
    /// Reads a key, which counts as a hit or a miss, and as use of it.
    #[inline(always)]
    pub fn get(&mut self, key: &[u8]) -> Option<&Entry> {
        let (address, place) = self.find_counted(key)?;
        Some(self.touch(address, place))
    }

    /// Like [`get`](Self::get), but also finds an absent marker.
    #[inline(always)]
    pub fn get_or_marker(&mut self, key: &[u8]) -> Option<&Entry> {
        let (address, place) = self.find_live(key, Marker::Show);
        self.count_read(key, place.is_some());
        Some(self.touch(address, place?))
    }

    /// Reads about a key, which counts as a hit or a miss, but not as use of it.
    #[inline]
    pub fn inspect(&mut self, key: &[u8]) -> Option<&Entry> {
        let (address, place) = self.find_counted(key)?;
        Some(self.database().at(address, place))
    }

    /// Reads a key and changes nothing, so several can be borrowed at once. A command that writes must first
    /// have read the key another way, or an expiry that it depends on would be missing from the log.
    #[inline]
    pub fn peek(&self, key: &[u8]) -> Option<&Entry> {
        self.peek_in(self.selected, self.slot, key)
    }

    /// Like [`peek`](Self::peek), for a key that is not the running command's.
    #[inline]
    pub fn peek_in(&self, database: usize, slot: Slot, key: &[u8]) -> Option<&Entry> {
        let database = &self.databases[database];
        let (_, entry) = database.find(database.address(slot, key), key)?;
        (!entry.is_hidden(self.now)).then_some(entry)
    }

    #[inline(always)]
    pub(super) fn find_counted(&mut self, key: &[u8]) -> Option<(Address, Place)> {
        let (address, place) = self.find_live(key, Marker::Hide);
        self.count_read(key, place.is_some());
        Some((address, place?))
    }

    #[inline(always)]
    pub(super) fn count_read(&mut self, key: &[u8], is_hit: bool) {
        if is_hit {
            self.changes.stats.hits += 1;
        } else {
            self.changes.stats.misses += 1;
            self.changes.journal.record(self.selected, key, Event::KEY_MISS);
        }
    }

    /// Finds a key, and removes it if it has expired.
    #[inline(always)]
    pub(super) fn find_live(&mut self, key: &[u8], marker: Marker) -> (Address, Option<Place>) {
        let database = &self.databases[self.selected];
        let address = database.address(self.slot, key);
        match database.find_guessing(self.likely_place.take(), address, key) {
            Some((place, entry)) if entry.is_hidden(self.now) => {
                (address, self.meet_hidden(address, place, marker))
            }
            found => (address, found.map(|(place, _)| place)),
        }
    }

    /// Returns the place if the entry is to be seen after all.
    #[inline(never)]
    fn meet_hidden(&mut self, address: Address, place: Place, marker: Marker) -> Option<Place> {
        let (is_expired, is_replay) =
            (self.database().at(address, place).is_expired(self.now), self.now == UnixMillis::default());
        match marker {
            _ if is_expired && self.removes_expired => self.expire(address, place),
            Marker::Show if !is_expired => return Some(place),
            Marker::Remove if !is_expired && (self.removes_expired || is_replay) => {
                let mut entry = self.databases[self.selected].remove(address, place);
                self.changes.log_removal(self.selected, &mut entry);
                self.changes.stats.changes += 1;
            }
            _ => {}
        }
        None
    }

    #[inline(never)]
    fn expire(&mut self, address: Address, place: Place) {
        let entry = self.databases[self.selected].remove(address, place);
        self.changes.expired(self.selected, entry);
    }

    #[inline(always)]
    pub(super) fn touch(&mut self, address: Address, place: Place) -> &Entry {
        let entry = self.databases[self.selected].at_mut(address, place);
        if self.touches {
            entry.set_access(match self.meter.scale {
                Scale::Recency => self.meter.just_now(),
                _ => access::count_use(entry.access(), &self.meter, &mut self.reuse, &mut self.random),
            });
        }
        entry
    }

    /// A random key. When nearly all have expired, it may be one of those: removing them all could take seconds.
    pub fn random_key(&mut self) -> Option<&[u8]> {
        let mut tries = 0..1000;
        loop {
            let (address, place) = self.databases[self.selected].random(&mut self.random)?;
            if !self.database().at(address, place).is_hidden(self.now) || tries.next().is_none() {
                let entry = self.database().at(address, place);
                return (!entry.is_absent_marker()).then(|| entry.key());
            }
            self.meet_hidden(address, place, Marker::Hide);
        }
    }
}
