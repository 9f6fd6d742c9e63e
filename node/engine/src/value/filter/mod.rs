//! Bloom and cuckoo filters. Both are a stack of layers, each of which is added when the last is full.
//!
//! A filter must come out the same wherever its commands are replayed. So its hash is fixed, and its sizes and choices
//! are worked out in integers.

mod bloom;
mod cuckoo;
mod image;
#[cfg(test)]
mod tests;

use xxhash_rust::xxh3::xxh3_128;

pub use self::bloom::Bloom;
pub use self::cuckoo::Cuckoo;
use super::{Collection, Object, Type};
use crate::store::{Entry, Value, ValueMut};
use crate::structures::Blob;

pub const MAX_CAPACITY: u64 = 1 << 30;
pub const MAX_EXPANSION: u64 = 1 << 15;
/// As for a string, so that `DUMP` can hold a filter.
pub const MAX_BYTES: usize = 500 << 20;
/// A lookup may read every layer.
const MAX_LAYERS: usize = 32;
/// A smaller filter is in the processor's cache, if it is used often enough to matter.
const PREFETCHED_BYTES: usize = 1 << 20;

/// What a filter was asked to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Design {
    Bloom(Bloom),
    Cuckoo(Cuckoo),
}

/// Why a filter cannot have another layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Full {
    NonScaling,
    TooLarge,
    /// It is the only reason that does not follow from the filter itself.
    NoRoom,
}

#[derive(Clone, Copy)]
struct Shape {
    /// A Bloom filter's blocks, or a cuckoo filter's buckets.
    cells: u64,
    cell_bytes: u64,
    /// The bits in each slice of a block.
    slice_bits: u64,
}

impl Shape {
    fn bytes(self) -> u64 {
        self.cells.saturating_mul(self.cell_bytes)
    }
}

#[derive(Clone)]
struct Layer {
    bytes: Blob,
    shape: Shape,
}

#[derive(Clone)]
pub struct Filter {
    design: Design,
    /// Oldest first, and never empty.
    layers: Vec<Layer>,
    size: usize,
    items: u64,
    deletions: u64,
}

#[derive(Clone, Copy)]
struct Digest(u64, u64);

impl Digest {
    #[inline(always)]
    fn of(item: &[u8]) -> Self {
        let hash = xxh3_128(item);
        Self(hash as u64, (hash >> 64) as u64)
    }

    /// A series of numbers that are as good as independent.
    #[inline(always)]
    fn draw(self, index: u64) -> u64 {
        let state = self.0.wrapping_add(index.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let product = u128::from(state) * u128::from(state ^ self.1);
        product as u64 ^ (product >> 64) as u64
    }

    #[inline(always)]
    fn draw_below(self, index: u64, bound: u64) -> u64 {
        ((u128::from(self.draw(index)) * u128::from(bound)) >> 64) as u64
    }
}

impl Design {
    pub fn value_type(self) -> Type {
        match self {
            Self::Bloom(_) => Type::Bloom,
            Self::Cuckoo(_) => Type::Cuckoo,
        }
    }

    fn layer(self, index: usize) -> Result<Shape, Full> {
        match self {
            Self::Bloom(Bloom { expansion: 0, .. }) | Self::Cuckoo(Cuckoo { expansion: 0, .. })
                if index > 0 =>
            {
                Err(Full::NonScaling)
            }
            _ if index >= MAX_LAYERS => Err(Full::TooLarge),
            Self::Bloom(bloom) => bloom.layer(index).ok_or(Full::TooLarge),
            Self::Cuckoo(cuckoo) => cuckoo.layer(index).ok_or(Full::TooLarge),
        }
    }

    /// The bytes of its first layers together.
    fn size(self, layers: usize) -> Result<usize, Full> {
        let size = (0..layers)
            .try_fold(0, |size: u64, index| Ok(size.saturating_add(self.layer(index)?.bytes())))?;
        if size <= MAX_BYTES as u64 { Ok(size as usize) } else { Err(Full::TooLarge) }
    }
}

impl Filter {
    /// Takes no more than `room` bytes.
    pub fn new(design: Design, room: usize) -> Result<Self, Full> {
        let mut filter = Self { design, layers: Vec::new(), size: 0, items: 0, deletions: 0 };
        filter.grow(1, room).map(|()| filter)
    }

    /// A big layer is untouched memory, so this is quick whatever its size.
    fn grow(&mut self, layers: usize, room: usize) -> Result<(), Full> {
        let size = self.design.size(layers)?;
        if size - self.size > room {
            return Err(Full::NoRoom);
        }
        self.layers.reserve_exact(layers - self.layers.len());
        for index in self.layers.len()..layers {
            let shape = self.design.layer(index)?;
            self.layers.push(Layer { bytes: Blob::zeroed(shape.bytes() as usize), shape });
        }
        self.size = size;
        Ok(())
    }

    pub fn design(&self) -> Design {
        self.design
    }

    /// The bytes of all its layers.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn layer_count(&self) -> usize {
        self.layers.len()
    }

    pub fn items(&self) -> u64 {
        self.items
    }

    pub fn deletions(&self) -> u64 {
        self.deletions
    }

    #[inline]
    pub fn contains(&self, item: &[u8]) -> bool {
        match self.design {
            Design::Bloom(bloom) => bloom.contains(&self.layers, Digest::of(item)),
            Design::Cuckoo(cuckoo) => cuckoo.matches(&self.layers, Digest::of(item)).next().is_some(),
        }
    }

    /// Adds an item, even if it seems to be there. A failure changes nothing.
    pub fn add(&mut self, item: &[u8], room: usize) -> Result<(), Full> {
        let digest = Digest::of(item);
        while !match self.design {
            Design::Bloom(bloom) => bloom.insert(&mut self.layers, self.items, digest),
            Design::Cuckoo(cuckoo) => cuckoo.insert(&mut self.layers, digest),
        } {
            self.grow(self.layers.len() + 1, room)?;
        }
        self.items += 1;
        Ok(())
    }

    /// At least as many times as the item is in a cuckoo filter.
    pub fn count(&self, item: &[u8]) -> usize {
        let Design::Cuckoo(cuckoo) = self.design else { return self.contains(item).into() };
        cuckoo.matches(&self.layers, Digest::of(item)).count()
    }

    /// Takes an item out of a cuckoo filter once. Returns whether it seemed to be there.
    pub fn remove(&mut self, item: &[u8]) -> bool {
        let is_removed = matches!(self.design, Design::Cuckoo(cuckoo) if cuckoo.remove(&mut self.layers, Digest::of(item)));
        if is_removed {
            (self.items, self.deletions) = (self.items.saturating_sub(1), self.deletions + 1);
        }
        is_removed
    }

    pub(super) fn compact(&mut self) -> usize {
        self.layers.iter_mut().map(|layer| layer.bytes.compact()).count()
    }
}

impl Collection for Filter {
    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn footprint(&self, _samples: usize) -> usize {
        size_of::<Self>()
            + self.layers.iter().map(|layer| size_of::<Layer>() + layer.bytes.footprint()).sum::<usize>()
    }

    #[inline]
    fn prefetch_slots(&self, item: &[u8]) {
        if self.size >= PREFETCHED_BYTES {
            match self.design {
                Design::Bloom(bloom) => bloom.prefetch(&self.layers, Digest::of(item)),
                Design::Cuckoo(cuckoo) => cuckoo.prefetch(&self.layers, Digest::of(item)),
            }
        }
    }
}

impl Entry {
    pub fn of_filter(key: &[u8], filter: Filter) -> Self {
        Self::boxed(key, Object::Filter(Box::new(filter)), None)
    }

    #[inline]
    pub fn filter(&self) -> Option<&Filter> {
        match self.value() {
            Value::Object(Object::Filter(filter)) => Some(filter),
            _ => None,
        }
    }

    #[inline]
    pub fn filter_mut(&mut self) -> Option<&mut Filter> {
        match self.value_mut() {
            ValueMut::Object(Object::Filter(filter)) => Some(filter),
            _ => None,
        }
    }
}
