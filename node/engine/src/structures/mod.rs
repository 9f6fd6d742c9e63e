//! Data structures. They know nothing of RESP or commands, and hold all of Levee's `unsafe` code.

mod blob;
mod chunked_map;
pub mod heap;
pub mod lua;
mod members;
mod prefix_map;
pub mod ranking;
pub mod reclaim;
mod rosters;
mod short_vec;
pub(crate) mod six_bits;
pub mod table;
mod vector;

pub use blob::Blob;
pub use chunked_map::ChunkedMap;
pub use members::Members;
pub(crate) use prefix_map::PrefixMap;
pub(crate) use rosters::{Roster, Rosters, Seat};
pub use vector::vectorised;

/// Asks the processor to start loading the cache line at `address`.
#[inline(always)]
#[allow(unsafe_code)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint, which never faults whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address.addr(), options(nomem, nostack, preserves_flags));
    }
}

/// Starts loading every cache line that `items` touch.
#[inline(always)]
pub fn prefetch_bytes<T>(items: &[T]) {
    const LINE: usize = 64;
    let (mut line, end) = (items.as_ptr().cast::<u8>(), items.as_ptr_range().end.cast::<u8>());
    while line < end {
        prefetch(line);
        line = line.wrapping_add(LINE);
    }
    prefetch(end.wrapping_sub(1));
}
