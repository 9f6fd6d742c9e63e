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
    fn fill<'a>(self, block: &mut [u8], mut parts: impl Iterator<Item = &'a [u8]>) {
        if self == Self::One {
            return exactly_one(block, parts);
        }
        let first = parts.next().unwrap_or_default();
        if self == Self::And {
            fold(block, first, |_, first| first);
        }
        for part in parts {
            match self {
                Self::And => fold_padded(block, part, |all, next| all & next),
                Self::Xor => fold(block, part, |odd, next| odd ^ next),
                _ => fold(block, part, |any, next| any | next),
            }
        }
        match self {
            Self::And | Self::One => {}
            Self::Or => fold(block, first, |others, first| first | others),
            Self::Xor => fold(block, first, |others, first| first ^ others),
            Self::Not => fold(block, first, |_, first| !first),
            Self::Diff => fold_padded(block, first, |others, first| first & !others),
            Self::Diff1 => fold(block, first, |others, first| !first & others),
            Self::AndOr => fold_padded(block, first, |others, first| first & others),
        }
    }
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

#[inline(always)]
fn fold(block: &mut [u8], part: &[u8], combine: impl Fn(u8, u8) -> u8) {
    for (byte, next) in block.iter_mut().zip(part) {
        *byte = combine(*byte, *next);
    }
}

/// For an operation that gives zeros where the part has ended.
#[inline(always)]
fn fold_padded(block: &mut [u8], part: &[u8], combine: impl Fn(u8, u8) -> u8) {
    fold(block, part, combine);
    block.get_mut(part.len()..).unwrap_or_default().fill(0);
}
