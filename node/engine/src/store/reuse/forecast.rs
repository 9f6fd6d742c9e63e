//! From hits and waiting time, by class and age, to what a key of each is worth keeping.

use super::{Class, TICK_BITS, TICKS_PER_TURNOVER};

/// Ages fall into two ranges for each doubling.
const AGES: usize = 2 * TICK_BITS as usize;
/// What is left of the older counts after each update.
const MEMORY: f32 = 0.95;
/// The guess for a range weighs as much as this many hits.
const GUESS_HITS: f32 = 2.0;
const TURNOVER: f32 = TICKS_PER_TURNOVER as f32;

#[inline(always)]
fn range_of(age: u32) -> usize {
    let dropped_bits = (age | 2).ilog2() - 1;
    (2 * dropped_bits + (age >> dropped_bits)) as usize
}

fn start_of(range: usize) -> f32 {
    if range < 2 { range as f32 } else { ((2 + range % 2) << (range / 2 - 1)) as f32 }
}

/// Hits, and the ticks that keys spent waiting for one.
#[derive(Clone, Copy, Default)]
struct Tally {
    hits: f32,
    waited: f32,
}

/// One class, by range of age. The two hot tables are apart from the rest.
#[derive(Default)]
struct Row {
    latest_hits: [u32; AGES],
    promises: [f32; AGES],
    latest_waited: [f32; AGES],
    tallies: [Tally; AGES],
}

pub struct Forecast([Row; Class::COUNT]);

impl Default for Forecast {
    fn default() -> Self {
        let mut forecast = Self(Default::default());
        forecast.update();
        forecast
    }
}

impl Forecast {
    #[inline(always)]
    pub fn count_hit(&mut self, class: Class, age: u32) {
        let hits = &mut self.0[class.0 as usize].latest_hits[range_of(age)];
        *hits = hits.saturating_add(1);
    }

    #[inline(always)]
    pub fn count_wait(&mut self, class: Class, age: u32, ticks: f32) {
        self.0[class.0 as usize].latest_waited[range_of(age)] += ticks;
    }

    #[inline(always)]
    pub fn promise(&self, class: Class, age: u32) -> f32 {
        self.0[class.0 as usize].promises[range_of(age)]
    }

    pub fn forget_latest(&mut self) {
        self.0.iter_mut().for_each(|row| (row.latest_hits, row.latest_waited) = Default::default());
    }

    pub fn update(&mut self) {
        for (class, row) in (0..).map(Class).zip(&mut self.0) {
            let rates = row.rates(class);
            row.promises = best_returns(&rates);
        }
        self.forget_latest();
    }
}

impl Row {
    /// Hits for each tick of waiting. Where little is known, the rate is guessed to fall in proportion to age.
    fn rates(&mut self, class: Class) -> [f32; AGES] {
        let uses = class.uses() as f32 + 0.25;
        let mut rate_by_age = uses / (4.0 + uses / 2.0);
        std::array::from_fn(|range| {
            let age = (start_of(range) + start_of(range + 1)) / 2.0 + TURNOVER / 10.0;
            let Tally { hits, waited } = &mut self.tallies[range];
            // Flushed to zero, as arithmetic on subnormal numbers is slow.
            let faded = |old: f32| if old < 1e-6 { 0.0 } else { old * MEMORY };
            *hits = faded(*hits) + self.latest_hits[range] as f32;
            *waited = faded(*waited) + self.latest_waited[range];
            let rate = ((*hits + GUESS_HITS) / (*waited + GUESS_HITS * age / rate_by_age)).max(1e-12);
            rate_by_age = rate * age;
            rate
        })
    }
}

/// For each age, the most hits per tick that keeping a key up to some later age brings. A key in a loop earns nothing
/// for a long time, and is still worth keeping.
fn best_returns(rates: &[f32; AGES]) -> [f32; AGES] {
    let chances: [f32; AGES] =
        std::array::from_fn(|range| -(-rates[range] * (start_of(range + 1) - start_of(range))).exp_m1());
    std::array::from_fn(|from| {
        let (mut unused, mut total, mut best) = (1.0, Tally::default(), rates[from]);
        for range in from..AGES {
            let hits = unused * chances[range];
            total = Tally { hits: total.hits + hits, waited: total.waited + hits / rates[range] };
            best = best.max(total.hits / total.waited);
            unused -= hits;
            if unused < 1e-3 {
                break;
            }
        }
        best
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_age_lies_in_its_range() {
        for age in 0..1 << TICK_BITS {
            let range = range_of(age);
            assert!(range < AGES && (start_of(range)..start_of(range + 1)).contains(&(age as f32)), "{age}");
        }
    }
}
