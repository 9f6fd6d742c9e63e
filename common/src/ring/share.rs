//! How many slots a weight deserves.

use std::collections::BTreeMap;

use super::{RingError, ShardId, TOLERANCE};
use crate::slot::SLOT_COUNT;

/// The smallest share allowed, in slots. One slot is then 2.5% of it, which leaves room inside [`TOLERANCE`].
pub const MIN_SHARE: usize = 40;

/// A shard's exact, and so fractional, number of slots.
#[derive(Clone, Copy, Debug)]
pub struct Share(f64);

impl Share {
    /// The share of each weight, in id order.
    pub fn of_each(weights: &BTreeMap<ShardId, u32>) -> Result<Vec<Self>, RingError> {
        if weights.is_empty() {
            return Err(RingError::NoShards);
        }
        let total: f64 = weights.values().copied().map(f64::from).sum();
        let share = |(&shard, &weight): (&ShardId, &u32)| {
            let slots = f64::from(weight) * SLOT_COUNT as f64 / total;
            if slots >= MIN_SHARE as f64 { Ok(Self(slots)) } else { Err(RingError::ShareTooSmall(shard)) }
        };
        weights.iter().map(share).collect()
    }

    /// Rounds to whole slots that add up to the circle: the largest remainders round up.
    pub fn apportion(shares: &[Self]) -> Vec<usize> {
        let mut counts: Vec<_> = shares.iter().map(|share| share.0 as usize).collect();
        let mut by_remainder: Vec<_> = (0..shares.len()).collect();
        by_remainder.sort_by(|&a, &b| shares[b].0.fract().total_cmp(&shares[a].0.fract()));
        let left_over = SLOT_COUNT - counts.iter().sum::<usize>();
        for &index in &by_remainder[..left_over] {
            counts[index] += 1;
        }
        counts
    }

    pub fn rounded(self) -> usize {
        self.0.round() as usize
    }

    /// How far `slots` is above this share, as a fraction of it; negative when below.
    pub fn surplus(self, slots: usize) -> f64 {
        slots as f64 / self.0 - 1.0
    }

    pub fn is_met_by(self, slots: usize) -> bool {
        self.surplus(slots).abs() <= TOLERANCE
    }
}
