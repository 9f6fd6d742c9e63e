//! Editing a value that lies within its entry.

use std::ops::{Deref, DerefMut, Range};

use crate::structures::Blob;

/// The packed bytes of an entry's value.
pub struct PackedMut<'a> {
    pub(super) blob: &'a mut Blob,
    pub(super) range: Range<usize>,
}

impl<'a> PackedMut<'a> {
    /// Replaces `range` of the value with the parts.
    #[inline]
    pub fn splice(&mut self, range: Range<usize>, parts: &[&[u8]]) {
        let range = self.resize(range, parts.iter().map(|part| part.len()).sum());
        self.blob.splice(range, parts);
    }

    /// Replaces `range` of the value with `len` zeros, and returns those.
    pub fn splice_zeroed(&mut self, range: Range<usize>, len: usize) -> &mut [u8] {
        let range = self.resize(range, len);
        self.blob.splice_zeroed(range, len)
    }

    /// Accounts for a splice, and returns its range within the blob.
    #[inline]
    fn resize(&mut self, range: Range<usize>, len: usize) -> Range<usize> {
        assert!(range.start <= range.end && range.end <= self.range.len(), "the range lies within the value");
        self.range.end = self.range.end - range.len() + len;
        self.range.start + range.start..self.range.start + range.end
    }

    pub fn into_bytes(self) -> &'a mut [u8] {
        &mut self.blob[self.range]
    }
}

impl Deref for PackedMut<'_> {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        &self.blob[self.range.clone()]
    }
}

impl DerefMut for PackedMut<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.blob[self.range.clone()]
    }
}
