//! Pages of equal blocks, and the lists that track which have room.

use std::ops::Range;
use std::ptr::{self, NonNull};

use super::chunk::{CHUNK_SIZE, Chunk, PAGE_SIZE, PAGES_PER_CHUNK, allow_huge_pages, discard};
use super::class::{CLASS_COUNT, Class};

/// Describes one page. It lives in its chunk's header, which any block finds by masking its address.
struct Page {
    previous: *mut Page,
    next: *mut Page,
    /// Freed blocks, each holding the address of the next.
    freed: *mut u8,
    used: u16,
    capacity: u16,
    /// Where the blocks that were never handed out begin.
    untouched: u32,
}

#[repr(C, align(64))]
struct ChunkHeader {
    pages: [Page; PAGES_PER_CHUNK],
    pages_in_use: usize,
    /// A bit for each page that was given back to the system.
    discarded: u32,
}

fn header_of<T>(inside: *mut T) -> *mut ChunkHeader {
    inside.map_addr(|address| address & !(CHUNK_SIZE - 1)).cast()
}

fn chunk_of(header: *mut ChunkHeader) -> Chunk {
    Chunk(NonNull::new(header.cast()).expect("a chunk is mapped"))
}

fn index_of(page: *mut Page) -> usize {
    (page.addr() - header_of(page).addr()) / size_of::<Page>()
}

/// Where a page's blocks lie in its chunk.
fn span_of(page: *mut Page) -> Range<usize> {
    (index_of(page) * PAGE_SIZE).max(size_of::<ChunkHeader>())..(index_of(page) + 1) * PAGE_SIZE
}

fn page_of(block: NonNull<u8>) -> *mut Page {
    header_of(block.as_ptr()).cast::<Page>().wrapping_add(block.addr().get() % CHUNK_SIZE / PAGE_SIZE)
}

/// A doubly linked list of pages. Each function requires a live page, and that the list holds only such.
struct PageList(*mut Page);

impl PageList {
    unsafe fn push(&mut self, page: *mut Page) {
        // SAFETY: the page and the list's head are live.
        unsafe {
            ((*page).previous, (*page).next) = (ptr::null_mut(), self.0);
            if let Some(head) = self.0.as_mut() {
                head.previous = page;
            }
        }
        self.0 = page;
    }

    unsafe fn remove(&mut self, page: *mut Page) {
        // SAFETY: the page is on this list, so its neighbours are live.
        unsafe {
            let (previous, next) = ((*page).previous, (*page).next);
            *previous.as_mut().map_or(&mut self.0, |previous| &mut previous.next) = next;
            if let Some(next) = next.as_mut() {
                next.previous = previous;
            }
        }
    }
}

pub struct Slab {
    /// For each class, the pages that are neither full nor empty. Blocks come from the first.
    partial: [PageList; CLASS_COUNT],
    empty: PageList,
    /// Empty too, and not resident.
    discarded: PageList,
    pub pages_discarded: usize,
    pub chunks: usize,
    pub pages_in_use: usize,
    pub bytes_in_use: usize,
    /// Pages ever put to use.
    pub pages_taken: u64,
}

impl Slab {
    pub const fn new() -> Self {
        Self {
            partial: [const { PageList(ptr::null_mut()) }; CLASS_COUNT],
            empty: PageList(ptr::null_mut()),
            discarded: PageList(ptr::null_mut()),
            pages_discarded: 0,
            chunks: 0,
            pages_in_use: 0,
            bytes_in_use: 0,
            pages_taken: 0,
        }
    }

    #[inline]
    pub fn allocate(&mut self, class: Class) -> NonNull<u8> {
        if self.partial[class.index()].0.is_null() {
            self.start_page(class);
        }
        let list = &mut self.partial[class.index()];
        let page = list.0;
        self.bytes_in_use += class.block_size();
        // SAFETY: listed pages are live and have room: a freed block, or else an untouched one.
        unsafe {
            let mut block = (*page).freed;
            if block.is_null() {
                block = header_of(page).cast::<u8>().add((*page).untouched as usize);
                (*page).untouched += class.block_size() as u32;
            } else {
                (*page).freed = block.cast::<*mut u8>().read_unaligned();
            }
            (*page).used += 1;
            if (*page).used == (*page).capacity {
                list.remove(page);
            }
            NonNull::new_unchecked(block)
        }
    }

    /// # Safety
    /// The block must have come from this slab with this class, and must not be used again.
    #[inline]
    pub unsafe fn free(&mut self, block: NonNull<u8>, class: Class) {
        let (page, list) = (page_of(block), &mut self.partial[class.index()]);
        self.bytes_in_use -= class.block_size();
        // SAFETY: the block's page is live, and on its class's list unless it is full.
        unsafe {
            if (*page).used == (*page).capacity {
                list.push(page);
            }
            block.cast::<*mut u8>().write_unaligned((*page).freed);
            (*page).freed = block.as_ptr();
            (*page).used -= 1;
            if (*page).used == 0 {
                list.remove(page);
                self.retire_page(page);
            }
        }
    }

    /// Whether moving the block would help to empty a page that is mostly holes.
    ///
    /// # Safety
    /// The block must be in use, from this slab and of this class.
    #[inline]
    pub unsafe fn is_stranded(&self, block: NonNull<u8>, class: Class) -> bool {
        let page = page_of(block);
        // SAFETY: a block in use keeps its page live.
        let sparse = unsafe { (*page).used < (*page).capacity - (*page).capacity / 32 };
        sparse && page != self.partial[class.index()].0
    }

    /// Gives an empty page back to the system. Returns false if there was none.
    pub fn shed(&mut self) -> bool {
        let (page, header) = (self.empty.0, header_of(self.empty.0));
        if page.is_null() {
            return false;
        }
        // SAFETY: the page is live and holds no block, and moves from one list to another.
        unsafe {
            if (*header).discarded == 0 {
                allow_huge_pages(chunk_of(header).0, CHUNK_SIZE, false);
            }
            self.unlist(page);
            discard(chunk_of(header).0.add(span_of(page).start), span_of(page).len());
            (*header).discarded |= 1 << index_of(page);
            self.discarded.push(page);
        }
        self.pages_discarded += 1;
        true
    }

    /// # Safety
    /// The page must be live and empty.
    unsafe fn unlist(&mut self, page: *mut Page) {
        let (header, bit) = (header_of(page), 1 << index_of(page));
        // SAFETY: the bit says which list an empty page is on.
        unsafe {
            if (*header).discarded & bit == 0 {
                return self.empty.remove(page);
            }
            self.discarded.remove(page);
            self.pages_discarded -= 1;
            (*header).discarded &= !bit;
            if (*header).discarded == 0 {
                allow_huge_pages(chunk_of(header).0, CHUNK_SIZE, true);
            }
        }
    }

    #[cold]
    fn start_page(&mut self, class: Class) {
        if self.empty.0.is_null() && self.discarded.0.is_null() {
            self.add_chunk();
        }
        let page = if self.empty.0.is_null() { self.discarded.0 } else { self.empty.0 };
        // SAFETY: the page is live, and moves from one list to another.
        unsafe {
            self.unlist(page);
            (*page).freed = ptr::null_mut();
            (*page).capacity = (span_of(page).len() / class.block_size()) as u16;
            (*page).untouched = span_of(page).start as u32;
            (*header_of(page)).pages_in_use += 1;
            self.partial[class.index()].push(page);
        }
        self.pages_in_use += 1;
        self.pages_taken += 1;
    }

    fn add_chunk(&mut self) {
        // A nearly empty node should not pay for a huge page.
        let chunk = if self.chunks == 0 { Chunk::map() } else { Chunk::huge() };
        let pages = chunk.0.cast::<Page>().as_ptr();
        for index in (0..PAGES_PER_CHUNK).rev() {
            // SAFETY: new mappings are zeroed, which is a valid header with no page in use.
            unsafe { self.empty.push(pages.add(index)) };
        }
        self.chunks += 1;
    }

    /// # Safety
    /// The page must be live, hold no block and be on no list.
    #[cold]
    unsafe fn retire_page(&mut self, page: *mut Page) {
        let header = header_of(page);
        self.pages_in_use -= 1;
        // Another chunk's worth stays, so that use near a boundary does not map and unmap in turn.
        let has_spare = self.chunks * PAGES_PER_CHUNK - self.pages_in_use >= 2 * PAGES_PER_CHUNK;
        // SAFETY: with no page in use, all of a chunk's pages are empty and no block is in it.
        unsafe {
            self.empty.push(page);
            (*header).pages_in_use -= 1;
            if (*header).pages_in_use == 0 && has_spare {
                (0..PAGES_PER_CHUNK).for_each(|index| self.unlist(header.cast::<Page>().add(index)));
                chunk_of(header).release();
                self.chunks -= 1;
            }
        }
    }
}
