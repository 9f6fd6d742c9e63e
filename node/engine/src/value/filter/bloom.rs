//! Scalable Bloom filters (Almeida and others, 2007).
//!
//! Each block of a layer has a slice of bits for each hash, which is under half full at capacity. So each hash at least
//! halves the false positives. Each layer has one more than the last, so all together err less than twice the first.

use super::{Digest, Layer, MAX_CAPACITY, MAX_EXPANSION, Shape};
use crate::structures::prefetch;

/// With fewer, so many items are false positives, and go uncounted, that the slices fill beyond half.
const MIN_HASHES: u64 = 4;
const MAX_HASHES: u64 = 65;
/// An item's bits lie in one block, of about a page, so that a lookup translates one address. With this many items
/// times the square of the hashes, the blocks' uneven loads add under 1% to the false positives.
const BLOCK_ITEMS: u64 = 32;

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

    pub(super) fn layer(self, index: usize) -> Option<Shape> {
        let (capacity, hashes) = (self.capacity_of(index)?, self.hashes + index as u64);
        let cells = (capacity / (BLOCK_ITEMS * hashes * hashes)).max(1);
        let items = capacity.div_ceil(cells);
        // Half full takes 1.44 bits for each item on average. The rest covers chance, which weighs more on few items.
        let slice_bits = items * 3 / 2 + items.isqrt() + 8;
        Some(Shape { cells, cell_bytes: (slice_bits * hashes).div_ceil(8), slice_bits })
    }

    /// The item's byte and bit in each slice of its block.
    #[inline(always)]
    fn bits(self, layer: usize, shape: Shape, digest: Digest) -> impl Iterator<Item = (usize, u8)> {
        let draws = (layer as u64) << 8;
        let block = digest.draw_below(draws | 0xff, shape.cells) * shape.cell_bytes;
        (0..self.hashes + layer as u64).map(move |slice| {
            let bit = slice * shape.slice_bits + digest.draw_below(draws | slice, shape.slice_bits);
            ((block + bit / 8) as usize, 1 << (bit % 8))
        })
    }

    #[inline]
    pub(super) fn contains(self, layers: &[Layer], digest: Digest) -> bool {
        layers.iter().enumerate().rev().any(|(index, layer)| {
            let (bytes, mut bits) = (&*layer.bytes, self.bits(index, layer.shape, digest));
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
            self.bits(index, layer.shape, digest).for_each(|(byte, bit)| bytes[byte] |= bit);
        }
        has_room
    }

    #[inline]
    pub(super) fn prefetch(self, layers: &[Layer], digest: Digest) {
        for (index, layer) in layers.iter().enumerate().rev().take(2) {
            let start = layer.bytes.as_ptr();
            self.bits(index, layer.shape, digest)
                .take(12)
                .for_each(|(byte, _)| prefetch(start.wrapping_add(byte)));
        }
    }
}
