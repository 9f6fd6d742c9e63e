//! Cuckoo filters (Fan and others, 2014): a fingerprint of 16 bits, in one of two buckets.
//!
//! Buckets are a hash's low bits, so items that look alike in one layer do in all earlier ones too. Removing from the
//! latest layer that matches therefore always leaves a fingerprint for any other item that it may have been.

use std::ops::Range;

use super::{Digest, Layer, MAX_CAPACITY, MAX_EXPANSION, Shape};
use crate::structures::prefetch;

/// More would hold the thread up, and fill the buckets hardly any further.
const MAX_KICKS: u64 = 512;

type Fingerprint = [u8; 2];
const FREE: Fingerprint = [0; 2];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cuckoo {
    /// Of the first layer. It is a power of two, and so is any expansion.
    pub buckets: u64,
    pub bucket_size: u64,
    /// How many fingerprints may be moved to make way for one.
    pub max_iterations: u64,
    pub expansion: u64,
}

#[inline(always)]
fn fingerprint(digest: Digest) -> Fingerprint {
    ((digest.1 % u64::from(u16::MAX)) as u16 + 1).to_le_bytes()
}

impl Layer {
    #[inline(always)]
    fn slots(&self) -> &[Fingerprint] {
        self.bytes.as_chunks().0
    }

    fn slots_mut(&mut self) -> &mut [Fingerprint] {
        self.bytes.as_chunks_mut().0
    }

    /// It differs in the lowest bit, so the two are never the same.
    #[inline(always)]
    fn other_bucket(&self, bucket: u64, fingerprint: Fingerprint) -> u64 {
        let offset = u64::from(u16::from_le_bytes(fingerprint)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        (bucket ^ (offset | 1)) & (self.shape.cells - 1)
    }
}

impl Cuckoo {
    pub const MAX_BUCKET_SIZE: u64 = 255;
    pub const MAX_ITERATIONS: u64 = 65_535;

    /// `None` unless the capacity is that of two buckets at least.
    pub fn new(capacity: u64, bucket_size: u64, max_iterations: u64, expansion: u64) -> Option<Self> {
        let buckets = capacity.checked_div(bucket_size).filter(|&buckets| buckets >= 2)?;
        let buckets =
            (buckets + u64::from(!capacity.is_multiple_of(bucket_size))).checked_next_power_of_two()?;
        let expansion = if expansion == 0 { 0 } else { expansion.checked_next_power_of_two()? };
        Self { buckets, bucket_size, max_iterations, expansion }.checked()
    }

    pub(super) fn checked(self) -> Option<Self> {
        let is_sound = (2..=MAX_CAPACITY).contains(&self.buckets)
            && self.buckets.is_power_of_two()
            && (1..=Self::MAX_BUCKET_SIZE).contains(&self.bucket_size)
            && (1..=Self::MAX_ITERATIONS).contains(&self.max_iterations)
            && self.expansion <= MAX_EXPANSION
            && self.expansion.count_ones() <= 1;
        is_sound.then_some(self)
    }

    pub(super) fn layer(self, index: usize) -> Option<Shape> {
        let cells = self.buckets.checked_mul(self.expansion.checked_pow(index as u32)?)?;
        Some(Shape { cells, cell_bytes: self.bucket_size * size_of::<Fingerprint>() as u64, slice_bits: 0 })
    }

    #[inline(always)]
    fn slots_of(self, bucket: u64) -> Range<usize> {
        (bucket * self.bucket_size) as usize..((bucket + 1) * self.bucket_size) as usize
    }

    #[inline(always)]
    fn buckets_of(self, layer: &Layer, digest: Digest) -> [Range<usize>; 2] {
        let first = digest.0 & (layer.shape.cells - 1);
        [first, layer.other_bucket(first, fingerprint(digest))].map(|bucket| self.slots_of(bucket))
    }

    /// The layers and slots, latest layer first, that the item may be in and that hold `wanted`.
    #[inline(always)]
    fn places(
        self,
        layers: &[Layer],
        digest: Digest,
        wanted: Fingerprint,
    ) -> impl Iterator<Item = (usize, usize)> {
        layers.iter().enumerate().rev().flat_map(move |(index, layer)| {
            let ([first, second], slots) = (self.buckets_of(layer, digest), layer.slots());
            first.chain(second).filter(move |&slot| slots[slot] == wanted).map(move |slot| (index, slot))
        })
    }

    #[inline]
    pub(super) fn matches(self, layers: &[Layer], digest: Digest) -> impl Iterator<Item = (usize, usize)> {
        self.places(layers, digest, fingerprint(digest))
    }

    fn exchange(self, layers: &mut [Layer], digest: Digest, old: Fingerprint, new: Fingerprint) -> bool {
        let place = self.places(layers, digest, old).next();
        place.map(|(layer, slot)| layers[layer].slots_mut()[slot] = new).is_some()
    }

    pub(super) fn remove(self, layers: &mut [Layer], digest: Digest) -> bool {
        self.exchange(layers, digest, fingerprint(digest), FREE)
    }

    /// Returns false, and changes nothing, if there is no place.
    pub(super) fn insert(self, layers: &mut [Layer], digest: Digest) -> bool {
        self.exchange(layers, digest, FREE, fingerprint(digest))
            || layers.last_mut().is_some_and(|layer| self.make_way(layer, digest))
    }

    fn make_way(self, layer: &mut Layer, digest: Digest) -> bool {
        let (mut homeless, mut bucket) = (fingerprint(digest), digest.0 & (layer.shape.cells - 1));
        let mut path = Vec::new();
        for kick in 0..self.max_iterations.min(MAX_KICKS) {
            let slot = self.slots_of(bucket).start + (digest.draw(kick) % self.bucket_size) as usize;
            std::mem::swap(&mut homeless, &mut layer.slots_mut()[slot]);
            path.push(slot);
            bucket = layer.other_bucket(bucket, homeless);
            if let Some(free) =
                layer.slots_mut()[self.slots_of(bucket)].iter_mut().find(|slot| **slot == FREE)
            {
                *free = homeless;
                return true;
            }
        }
        path.into_iter().rev().for_each(|slot| std::mem::swap(&mut homeless, &mut layer.slots_mut()[slot]));
        false
    }

    #[inline]
    pub(super) fn prefetch(self, layers: &[Layer], digest: Digest) {
        for layer in layers.iter().rev().take(4) {
            self.buckets_of(layer, digest)
                .into_iter()
                .for_each(|slots| prefetch(&layer.slots()[slots.start]));
        }
    }
}
