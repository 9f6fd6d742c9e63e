//! The hash table behind the keyspace and all big collections.
//!
//! Items are kept in hash order, in segments of under a thousand. Every resize touches one segment, so
//! growth never pauses. A position in that order is a [`Cursor`] that no resize invalidates, which gives
//! `SCAN` its guarantee, and lets a snapshot walk tell by one comparison whether it has passed a key.

mod directory;
mod segment;
#[cfg(test)]
mod tests;

use std::hash::Hasher as _;
use std::ops::Range;

use foldhash::SharedSeed;
use foldhash::quality::FoldHasher;

use self::directory::Directory;
use self::segment::{Segment, Tag};

/// At this many items a segment splits. Its slots then still fit a finely sized block of the heap.
const SPLIT_LEN: usize = 800;
const MAX_DEPTH: u8 = Cursor::BITS as u8 - 16;

/// What a table holds: a small handle, best of six bytes, to something with a key.
pub trait Item: 'static {
    fn key(&self) -> &[u8];

    /// Starts loading the key.
    fn prefetch(&self);
}

/// A randomly seeded hash function. Give each table its own: filled in the order of another with the same
/// seed, a table would crowd all its items into one corner.
#[derive(Clone, Copy, Debug)]
pub struct Hasher(u64);

impl Hasher {
    pub fn random() -> Self {
        Self(fastrand::u64(..))
    }

    #[inline(always)]
    pub fn hash(self, key: &[u8]) -> Hash {
        let mut hasher = FoldHasher::with_seed(self.0, SharedSeed::global_random());
        hasher.write(key);
        Hash(hasher.finish())
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Hash(u64);

impl Hash {
    #[inline(always)]
    fn tag(self, depth: u8) -> Tag {
        Tag::new((self.0 << depth >> 48) as u16)
    }

    #[inline(always)]
    pub fn bits(self) -> u64 {
        self.0
    }

    #[inline]
    pub fn cursor(self) -> Cursor {
        Cursor(self.0 >> (64 - Cursor::BITS))
    }
}

/// A place in hash order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor(pub u64);

impl Cursor {
    /// With a slot's 14 bits on top, a cursor stays exact in clients that read it as a double.
    pub const BITS: u32 = 38;
    pub const START: Self = Self(0);
    pub const END: Self = Self(1 << Self::BITS);

    fn hash(self) -> Hash {
        Hash(self.0 << (64 - Self::BITS))
    }

    /// The place of `tag` in the segment of this depth that holds `self`. A tag of 65536 is its end.
    fn at_tag(self, depth: u8, tag: u32) -> Self {
        let below_prefix = Self::BITS - u32::from(depth);
        Self((self.0 >> below_prefix << below_prefix) + (u64::from(tag) << (below_prefix - 16)))
    }
}

/// What a pass of compaction moves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    /// Tables outgrow their slots at about the same time and leave many holes, which a cheap pass closes.
    Slots,
    /// What the slots point to, at a cache miss for each.
    Entries,
}

/// Where an item is, until the table next changes.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    cell: u32,
    slot: u32,
}

impl Place {
    #[inline(always)]
    fn new(cell: usize, slot: usize) -> Self {
        Self { cell: cell as u32, slot: slot as u32 }
    }
}

pub struct Table<T: Item>(Root<T>);

enum Root<T: Item> {
    Single(Segment<T>),
    Split(Box<Directory<T>>),
}

impl<T: Item> Default for Table<T> {
    fn default() -> Self {
        Self(Root::Single(Segment::empty(0)))
    }
}

impl<T: Item> Table<T> {
    /// A table that takes `len` items with hardly any resizing.
    pub fn with_room(len: usize) -> Self {
        // Segments fill unevenly, so their mean must stay short of a split.
        match len.div_ceil(SPLIT_LEN * 15 / 16).next_power_of_two().ilog2().min(MAX_DEPTH.into()) as u8 {
            _ if len == 0 => Self::default(),
            0 => Self(Root::Single(Segment::with_room(len, 0))),
            depth => Self(Root::Split(Box::new(Directory::with_room((len >> depth).min(SPLIT_LEN), depth)))),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        match &self.0 {
            Root::Single(segment) => segment.len(),
            Root::Split(directory) => directory.len,
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    fn cells(&self) -> &[Segment<T>] {
        match &self.0 {
            Root::Single(segment) => std::slice::from_ref(segment),
            Root::Split(directory) => &directory.cells,
        }
    }

    #[inline(always)]
    fn cell_mut(&mut self, cell: usize) -> &mut Segment<T> {
        match &mut self.0 {
            Root::Single(segment) => segment,
            Root::Split(directory) => &mut directory.cells[cell],
        }
    }

    #[inline(always)]
    fn locate(&self, hash: Hash) -> (usize, &Segment<T>, Tag) {
        let (cell, segment) = match &self.0 {
            Root::Single(segment) => (0, segment),
            Root::Split(directory) => {
                let cell = directory.cell_of(hash);
                (cell, &directory.cells[cell])
            }
        };
        (cell, segment, hash.tag(segment.depth))
    }

    /// The first of a lookup's two cache misses: starts loading the slots around the hash's home.
    #[inline(always)]
    pub fn prefetch_slots(&self, hash: Hash) {
        let (_, segment, tag) = self.locate(hash);
        segment.prefetch(tag);
    }

    /// The item that most likely has this hash, found without reading any item.
    #[inline(always)]
    pub fn candidate(&self, hash: Hash) -> Option<(Place, &T)> {
        let (cell, segment, tag) = self.locate(hash);
        let slot = segment.seek(tag);
        segment.get(slot).filter(|&(found, _)| found == tag).map(|(_, item)| (Place::new(cell, slot), item))
    }

    #[inline(always)]
    pub fn find(&self, hash: Hash, key: &[u8]) -> Option<(Place, &T)> {
        let (cell, segment, tag) = self.locate(hash);
        let mut slot = segment.seek(tag);
        loop {
            let (_, item) = segment.get(slot).filter(|&(found, _)| found == tag)?;
            if item.key() == key {
                return Some((Place::new(cell, slot), item));
            }
            slot += 1;
        }
    }

    /// Whatever is now at a place that may be out of date.
    #[inline(always)]
    pub fn occupant(&self, place: Place) -> Option<&T> {
        self.cells().get(place.cell as usize)?.get(place.slot as usize).map(|(_, item)| item)
    }

    #[inline(always)]
    pub fn at(&self, place: Place) -> &T {
        self.occupant(place).expect("the place is current")
    }

    /// The item must keep its key.
    #[inline(always)]
    pub fn at_mut(&mut self, place: Place) -> &mut T {
        self.cell_mut(place.cell as usize).get_mut(place.slot as usize).expect("the place is current").1
    }

    /// Adds an item whose key is not in the table. `hash` is what `hasher` makes of that key.
    #[inline]
    pub fn insert(&mut self, hash: Hash, item: T, hasher: Hasher) -> Place {
        if self.locate(hash).1.len() >= SPLIT_LEN {
            self.split(hash, hasher);
        }
        if let Root::Split(directory) = &mut self.0 {
            directory.len += 1;
        }
        let (cell, _, tag) = self.locate(hash);
        Place::new(cell, self.cell_mut(cell).insert(tag, item))
    }

    #[inline(never)]
    fn split(&mut self, hash: Hash, hasher: Hasher) {
        let mut directory = match std::mem::take(self).0 {
            Root::Single(segment) => Box::new(Directory::new(segment)),
            Root::Split(directory) => directory,
        };
        directory.split(hash, hasher);
        self.0 = Root::Split(directory);
    }

    #[inline]
    pub fn remove(&mut self, place: Place) -> T {
        let item = self.cell_mut(place.cell as usize).remove(place.slot as usize);
        self.shrink(place.cell as usize, 1);
        item
    }

    #[inline]
    fn shrink(&mut self, cell: usize, removed: usize) {
        self.cell_mut(cell).shrink_if_sparse();
        if let Root::Split(directory) = &mut self.0 {
            directory.len -= removed;
            directory.merge_if_sparse(cell);
            if let [only] = &mut directory.cells[..] {
                let only = std::mem::replace(only, Segment::empty(0));
                directory.len = 0;
                self.0 = Root::Single(only);
            }
        }
    }

    /// Visits about `limit` items from `from` on, or fewer at a segment's end, and says where to go on.
    /// An item that stays in the table for a whole pass is visited, and twice only if the table shrinks.
    pub fn scan<'a>(&'a self, from: Cursor, limit: usize, visit: impl FnMut(&'a T)) -> Cursor {
        let (_, segment, first) = self.locate(from.hash());
        let start = segment.seek(first);
        prefetch_items(segment, start..segment.capacity().min(start.saturating_add(limit).saturating_add(4)));
        self.list(from, limit, visit)
    }

    /// Like [`scan`](Self::scan), but starts loading no item.
    #[inline]
    pub fn list<'a>(&'a self, from: Cursor, limit: usize, mut visit: impl FnMut(&'a T)) -> Cursor {
        let (_, segment, first) = self.locate(from.hash());
        let (start, mut previous) = (segment.seek(first), first);
        for (visited, (tag, item)) in
            (start..segment.capacity()).filter_map(|slot| segment.get(slot)).enumerate()
        {
            // A cursor cannot point between items with the same tag.
            if visited >= limit && tag != previous {
                return from.at_tag(segment.depth, tag.bits().into());
            }
            previous = tag;
            visit(item);
        }
        from.at_tag(segment.depth, 1 << 16)
    }

    /// The items in a range, whose ends must be multiples of 2^23, so that tags can express them.
    pub fn items_in(&self, mut range: Range<Cursor>) -> impl Iterator<Item = &T> {
        let next_segment = move || {
            let (_, segment, first) = (!range.is_empty()).then(|| self.locate(range.start.hash()))?;
            range.start = range.start.at_tag(segment.depth, 1 << 16);
            let stop = (range.end < range.start).then(|| range.end.hash().tag(segment.depth));
            let slots = segment.seek(first)..stop.map_or(segment.capacity(), |stop| segment.seek(stop));
            prefetch_items(segment, slots.clone());
            Some(slots.filter_map(|slot| segment.get(slot)).map(|(_, item)| item))
        };
        std::iter::from_fn(next_segment).flatten()
    }

    /// Offers each item in `range` to `is_doomed`, up to a segment's end, and hands the doomed to `take`.
    /// Returns where to go on. The range's end must be a multiple of 2^23, so that tags can express it.
    pub fn sweep(
        &mut self,
        range: Range<Cursor>,
        mut is_doomed: impl FnMut(&mut T) -> bool,
        mut take: impl FnMut(T),
    ) -> Cursor {
        let (cell, segment, first) = self.locate(range.start.hash());
        let segment_end = range.start.at_tag(segment.depth, 1 << 16);
        let stop = (range.end < segment_end).then(|| range.end.hash().tag(segment.depth));
        let (mut slot, end) =
            (segment.seek(first), stop.map_or(segment.capacity(), |stop| segment.seek(stop)));
        prefetch_items(segment, slot..end);
        let (segment, mut removed) = (self.cell_mut(cell), 0);
        while slot < end {
            let in_range = segment.get_mut(slot).filter(|(tag, _)| stop.is_none_or(|stop| *tag < stop));
            if in_range.is_some_and(|(_, item)| is_doomed(item)) {
                take(segment.remove(slot));
                removed += 1;
            } else {
                slot += 1;
            }
        }
        self.shrink(cell, removed);
        segment_end.min(range.end)
    }

    /// Moves one segment's slots if they keep a sparse page of the heap alive. Returns where to go on.
    pub fn compact_slots(&mut self, from: Cursor) -> Cursor {
        let segment = self.cell_mut(self.locate(from.hash()).0);
        segment.compact();
        from.at_tag(segment.depth, 1 << 16)
    }

    /// A random item. Chances differ only as much as the load of segments does.
    pub fn random(&self, random: &mut fastrand::Rng) -> Option<Place> {
        while !self.is_empty() {
            let (cell, segment, _) = self.locate(Hash(random.u64(..)));
            let slot = random.usize(..segment.capacity().max(1));
            if segment.get(slot).is_some() {
                return Some(Place::new(cell, slot));
            }
        }
        None
    }

    /// All items, in hash order.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        const AHEAD: usize = 16;
        self.cells().iter().flat_map(|segment| {
            prefetch_items(segment, 0..AHEAD);
            (0..segment.capacity()).filter_map(|slot| {
                prefetch_items(segment, slot + AHEAD..slot + AHEAD + 1);
                segment.get(slot).map(|(_, item)| item)
            })
        })
    }

    /// The bytes that the table takes, apart from its items' own.
    pub fn footprint(&self) -> usize {
        self.cells().iter().map(|segment| size_of_val(segment) + segment.footprint()).sum()
    }
}

#[inline]
fn prefetch_items<T: Item>(segment: &Segment<T>, slots: Range<usize>) {
    slots.filter_map(|slot| segment.get(slot)).for_each(|(_, item)| item.prefetch());
}
