//! A set that has outgrown its entry: a table slot and one byte beyond each member.

use crate::structures::table::{Cursor, Item, Target};
use crate::structures::{Blob, Members};
use crate::value::Collection;

#[derive(Clone)]
pub(super) struct Stored(pub Blob);

impl Item for Stored {
    #[inline(always)]
    fn key(&self) -> &[u8] {
        &self.0
    }

    #[inline(always)]
    fn prefetch(&self) {
        self.0.prefetch();
    }
}

#[derive(Clone, Default)]
pub struct BigSet(pub(super) Members<Stored>);

impl BigSet {
    /// `None` if a member comes twice.
    pub(super) fn of_distinct<'a>(members: impl ExactSizeIterator<Item = &'a [u8]>) -> Option<Self> {
        Members::of_distinct(members.map(|member| Stored(Blob::new(&[member])))).map(Self)
    }

    pub fn compact(&mut self, from: Cursor, target: Target) -> (Cursor, usize) {
        self.0.compact(from, target, |member| member.0.compact())
    }

    #[inline]
    pub(super) fn insert(&mut self, member: &[u8]) -> bool {
        self.0.search(member).map_err(|hash| self.0.insert(hash, Stored(Blob::new(&[member])))).is_err()
    }
}

impl Collection for BigSet {
    fn encoding(&self) -> &'static str {
        "hashtable"
    }

    fn footprint(&self, samples: usize) -> usize {
        self.0.estimate_footprint(samples, |member| member.0.footprint())
    }

    fn prefetch_slots(&self, member: &[u8]) {
        self.0.prefetch_slots_of(member);
    }

    fn prefetch_member(&self, member: &[u8]) {
        self.0.prefetch_item_of(member);
    }
}
