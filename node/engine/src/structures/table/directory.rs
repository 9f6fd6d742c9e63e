//! Extendible hashing: the leading bits of a hash choose a segment, and segments split and merge singly.

use std::mem;

use super::segment::{Segment, Tag};
use super::{Hash, Hasher, Item, MAX_DEPTH, SPLIT_LEN, prefetch_items};
use crate::structures::reclaim;

pub struct Directory<T: Item> {
    /// One cell for each prefix of `depth` bits. A segment with a shorter prefix spans several cells: it
    /// lives in the first, and the others are empty but for its depth.
    pub cells: Vec<Segment<T>>,
    pub len: usize,
    depth: u8,
    /// How many segments have the directory's own depth. When none does, it can halve.
    deepest: usize,
}

impl<T: Item> Directory<T> {
    pub fn new(root: Segment<T>) -> Self {
        Self { len: root.len(), cells: vec![root], depth: 0, deepest: 1 }
    }

    /// Empty segments of one depth, each with room for `len` items.
    pub fn with_room(len: usize, depth: u8) -> Self {
        let cells = (0..1 << depth).map(|_| Segment::with_room(len, depth)).collect();
        Self { cells, len: 0, depth, deepest: 1 << depth }
    }

    #[inline(always)]
    pub fn cell_of(&self, hash: Hash) -> usize {
        let cell = (hash.0 >> 1 >> (63 - self.depth)) as usize;
        cell & !(self.span(self.cells[cell].depth) - 1)
    }

    #[inline(always)]
    fn span(&self, depth: u8) -> usize {
        1 << (self.depth - depth)
    }

    pub fn split(&mut self, hash: Hash, hasher: Hasher) {
        let depth = self.cells[self.cell_of(hash)].depth + 1;
        if depth > MAX_DEPTH {
            return;
        }
        if depth > self.depth {
            self.double();
        }
        let cell = self.cell_of(hash);
        let full = mem::replace(&mut self.cells[cell], Segment::empty(depth));
        prefetch_items(&full, 0..full.capacity());
        let in_upper_half = |tag: Tag| usize::from(tag.bits() >> 15);
        let upper_len = full.iter().map(|(tag, _)| in_upper_half(tag)).sum::<usize>();
        let mut halves = [full.len() - upper_len, upper_len].map(|len| Segment::with_room(len, depth));
        for (tag, item) in full.into_items() {
            halves[in_upper_half(tag)].insert(hasher.hash(item.key()).tag(depth), item);
        }
        let [lower, upper] = halves;
        self.place(cell, lower);
        self.place(cell + self.span(depth), upper);
    }

    /// Joins the segment in `cell` with its sibling, repeatedly, while together they are nearly empty.
    #[inline]
    pub fn merge_if_sparse(&mut self, mut cell: usize) {
        while let depth @ 1.. = self.cells[cell].depth
            && self.cells[cell].len() < SPLIT_LEN / 3
            && let sibling = &self.cells[cell ^ self.span(depth)]
            && sibling.depth == depth
            && sibling.len() + self.cells[cell].len() < SPLIT_LEN / 3
        {
            cell = self.merge(cell & !self.span(depth), depth);
        }
    }

    /// Returns the cell of the joined segment.
    #[inline(never)]
    fn merge(&mut self, cell: usize, depth: u8) -> usize {
        let halves = [cell, cell + self.span(depth)]
            .map(|cell| mem::replace(&mut self.cells[cell], Segment::empty(0)));
        let mut joined = Segment::with_room(halves[0].len() + halves[1].len(), depth - 1);
        for (top_bit, half) in [0, 1 << 15].into_iter().zip(halves) {
            for (tag, item) in half.into_items() {
                joined.insert(Tag::new(top_bit | tag.bits() >> 1), item);
            }
        }
        self.place(cell, joined);
        if depth == self.depth {
            self.deepest -= 2;
        }
        if self.deepest > 0 {
            return cell;
        }
        self.halve();
        cell / 2
    }

    fn place(&mut self, cell: usize, segment: Segment<T>) {
        let (depth, span) = (segment.depth, self.span(segment.depth));
        self.deepest += usize::from(depth == self.depth);
        self.cells[cell] = segment;
        self.cells[cell + 1..cell + span].iter_mut().for_each(|spanned| spanned.depth = depth);
    }

    fn double(&mut self) {
        let mut cells = Vec::with_capacity(self.cells.len() * 2);
        for segment in self.cells.drain(..) {
            let spanned = Segment::empty(segment.depth);
            cells.extend([segment, spanned]);
        }
        (self.cells, self.depth, self.deepest) = (cells, self.depth + 1, 0);
    }

    fn halve(&mut self) {
        self.cells = self.cells.drain(..).step_by(2).collect();
        self.depth -= 1;
        self.deepest = self.cells.iter().filter(|segment| segment.depth == self.depth).count();
    }
}

impl<T: Item> Drop for Directory<T> {
    fn drop(&mut self) {
        let segments = mem::take(&mut self.cells).into_iter();
        if self.len > 0 {
            reclaim::defer(segments.inspect(|segment| prefetch_items(segment, 0..segment.capacity())));
        }
    }
}
