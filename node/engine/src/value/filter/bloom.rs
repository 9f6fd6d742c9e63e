//! Scalable Bloom filters (Almeida and others, 2007).
//!
//! A layer has a slice of bits for each hash, which is under half full at the layer's capacity. So each hash at least
//! halves the false positives. Each layer has one more than the last, so all together err less than twice the first.

use super::{Digest, Layer, MAX_CAPACITY, MAX_EXPANSION};
use crate::structures::prefetch;

/// With fewer, so many items are false positives, and go uncounted, that the slices fill beyond half.
const MIN_HASHES: u64 = 4;
const MAX_HASHES: u64 = 65;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bloom {
    /// Of the first layer, as are the hashes.
    pub(super) capacity: u64,
    pub(super) hashes: u64,
    /// By how much each layer's capacity exceeds the last's, or 0 for a single layer.
    pub expansion: u64,
}

impl Bloom {
    /// `None` for an error rate that no hash of 128 bits can keep to.
    pub fn new(error_rate: f64, capacity: u64, expansion: u64) -> Option<Self> {
        let halvings = (0..MAX_HASHES).find(|&halvings| error_rate * (1u128 << halvings) as f64 >= 1.0)?;
        Self { capacity, hashes: (halvings + u64::from(expansion > 0)).max(MIN_HASHES), expansion }.checked()
    }

    pub(super) fn checked(self) -> Option<Self> {
        let is_sound = (1..=MAX_CAPACITY).contains(&self.capacity)
            && (MIN_HASHES..=MAX_HASHES).contains(&self.hashes)
            && self.expansion <= MAX_EXPANSION;
        is_sound.then_some(self)
    }

    fn capacity_of(self, layer: usize) -> Option<u64> {
        self.capacity.checked_mul(self.expansion.checked_pow(layer as u32)?)
    }

    /// How many items so many layers hold.
    pub fn total_capacity(self, layers: usize) -> u64 {
        (0..layers).filter_map(|layer| self.capacity_of(layer)).sum()
    }

    pub(super) fn layer(self, index: usize) -> Option<(u64, u64)> {
        // Half full takes 1.44 bits for each item on average. The rest covers chance, which weighs more on few items.
        let capacity = self.capacity_of(index)?;
        let bits = capacity.checked_mul(3)? / 2 + capacity.isqrt() + 8;
        Some((bits, bits.checked_mul(self.hashes + index as u64)?.div_ceil(8)))
    }

    /// The item's byte and bit in each of a layer's slices.
    #[inline(always)]
    fn bits(self, layer: usize, cells: u64, digest: Digest) -> impl Iterator<Item = (usize, u8)> {
        (0..self.hashes + layer as u64).map(move |slice| {
            let draw = digest.draw((layer as u64) << 8 | slice);
            let bit = slice * cells + ((u128::from(draw) * u128::from(cells)) >> 64) as u64;
            ((bit / 8) as usize, 1 << (bit % 8))
        })
    }

    #[inline]
    pub(super) fn contains(self, layers: &[Layer], digest: Digest) -> bool {
        layers.iter().enumerate().rev().any(|(index, layer)| {
            let (bytes, mut bits) = (&*layer.bytes, self.bits(index, layer.cells, digest));
            let is_set = |(byte, bit): (usize, u8)| bytes[byte] & bit != 0;
            // Each bit is a coin toss for an absent item, so a branch on the first few would be mispredicted.
            bits.by_ref().take(MIN_HASHES as usize).fold(true, |all, bit| all & is_set(bit))
                && bits.all(is_set)
        })
    }

    /// Returns false if the layers already hold all the `items` that they can.
    pub(super) fn insert(self, layers: &mut [Layer], items: u64, digest: Digest) -> bool {
        let has_room = items < self.total_capacity(layers.len());
        if let Some((index, layer)) = layers.iter_mut().enumerate().next_back().filter(|_| has_room) {
            let bytes = &mut *layer.bytes;
            self.bits(index, layer.cells, digest).for_each(|(byte, bit)| bytes[byte] |= bit);
        }
        has_room
    }

    #[inline]
    pub(super) fn prefetch(self, layers: &[Layer], digest: Digest) {
        for (index, layer) in layers.iter().enumerate().rev().take(2) {
            let start = layer.bytes.as_ptr();
            self.bits(index, layer.cells, digest)
                .take(12)
                .for_each(|(byte, _)| prefetch(start.wrapping_add(byte)));
        }
    }
}
