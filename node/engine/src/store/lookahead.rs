//! Loading what a batch of requests will read, before any of them runs.
//!
//! A lookup is a chain of cache misses: the table's slots, the entry, the rest of its value or its object, and
//! in a big collection the member's slots and the member. Each link is a pass of its own over all the keys. A
//! prefetch holds the processor up until its address is translated, and only in a short loop do those waits
//! overlap: spread among the commands, the same prefetches cost a fifth of the throughput.

use std::iter::StepBy;
use std::ops::Range;

use levee_common::slot::Slot;

use super::database::Address;
use super::{Entry, Store, Value};
use crate::structures::table::{Item, Place};
use crate::structures::{prefetch, prefetch_bytes};
use crate::value::Collection;

/// How many keys or members of one request are loaded together.
pub const HANDFUL: usize = 16;
/// A packed value keeps what a search reads at one of its ends, and a longer read is sequential.
const END_BYTES: usize = 512;
/// So much of a value is loaded with a key of the usual length.
const SHORT_BYTES: usize = 48;

/// Which of a list of words name members.
#[derive(Clone, Copy, Debug, Default)]
pub struct MemberWords {
    start: usize,
    end: usize,
    gap: usize,
}

impl MemberWords {
    pub const fn at(word: usize) -> Self {
        Self { start: word, end: word + 1, gap: 0 }
    }

    /// Up to a [`HANDFUL`], so many words apart.
    pub const fn every(step: usize, first: usize) -> Self {
        Self { start: first, end: first + step * HANDFUL, gap: step - 1 }
    }

    /// The same words, of a request that is this part of a longer list.
    #[inline(always)]
    pub fn within(self, request: Range<usize>) -> Self {
        Self { start: request.start + self.start, end: request.end.min(request.start + self.end), ..self }
    }

    #[inline(always)]
    fn indexes(self) -> StepBy<Range<usize>> {
        (self.start..self.end).step_by(self.gap + 1)
    }
}

/// A key that is about to be looked up.
struct Probe {
    database: usize,
    address: Address,
    members: MemberWords,
    /// Where the key most likely was when the batch began.
    place: Option<Place>,
}

/// How much of its entries a batch will read.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    #[default]
    Keys,
    /// Short ones come with their keys.
    Strings,
    Values,
}

#[derive(Default)]
pub struct Lookahead {
    probes: Vec<Probe>,
    pub reach: Reach,
    has_members: bool,
}

impl Lookahead {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.probes.len()
    }

    pub fn clear(&mut self) {
        self.probes.clear();
        (self.reach, self.has_members) = (Reach::Keys, false);
    }

    #[inline(always)]
    pub fn push(&mut self, store: &Store, database: usize, slot: Slot, key: &[u8], members: MemberWords) {
        let address = store.databases[database].address(slot, key);
        self.has_members |= members.start < members.end;
        self.probes.push(Probe { database, address, members, place: None });
    }

    /// The keys' members are among `words`.
    #[inline(never)]
    pub fn load(&mut self, store: &Store, words: &[&[u8]]) {
        for probe in &self.probes {
            store.databases[probe.database].prefetch_slots(probe.address);
        }
        for probe in &mut self.probes {
            probe.place = store.databases[probe.database].candidate(probe.address).map(|(place, _)| place);
        }
        self.for_each_entry(store, |_, entry| entry.prefetch());
        if !store.reuse.ghosts.is_empty() {
            let missing = self.probes.iter().filter(|probe| probe.place.is_none());
            missing.for_each(|probe| store.reuse.ghosts.prefetch(probe.address.hash));
        }
        if self.reach == Reach::Values || (self.reach == Reach::Strings && self.starts_with_long_value(store))
        {
            self.for_each_entry(store, |_, entry| match entry.value() {
                Value::Packed(_, bytes) => prefetch_ends(bytes),
                Value::Object(object) => prefetch(object),
            });
        }
        if self.has_members {
            self.for_each_member(store, words, |collection, member| collection.prefetch_slots(member));
            self.for_each_member(store, words, |collection, member| collection.prefetch_member(member));
        }
    }

    /// Spares the next command the search for its first key, which is the batch's `key`th.
    #[inline(always)]
    pub fn hint(&self, key: usize, store: &mut Store) {
        store.likely_place = self.probes.get(key).and_then(|probe| probe.place);
    }

    /// One key speaks for the batch, as a pass that finds only short strings would cost more than it saves.
    #[inline(always)]
    fn starts_with_long_value(&self, store: &Store) -> bool {
        let found = |probe: &Probe| Some(store.databases[probe.database].at(probe.address, probe.place?));
        let first = self.probes.iter().find_map(found).map(Entry::value);
        first.is_some_and(|value| !matches!(value, Value::Packed(_, bytes) if bytes.len() <= SHORT_BYTES))
    }

    #[inline(always)]
    fn for_each_entry(&self, store: &Store, visit: impl Fn(&Probe, &Entry)) {
        for probe in &self.probes {
            if let Some(place) = probe.place {
                visit(probe, store.databases[probe.database].at(probe.address, place));
            }
        }
    }

    #[inline(always)]
    fn for_each_member(&self, store: &Store, words: &[&[u8]], visit: impl Fn(&dyn Collection, &[u8])) {
        self.for_each_entry(store, |probe, entry| {
            if let Value::Object(object) = entry.value() {
                probe.members.indexes().for_each(|word| visit(object.collection(), words[word]));
            }
        });
    }
}

#[inline(always)]
fn prefetch_ends(bytes: &[u8]) {
    let (head, rest) = bytes.split_at(bytes.len().min(END_BYTES));
    prefetch_bytes(head);
    if !rest.is_empty() {
        prefetch_bytes(&rest[rest.len().saturating_sub(END_BYTES)..]);
    }
}

impl Store {
    /// Calls `action` for each item, and loads the keys beyond the handful that the request's batch did.
    #[inline]
    pub fn for_each_key<'a, T>(
        &mut self,
        items: &'a [T],
        key_of: impl Fn(&'a T) -> &'a [u8],
        mut action: impl FnMut(&mut Self, &'a T),
    ) {
        for (index, handful) in items.chunks(HANDFUL).enumerate() {
            if index > 0 {
                let database = self.database();
                let addresses = handful.iter().map(|item| database.address(self.slot, key_of(item)));
                addresses.clone().for_each(|address| database.prefetch_slots(address));
                addresses
                    .filter_map(|address| database.candidate(address))
                    .for_each(|(_, entry)| entry.prefetch());
            }
            handful.iter().for_each(|item| action(self, item));
        }
    }
}
