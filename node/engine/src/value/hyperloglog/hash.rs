//! What an element tells a HyperLogLog. The hash and its seed are part of the format.

use super::{INDEX_BITS, REGISTERS};

/// The rank of a hash whose remaining bits are all zero.
pub const MAX_RANK: usize = 65 - INDEX_BITS as usize;

#[derive(Clone, Copy, Debug)]
pub struct Observation {
    pub register: usize,
    /// The position of the first set bit in the rest of the hash, from 1.
    pub rank: u8,
}

impl Observation {
    #[inline]
    pub fn of(element: &[u8]) -> Self {
        let hash = murmur_64a(element, 0xadc8_3b19);
        let rank = ((hash >> INDEX_BITS).trailing_zeros() as usize + 1).min(MAX_RANK);
        Self { register: hash as usize % REGISTERS, rank: rank as u8 }
    }
}

/// Austin Appleby's MurmurHash64A, reading little-endian words.
#[inline]
fn murmur_64a(bytes: &[u8], seed: u64) -> u64 {
    let spread = |word: u64| word.wrapping_mul(0xc6a4_a793_5bd1_e995);
    let fold = |word: u64| word ^ word >> 47;
    let (words, rest) = bytes.as_chunks();
    let mut hash = words.iter().fold(seed ^ spread(bytes.len() as u64), |hash, word| {
        spread(hash ^ spread(fold(spread(u64::from_le_bytes(*word)))))
    });
    if !rest.is_empty() {
        hash = spread(hash ^ rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
    }
    fold(spread(fold(hash)))
}
