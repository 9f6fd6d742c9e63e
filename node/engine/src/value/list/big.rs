//! A deque of chunks. Each knows its position, so an index is found by binary search.
//!
//! An element too big for a chunk has one to itself, which edits around it never copy. After an edit in the
//! middle, neighbours that fit in one chunk are joined, so chunks are more than half full on average.

use std::collections::VecDeque;
use std::ops::Range;
use std::{iter, mem};

use super::chunk::Chunk;
use super::run::{self, Run};
use super::{ChunkLimit, End};
use crate::structures::reclaim;
use crate::structures::table::Cursor;
use crate::value::Collection;

/// How many chunks are freed in one step.
const PIECE_CHUNKS: usize = 128;

/// None of its chunks is empty.
#[derive(Clone)]
pub struct BigList {
    pub(super) chunks: VecDeque<Chunk>,
}

impl BigList {
    pub(super) fn of_run(run: Run<'_>) -> Self {
        Self { chunks: (run.len > 0).then(|| Chunk::new(&[run.bytes], run.len)).into_iter().collect() }
    }

    /// Moves some chunks out of sparse pages. The cursor counts chunks, so a list that changes may have some missed.
    pub(in crate::value) fn compact(&mut self, from: Cursor) -> (Cursor, usize) {
        const CHUNKS: usize = 16;
        const CHUNK_COST: usize = 16;
        let moved = self.chunks.iter_mut().skip(from.0 as usize).take(CHUNKS).map(Chunk::compact).count();
        (if moved < CHUNKS { Cursor::END } else { Cursor(from.0 + moved as u64) }, moved * CHUNK_COST)
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        let ends = self.chunks.front().zip(self.chunks.back());
        ends.map_or(0, |(front, back)| (back.next() - front.first) as usize)
    }

    /// The chunk that holds an index, and the index within it. The list's length belongs to the last chunk.
    #[inline]
    pub(super) fn locate(&self, index: usize) -> (usize, usize) {
        let (position, last) = (self.chunks[0].first + index as i64, self.chunks.len() - 1);
        let at = match position {
            _ if position < self.chunks[0].next() => 0,
            _ if position >= self.chunks[last].first => last,
            _ => self.chunks.partition_point(|chunk| chunk.next() <= position),
        };
        (at, (position - self.chunks[at].first) as usize)
    }

    #[inline(always)]
    fn outermost(&mut self, end: End) -> Option<&mut Chunk> {
        match end {
            End::Front => self.chunks.front_mut(),
            End::Back => self.chunks.back_mut(),
        }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, end: End, element: &[u8], limit: ChunkLimit) {
        if !self.outermost(end).is_some_and(|chunk| chunk.len() < limit.elements && chunk.push(end, element))
        {
            self.grow_and_push(end, element, limit);
        }
    }

    #[inline(never)]
    fn grow_and_push(&mut self, end: End, element: &[u8], limit: ChunkLimit) {
        let (size, chunks) = (run::size_of(element), self.chunks.len());
        // A chunk that is nearly full stays as it is, or a queue would move it for every push.
        let has_space = |chunk: &Chunk| limit.admits(chunk.len() + 1, chunk.size() + size + limit.bytes / 16);
        if !self.outermost(end).is_some_and(|chunk| has_space(chunk)) {
            self.add_chunk(end);
        }
        let is_alone = self.chunks.len() == 1;
        let chunk = self.outermost(end).expect("there is a chunk to push to");
        // Room in proportion to the list keeps both the copying and the waste small.
        let wanted = (chunk.size() + chunks.saturating_sub(1) * limit.bytes) / 8 + 128;
        let spare = wanted.min(limit.bytes.saturating_sub(chunk.size() + size));
        let spare = (spare / size).min(limit.elements - chunk.len() - 1) * size;
        let opposite = if is_alone { spare / 3 } else { 0 };
        chunk.make_room(end, size + spare - opposite, opposite);
        assert!(chunk.push(end, element), "room was just made");
    }

    fn add_chunk(&mut self, end: End) {
        let mut chunk = Chunk::new(&[], 0);
        if let Some(neighbour) = self.outermost(end) {
            neighbour.shrink();
            chunk.first = if end == End::Front { neighbour.first } else { neighbour.next() };
        }
        match end {
            End::Front => self.chunks.push_front(chunk),
            End::Back => self.chunks.push_back(chunk),
        }
    }

    /// Removes `count` elements at one end, which the list must have.
    #[inline(always)]
    pub(super) fn discard(&mut self, end: End, count: usize) {
        match self.outermost(end) {
            Some(chunk) if count < chunk.len() => chunk.discard(end, count),
            _ => self.discard_chunks(end, count),
        }
    }

    #[inline(never)]
    fn discard_chunks(&mut self, end: End, count: usize) {
        let Some(left @ 1..) = self.len().checked_sub(count) else {
            return free(mem::take(&mut self.chunks));
        };
        let (at, index) = self.locate(if end == End::Front { count } else { left - 1 });
        let (within, whole) = match end {
            End::Front => (index, 0..at),
            End::Back => (self.chunks[at].len() - 1 - index, at + 1..self.chunks.len()),
        };
        self.chunks[at].discard(end, within);
        if whole.len() > PIECE_CHUNKS {
            free(self.chunks.drain(whole).collect());
        } else {
            self.chunks.drain(whole);
        }
        self.release_capacity();
    }

    /// Puts an element in the place of `old`, which spans one element or none.
    pub(super) fn splice(&mut self, old: Range<usize>, element: &[u8], limit: ChunkLimit) {
        let (at, index) = self.locate(old.start);
        let chunk = &mut self.chunks[at];
        let size = chunk.size();
        if !chunk.splice(index..index + old.len(), element, limit) {
            let back = chunk.split_off(index + old.len());
            chunk.discard(End::Back, old.len());
            self.chunks.insert(at + 1, back);
            self.chunks.insert(at + 1, Chunk::of_element(element));
            self.mend(at..at + 3, limit);
        } else if chunk.size() != size {
            self.mend(at..at + 1, limit);
        }
    }

    /// Removes up to `most` occurrences of an element, those nearest to one end. Returns how many there were.
    pub(super) fn remove(&mut self, element: &[u8], from: End, most: usize, limit: ChunkLimit) -> usize {
        let chunks = self.chunks.len();
        let (mut removed, mut edited) = (0, chunks..0);
        for step in 0..chunks {
            let at = if from == End::Front { step } else { chunks - 1 - step };
            if let found @ 1.. = self.chunks[at].remove(element, from, most - removed) {
                removed += found;
                edited = edited.start.min(at)..edited.end.max(at + 1);
                if removed == most {
                    break;
                }
            }
        }
        if removed > 0 {
            self.mend(edited, limit);
        }
        removed
    }

    /// Drops, joins and shrinks the edited chunks and their neighbours, and restores the positions.
    fn mend(&mut self, edited: Range<usize>, limit: ChunkLimit) {
        let around = edited.start.saturating_sub(1)..self.chunks.len().min(edited.end + 1);
        let mut kept = around.start..around.start;
        for at in around.clone() {
            if self.chunks[at].len() == 0 {
                continue;
            }
            match kept.clone().next_back().and_then(|last| self.chunks[last].joined(&self.chunks[at], limit))
            {
                Some(joined) => self.chunks[kept.end - 1] = joined,
                None => {
                    self.chunks.swap(kept.end, at);
                    kept.end += 1;
                }
            }
        }
        self.chunks.drain(kept.end..around.end);
        // The outermost chunks keep their room for pushes.
        let last = self.chunks.len().saturating_sub(1);
        (kept.start.max(1)..kept.end.min(last)).for_each(|at| self.chunks[at].shrink());
        self.renumber(kept);
        self.release_capacity();
    }

    /// Gives positions to the edited chunks, and to those on whichever side of them has fewer.
    fn renumber(&mut self, edited: Range<usize>) {
        if edited.start < self.chunks.len() - edited.end {
            let mut position = self.chunks[edited.end].first;
            for chunk in self.chunks.range_mut(..edited.end).rev() {
                position -= chunk.len() as i64;
                chunk.first = position;
            }
        } else {
            let mut position = edited.start.checked_sub(1).map_or(0, |before| self.chunks[before].next());
            for chunk in self.chunks.range_mut(edited.start..) {
                chunk.first = position;
                position = chunk.next();
            }
        }
    }

    fn release_capacity(&mut self) {
        if self.chunks.capacity() > 4 * self.chunks.len() + 4 {
            self.chunks.shrink_to(2 * self.chunks.len());
        }
    }
}

fn free(mut chunks: VecDeque<Chunk>) {
    if chunks.len() > PIECE_CHUNKS {
        reclaim::defer(iter::from_fn(move || {
            (!chunks.is_empty()).then(|| chunks.truncate(chunks.len().saturating_sub(PIECE_CHUNKS)))
        }));
    }
}

impl Drop for BigList {
    fn drop(&mut self) {
        free(mem::take(&mut self.chunks));
    }
}

impl Collection for BigList {
    fn encoding(&self) -> &'static str {
        "quicklist"
    }

    fn footprint(&self, samples: usize) -> usize {
        let sampled = self.chunks.iter().step_by(self.chunks.len().div_ceil(samples.max(1)).max(1));
        let count = sampled.len().max(1);
        sampled.map(Chunk::footprint).sum::<usize>() * self.chunks.len() / count
            + self.chunks.capacity() * size_of::<Chunk>()
    }
}
