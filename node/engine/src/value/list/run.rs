//! Elements side by side, readable from either end. Packed lists and the chunks of big ones are both runs.
//!
//! ```text
//! length: u8 | bytes | length: u8                          up to 254 bytes
//! 255 | length: u32 | bytes | length: u32 | 255            longer
//! ```

use std::ops::Range;

use super::End;

const LONG: u8 = u8::MAX;

#[inline(always)]
fn frame_size(len: usize) -> usize {
    if len < LONG.into() { 1 } else { 5 }
}

/// The bytes that an element takes in a run.
#[inline(always)]
pub fn size_of(element: &[u8]) -> usize {
    element.len() + 2 * frame_size(element.len())
}

/// Gives `write` the parts that make up an element in a run.
#[inline(always)]
pub fn framed<R>(element: &[u8], write: impl FnOnce(&[&[u8]; 3]) -> R) -> R {
    let [a, b, c, d] = (element.len() as u32).to_le_bytes();
    if element.len() < LONG.into() {
        write(&[&[a], element, &[a]])
    } else {
        write(&[&[LONG, a, b, c, d], element, &[a, b, c, d, LONG]])
    }
}

/// Fills `room`, which has the element's [`size_of`].
#[inline(always)]
pub fn write(element: &[u8], room: &mut [u8]) {
    framed(element, |[head, bytes, tail]| {
        let (before, rest) = room.split_at_mut(head.len());
        let (middle, after) = rest.split_at_mut(bytes.len());
        before.copy_from_slice(head);
        middle.copy_from_slice(bytes);
        after.copy_from_slice(tail);
    })
}

#[derive(Clone, Copy, Default)]
pub struct Run<'a> {
    pub bytes: &'a [u8],
    pub len: usize,
}

impl<'a> Run<'a> {
    /// Shortens the run by the element at one end, which it must have.
    #[inline(always)]
    pub fn take(&mut self, end: End) -> &'a [u8] {
        let (bytes, size) = (self.bytes, self.bytes.len());
        let long_len = |at: usize| u32::from_le_bytes([0, 1, 2, 3].map(|byte| bytes[at + byte])) as usize;
        let (frame, len) = match (end, bytes[if end == End::Front { 0 } else { size - 1 }]) {
            (End::Front, LONG) => (5, long_len(1)),
            (End::Back, LONG) => (5, long_len(size - 5)),
            (_, len) => (1, len.into()),
        };
        let framed;
        match end {
            End::Front => (framed, self.bytes) = bytes.split_at(len + 2 * frame),
            End::Back => (self.bytes, framed) = bytes.split_at(size - len - 2 * frame),
        }
        self.len -= 1;
        &framed[frame..frame + len]
    }

    /// The run without `count` elements at one end, found from whichever end is nearer.
    #[inline(always)]
    pub fn skip(self, end: End, count: usize) -> Self {
        let mut rest = self;
        if count <= self.len / 2 {
            (0..count).for_each(|_| _ = rest.take(end));
            return rest;
        }
        (count..self.len).for_each(|_| _ = rest.take(end.opposite()));
        let bytes = match end {
            End::Front => &self.bytes[rest.bytes.len()..],
            End::Back => &self.bytes[..self.bytes.len() - rest.bytes.len()],
        };
        Self { bytes, len: self.len - count }
    }

    /// Where in the bytes some elements are.
    pub fn span(self, elements: Range<usize>) -> Range<usize> {
        let from_start = self.skip(End::Front, elements.start);
        let from_end = from_start.skip(End::Front, elements.len());
        self.bytes.len() - from_start.bytes.len()..self.bytes.len() - from_end.bytes.len()
    }
}

/// Removes up to `most` occurrences of an element from a run of `len`, those nearest to one end, and closes the
/// gaps towards the front. Returns how many there were.
pub fn remove(bytes: &mut [u8], len: usize, element: &[u8], from: End, most: usize) -> usize {
    let (mut read, mut unread) = (0, len);
    if from == End::Back {
        let (mut before, mut found) = (Run { bytes, len }, 0);
        while before.len > 0 && found < most {
            found += usize::from(before.take(End::Back) == element);
        }
        if found == 0 {
            return 0;
        }
        (read, unread) = (before.bytes.len(), len - before.len);
    }
    // The bytes from `kept` to `read` have yet to move over the gaps before them.
    let (size, mut kept, mut removed) = (size_of(element), read, 0);
    while unread > 0 && removed < most {
        let next = Run { bytes: &bytes[read..], len: unread }.take(End::Front);
        let (is_match, after) = (next == element, read + size_of(next));
        if is_match {
            if removed > 0 {
                bytes.copy_within(kept..read, kept - removed * size);
            }
            (kept, removed) = (after, removed + 1);
        }
        (read, unread) = (after, unread - 1);
    }
    if removed > 0 {
        bytes.copy_within(kept.., kept - removed * size);
    }
    removed
}
