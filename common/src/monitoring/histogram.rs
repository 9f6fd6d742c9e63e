//! Durations, counted in buckets that are at most 3% wide. Two of these add up exactly, which percentiles do not.

use serde::{Deserialize, Serialize};

/// Each doubling is cut into two to the power of this many buckets.
const STEP_BITS: u32 = 5;
/// About 78 hours. Anything longer counts as this.
const LONGEST: u64 = (1 << 48) - 1;

/// Of nanoseconds. It grows as far as its longest.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Histogram(Vec<u64>);

fn bucket_of(nanos: u64) -> usize {
    let shift = (nanos | 1).ilog2().saturating_sub(STEP_BITS);
    ((shift as usize) << STEP_BITS) + (nanos >> shift) as usize
}

fn longest_in(bucket: usize) -> u64 {
    let shift = (bucket >> STEP_BITS).saturating_sub(1);
    (((bucket - (shift << STEP_BITS)) as u64 + 1) << shift) - 1
}

impl Histogram {
    #[inline]
    pub fn record(&mut self, nanos: u64, count: u64) {
        let bucket = bucket_of(nanos.min(LONGEST));
        if self.0.len() <= bucket {
            self.0.resize(bucket + 1, 0);
        }
        self.0[bucket] = self.0[bucket].saturating_add(count);
    }

    pub fn absorb(&mut self, other: &Self) {
        other.buckets().for_each(|(nanos, count)| self.record(nanos, count));
    }

    /// Those that are not empty, each with its longest duration.
    fn buckets(&self) -> impl Iterator<Item = (u64, u64)> {
        let used = (0..=bucket_of(LONGEST)).zip(&self.0).filter(|(_, count)| **count > 0);
        used.map(|(bucket, &count)| (longest_in(bucket), count))
    }

    /// The same, each with the count up to and including it.
    pub fn cumulative(&self) -> impl Iterator<Item = (u64, u64)> {
        self.buckets().scan(0, |total: &mut u64, (nanos, count)| {
            *total = total.saturating_add(count);
            Some((nanos, *total))
        })
    }

    pub fn count(&self) -> u64 {
        self.cumulative().last().map_or(0, |(_, total)| total)
    }

    pub fn percentile(&self, percent: f64) -> u64 {
        let count = self.count();
        let rank = ((percent * count as f64 / 100.0).ceil() as u64).min(count);
        self.cumulative().find(|&(_, total)| total >= rank).map_or(0, |(nanos, _)| nanos)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_of_a_sum_are_those_of_all_the_durations() {
        for seed in 0..50 {
            let (mut random, mut parts) = (fastrand::Rng::with_seed(seed), <[Histogram; 2]>::default());
            let mut all = Vec::from_iter((0..200).map(|_| random.u64(..=LONGEST) >> random.u32(..48)));
            all.iter().for_each(|&nanos| parts[random.usize(..2)].record(nanos, 3));
            let [mut sum, other] = parts;
            sum.absorb(&other);
            all.sort();
            assert_eq!(sum.count(), 600);
            for (percent, exact) in [(0.0, all[0]), (50.0, all[99]), (99.0, all[197]), (100.0, all[199])] {
                assert!((exact..=exact + exact / 32).contains(&sum.percentile(percent)), "seed {seed}");
            }
        }
    }
}
