//! A queue of bytes that reads as one slice.

use std::ops::Deref;

/// Moving fewer bytes than this to the front is not worth a call.
const WORTH_RECLAIMING: usize = 16 << 10;

#[derive(Debug, Default)]
pub struct Buffer {
    bytes: Vec<u8>,
    start: usize,
}

impl Buffer {
    /// The end of the queue, for appending only.
    #[inline]
    pub fn tail(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    #[inline]
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    pub fn truncate(&mut self, len: usize) {
        self.bytes.truncate(self.start + len);
    }

    /// Drops bytes from the front. The rest moves only once it is the smaller half, so the cost is linear.
    #[inline]
    pub fn consume(&mut self, count: usize) {
        self.start += count;
        let left = self.bytes.len() - self.start;
        if left == 0 || self.start >= left.max(WORTH_RECLAIMING) {
            self.bytes.drain(..self.start);
            self.start = 0;
        }
    }

    /// Shows `parse` the queue followed by `fresh`, and keeps as many of the last bytes as it returns.
    ///
    /// Usually the queue is empty and everything parses, and then nothing is copied.
    #[inline]
    pub fn feed<E>(&mut self, fresh: &[u8], parse: impl FnOnce(&[u8]) -> Result<usize, E>) -> Result<(), E> {
        let was_empty = self.is_empty();
        if !was_empty {
            self.push(fresh);
        }
        let left = parse(if was_empty { fresh } else { self })?;
        if was_empty {
            self.push(&fresh[fresh.len() - left..]);
        } else {
            self.consume(self.len() - left);
        }
        Ok(())
    }

    /// Gives back memory that a burst left behind, keeping room for `keep` bytes.
    pub fn trim(&mut self, keep: usize) {
        self.bytes.shrink_to(keep.max(self.bytes.len() * 2));
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[self.start..]
    }
}
