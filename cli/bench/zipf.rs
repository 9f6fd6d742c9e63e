//! Zipf's distribution, sampled exactly and without a table, whose lookups would miss the CPU cache.

use fastrand::Rng;

/// Picks rank `r`, counted from 0, in proportion to `(r + 1)^-exponent`.
///
/// The ranks' weights form a staircase that lies under the curve `min(1, x^-exponent)`. A point is drawn under the
/// curve, whose integral can be inverted, and is kept if it is under the staircase too, as nearly all are.
pub struct Zipf {
    ranks: u32,
    exponent: f64,
    /// The area under the curve beyond `x = 1`.
    tail: f64,
}

impl Zipf {
    pub fn new(ranks: u32, exponent: f64) -> Self {
        let (log, power) = (f64::from(ranks).ln(), 1.0 - exponent);
        Self { ranks, exponent, tail: if power == 0.0 { log } else { (log * power).exp_m1() / power } }
    }

    pub fn sample(&self, rng: &mut Rng) -> u32 {
        let power = 1.0 - self.exponent;
        loop {
            let area = rng.f64() * (1.0 + self.tail) - 1.0;
            if area < 0.0 {
                return 0;
            }
            let x = if power == 0.0 { area } else { (area * power).ln_1p() / power }.exp();
            let rank = x as u32;
            // Bernoulli's inequality settles most draws without the costly power.
            let (height, ratio) = (rng.f64(), x / (f64::from(rank) + 1.0));
            let surely_under = height < 1.0 - self.exponent.max(1.0) * (1.0 - ratio);
            if rank < self.ranks && (surely_under || height < ratio.powf(self.exponent)) {
                return rank;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_come_as_often_as_their_weights_say() {
        const DRAWS: u32 = 100_000;
        for (ranks, exponent) in [(1, 0.99), (20, 0.0), (20, 0.5), (20, 0.99), (20, 1.0), (20, 2.5)] {
            let (zipf, mut rng) = (Zipf::new(ranks, exponent), Rng::with_seed(1));
            let mut counts = vec![0.0; ranks as usize];
            (0..DRAWS).for_each(|_| counts[zipf.sample(&mut rng) as usize] += 1.0);
            let weight = |rank: u32| f64::from(rank + 1).powf(-exponent);
            let total: f64 = (0..ranks).map(weight).sum();
            for (rank, count) in (0..).zip(counts) {
                let expected = f64::from(DRAWS) * weight(rank) / total;
                assert!(
                    (count - expected).abs() < 4.0 * expected.sqrt(),
                    "{exponent}: {rank} came {count} times"
                );
            }
        }
    }
}
