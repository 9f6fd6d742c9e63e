//! The format's numbers and strings.

use crate::UnixMillis;
use crate::rdb::format::opcode;

/// Starts a number of four bytes.
pub const WIDE: u8 = 0x80;

pub trait Put {
    fn put_number(&mut self, number: u64);

    fn put_string(&mut self, string: &[u8]);

    fn put_time(&mut self, time: UnixMillis);

    fn put_library(&mut self, source: &[u8]);

    #[inline(always)]
    fn put_count(&mut self, count: usize) {
        self.put_number(count as u64);
    }
}

impl Put for Vec<u8> {
    #[inline(always)]
    fn put_number(&mut self, number: u64) {
        match number {
            0..0x40 => self.push(number as u8),
            0x40..0x4000 => self.extend_from_slice(&(0x4000 | number as u16).to_be_bytes()),
            _ => put_big_number(self, number),
        }
    }

    #[inline(always)]
    fn put_string(&mut self, string: &[u8]) {
        self.put_count(string.len());
        self.extend_from_slice(string);
    }

    #[inline]
    fn put_time(&mut self, time: UnixMillis) {
        self.extend_from_slice(&time.0.to_le_bytes());
    }

    fn put_library(&mut self, source: &[u8]) {
        self.push(opcode::LIBRARY);
        self.put_string(source);
    }
}

fn put_big_number(bytes: &mut Vec<u8>, number: u64) {
    let (first, width) = if number >> 32 == 0 { (WIDE, 4) } else { (WIDE + 1, 8) };
    bytes.push(first);
    bytes.extend_from_slice(&number.to_be_bytes()[8 - width..]);
}
