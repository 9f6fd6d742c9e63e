//! Buffers are lent to a connection only while it has bytes in flight, so idle ones cost none, and busy ones
//! share a few that stay in the processor's cache.

const BUFFER_SIZE: usize = 64 << 10;
const MAX_POOLED_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Pool {
    buffers: Vec<Vec<u8>>,
    bytes: usize,
}

impl Pool {
    /// Gives `buffer` memory if it has none.
    #[inline]
    pub fn equip(&mut self, buffer: &mut Vec<u8>) {
        if buffer.capacity() == 0 {
            *buffer =
                self.buffers.pop().inspect(|buffer| self.bytes -= buffer.capacity()).unwrap_or_default();
            buffer.reserve(BUFFER_SIZE);
        }
    }

    #[inline]
    pub fn put(&mut self, mut buffer: Vec<u8>) {
        if buffer.capacity() >= BUFFER_SIZE && self.bytes + buffer.capacity() <= MAX_POOLED_BYTES {
            buffer.clear();
            self.bytes += buffer.capacity();
            self.buffers.push(buffer);
        }
    }
}

/// Bytes received and not yet run. The buffer grows only as they arrive, whatever length they announce.
#[derive(Default)]
pub struct Inbound {
    bytes: Vec<u8>,
    start: usize,
}

impl Inbound {
    #[inline]
    pub fn pending(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    /// The buffer, with room at its end for a read.
    #[inline]
    pub fn with_room(&mut self, pool: &mut Pool) -> &mut Vec<u8> {
        pool.equip(&mut self.bytes);
        // Moving no more than was consumed keeps a long backlog linear.
        if self.start >= self.pending().len() {
            self.bytes.drain(..std::mem::take(&mut self.start));
        }
        self.bytes.reserve(BUFFER_SIZE / 4);
        &mut self.bytes
    }

    #[inline]
    pub fn consume(&mut self, len: usize, pool: &mut Pool) {
        self.start += len;
        if self.pending().is_empty() {
            pool.put(std::mem::take(self).bytes);
        }
    }

    /// The bytes that it keeps, some of which may have been run.
    #[inline]
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Gives back a buffer that is far larger than what waits in it.
    pub fn trim(&mut self) {
        if self.bytes.capacity() > 4 * self.pending().len() {
            *self = Self { bytes: self.pending().into(), start: 0 };
        }
    }
}
