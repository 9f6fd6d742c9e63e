//! Making a block of entries that are all at hand. Appending each would move the offsets, and often the whole block.

use super::{Block, Encoding, Field, OFFSET_SIZE, names_size, offset_bytes, put_names};
use crate::structures::Blob;
use crate::value::stream::{Entries, StreamId, payload_size, redis_size};

/// Ids must rise, from above all that the stream has had.
#[derive(Default)]
pub struct BlockBuilder {
    /// The names, and then the entries.
    bytes: Vec<u8>,
    offsets: Vec<[u8; OFFSET_SIZE]>,
    base: StreamId,
    last: StreamId,
    redis_size: usize,
}

impl BlockBuilder {
    /// Whether a block has been started, and its format lets this entry join it.
    #[inline]
    pub fn has_room(&self, fields: &[Field<'_>]) -> bool {
        let size = (self.redis_size + payload_size(fields)).max(self.size());
        !self.offsets.is_empty() && size <= u16::MAX.into()
    }

    #[inline]
    pub fn push(&mut self, id: StreamId, fields: &[Field<'_>]) {
        if self.offsets.is_empty() {
            self.bytes.resize(names_size(fields), 0);
            put_names(&mut self.bytes, fields);
            (self.base, self.redis_size) = (id, redis_size::of_header(fields));
        }
        let (encoding, start) = (Encoding::new(&self.bytes, self.base, id, fields), self.bytes.len());
        self.bytes.resize(start + encoding.size, 0);
        encoding.put(&mut self.bytes[start..]);
        self.offsets.push(offset_bytes(start));
        self.redis_size += redis_size::of_entry(self.base, id, fields, encoding.shares_names);
        self.last = id;
    }

    /// Appends the block to `entries`, if one has been started.
    pub fn finish(&mut self, entries: &mut Entries) {
        if self.offsets.is_empty() {
            return;
        }
        let (mut bytes, stored) = (Blob::zeroed(self.size()), self.offsets.len() as u16);
        let (body, offsets) = bytes.split_at_mut(self.bytes.len());
        self.offsets.reverse();
        body.copy_from_slice(&self.bytes);
        offsets.copy_from_slice(self.offsets.as_flattened());
        let (base, redis_size) = (self.base, self.redis_size as u32);
        entries
            .blocks
            .insert(self.last, Block { bytes, base, stored, trimmed: 0, appended: stored, redis_size });
        entries.len += usize::from(stored);
        self.bytes.clear();
        self.offsets.clear();
    }

    #[inline]
    fn size(&self) -> usize {
        self.bytes.len() + OFFSET_SIZE * self.offsets.len()
    }
}
