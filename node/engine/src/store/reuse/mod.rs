//! The `auto` policies: evict the key that promises the fewest hits for the memory that it takes.
//!
//! An entry records its class (how often it has been used again, and how long the last gap was) and the tick of its
//! last use. For each class and age, the hits are counted, and eviction's samples tell how many keys were there to be
//! hit. Their ratio is learnt as the workload goes, so scans, loops and changes of fashion need no rule of their own.
//! Evicted keys leave their bits behind as [`Ghosts`], which show what keeping them longer would have earned.
//!
//! This is hit density (Beckmann, Chen and Cidon, NSDI 2018), with S3-FIFO's ghosts in place of its explorers.

mod forecast;
mod ghosts;

use self::forecast::Forecast;
use self::ghosts::Ghosts;
use super::Access;
use crate::structures::table::Hash;

/// Time is counted in new keys, so that it runs at the workload's pace. As many as the cache holds take so long.
const TICKS_PER_TURNOVER: u32 = 64;
const TICK_BITS: u32 = Access::BITS - Class::BITS;
const TICK_MASK: u32 = (1 << TICK_BITS) - 1;
/// The forecast is made again after this much time, and this many samples, have both gone by.
const TICKS_PER_FORECAST: f32 = 8.0;
const SAMPLES_PER_FORECAST: u32 = 32;
/// After a longer time without eviction, the hits counted meanwhile have nothing to be compared with.
const MAX_SAMPLE_TICKS: f32 = 32.0;

/// Uses after the first, up to seven, above two bits for the length of the last gap.
#[derive(Clone, Copy)]
struct Class(u32);

impl Class {
    const BITS: u32 = 5;
    const COUNT: usize = 1 << Self::BITS;
    const MAX_USES: u32 = 7;

    #[inline(always)]
    fn of(access: Access) -> Self {
        Self(access.0 >> TICK_BITS)
    }

    #[inline(always)]
    fn uses(self) -> u32 {
        self.0 >> 2
    }

    /// A burst within one tick says little about the future, so it counts once.
    #[inline(always)]
    fn after_gap(self, ticks: u32) -> Self {
        let uses = (self.uses() + u32::from(ticks > 0 || self.uses() == 0)).min(Self::MAX_USES);
        Self(
            uses << 2
                | (u32::from(ticks >= TICKS_PER_TURNOVER / 16) + u32::from(ticks >= TICKS_PER_TURNOVER)),
        )
    }
}

pub(super) fn uses(access: Access) -> u8 {
    Class::of(access).uses() as u8
}

#[inline(always)]
fn age(access: Access, tick: u32) -> u32 {
    tick.wrapping_sub(access.0) & TICK_MASK
}

#[derive(Default)]
pub(super) struct Reuse {
    tick: u32,
    /// How many keys come, or go, in this tick, and how many have.
    keys_per_tick: usize,
    admitted: usize,
    evicted: usize,
    /// When the last sample was taken: the tick, and how far into it.
    sampled_at: (u32, f32),
    since_forecast: (f32, u32),
    forecast: Box<Forecast>,
    pub ghosts: Ghosts,
}

impl Reuse {
    #[inline(always)]
    fn stamp(&self, class: Class) -> Access {
        Access(class.0 << TICK_BITS | self.tick & TICK_MASK)
    }

    pub fn with_uses(&self, uses: u8) -> Access {
        self.stamp(Class(u32::from(uses).min(Class::MAX_USES) << 2))
    }

    #[inline(always)]
    pub fn count_use(&mut self, access: Access) -> Access {
        let (class, age) = (Class::of(access), age(access, self.tick));
        self.forecast.count_hit(class, age);
        self.stamp(class.after_gap(age))
    }

    /// A key that was evicted lately goes on where it left off.
    #[inline]
    pub fn admit(&mut self, hash: Hash) -> Access {
        self.admitted += 1;
        match self.ghosts.take(hash) {
            Some(access) => self.count_use(access),
            None => self.with_uses(0),
        }
    }

    #[inline]
    pub fn dismiss(&mut self, hash: Hash, access: Access) {
        self.evicted += 1;
        self.ghosts.add(hash, access, self.tick);
    }

    #[inline]
    pub fn is_tick_over(&self) -> bool {
        self.admitted.max(self.evicted) >= self.keys_per_tick
    }

    /// `capacity` is how many keys the cache holds when it is full.
    pub fn start_tick(&mut self, capacity: usize) {
        self.tick = self.tick.wrapping_add(1);
        (self.admitted, self.evicted) = (0, 0);
        self.keys_per_tick = capacity.div_ceil(TICKS_PER_TURNOVER as usize);
    }

    /// The hits to expect in a tick, if the key is kept for as long as that pays best.
    #[inline(always)]
    pub fn promise(&self, access: Access) -> f32 {
        self.forecast.promise(Class::of(access), age(access, self.tick))
    }

    /// Takes a fair sample of all the `keys` to stand for the time since the last one.
    pub fn observe(&mut self, sample: impl ExactSizeIterator<Item = Access>, keys: usize) {
        let now = (self.tick, self.admitted.max(self.evicted) as f32 / self.keys_per_tick.max(1) as f32);
        let (tick, fraction) = std::mem::replace(&mut self.sampled_at, now);
        let ticks = (now.0.wrapping_sub(tick) as f32 + now.1 - fraction).max(0.0);
        if ticks > MAX_SAMPLE_TICKS {
            return self.forecast.forget_latest();
        }
        let mut count =
            |access, weight| self.forecast.count_wait(Class::of(access), age(access, now.0), weight);
        let weight = ticks * keys as f32 / sample.len() as f32;
        sample.for_each(|access| count(access, weight));
        self.ghosts.sample(|access, stands_for| count(access, ticks * stands_for));
        let (waited, samples) = (self.since_forecast.0 + ticks, self.since_forecast.1 + 1);
        self.since_forecast = (waited, samples);
        if waited >= TICKS_PER_FORECAST && samples >= SAMPLES_PER_FORECAST {
            self.since_forecast = (0.0, 0);
            self.forecast.update();
        }
    }
}
