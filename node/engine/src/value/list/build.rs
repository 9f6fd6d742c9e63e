//! Making a list from front to back, in chunks that are written once.

use std::collections::VecDeque;
use std::mem;

use super::chunk::Chunk;
use super::{BigList, ChunkLimit, run};
use crate::store::Entry;
use crate::value::{Object, Type};

/// Serves for one list after another.
pub struct ListBuilder {
    limit: ChunkLimit,
    chunks: VecDeque<Chunk>,
    /// Room for a packed list's count, and then the elements that are not yet in a chunk.
    bytes: Vec<u8>,
    len: usize,
}

impl ListBuilder {
    pub fn new(limit: ChunkLimit) -> Self {
        Self { limit, chunks: VecDeque::new(), bytes: vec![0], len: 0 }
    }

    #[inline]
    pub fn push(&mut self, element: &[u8]) {
        if !self.limit.admits(self.len + 1, self.bytes.len() - 1 + run::size_of(element)) {
            self.close_chunk();
        }
        run::framed(element, |[head, element, tail]| {
            self.bytes.extend_from_slice(head);
            self.bytes.extend_from_slice(element);
            self.bytes.extend_from_slice(tail);
        });
        self.len += 1;
    }

    fn close_chunk(&mut self) {
        if let len @ 1.. = mem::take(&mut self.len) {
            let mut chunk = Chunk::new(&[&self.bytes[1..]], len);
            chunk.first = self.chunks.back().map_or(0, Chunk::next);
            self.chunks.push_back(chunk);
            self.bytes.truncate(1);
        }
    }

    /// `None` if nothing was pushed.
    pub fn finish(&mut self, key: &[u8]) -> Option<Entry> {
        if self.chunks.is_empty() && self.limit.packed().admits(self.len, self.bytes.len() - 1) {
            self.bytes[0] = mem::take(&mut self.len) as u8;
            let entry = (self.bytes[0] > 0).then(|| Entry::packed(key, Type::List, &self.bytes, None));
            self.bytes.truncate(1);
            return entry;
        }
        self.close_chunk();
        self.chunks.shrink_to_fit();
        Some(Entry::boxed(key, Object::List(BigList { chunks: mem::take(&mut self.chunks) }), None))
    }
}
