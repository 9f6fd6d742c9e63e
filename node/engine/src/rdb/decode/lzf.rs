//! Expanding LZF, whose one crate is deprecated.
//!
//! ```text
//! 000lllll | l + 1 literal bytes
//! lllddddd | more length, if l is 7 | dddddddd        l + 2 bytes from d + 1 back
//! ```

use crate::rdb::Flaw;

/// Three bytes stand for at most 264.
const MAX_RATIO: usize = 88;
/// A short run is copied as a block of this size, which needs no call. The surplus is overwritten.
const BLOCK: usize = 32;

/// Leaves the result in the first `len` bytes of `room`.
pub fn expand(input: &[u8], len: usize, room: &mut Vec<u8>) -> Result<(), Flaw> {
    if len / MAX_RATIO > input.len() {
        return Err(Flaw::Compression);
    }
    room.resize(room.len().max(len + BLOCK), 0);
    fill(input, &mut room[..len + BLOCK]).filter(|&filled| filled == len).map(drop).ok_or(Flaw::Compression)
}

fn fill(mut input: &[u8], out: &mut [u8]) -> Option<usize> {
    let mut end = 0;
    while let Some(&control) = input.split_off_first() {
        let (mut len, low) = (usize::from(control >> 5), usize::from(control & 0x1f));
        if len == 0 {
            len = low + 1;
            match input.first_chunk::<BLOCK>() {
                Some(block) => *out.get_mut(end..)?.first_chunk_mut()? = *block,
                None => out.get_mut(end..end + len)?.copy_from_slice(input.get(..len)?),
            }
            input = &input[len..];
        } else {
            len += 2 + if len == 7 { usize::from(*input.split_off_first()?) } else { 0 };
            let distance = (low << 8 | usize::from(*input.split_off_first()?)) + 1;
            repeat(out.get_mut(end.checked_sub(distance)?..end + len + BLOCK)?, distance, len);
        }
        end += len;
    }
    Some(end)
}

/// Repeats the window's first `distance` bytes over the `len` after them.
#[inline(always)]
fn repeat(window: &mut [u8], distance: usize, len: usize) {
    if len <= distance.min(BLOCK) {
        return window.copy_within(..BLOCK, distance);
    }
    let mut filled = distance;
    while filled < distance + len {
        let part = filled.min(distance + len - filled);
        window.copy_within(..part, filled);
        filled += part;
    }
}
