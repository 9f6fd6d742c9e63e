//! Reading an event from its front. Every method returns `None` if too little is left.

use std::io::Read;

use flate2::bufread::ZlibDecoder;

/// No event is longer.
const MAX_INFLATED_BYTES: u64 = 1 << 30;

#[derive(Clone, Copy)]
pub struct Bytes<'a>(pub &'a [u8]);

pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte))
}

pub fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

impl<'a> Bytes<'a> {
    pub fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    pub fn byte(&mut self) -> Option<u8> {
        Some(self.take(1)?[0])
    }

    pub fn number(&mut self, len: usize) -> Option<u64> {
        self.take(len).map(little_endian)
    }

    /// Bytes that follow their length, which takes `prefix` bytes.
    pub fn sized(&mut self, prefix: usize) -> Option<&'a [u8]> {
        let len = self.number(prefix)?;
        self.take(len.try_into().ok()?)
    }

    /// A length-encoded integer.
    pub fn count(&mut self) -> Option<usize> {
        match self.byte()? {
            small @ ..=250 => Some(small.into()),
            252 => self.number(2)?.try_into().ok(),
            253 => self.number(3)?.try_into().ok(),
            _ => None,
        }
    }

    /// The rest, as MariaDB compresses it: a header with the width of the length, the length, and zlib's stream.
    pub fn inflate(mut self) -> Option<Vec<u8>> {
        let header = self.byte().filter(|header| header & 0xf0 == 0x80)?;
        let (len, mut inflated) = (big_endian(self.take(usize::from(header & 7))?), Vec::new());
        ZlibDecoder::new(self.0).take(len.min(MAX_INFLATED_BYTES)).read_to_end(&mut inflated).ok()?;
        (inflated.len() as u64 == len).then_some(inflated)
    }
}
