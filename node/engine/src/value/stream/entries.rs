//! A stream's entries, in order.

use super::block::Block;
use super::{Field, Record, StreamId};
use crate::structures::ChunkedMap;
use crate::value::Limits;

#[derive(Clone, Default)]
pub struct Entries {
    /// Each under the last id that was appended to it. None is empty.
    pub(super) blocks: ChunkedMap<StreamId, Block>,
    pub(super) len: usize,
}

/// The bytes of an entry's names and values.
#[inline]
pub fn payload_size(fields: &[Field<'_>]) -> usize {
    fields.as_flattened().iter().map(|string| string.len()).sum()
}

impl Entries {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    pub fn index_node_count(&self) -> usize {
        self.blocks.chunk_count()
    }

    /// Appends an entry of at least one field, whose id is above all that the stream holds.
    #[inline]
    pub fn push(&mut self, id: StreamId, fields: &[Field<'_>], limits: &Limits) {
        if self.blocks.last().is_some_and(|&(last, _)| id <= last) {
            self.forget_removed_end();
        }
        match self.blocks.last_mut() {
            Some((last, block)) if block.has_room(payload_size(fields), limits) => {
                block.push(id, fields);
                *last = id;
            }
            _ => _ = self.blocks.insert(id, Block::new(id, fields)),
        }
        self.len += 1;
    }

    /// The first block that ends at `start` or later: where it ends, and all its entries.
    pub fn block_from(
        &self,
        start: StreamId,
    ) -> Option<(StreamId, impl ExactSizeIterator<Item = Record<'_>> + Clone)> {
        let (last, block) = self.blocks.up_from(start).next()?;
        Some((*last, (0..block.len()).map(|index| block.get(index))))
    }

    /// Files the last block under its last entry, as `XSETID` lets the ids of removed entries be used again.
    #[cold]
    fn forget_removed_end(&mut self) {
        let Some(&(last, _)) = self.blocks.last() else { return };
        if let Some(block) = self.blocks.remove(&last) {
            self.blocks.insert(block.get(block.len() - 1).id, block);
        }
    }

    #[inline]
    pub fn first(&self) -> Option<Record<'_>> {
        self.blocks.first().map(|(_, block)| block.get(0))
    }

    #[inline]
    pub fn last(&self) -> Option<Record<'_>> {
        self.blocks.last().map(|(_, block)| block.get(block.len() - 1))
    }

    #[inline]
    pub fn get(&self, id: StreamId) -> Option<Record<'_>> {
        let (_, block) = self.blocks.up_from(id).next()?;
        Some(block.get(block.index_of(id)?))
    }

    /// The entries from `start` on, oldest first. The id after the last one read is a cursor to go on from.
    #[inline]
    pub fn up_from(&self, start: StreamId) -> impl Iterator<Item = Record<'_>> {
        let blocks = self.blocks.up_from(start);
        blocks.flat_map(move |(_, block)| (block.rank(start)..block.len()).map(|index| block.get(index)))
    }

    /// The entries from `end` back, newest first.
    #[inline]
    pub fn down_from(&self, end: StreamId) -> impl Iterator<Item = Record<'_>> {
        let blocks = self.blocks.up_from(end).take(1).chain(self.blocks.below(end));
        blocks.flat_map(move |(last, block)| {
            let count =
                end.next().filter(|after| after <= last).map_or(block.len(), |after| block.rank(after));
            (0..count).rev().map(|index| block.get(index))
        })
    }

    /// Returns whether the entry was there.
    pub fn remove(&mut self, id: StreamId) -> bool {
        let Some(&(last, ref block)) = self.blocks.up_from(id).next() else { return false };
        let Some(index) = block.index_of(id) else { return false };
        match self.blocks.get_mut(&last) {
            Some(block) if block.len() > 1 => block.remove(index..index + 1),
            _ => drop(self.blocks.remove(&last)),
        }
        self.len -= 1;
        true
    }

    #[inline]
    pub(super) fn prefetch_ends(&self) {
        self.blocks.first().into_iter().chain(self.blocks.last()).for_each(|(_, block)| block.prefetch());
    }

    pub(super) fn footprint(&self, samples: usize) -> usize {
        self.blocks.estimate_footprint(samples, |_, block| block.footprint())
    }
}
