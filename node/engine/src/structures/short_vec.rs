//! A vector of up to a few hundred plain items, which never has much room to spare.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut, Range};
use std::ptr::NonNull;
use std::slice;

use super::{heap, prefetch_bytes};

/// Room is taken and given back so many items at a time.
const STEP: usize = 8;

/// Packed, so that an owner's small fields fit beside it in sixteen bytes.
#[repr(C, packed(2))]
pub struct ShortVec<T: Copy> {
    items: NonNull<T>,
    len: u16,
    capacity: u16,
}

impl<T: Copy> ShortVec<T> {
    /// The parts, one after another.
    pub fn new(parts: &[&[T]]) -> Self {
        const { assert!(size_of::<T>() > 0 && align_of::<T>() <= 8, "the heap aligns to eight bytes at most") };
        let len: usize = parts.iter().map(|part| part.len()).sum();
        let capacity = u16::try_from(len.max(1).next_multiple_of(STEP)).expect("the vector is short");
        let items = heap::allocate(usize::from(capacity) * size_of::<T>()).cast::<T>();
        let mut end = items;
        for part in parts {
            // SAFETY: the block is new, has room for all parts, and is aligned as its size is a multiple of eight.
            unsafe {
                end.as_ptr().copy_from_nonoverlapping(part.as_ptr(), part.len());
                end = end.add(part.len());
            }
        }
        Self { items, len: len as u16, capacity }
    }

    #[inline]
    pub fn insert(&mut self, at: usize, item: T) {
        let (before, after) = self.split_at(at);
        if self.len == self.capacity {
            *self = Self::new(&[before, &[item], after]);
            return;
        }
        // SAFETY: `at` is within the items or at their end, and there is room for one more.
        unsafe {
            let gap = self.items.add(at);
            gap.add(1).copy_from(gap, after.len());
            gap.write(item);
        }
        self.len += 1;
    }

    #[inline]
    pub fn remove(&mut self, range: Range<usize>) {
        self.copy_within(range.end.., range.start);
        self.len -= range.len() as u16;
        if usize::from(self.capacity - self.len) >= 2 * STEP {
            *self = Self::new(&[self]);
        }
    }

    /// Starts loading all the items, so that a search of them waits for memory once.
    #[inline]
    pub fn prefetch(&self) {
        prefetch_bytes(self);
    }

    pub fn footprint(&self) -> usize {
        heap::capacity(usize::from(self.capacity) * size_of::<T>())
    }
}

impl<T: Copy> Deref for ShortVec<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the vector owns the block, whose first `len` items were written.
        unsafe { slice::from_raw_parts(self.items.as_ptr(), self.len.into()) }
    }
}

impl<T: Copy> DerefMut for ShortVec<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`, and the borrow is exclusive.
        unsafe { slice::from_raw_parts_mut(self.items.as_ptr(), self.len.into()) }
    }
}

impl<T: Copy> Drop for ShortVec<T> {
    fn drop(&mut self) {
        // SAFETY: the vector owns the block, which has this size, and cannot leave its thread.
        unsafe { heap::free(self.items.cast(), usize::from(self.capacity) * size_of::<T>()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_behaves_like_a_vector_and_stays_snug() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut short, mut model) = (ShortVec::<u64>::new(&[]), Vec::new());
        for step in 0..20_000 {
            let at = random.usize(..=model.len());
            if random.u8(..20) == 0 {
                let range = at..random.usize(at..=model.len());
                short.remove(range.clone());
                model.drain(range);
            } else {
                short.insert(at, step);
                model.insert(at, step);
            }
            assert_eq!(*short, *model);
            assert!(usize::from(short.capacity) < model.len() + 2 * STEP);
            assert_eq!(heap::usage().used, short.footprint());
        }
    }
}
