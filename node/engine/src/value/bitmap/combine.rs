//! Combining strings bit by bit.

use crate::structures::vectorised;

/// The result is made in blocks that stay in the first-level cache while every source is folded in.
const BLOCK: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    And,
    Or,
    Xor,
    /// Of the one source.
    Not,
    /// In the first source and in no other.
    Diff,
    /// In another source but not in the first.
    Diff1,
    /// In the first source and in another.
    AndOr,
    /// In exactly one source.
    One,
}

impl Operator {
    /// Fills `result`, which must be zeroed and as long as the longest source.
    pub fn apply(self, sources: &[&[u8]], result: &mut [u8]) {
        vectorised(
            #[inline(always)]
            || {
                for (index, block) in result.chunks_mut(BLOCK).enumerate() {
                    let parts = sources.iter().map(|source| source.get(index * BLOCK..).unwrap_or_default());
                    self.fill(block, parts);
                }
            },
        );
    }

    #[inline(always)]
    fn fill<'a>(self, block: &mut [u8], parts: impl Iterator<Item = &'a [u8]>) {
        match self {
            Self::And => reduce(block, parts, |all, next| all & next),
            Self::Or => reduce(block, parts, |any, next| any | next),
            Self::Xor => reduce(block, parts, |odd, next| odd ^ next),
            Self::Not => set_against_first(block, parts, |_, first| !first),
            Self::Diff => set_against_first(block, parts, |others, first| first & !others),
            Self::Diff1 => set_against_first(block, parts, |others, first| !first & others),
            Self::AndOr => set_against_first(block, parts, |others, first| first & others),
            Self::One => exactly_one(block, parts),
        }
    }
}

/// The first two parts are read side by side, so that their cache misses overlap.
#[inline(always)]
fn reduce<'a>(block: &mut [u8], mut parts: impl Iterator<Item = &'a [u8]>, combine: impl Fn(u8, u8) -> u8) {
    let first = parts.next().unwrap_or_default();
    let Some(second) = parts.next() else { return fold(block, first, |_, first| first) };
    let (short, long) = if first.len() < second.len() { (first, second) } else { (second, first) };
    let (both, rest) = block.split_at_mut(short.len().min(block.len()));
    for ((byte, short), long) in both.iter_mut().zip(short).zip(long) {
        *byte = combine(*short, *long);
    }
    fold(rest, &long[both.len()..], |_, long| combine(0, long));
    for part in parts {
        fold(block, part, &combine);
    }
}

/// Combines the union of the other parts with the first.
#[inline(always)]
fn set_against_first<'a>(
    block: &mut [u8],
    mut parts: impl Iterator<Item = &'a [u8]>,
    combine: impl Fn(u8, u8) -> u8,
) {
    let first = parts.next().unwrap_or_default();
    reduce(block, parts, |any, next| any | next);
    fold(block, first, combine);
}

#[inline(always)]
fn exactly_one<'a>(block: &mut [u8], parts: impl Iterator<Item = &'a [u8]>) {
    let mut seen = [0; BLOCK];
    for part in parts {
        for ((once, seen), next) in block.iter_mut().zip(&mut seen).zip(part) {
            *once = *once & !next | next & !*seen;
            *seen |= next;
        }
    }
}

/// A part that has ended counts as zeros.
#[inline(always)]
fn fold(block: &mut [u8], part: &[u8], combine: impl Fn(u8, u8) -> u8) {
    let (covered, rest) = block.split_at_mut(part.len().min(block.len()));
    for (byte, next) in covered.iter_mut().zip(part) {
        *byte = combine(*byte, *next);
    }
    for byte in rest {
        *byte = combine(*byte, 0);
    }
}
