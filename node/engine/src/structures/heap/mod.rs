//! The memory that keys and values live in.
//!
//! A general allocator rounds a 53-byte entry up to 64 bytes, and cannot say which blocks keep a sparse
//! page alive. This heap has size classes to the byte, sits on huge pages, counts what it hands out, and
//! tells owners when to move a block. Each thread has its own, so nothing built on it is `Send`.
#![allow(unsafe_code)]

mod chunk;
mod class;
mod large;
mod slab;

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use self::chunk::{PAGE_SIZE, PAGES_PER_CHUNK};
use self::class::Class;
pub use self::class::MAX_SMALL;
use self::large::Large;
use self::slab::Slab;

struct Heap {
    slab: Slab,
    /// Never dropped, so that reaching the heap takes no check of whether the thread is ending.
    large: ManuallyDrop<Large>,
    charged: usize,
}

thread_local! {
    static HEAP: UnsafeCell<Heap> = const {
        UnsafeCell::new(Heap { slab: Slab::new(), large: ManuallyDrop::new(Large::new()), charged: 0 })
    };
}

#[inline(always)]
fn with_heap<R>(action: impl FnOnce(&mut Heap) -> R) -> R {
    // SAFETY: the heap belongs to this thread and is never dropped, and no action in this module calls back into it.
    action(unsafe { &mut *HEAP.with(UnsafeCell::get) })
}

/// This thread's heap, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    /// In blocks that are in use.
    pub used: usize,
    /// In gaps between those blocks, which only blocks of the same size can fill.
    pub holes: usize,
    /// In empty pages and freed large blocks, which [`shed`] gives back.
    pub spare: usize,
    /// Taken from the system: the sum of those three.
    pub reserved: usize,
}

#[inline]
pub fn usage() -> Usage {
    let (holes, spare) = with_heap(|Heap { slab, large, .. }| {
        let empty_pages = slab.chunks * PAGES_PER_CHUNK - slab.pages_in_use - slab.pages_discarded;
        (slab.pages_in_use * PAGE_SIZE - slab.bytes_in_use, empty_pages * PAGE_SIZE + large.spare_bytes)
    });
    Usage { used: used(), holes, spare, reserved: used() + holes + spare }
}

#[inline(always)]
pub fn used() -> usize {
    with_heap(|heap| heap.slab.bytes_in_use + heap.large.bytes_in_use + heap.charged)
}

/// Gives some spare memory back to the system, in some microseconds. Returns false if there was none.
pub fn shed() -> bool {
    with_heap(|Heap { slab, large, .. }| slab.shed() | large.shed())
}

/// Counts as used for as long as it lasts, for part of a value that lives in the global allocator.
#[derive(Debug, Default)]
pub struct Charge(usize, PhantomData<*mut u8>);

impl Charge {
    pub fn new(bytes: usize) -> Self {
        let mut charge = Self::default();
        charge.set(bytes);
        charge
    }

    #[inline]
    pub fn set(&mut self, bytes: usize) {
        with_heap(|heap| heap.charged = heap.charged - self.0 + bytes);
        self.0 = bytes;
    }

    pub fn bytes(&self) -> usize {
        self.0
    }
}

impl Clone for Charge {
    fn clone(&self) -> Self {
        Self::new(self.0)
    }
}

impl Drop for Charge {
    #[inline]
    fn drop(&mut self) {
        self.set(0);
    }
}

/// Rises by one for every 64 KiB of small blocks that could not reuse a hole.
pub fn pages_taken() -> u64 {
    with_heap(|heap| heap.slab.pages_taken)
}

/// The real size of a block of `size` bytes. Sizes with equal capacity may stand for each other.
#[inline]
pub fn capacity(size: usize) -> usize {
    Class::of(size).map_or_else(|| large::capacity(size), Class::block_size)
}

/// A block of undefined content. If `size` is a multiple of 2, 4 or 8, so is the address.
#[inline]
pub(super) fn allocate(size: usize) -> NonNull<u8> {
    match Class::of(size) {
        Some(class) => with_heap(|heap| heap.slab.allocate(class)),
        None => allocate_large(size, false),
    }
}

pub(super) fn allocate_zeroed(size: usize) -> NonNull<u8> {
    if size > MAX_SMALL {
        return allocate_large(size, true);
    }
    let block = allocate(size);
    // SAFETY: the block has room for `size` bytes.
    unsafe { block.write_bytes(0, size) };
    block
}

#[inline(never)]
fn allocate_large(size: usize, is_zeroed: bool) -> NonNull<u8> {
    with_heap(|heap| heap.large.allocate(size, is_zeroed))
}

/// # Safety
/// The block must come from this thread's heap, with a size of the same [`capacity`], and not be used again.
#[inline]
pub(super) unsafe fn free(block: NonNull<u8>, size: usize) {
    // SAFETY: the caller's promise; equal capacity means the same class or layout.
    with_heap(|heap| unsafe {
        match Class::of(size) {
            Some(class) => heap.slab.free(block, class),
            None => heap.large.free(block, size),
        }
    });
}

/// Moves a block out of a sparse page, so that the page can serve other sizes. Returns where it now is.
///
/// # Safety
/// As for [`free`], except that the returned address takes the block's place.
#[inline]
pub(super) unsafe fn compact(block: NonNull<u8>, size: usize) -> NonNull<u8> {
    // SAFETY: the caller's promise. The new block is distinct from the old, which is still in use.
    with_heap(|Heap { slab, .. }| unsafe {
        let Some(class) = Class::of(size).filter(|&class| slab.is_stranded(block, class)) else {
            return block;
        };
        let moved = slab.allocate(class);
        moved.copy_from_nonoverlapping(block, size);
        slab.free(block, class);
        moved
    })
}
