//! The keys evicted lately, at four bytes each: a fingerprint above the bits that their entries had.

use super::{Access, Class, age};
use crate::structures::heap::Charge;
use crate::structures::prefetch;
use crate::structures::table::Hash;

/// Zero is a free place.
type Bucket = [u32; 4];

const SAMPLE_BUCKETS: usize = 8;
/// More than this many for each key, or this part of the limit, costs more hits than it brings.
const GHOSTS_PER_KEY: usize = 2;
const PARTS_OF_LIMIT: usize = 40;

#[derive(Default)]
pub struct Ghosts {
    buckets: Vec<Bucket>,
    next_sampled: usize,
    charge: Charge,
}

#[inline(always)]
fn fingerprint(hash: Hash) -> u32 {
    ((hash.bits() >> 32) as u32 & u32::MAX >> Access::BITS).max(1)
}

impl Ghosts {
    /// Forgets everything if the table is far from the size that suits so many keys.
    pub fn fit(&mut self, keys: usize, limit: usize) {
        let bytes = (keys * GHOSTS_PER_KEY * size_of::<u32>()).min(limit / PARTS_OF_LIMIT);
        let len = (bytes / size_of::<Bucket>()).min(u32::MAX as usize);
        if !(len * 2 / 3..=len * 3 / 2).contains(&self.buckets.len()) {
            let charge = Charge::new(len * size_of::<Bucket>());
            *self = Self { buckets: vec![[0; 4]; len], next_sampled: 0, charge };
        }
    }

    pub fn footprint(&self) -> usize {
        self.charge.bytes()
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.buckets.is_empty()
    }

    #[inline(always)]
    fn index(&self, hash: Hash) -> usize {
        (hash.bits() as u32 as usize * self.buckets.len()) >> 32
    }

    #[inline(always)]
    pub fn prefetch(&self, hash: Hash) {
        prefetch(self.buckets.as_ptr().wrapping_add(self.index(hash)));
    }

    /// Takes the place of the ghost that is oldest for how often its key was used.
    #[inline]
    pub fn add(&mut self, hash: Hash, access: Access, tick: u32) {
        let staleness = |ghost: u32| match Access(ghost & Access::MASK) {
            _ if ghost == 0 => f32::MAX,
            access => age(access, tick) as f32 / (Class::of(access).uses() + 1) as f32,
        };
        let index = self.index(hash);
        let bucket = self.buckets.get_mut(index).into_iter().flatten();
        if let Some(ghost) = bucket.max_by_key(|ghost| staleness(**ghost).to_bits()) {
            *ghost = fingerprint(hash) << Access::BITS | access.0;
        }
    }

    #[inline]
    pub fn take(&mut self, hash: Hash) -> Option<Access> {
        let index = self.index(hash);
        let mut bucket = self.buckets.get_mut(index)?.iter_mut();
        let ghost = bucket.find(|ghost| **ghost >> Access::BITS == fingerprint(hash))?;
        Some(Access(std::mem::take(ghost) & Access::MASK))
    }

    /// Shows the next few ghosts, each with how many it stands for.
    pub fn sample(&mut self, mut visit: impl FnMut(Access, f32)) {
        let rest = &self.buckets[self.next_sampled..];
        let sample = &rest[..rest.len().min(SAMPLE_BUCKETS)];
        let stands_for = self.buckets.len() as f32 / sample.len() as f32;
        for ghost in sample.as_flattened().iter().filter(|&&ghost| ghost != 0) {
            visit(Access(ghost & Access::MASK), stands_for);
        }
        self.next_sampled = if sample.len() < rest.len() { self.next_sampled + sample.len() } else { 0 };
    }
}
