//! The format's numbers and strings, read in place from a reader's buffer.

use std::io::BufRead;
use std::mem;

use crc_fast::Digest;

use super::lzf;
use crate::rdb::format::CRC;
use crate::rdb::{DecodeError, Flaw};

/// Longer than any string or packed collection of Redis's, and short enough for a blob.
const MAX_STRING_LEN: usize = i32::MAX as usize;

pub struct Source<R> {
    reader: R,
    /// How much the reader's buffer is known to hold.
    buffered: usize,
    /// How much of that has been read. It is consumed later and all at once, which is how checksums are fast.
    used: usize,
    consumed: Digest,
    /// The last bytes that did not lie in one buffer.
    joined: Vec<u8>,
    /// The last string that was not stored as it is.
    expanded: Vec<u8>,
}

impl<R: BufRead> Source<R> {
    pub fn new(reader: R) -> Self {
        let consumed = Digest::new(CRC);
        Self { reader, buffered: 0, used: 0, consumed, joined: Vec::new(), expanded: Vec::new() }
    }

    #[inline]
    pub fn position(&self) -> u64 {
        self.consumed.get_amount() + self.used as u64
    }

    /// Consumes all that has been read, and returns its checksum.
    pub fn settle(&mut self) -> Result<u64, DecodeError> {
        if let used @ 1.. = mem::take(&mut self.used) {
            self.consumed.update(&self.reader.fill_buf()?[..used]);
            self.reader.consume(used);
            self.buffered -= used;
        }
        Ok(self.consumed.finalize())
    }

    #[inline(always)]
    pub fn take(&mut self, len: usize) -> Result<&[u8], DecodeError> {
        if len > self.buffered - self.used { self.take_after_refill(len) } else { self.take_buffered(len) }
    }

    #[inline(always)]
    fn take_buffered(&mut self, len: usize) -> Result<&[u8], DecodeError> {
        self.used += len;
        Ok(&self.reader.fill_buf()?[self.used - len..self.used])
    }

    #[inline(never)]
    fn take_after_refill(&mut self, len: usize) -> Result<&[u8], DecodeError> {
        self.joined.clear();
        while self.joined.len() < len {
            if self.used == self.buffered {
                self.settle()?;
                self.buffered = self.reader.fill_buf()?.len();
            }
            let part = (len - self.joined.len()).min(self.buffered - self.used);
            match part {
                0 => return Err(DecodeError::Truncated),
                _ if part == len => return self.take_buffered(len),
                _ => self.joined.extend_from_slice(&self.reader.fill_buf()?[self.used..][..part]),
            }
            self.used += part;
        }
        Ok(&self.joined)
    }

    #[inline(always)]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        Ok(self.take(N)?.try_into().expect("so many bytes were taken"))
    }

    #[inline(always)]
    pub fn byte(&mut self) -> Result<u8, DecodeError> {
        self.array().map(|[byte]| byte)
    }

    pub fn number(&mut self) -> Result<u64, DecodeError> {
        let first = self.byte()?;
        self.number_after(first)
    }

    fn number_after(&mut self, first: u8) -> Result<u64, DecodeError> {
        Ok(match first {
            0..0x40 => first.into(),
            0x40..0x80 => u16::from_be_bytes([first & 0x3f, self.byte()?]).into(),
            0x80 => u32::from_be_bytes(self.array()?).into(),
            0x81 => u64::from_be_bytes(self.array()?),
            _ => return Err(Flaw::Length.into()),
        })
    }

    pub fn skip_numbers(&mut self, count: usize) -> Result<(), DecodeError> {
        (0..count).try_for_each(|_| self.number().map(drop))
    }

    /// How many things are said to follow. It must size no allocation.
    pub fn count(&mut self) -> Result<usize, DecodeError> {
        Ok(self.number()?.try_into().map_err(|_| Flaw::Length)?)
    }

    #[inline(always)]
    pub fn string(&mut self) -> Result<&[u8], DecodeError> {
        let len = match self.byte()? {
            first @ 0..0x40 => first.into(),
            first @ 0x40..0x80 => u16::from_be_bytes([first & 0x3f, self.byte()?]),
            first => return self.long_or_encoded_string(first),
        };
        self.take(len.into())
    }

    #[inline(never)]
    fn long_or_encoded_string(&mut self, first: u8) -> Result<&[u8], DecodeError> {
        let integer: i32 = match first {
            0xc0 => i8::from_le_bytes(self.array()?).into(),
            0xc1 => i16::from_le_bytes(self.array()?).into(),
            0xc2 => i32::from_le_bytes(self.array()?),
            0xc3 => return self.compressed_string(),
            _ => return self.number_after(first).and_then(string_len).and_then(|len| self.take(len)),
        };
        self.expanded.clear();
        self.expanded.extend_from_slice(itoa::Buffer::new().format(integer).as_bytes());
        Ok(&self.expanded)
    }

    fn compressed_string(&mut self) -> Result<&[u8], DecodeError> {
        let (stored, len) = (string_len(self.number()?)?, string_len(self.number()?)?);
        let mut expanded = mem::take(&mut self.expanded);
        lzf::expand(self.take(stored)?, len, &mut expanded)?;
        self.expanded = expanded;
        Ok(&self.expanded[..len])
    }
}

fn string_len(number: u64) -> Result<usize, DecodeError> {
    Ok(usize::try_from(number).ok().filter(|&len| len <= MAX_STRING_LEN).ok_or(Flaw::Length)?)
}
