//! Blocks too large for a page.
//!
//! A general allocator keeps a freed block resident until all its neighbours are free too, and does not say how many
//! it keeps. These are whole pages of the system's, so that a freed one can be counted, reused, or given back alone.

use std::alloc::{Layout, handle_alloc_error};
use std::ptr::NonNull;

use super::chunk::{CHUNK_SIZE, PAGE_SIZE, allow_huge_pages, discard, map, unmap};
use super::class::MAX_SMALL;

/// Four for each doubling, up to the longest blob.
const POOLS: usize = 4 * (33 - MAX_SMALL.ilog2() as usize);
/// How much is given back at a time.
const PIECE: usize = 512 << 10;
/// A larger block is a mapping of its own, which is zero without being touched.
const MAX_POOLED: usize = CHUNK_SIZE;
/// The others are cut from mappings of this size, which stay.
const REGION: usize = 32 << 20;

/// Four sizes for each doubling make repeated appends linear.
#[inline]
pub fn capacity(size: usize) -> usize {
    size.next_multiple_of(1 << (size.ilog2() - 2))
}

fn map_or_abort(len: usize) -> NonNull<u8> {
    let start =
        map(len).unwrap_or_else(|| handle_alloc_error(Layout::array::<u8>(len).expect("it is under 4 GiB")));
    allow_huge_pages(start, len, false);
    start
}

/// The freed blocks of one capacity.
struct Pool {
    resident: Vec<NonNull<u8>>,
    discarded: Vec<NonNull<u8>>,
}

pub struct Large {
    pools: [Pool; POOLS],
    /// The newest region, and how much of it has not been handed out.
    region: (NonNull<u8>, usize),
    /// A block that is being given back, its capacity, and how much of it is left.
    leaving: Option<(NonNull<u8>, usize, usize)>,
    pub bytes_in_use: usize,
    /// In freed blocks that are still resident.
    pub spare_bytes: usize,
}

impl Large {
    pub const fn new() -> Self {
        let pools = [const { Pool { resident: Vec::new(), discarded: Vec::new() } }; POOLS];
        Self { pools, region: (NonNull::dangling(), 0), leaving: None, bytes_in_use: 0, spare_bytes: 0 }
    }

    fn pool(&mut self, capacity: usize) -> &mut Pool {
        let power = (capacity - 1).ilog2();
        &mut self.pools[4 * (power - MAX_SMALL.ilog2()) as usize + ((capacity - 1) >> (power - 2) & 3)]
    }

    pub fn allocate(&mut self, size: usize, is_zeroed: bool) -> NonNull<u8> {
        let capacity = capacity(size);
        self.bytes_in_use += capacity;
        let may_reuse = !is_zeroed || capacity <= MAX_POOLED;
        let mut reused = may_reuse.then(|| self.pool(capacity).resident.pop()).flatten();
        if reused.is_some() {
            self.spare_bytes -= capacity;
        } else {
            reused = self.pool(capacity).discarded.pop();
        }
        let Some(block) = reused else { return self.untouched(capacity) };
        if is_zeroed {
            // SAFETY: the block is free, and has this capacity.
            unsafe { block.write_bytes(0, size) };
        }
        block
    }

    fn untouched(&mut self, capacity: usize) -> NonNull<u8> {
        if capacity > MAX_POOLED {
            return map_or_abort(capacity);
        }
        if self.region.1 < capacity {
            self.region = (map_or_abort(REGION), REGION);
        }
        self.region.1 -= capacity;
        // SAFETY: the region has so many bytes, and those past what is left have been handed out.
        unsafe { self.region.0.add(self.region.1) }
    }

    /// # Safety
    /// The block must have come from here with a size of the same capacity, and must not be used again.
    #[inline(never)]
    pub unsafe fn free(&mut self, block: NonNull<u8>, size: usize) {
        self.bytes_in_use -= capacity(size);
        self.spare_bytes += capacity(size);
        self.pool(capacity(size)).resident.push(block);
    }

    /// Gives a piece of the spare memory back to the system. Returns false if there was none.
    pub fn shed(&mut self) -> bool {
        let Some((block, capacity, left)) = self.leaving.take().or_else(|| self.take_spare()) else {
            return false;
        };
        // Whole multiples of a page stay, so that no system page straddles two pieces.
        let kept = left.saturating_sub(PIECE).next_multiple_of(PAGE_SIZE);
        self.spare_bytes -= left - kept;
        // SAFETY: the block is free and has this capacity. Once it is unmapped, nothing here refers to it.
        unsafe {
            discard(block.add(kept), left - kept);
            match kept {
                0 if capacity <= MAX_POOLED => self.pool(capacity).discarded.push(block),
                0 => unmap(block, capacity),
                _ => self.leaving = Some((block, capacity, kept)),
            }
        }
        true
    }

    /// From the pool that holds the most, which is the likeliest to be of a size that is no longer asked for.
    fn take_spare(&mut self) -> Option<(NonNull<u8>, usize, usize)> {
        let capacities = std::iter::successors(Some(MAX_SMALL), |size| Some(capacity(size + 1))).skip(1);
        let pools = self.pools.iter_mut().zip(capacities);
        let (pool, capacity) = pools.max_by_key(|(pool, capacity)| pool.resident.len() * capacity)?;
        Some((pool.resident.pop()?, capacity, capacity))
    }
}
