//! Buffers are lent to a connection only while it has bytes in flight, so idle ones cost none, and busy ones
//! share a few that stay in the processor's cache.

use std::collections::VecDeque;
use std::io::{self, IoSlice, Write};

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
}

/// Replies that the socket has not yet taken.
#[derive(Default)]
pub struct Outbound {
    chunks: VecDeque<Vec<u8>>,
    /// How much of the first chunk is sent.
    sent: usize,
    len: usize,
}

impl Outbound {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn push(&mut self, chunk: Vec<u8>, pool: &mut Pool) {
        self.len += chunk.len();
        match self.chunks.back_mut() {
            // Short replies to a slow reader share a buffer, or each would hold a whole one.
            Some(last) if last.capacity() - last.len() >= chunk.len() => last.extend_from_slice(&chunk),
            _ if !chunk.is_empty() => return self.chunks.push_back(chunk),
            _ => {}
        }
        pool.put(chunk);
    }

    /// Writes once, and returns how much the socket took.
    #[inline]
    pub fn write_to(&mut self, socket: &mut impl Write, pool: &mut Pool) -> io::Result<usize> {
        let written = match self.chunks.len() {
            0 => 0,
            1 => socket.write(&self.chunks[0][self.sent..])?,
            _ => {
                let mut slices: Vec<_> =
                    self.chunks.iter().take(64).map(|chunk| IoSlice::new(chunk)).collect();
                slices[0].advance(self.sent);
                socket.write_vectored(&slices)?
            }
        };
        (self.len, self.sent) = (self.len - written, self.sent + written);
        while let Some(chunk) = self.chunks.pop_front_if(|chunk| chunk.len() <= self.sent) {
            self.sent -= chunk.len();
            pool.put(chunk);
        }
        Ok(written)
    }
}
