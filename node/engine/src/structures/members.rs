//! A table with a hash function of its own: the inside of a big hash, set or sorted set.

use std::ops::{Deref, Range};

use super::table::{Cursor, Hash, Hasher, Item, Place, Table, Target};

/// What moving a segment's slots costs, counted in items.
const SLOTS_COST: usize = 16;

pub struct Members<T: Item> {
    table: Table<T>,
    hasher: Hasher,
}

impl<T: Item> Default for Members<T> {
    fn default() -> Self {
        Self::with_room(0)
    }
}

impl<T: Item> Members<T> {
    pub fn with_room(len: usize) -> Self {
        Self { table: Table::with_room(len), hasher: Hasher::random() }
    }

    /// Takes all the items, unless two have one key.
    pub fn of_distinct(mut items: impl ExactSizeIterator<Item = T>) -> Option<Self> {
        /// Enough for their cache misses to overlap.
        const BATCH: usize = 32;
        let Self { mut table, hasher } = Self::with_room(items.len());
        let mut batch = Vec::with_capacity(BATCH);
        loop {
            batch.extend(items.by_ref().take(BATCH).map(|item| (hasher.hash(item.key()), item)));
            if batch.is_empty() {
                return Some(Self { table, hasher });
            }
            batch.iter().for_each(|&(hash, _)| table.prefetch_slots(hash));
            for (hash, item) in batch.drain(..) {
                if table.find(hash, item.key()).is_some() {
                    return None;
                }
                table.insert(hash, item, hasher);
            }
        }
    }

    #[inline]
    pub fn hash(&self, member: &[u8]) -> Hash {
        self.hasher.hash(member)
    }

    #[inline]
    pub fn get(&self, member: &[u8]) -> Option<&T> {
        self.table.find(self.hash(member), member).map(|(_, item)| item)
    }

    /// Where the member is, or else the hash to [`insert`](Self::insert) it with.
    #[inline]
    pub fn search(&self, member: &[u8]) -> Result<Place, Hash> {
        let hash = self.hash(member);
        self.table.find(hash, member).map(|(place, _)| place).ok_or(hash)
    }

    /// Adds an item that [`search`](Self::search) did not find.
    #[inline]
    pub fn insert(&mut self, hash: Hash, item: T) -> Place {
        self.table.insert(hash, item, self.hasher)
    }

    /// The item must keep its key.
    #[inline]
    pub fn at_mut(&mut self, place: Place) -> &mut T {
        self.table.at_mut(place)
    }

    #[inline]
    pub fn remove_at(&mut self, place: Place) -> T {
        self.table.remove(place)
    }

    #[inline]
    pub fn remove(&mut self, member: &[u8]) -> Option<T> {
        self.search(member).ok().map(|place| self.table.remove(place))
    }

    /// See [`Table::sweep`].
    pub fn sweep(
        &mut self,
        range: Range<Cursor>,
        is_doomed: impl FnMut(&mut T) -> bool,
        take: impl FnMut(T),
    ) -> Cursor {
        self.table.sweep(range, is_doomed, take)
    }

    /// Compacts one segment. Returns where to go on, and about what that cost, counted in items.
    pub fn compact(
        &mut self,
        from: Cursor,
        target: Target,
        compact_item: impl Fn(&mut T),
    ) -> (Cursor, usize) {
        let (next, mut visited) = (self.table.compact_slots(from), SLOTS_COST);
        if target == Target::Slots {
            return (next, visited);
        }
        let keep = |item: &mut T| {
            compact_item(item);
            visited += 1;
            false
        };
        (self.table.sweep(from..Cursor::END, keep, drop), visited)
    }

    /// Visits about `count` items and returns the next cursor, as clients know them: 0 is both start and end.
    pub fn page<'a>(&'a self, cursor: u64, count: usize, mut visit: impl FnMut(&'a T)) -> u64 {
        let (mut cursor, mut visited) = (Cursor(cursor), 0);
        while cursor < Cursor::END && visited < count {
            cursor = self.table.scan(cursor, count - visited, |item| {
                visited += 1;
                visit(item);
            });
        }
        if cursor < Cursor::END { cursor.0 } else { 0 }
    }

    #[inline]
    pub fn prefetch_slots_of(&self, member: &[u8]) {
        self.table.prefetch_slots(self.hash(member));
    }

    #[inline]
    pub fn prefetch_item_of(&self, member: &[u8]) {
        self.table.candidate(self.hash(member)).inspect(|(_, item)| item.prefetch());
    }

    /// Makes the cache misses of a handful of coming searches overlap.
    #[inline]
    pub fn prefetch_all<'a>(&self, members: impl Iterator<Item = &'a [u8]> + Clone) {
        members.clone().for_each(|member| self.prefetch_slots_of(member));
        members.for_each(|member| self.prefetch_item_of(member));
    }

    /// The bytes that the table and its items take, with the items' estimated from up to `samples` of them.
    pub fn estimate_footprint(&self, samples: usize, footprint_of: impl Fn(&T) -> usize) -> usize {
        let sampled = samples.min(self.len()).max(1);
        let bytes: usize = self.iter().take(sampled).map(footprint_of).sum();
        self.table.footprint() + bytes * self.len() / sampled
    }
}

impl<T: Item> Deref for Members<T> {
    type Target = Table<T>;

    #[inline]
    fn deref(&self) -> &Table<T> {
        &self.table
    }
}

impl<T: Item + Clone> Clone for Members<T> {
    fn clone(&self) -> Self {
        let mut copy = Self::with_room(self.len());
        for item in self.iter() {
            copy.insert(copy.hash(item.key()), item.clone());
        }
        copy
    }
}
