//! Places in a shard's history of writes.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One master's time in office. No two shards, masters or runs of a process ever share one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Epoch(pub u64);

impl Epoch {
    /// Of data that no master has written, and so matches no other copy's.
    pub const NONE: Self = Self(0);
}

/// A place in the effect log: the bytes before it, record headers included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LogOffset(pub u64);

impl LogOffset {
    #[inline]
    pub fn plus(self, bytes: usize) -> Self {
        Self(self.0 + bytes as u64)
    }

    /// The bytes from `earlier` up to here, if it is earlier.
    #[inline]
    pub fn since(self, earlier: Self) -> usize {
        self.0.saturating_sub(earlier.0) as usize
    }
}

/// An offset, with the epoch of the record that ends there. Copies at the same position hold the same data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LogPosition {
    pub epoch: Epoch,
    pub offset: LogOffset,
}

impl LogPosition {
    pub fn to_bytes(self) -> [u8; 16] {
        pair_to_bytes(self.offset.0, self.epoch.0)
    }

    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        let (offset, epoch) = pair_from_bytes(bytes);
        Self { epoch: Epoch(epoch), offset: LogOffset(offset) }
    }
}

/// One after the other, each little-endian.
#[inline]
pub fn pair_to_bytes(first: u64, second: u64) -> [u8; 16] {
    (u128::from(second) << 64 | u128::from(first)).to_le_bytes()
}

#[inline]
pub fn pair_from_bytes(bytes: [u8; 16]) -> (u64, u64) {
    let both = u128::from_le_bytes(bytes);
    (both as u64, (both >> 64) as u64)
}

/// The part of a log that can still be sent to another copy.
#[derive(Clone, Copy, Debug)]
pub struct History<'a> {
    /// Where each epoch begins, oldest first.
    pub epochs: &'a [LogPosition],
    pub earliest: LogOffset,
    pub head: LogOffset,
}

impl History<'_> {
    /// Whether a copy at `position` lacks nothing but what follows it here.
    pub fn continues(&self, position: LogPosition) -> bool {
        let ends = self.epochs.iter().skip(1).map(|next| next.offset).chain([self.head]);
        position.epoch != Epoch::NONE
            && self.epochs.iter().zip(ends).any(|(start, end)| {
                start.epoch == position.epoch
                    && (start.offset.max(self.earliest)..=end).contains(&position.offset)
            })
    }
}

impl fmt::Display for Epoch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for LogOffset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_kept_prefix_is_continued() {
        let at = |epoch, offset| LogPosition { epoch: Epoch(epoch), offset: LogOffset(offset) };
        let epochs = [at(0, 0), at(3, 50), at(7, 200)];
        let history =
            |earliest| History { epochs: &epochs, earliest: LogOffset(earliest), head: LogOffset(300) };
        for position in [at(3, 100), at(3, 200), at(7, 250), at(7, 300)] {
            assert!(history(100).continues(position), "{position:?}");
            assert_eq!(LogPosition::from_bytes(position.to_bytes()), position);
        }
        for position in [at(3, 99), at(3, 201), at(5, 200), at(7, 301), at(8, 300)] {
            assert!(!history(100).continues(position), "{position:?}");
        }
        assert!(!history(0).continues(at(0, 0)));
    }
}
