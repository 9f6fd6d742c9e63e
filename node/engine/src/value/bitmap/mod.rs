//! Strings read as bits. Bit 0 is the highest of the first byte, and bits past the end are clear.

mod combine;
mod field;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use self::combine::Operator;
pub use self::field::{Field, Overflow};
use crate::structures::{prefetch_bytes, vectorised};

#[inline(always)]
fn mask(bit: usize) -> u8 {
    0x80 >> (bit % 8)
}

#[inline]
pub fn get(bytes: &[u8], bit: usize) -> bool {
    bytes.get(bit / 8).is_some_and(|byte| byte & mask(bit) != 0)
}

/// Returns what the bit was.
#[inline]
pub fn replace(bytes: &mut [u8], bit: usize, value: bool) -> bool {
    let old = bytes[bit / 8];
    bytes[bit / 8] = if value { old | mask(bit) } else { old & !mask(bit) };
    old & mask(bit) != 0
}

/// How many of some bits, all within the string, are set.
pub fn count(bytes: &[u8], bits: Range<usize>) -> usize {
    if bits.is_empty() {
        return 0;
    }
    let bytes = &bytes[bits.start / 8..bits.end.div_ceil(8)];
    let before = bytes[0] & !(0xff >> (bits.start % 8));
    let after = bytes[bytes.len() - 1] & (mask(bits.end - 1) - 1);
    vectorised(
        #[inline(always)]
        || {
            let ((blocks, rest), mut total) = (bytes.as_chunks::<512>(), 0);
            for (index, block) in blocks.iter().enumerate() {
                // The processor's own prefetching stops at the end of each page.
                blocks.get(index + 8).inspect(|ahead| prefetch_bytes(*ahead));
                total += ones(block);
            }
            total + ones(rest) - ones(&[before, after])
        },
    )
}

#[inline(always)]
fn ones(bytes: &[u8]) -> usize {
    let (words, rest) = bytes.as_chunks();
    let in_words: usize = words.iter().map(|word| u64::from_ne_bytes(*word).count_ones() as usize).sum();
    in_words + rest.iter().map(|byte| byte.count_ones() as usize).sum::<usize>()
}

/// The first of some bits, all within the string, that has a value.
pub fn find(bytes: &[u8], bits: Range<usize>, value: bool) -> Option<usize> {
    let (barren, start) = (if value { 0 } else { 0xff }, bits.start / 8);
    let (first, rest) = bytes.get(start..bits.end.div_ceil(8))?.split_first()?;
    let (at, wanted) = match (first ^ barren) & 0xff >> (bits.start % 8) {
        0 => first_unlike(rest, barren).map(|at| (start + 1 + at, rest[at] ^ barren))?,
        wanted => (start, wanted),
    };
    Some(at * 8 + wanted.leading_zeros() as usize).filter(|&bit| bit < bits.end)
}

fn first_unlike(bytes: &[u8], barren: u8) -> Option<usize> {
    // Folding a block has no early exit, so it compiles to vector instructions.
    #[inline(always)]
    fn skip_blocks<const SIZE: usize>(bytes: &[u8], from: usize, barren: u8) -> usize {
        let is_barren = |block: &&[u8; SIZE]| block.iter().fold(0, |any, byte| any | byte ^ barren) == 0;
        from + SIZE * bytes[from..].as_chunks().0.iter().take_while(is_barren).count()
    }
    let start = vectorised(
        #[inline(always)]
        || skip_blocks::<16>(bytes, skip_blocks::<128>(bytes, 0, barren), barren),
    );
    Some(start + bytes[start..].iter().position(|&byte| byte != barren)?)
}
