//! The memory that keys and values live in.
//!
//! A general allocator rounds a 53-byte entry up to 64 bytes, and cannot say which blocks keep a sparse
//! page alive. This heap has size classes to the byte, sits on huge pages, counts what it hands out, and
//! tells owners when to move a block. Each thread has its own, so nothing built on it is `Send`.
#![allow(unsafe_code)]

mod chunk;
mod class;
mod slab;

use std::alloc::{self, Layout};
use std::cell::UnsafeCell;
use std::ptr::NonNull;

use self::chunk::{CHUNK_SIZE, PAGE_SIZE};
use self::class::Class;
pub use self::class::MAX_SMALL;
use self::slab::Slab;

struct Heap {
    slab: Slab,
    large_bytes: usize,
}

thread_local! {
    static HEAP: UnsafeCell<Heap> = const { UnsafeCell::new(Heap { slab: Slab::new(), large_bytes: 0 }) };
}

#[inline(always)]
fn with_heap<R>(action: impl FnOnce(&mut Heap) -> R) -> R {
    // SAFETY: the heap belongs to this thread, and no action in this module calls back into it.
    HEAP.with(|heap| action(unsafe { &mut *heap.get() }))
}

/// This thread's heap, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    /// In blocks that are in use.
    pub used: usize,
    /// In gaps between those blocks, which only blocks of the same size can fill.
    pub holes: usize,
    /// Taken from the system.
    pub reserved: usize,
}

pub fn usage() -> Usage {
    with_heap(|Heap { slab, large_bytes }| Usage {
        used: slab.bytes_in_use + *large_bytes,
        holes: slab.pages_in_use * PAGE_SIZE - slab.bytes_in_use,
        reserved: slab.chunks * CHUNK_SIZE + *large_bytes,
    })
}

/// Rises by one for every 64 KiB of small blocks that could not reuse a hole.
pub fn pages_taken() -> u64 {
    with_heap(|heap| heap.slab.pages_taken)
}

/// The real size of a block of `size` bytes. Sizes with equal capacity may stand for each other.
#[inline]
pub fn capacity(size: usize) -> usize {
    // Four sizes for each doubling make repeated appends linear.
    Class::of(size).map_or_else(|| size.next_multiple_of(1 << (size.ilog2() - 2)), Class::block_size)
}

fn large_layout(size: usize) -> Layout {
    Layout::from_size_align(capacity(size), 8).expect("sizes are far below isize::MAX")
}

/// A block of undefined content. If `size` is a multiple of 2, 4 or 8, so is the address.
#[inline]
pub(super) fn allocate(size: usize) -> NonNull<u8> {
    match Class::of(size) {
        Some(class) => with_heap(|heap| heap.slab.allocate(class)),
        None => allocate_large(size, alloc::alloc),
    }
}

pub(super) fn allocate_zeroed(size: usize) -> NonNull<u8> {
    if size > MAX_SMALL {
        return allocate_large(size, alloc::alloc_zeroed);
    }
    let block = allocate(size);
    // SAFETY: the block has room for `size` bytes.
    unsafe { block.write_bytes(0, size) };
    block
}

fn allocate_large(size: usize, allocate: unsafe fn(Layout) -> *mut u8) -> NonNull<u8> {
    let layout = large_layout(size);
    with_heap(|heap| heap.large_bytes += layout.size());
    // SAFETY: a large layout is not empty.
    NonNull::new(unsafe { allocate(layout) }).unwrap_or_else(|| alloc::handle_alloc_error(layout))
}

/// # Safety
/// The block must come from this thread's heap, with a size of the same [`capacity`], and not be used again.
#[inline]
pub(super) unsafe fn free(block: NonNull<u8>, size: usize) {
    // SAFETY: the caller's promise; equal capacity means the same class or layout.
    with_heap(|heap| unsafe {
        match Class::of(size) {
            Some(class) => heap.slab.free(block, class),
            None => {
                heap.large_bytes -= capacity(size);
                alloc::dealloc(block.as_ptr(), large_layout(size));
            }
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
