//! Chunks: the aligned huge pages that the heap takes from the system.

use std::ptr::{self, NonNull};
use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{LazyLock, Mutex, PoisonError};

use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous, munmap};

pub const CHUNK_SIZE: usize = 2 << 20;
pub const PAGE_SIZE: usize = 64 << 10;
pub const PAGES_PER_CHUNK: usize = CHUNK_SIZE / PAGE_SIZE;

/// A mapping of [`CHUNK_SIZE`] bytes, aligned to its size.
pub struct Chunk(pub NonNull<u8>);

// SAFETY: a chunk is plain memory with one owner.
unsafe impl Send for Chunk {}

/// The first touch of a huge page takes milliseconds on some virtual machines, so a thread keeps one ready.
static PREPARED: LazyLock<Mutex<Receiver<Chunk>>> = LazyLock::new(|| {
    let (sender, receiver) = sync_channel(0);
    let prepare = move || while sender.send(Chunk::untouched_huge().touched()).is_ok() {};
    // Without the thread, callers touch their own chunks.
    drop(std::thread::Builder::new().name("levee-prefault".into()).spawn(prepare));
    Mutex::new(receiver)
});

/// Huge chunks are mapped this many at once, as a change of mappings waits for another thread's first touch to end.
const MAPPED_AT_ONCE: usize = 32;

impl Chunk {
    /// A chunk whose memory becomes resident a small page at a time.
    pub fn map() -> Self {
        Self(map_aligned(CHUNK_SIZE))
    }

    /// A chunk on a huge page, which spares random accesses most of their address translation.
    pub fn huge() -> Self {
        let prepared = PREPARED.lock().ok().and_then(|receiver| receiver.try_recv().ok());
        prepared.unwrap_or_else(|| Self::untouched_huge().touched())
    }

    fn untouched_huge() -> Self {
        static UNTOUCHED: Mutex<Vec<Chunk>> = Mutex::new(Vec::new());
        let mut untouched = UNTOUCHED.lock().unwrap_or_else(PoisonError::into_inner);
        untouched.pop().unwrap_or_else(|| {
            let start = map_aligned(MAPPED_AT_ONCE * CHUNK_SIZE);
            allow_huge_pages(start, MAPPED_AT_ONCE * CHUNK_SIZE, true);
            // SAFETY: each lies within the mapping.
            untouched.extend((1..MAPPED_AT_ONCE).map(|nth| Self(unsafe { start.add(nth * CHUNK_SIZE) })));
            Self(start)
        })
    }

    fn touched(self) -> Self {
        // SAFETY: the chunk is mapped and unused.
        unsafe { self.0.write_volatile(0) };
        self
    }

    /// # Safety
    /// Nothing may refer to the chunk's memory.
    pub unsafe fn release(self) {
        // SAFETY: the caller's promise.
        unsafe { unmap(self.0, CHUNK_SIZE) }
    }
}

/// Maps whole chunks.
fn map_aligned(len: usize) -> NonNull<u8> {
    let Some(start) = map(len + CHUNK_SIZE) else {
        std::alloc::handle_alloc_error(std::alloc::Layout::new::<[u8; CHUNK_SIZE]>())
    };
    // The highest aligned place, which lets the kernel merge this mapping with the previous one.
    let before = CHUNK_SIZE - start.addr().get() % CHUNK_SIZE;
    // SAFETY: the chunks and the two margins around them make up the mapping, which nothing refers to yet.
    unsafe {
        let first = start.add(before);
        unmap(start, before);
        unmap(first.add(len), CHUNK_SIZE - before);
        first
    }
}

/// While they are allowed, the kernel may make all of a range resident, whatever was discarded.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub fn allow_huge_pages(start: NonNull<u8>, len: usize, is_allowed: bool) {
    #[cfg(target_os = "linux")]
    // SAFETY: the advice changes no byte. It may be refused, which costs only speed.
    unsafe {
        let advice = if is_allowed { Advice::LinuxHugepage } else { Advice::LinuxNoHugepage };
        madvise(start.as_ptr().cast(), len, advice).ok();
    }
}

/// Zeros, which become resident as they are written.
pub fn map(len: usize) -> Option<NonNull<u8>> {
    // SAFETY: a new anonymous mapping overlaps nothing.
    let mapped = unsafe {
        mmap_anonymous(ptr::null_mut(), len, ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE)
    };
    NonNull::new(mapped.ok()?.cast())
}

/// Gives the system's pages within a range back to it. They can be used again without further ado.
///
/// # Safety
/// The range must be mapped, and its content of no further use.
pub unsafe fn discard(start: NonNull<u8>, len: usize) {
    #[cfg(target_os = "linux")]
    const ADVICE: Advice = Advice::LinuxDontNeed;
    #[cfg(not(target_os = "linux"))]
    const ADVICE: Advice = Advice::DontNeed;
    let page = rustix::param::page_size();
    let skipped = start.align_offset(page);
    // SAFETY: the caller's promise, as the pages lie within the range. A failure leaves them resident.
    unsafe {
        let first = start.as_ptr().wrapping_add(skipped);
        madvise(first.cast(), len.saturating_sub(skipped) / page * page, ADVICE).ok();
    }
}

/// # Safety
/// The range must be mapped and unused.
pub unsafe fn unmap(start: NonNull<u8>, len: usize) {
    if len > 0 {
        // SAFETY: the caller's promise. A failure leaves the range mapped, which is only a leak.
        unsafe { munmap(start.as_ptr().cast(), len).ok() };
    }
}
