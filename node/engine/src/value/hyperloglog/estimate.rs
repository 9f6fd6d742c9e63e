//! Otmar Ertl's estimator, from "New cardinality estimation algorithms for HyperLogLog sketches". It rounds as
//! Redis does at every step, so the counts are the same.

use std::f64::consts::LOG2_E;

use super::REGISTERS;
use super::hash::MAX_RANK;
use crate::structures::vectorised;

const M: f64 = REGISTERS as f64;
/// Up to this rank a sum over all registers fits the 53 bits of a double, so the order of adding is immaterial.
const MAX_EXACT_RANK: u8 = 38;

/// How many registers have each rank.
pub struct Histogram([usize; 64]);

impl Default for Histogram {
    fn default() -> Self {
        Self([0; 64])
    }
}

impl Histogram {
    #[inline]
    pub fn add(&mut self, rank: u8, registers: usize) {
        self.0[usize::from(rank % 64)] += registers;
    }

    pub fn estimate(&self) -> u64 {
        let saturated = M * tau(1.0 - self.0[MAX_RANK] as f64 / M);
        finish(
            self.0[1..MAX_RANK].iter().rfold(saturated, |sum, &count| (sum + count as f64) / 2.0),
            self.0[0],
        )
    }
}

pub fn of_ranks(ranks: &[u8; REGISTERS]) -> u64 {
    // A histogram takes a store for each register, while these sums take many registers an instruction.
    let (highest, zeros, sum) = vectorised(
        #[inline(always)]
        || {
            let highest = ranks.iter().fold(0, |highest, &rank| rank.max(highest));
            let zeros: u16 = ranks.iter().map(|&rank| u16::from(rank == 0)).sum();
            let sum: u64 = ranks.iter().map(|&rank| (1 << MAX_EXACT_RANK) >> (rank % 64)).sum();
            (highest, usize::from(zeros), sum)
        },
    );
    if highest <= MAX_EXACT_RANK {
        return finish(sum as f64 / (1u64 << MAX_EXACT_RANK) as f64 - zeros as f64, zeros);
    }
    let mut histogram = Histogram::default();
    ranks.iter().for_each(|&rank| histogram.add(rank, 1));
    histogram.estimate()
}

/// `sum` is that of 2 to the power of minus the rank, over the registers that are not zero.
fn finish(sum: f64, zeros: usize) -> u64 {
    (LOG2_E / 2.0 * M * M / (sum + M * sigma(zeros as f64 / M))).round() as i64 as u64
}

/// The correction for the share of registers that are zero.
fn sigma(share: f64) -> f64 {
    if share == 1.0 {
        return f64::INFINITY;
    }
    let mut power = share;
    converge(share, |step| {
        power *= power;
        power * (1u64 << step) as f64
    })
}

/// The correction for the share of registers that are below the highest rank.
fn tau(share: f64) -> f64 {
    if share == 0.0 || share == 1.0 {
        return 0.0;
    }
    let mut root = share;
    let sum = converge(1.0 - share, |step| {
        root = root.sqrt();
        -(1.0 - root) * (1.0 - root) / (2u64 << step) as f64
    });
    sum / 3.0
}

/// Adds terms until one makes no difference.
fn converge(mut sum: f64, mut term: impl FnMut(u32) -> f64) -> f64 {
    for step in 0..63 {
        let before = sum;
        sum += term(step);
        if sum == before {
            break;
        }
    }
    sum
}
