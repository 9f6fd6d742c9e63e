//! An owned, resizable run of bytes that costs one byte of header and a six-byte pointer.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};
use std::ptr::{self, NonNull};
use std::{fmt, slice};

use super::{heap, prefetch};

/// A first byte that says the length follows as a `u32`. Any other first byte is the length.
const LONG: u8 = u8::MAX;

/// Bytes in one block of the [`heap`]. There is no spare capacity to store: it follows from the length.
pub struct Blob {
    address: BlobAddress,
    on_this_thread: PhantomData<*mut u8>,
}

/// Where a blob's bytes are until it is resized, compacted or dropped. It lets a second index share them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct BlobAddress([u8; 6]);

const _: () = assert!(size_of::<Blob>() == 6);

#[inline(always)]
fn header_size(len: usize) -> usize {
    if len < LONG.into() { 1 } else { 5 }
}

#[inline(always)]
fn block_size(len: usize) -> usize {
    header_size(len) + len
}

#[inline(always)]
fn total_len(parts: &[&[u8]]) -> usize {
    parts.iter().map(|part| part.len()).sum()
}

/// Writes a block's header, and returns where its bytes start.
///
/// # Safety
/// The block must have room for `block_size(len)` bytes.
#[inline(always)]
unsafe fn write_header(block: NonNull<u8>, len: usize) -> NonNull<u8> {
    // SAFETY: the caller's promise.
    unsafe {
        if len < LONG.into() {
            block.write(len as u8);
        } else {
            block.add(1).cast::<u32>().write_unaligned(len.try_into().expect("a blob is under 4 GiB"));
            block.write(LONG);
        }
        block.add(header_size(len))
    }
}

/// # Safety
/// `to` must have room for all the parts, and overlap none of them.
#[inline(always)]
unsafe fn write_parts(mut to: NonNull<u8>, parts: &[&[u8]]) -> NonNull<u8> {
    for part in parts {
        // SAFETY: the caller's promise.
        unsafe {
            to.as_ptr().copy_from_nonoverlapping(part.as_ptr(), part.len());
            to = to.add(part.len());
        }
    }
    to
}

impl BlobAddress {
    #[inline(always)]
    fn block(self) -> NonNull<u8> {
        let [a, b, c, d, e, f] = self.0;
        let address =
            u64::from(u32::from_le_bytes([a, b, c, d])) | u64::from(u16::from_le_bytes([e, f])) << 32;
        // SAFETY: the address came from a `NonNull`.
        unsafe { NonNull::new_unchecked(ptr::with_exposed_provenance_mut(address as usize)) }
    }

    /// # Safety
    /// The blob must still be at this address.
    #[inline(always)]
    unsafe fn start_and_len(self) -> (NonNull<u8>, usize) {
        let block = self.block();
        // SAFETY: the block starts with the header that `write_header` wrote.
        unsafe {
            match block.read() {
                LONG => (block.add(5), block.add(1).cast::<u32>().read_unaligned() as usize),
                len => (block.add(1), len.into()),
            }
        }
    }

    /// # Safety
    /// The blob must stay at this address, unchanged, for as long as the bytes are used.
    #[inline(always)]
    pub(super) unsafe fn bytes<'a>(self) -> &'a [u8] {
        // SAFETY: the caller's promise.
        unsafe {
            let (start, len) = self.start_and_len();
            slice::from_raw_parts(start.as_ptr(), len)
        }
    }

    /// Starts loading the first `len` bytes, which should be 64 at most.
    #[inline(always)]
    pub(super) fn prefetch(self, len: usize) {
        prefetch(self.block().as_ptr());
        prefetch(self.block().as_ptr().wrapping_add(len - 1));
    }
}

impl Blob {
    /// The parts, one after another.
    #[inline]
    pub fn new(parts: &[&[u8]]) -> Self {
        let len = total_len(parts);
        let block = heap::allocate(block_size(len));
        // SAFETY: the block is new and has room for the header and the parts.
        unsafe { write_parts(write_header(block, len), parts) };
        Self::owning(block)
    }

    pub fn zeroed(len: usize) -> Self {
        let block = heap::allocate_zeroed(block_size(len));
        // SAFETY: the block has room for the header.
        unsafe { write_header(block, len) };
        Self::owning(block)
    }

    #[inline(always)]
    fn owning(block: NonNull<u8>) -> Self {
        let [address @ .., 0, 0] = (block.as_ptr().expose_provenance() as u64).to_le_bytes() else {
            panic!("user addresses have 48 bits")
        };
        Self { address: BlobAddress(address), on_this_thread: PhantomData }
    }

    #[inline(always)]
    fn block(&self) -> NonNull<u8> {
        self.address.block()
    }

    #[inline(always)]
    fn bytes(&self) -> (NonNull<u8>, usize) {
        // SAFETY: the blob is alive.
        unsafe { self.address.start_and_len() }
    }

    #[inline(always)]
    pub(super) fn address(&self) -> BlobAddress {
        self.address
    }

    /// Replaces `range` with the parts, in place unless the size class changes.
    #[inline]
    pub fn splice(&mut self, range: Range<usize>, parts: &[&[u8]]) {
        // SAFETY: the gap is as long as the parts, which cannot borrow from `self`.
        unsafe { write_parts(self.open_gap(range, total_len(parts)), parts) };
    }

    /// Replaces `range` with `len` zeros, and returns those.
    pub fn splice_zeroed(&mut self, range: Range<usize>, len: usize) -> &mut [u8] {
        let start = range.start;
        // SAFETY: the gap is `len` bytes long.
        unsafe { self.open_gap(range, len).write_bytes(0, len) };
        &mut self[start..start + len]
    }

    /// # Safety
    /// The caller must fill the `gap` bytes at the returned address.
    unsafe fn open_gap(&mut self, range: Range<usize>, gap: usize) -> NonNull<u8> {
        let (old, old_len) = self.bytes();
        assert!(range.start <= range.end && range.end <= old_len, "the range lies within the blob");
        let len = (old_len - range.len()).checked_add(gap).filter(|&len| len <= u32::MAX as usize);
        let len = len.expect("a blob is under 4 GiB");
        let stays = header_size(len) == header_size(old_len)
            && heap::capacity(block_size(len)) == heap::capacity(block_size(old_len));
        let block = if stays { self.block() } else { heap::allocate(block_size(len)) };
        // SAFETY: either way the block has room for `len` bytes, and the range was checked against the old ones.
        unsafe {
            let new = write_header(block, len);
            if !stays || gap != range.len() {
                new.add(range.start + gap).copy_from(old.add(range.end), old_len - range.end);
            }
            if !stays {
                new.copy_from_nonoverlapping(old, range.start);
                *self = Self::owning(block);
            }
            new.add(range.start)
        }
    }

    /// Moves the bytes if they keep a sparse page of the heap alive.
    #[inline]
    pub fn compact(&mut self) {
        // SAFETY: the blob owns its block, and takes the returned one in its place without freeing twice.
        let moved = Self::owning(unsafe { heap::compact(self.block(), block_size(self.len())) });
        std::mem::forget(std::mem::replace(self, moved));
    }

    /// Starts loading the first 64 bytes, without waiting for any.
    #[inline(always)]
    pub fn prefetch(&self) {
        self.address.prefetch(64);
    }

    /// Like [`prefetch`](Self::prefetch), for fewer bytes, which are more likely to share a cache line.
    #[inline(always)]
    pub fn prefetch_start(&self, len: usize) {
        self.address.prefetch(len);
    }

    /// The bytes of heap that the blob takes.
    pub fn footprint(&self) -> usize {
        heap::capacity(block_size(self.len()))
    }
}

impl Deref for Blob {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        let (start, len) = self.bytes();
        // SAFETY: the blob owns these bytes, and all were written.
        unsafe { slice::from_raw_parts(start.as_ptr(), len) }
    }
}

impl DerefMut for Blob {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u8] {
        let (start, len) = self.bytes();
        // SAFETY: as for `deref`, and the borrow is exclusive.
        unsafe { slice::from_raw_parts_mut(start.as_ptr(), len) }
    }
}

impl Drop for Blob {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the blob owns its block, cannot leave its thread, and keeps its length within the block's class.
        unsafe { heap::free(self.block(), block_size(self.len())) }
    }
}

impl Clone for Blob {
    fn clone(&self) -> Self {
        Self::new(&[self])
    }
}

impl fmt::Debug for Blob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.escape_ascii())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blobs_behave_like_vectors_and_give_all_memory_back() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut pairs: Vec<(Blob, Vec<u8>)> = (0..500).map(|len| (Blob::zeroed(len), vec![0; len])).collect();
        for step in 0..30_000 {
            let (blob, model) = &mut pairs[random.usize(..500)];
            let start = random.usize(..=model.len());
            let range = start..random.usize(start..=model.len());
            let longest = if step % 500 == 0 { 2 << 20 } else { [3, 40, 300, 40_000][random.usize(..4)] };
            let mut bytes = vec![step as u8; random.usize(..longest)];
            match step % 4 {
                0 => {
                    blob.splice_zeroed(range.clone(), bytes.len());
                    bytes.fill(0);
                }
                _ => blob.splice(range.clone(), &[&bytes[..bytes.len() / 2], &bytes[bytes.len() / 2..]]),
            }
            *model = [&model[..range.start], &bytes, &model[range.end..]].concat();
            blob.compact();
            if step % 3 == 0 {
                heap::shed();
            }
            assert!(**blob == **model, "step {step}");
        }
        assert!(pairs.iter().all(|(blob, model)| *blob.clone() == **model));
        assert_eq!(heap::usage().used, pairs.iter().map(|(blob, _)| blob.footprint()).sum());
        drop(pairs);
        assert_eq!((heap::usage().used, heap::usage().holes), (0, 0));
        while heap::shed() {}
        assert_eq!(heap::usage().reserved, 0);
    }

    #[test]
    fn compacting_closes_the_holes() {
        let mut blobs: Vec<Blob> =
            (0..100_000u32).map(|n| Blob::new(&[&n.to_le_bytes(), &[7; 46]])).collect();
        let mut random = fastrand::Rng::with_seed(2);
        random.shuffle(&mut blobs);
        blobs.truncate(20_000);
        let contents: Vec<Vec<u8>> = blobs.iter().map(|blob| blob.to_vec()).collect();
        let before = heap::usage().holes;
        blobs.iter_mut().for_each(Blob::compact);
        assert!(heap::usage().holes < before / 10, "{before} became {}", heap::usage().holes);
        assert!(blobs.iter().zip(&contents).all(|(blob, content)| **blob == **content));
    }
}
