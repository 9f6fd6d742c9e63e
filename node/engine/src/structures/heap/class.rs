//! Size classes: to the byte up to 128 bytes, then up to sixteen for each doubling.

use super::chunk::PAGE_SIZE;

/// Larger blocks are [`Large`](super::large::Large).
pub const MAX_SMALL: usize = 16384;
/// A free block must hold the link to the next one.
const MIN_BLOCK: usize = size_of::<usize>();
const MAX_EXACT: usize = 128;
/// Classes past [`MAX_EXACT`] are multiples of this.
const STEP: usize = 8;
pub const CLASS_COUNT: usize = 256;

struct Classes {
    sizes: [u16; CLASS_COUNT],
    by_steps: [u8; MAX_SMALL / STEP + 1],
}

static CLASSES: Classes = {
    let mut classes = Classes { sizes: [0; CLASS_COUNT], by_steps: [0; MAX_SMALL / STEP + 1] };
    let (mut class, mut size) = (MIN_BLOCK, MIN_BLOCK);
    while size <= MAX_EXACT {
        classes.sizes[class] = size as u16;
        (class, size) = (class + 1, size + 1);
    }
    size = MAX_EXACT;
    while size < MAX_SMALL {
        let mut steps = size / STEP + 1;
        // Stretched to share out what a page would have left over.
        let per_page = PAGE_SIZE / (size + (1 << size.ilog2()) / 16);
        size = PAGE_SIZE / per_page / STEP * STEP;
        classes.sizes[class] = size as u16;
        while steps <= size / STEP {
            classes.by_steps[steps] = class as u8;
            steps += 1;
        }
        class += 1;
    }
    classes
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Class(u8);

impl Class {
    /// The smallest class that holds `size` bytes, if any does.
    #[inline]
    pub fn of(size: usize) -> Option<Self> {
        if size <= MAX_EXACT {
            return Some(Self(size.max(MIN_BLOCK) as u8));
        }
        CLASSES.by_steps.get(size.div_ceil(STEP)).map(|&class| Self(class))
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }

    #[inline]
    pub fn block_size(self) -> usize {
        CLASSES.sizes[self.index()].into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_small_size_gets_a_snug_class() {
        for size in MIN_BLOCK..=MAX_SMALL {
            let class = Class::of(size).unwrap();
            let most = size + size / if size <= 8192 { 7 } else { 3 };
            assert!((size..=most).contains(&class.block_size()), "{size}");
            assert_eq!(Class::of(class.block_size()), Some(class));
        }
        assert_eq!(Class::of(MAX_SMALL + 1), None);
    }
}
