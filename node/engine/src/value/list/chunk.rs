//! A piece of a big list: a run within a block, with room at its ends so that pushes and pops move nothing.

use std::ops::Range;

use super::run::{self, Run};
use super::{ChunkLimit, End};
use crate::structures::Blob;

#[derive(Clone)]
pub struct Chunk {
    block: Blob,
    len: u16,
    start: u32,
    end: u32,
    /// The position of its first element, on a scale where the list may start anywhere.
    pub first: i64,
}

const _: () = assert!(size_of::<Chunk>() == 24);

impl Chunk {
    /// A chunk without room, whose `len` elements are the parts joined.
    pub fn new(parts: &[&[u8]], len: usize) -> Self {
        let block = Blob::new(parts);
        Self { len: len as u16, start: 0, end: block.len() as u32, first: 0, block }
    }

    pub fn compact(&mut self) {
        self.block.compact();
    }

    pub fn of_element(element: &[u8]) -> Self {
        run::framed(element, |parts| Self::new(parts, 1))
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len.into()
    }

    /// The bytes of its run.
    #[inline(always)]
    pub fn size(&self) -> usize {
        (self.end - self.start) as usize
    }

    #[inline(always)]
    fn window(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    #[inline(always)]
    pub fn run(&self) -> Run<'_> {
        Run { bytes: &self.block[self.window()], len: self.len() }
    }

    /// The position that follows its last element.
    #[inline(always)]
    pub fn next(&self) -> i64 {
        self.first + i64::from(self.len)
    }

    pub fn footprint(&self) -> usize {
        self.block.footprint()
    }

    /// Returns false if there is no room at that end.
    #[inline(always)]
    pub fn push(&mut self, end: End, element: &[u8]) -> bool {
        let (size, window) = (run::size_of(element), self.window());
        let at = match end {
            End::Front if size <= window.start => {
                (self.start, self.first) = (self.start - size as u32, self.first - 1);
                window.start - size
            }
            End::Back if window.end + size <= self.block.len() => {
                self.end += size as u32;
                window.end
            }
            _ => return false,
        };
        run::write(element, &mut self.block[at..at + size]);
        self.len += 1;
        true
    }

    #[inline(always)]
    pub fn discard(&mut self, end: End, count: usize) {
        let size = self.run().skip(end, count).bytes.len() as u32;
        match end {
            End::Front => (self.start, self.first) = (self.end - size, self.first + count as i64),
            End::Back => self.end = self.start + size,
        }
        self.len -= count as u16;
    }

    /// Moves the run to a block with so much room at one end and at the other.
    pub fn make_room(&mut self, end: End, room: usize, opposite_room: usize) {
        let (start, size) = (if end == End::Front { room } else { opposite_room }, self.size());
        let mut block = Blob::zeroed(room + size + opposite_room);
        block[start..start + size].copy_from_slice(self.run().bytes);
        (self.block, self.start, self.end) = (block, start as u32, (start + size) as u32);
    }

    /// Gives up its room, if there is enough of it to be worth a copy.
    pub fn shrink(&mut self) {
        if self.block.len() - self.size() > self.size() / 8 {
            self.make_room(End::Back, 0, 0);
        }
    }

    /// Puts an element in the place of some others, unless the chunk would outgrow the limit.
    pub fn splice(&mut self, old: Range<usize>, element: &[u8], limit: ChunkLimit) -> bool {
        let (span, len) = (self.run().span(old.clone()), self.len() - old.len() + 1);
        if span.len() == run::size_of(element) {
            let window = self.window();
            run::write(element, &mut self.block[window][span]);
        } else if limit.admits(len, self.size() - span.len() + run::size_of(element)) {
            let (before, after) = (&self.run().bytes[..span.start], &self.run().bytes[span.end..]);
            let spliced = run::framed(element, |&[head, bytes, tail]| {
                Self::new(&[before, head, bytes, tail, after], len)
            });
            *self = Self { first: self.first, ..spliced };
        } else {
            return false;
        }
        true
    }

    /// Moves the elements from `index` on to a chunk of their own.
    pub fn split_off(&mut self, index: usize) -> Self {
        if index == 0 {
            return std::mem::replace(self, Self::new(&[], 0));
        }
        let back = self.run().skip(End::Front, index);
        let back = Self::new(&[back.bytes], back.len);
        (self.end, self.len) = (self.end - back.end, index as u16);
        back
    }

    /// One chunk with the elements of both, if the limit allows it.
    pub fn joined(&self, next: &Self, limit: ChunkLimit) -> Option<Self> {
        let len = self.len() + next.len();
        (limit.admits(len, self.size() + next.size()))
            .then(|| Self::new(&[self.run().bytes, next.run().bytes], len))
    }

    /// See [`run::remove`].
    pub fn remove(&mut self, element: &[u8], from: End, most: usize) -> usize {
        let (window, len) = (self.window(), self.len());
        let removed = run::remove(&mut self.block[window], len, element, from, most);
        self.end -= (removed * run::size_of(element)) as u32;
        self.len -= removed as u16;
        removed
    }
}
