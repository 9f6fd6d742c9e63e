//! Changing a list, which moves between its two forms as it grows and shrinks.

use std::ops::Range;

use super::{BigList, ChunkLimit, End, List, packed_run, run};
use crate::store::{Entry, PackedMut, ValueMut};
use crate::value::{Object, Type, WrongType};

/// Whoever leaves it empty must delete its key.
pub struct ListMut<'a> {
    entry: &'a mut Entry,
    limit: ChunkLimit,
}

enum FormMut<'a> {
    Packed(PackedMut<'a>),
    Big(&'a mut BigList),
}

impl Entry {
    #[inline(always)]
    pub fn list_mut(&mut self, limit: ChunkLimit) -> Result<ListMut<'_>, WrongType> {
        self.list()?;
        Ok(ListMut { entry: self, limit })
    }
}

impl ListMut<'_> {
    #[inline(always)]
    pub fn view(&self) -> List<'_> {
        self.entry.list().expect("the type was checked")
    }

    #[inline(always)]
    fn form(&mut self) -> FormMut<'_> {
        match self.entry.value_mut() {
            ValueMut::Packed(_, bytes) => FormMut::Packed(bytes),
            ValueMut::Object(Object::List(big)) => FormMut::Big(big),
            ValueMut::Object(_) => unreachable!("the type was checked"),
        }
    }

    #[inline]
    pub fn push(&mut self, end: End, element: &[u8]) {
        let limit = self.limit;
        match self.form() {
            FormMut::Big(big) => big.push(end, element, limit),
            FormMut::Packed(mut bytes) => {
                let at = if end == End::Front { 0 } else { bytes.len() - 1 };
                if !splice_packed(&mut bytes, at..at, 0, element, limit) {
                    let mut big = BigList::of_run(packed_run(&bytes));
                    big.push(end, element, limit);
                    self.entry.set_object(Object::List(big));
                }
            }
        }
    }

    /// Removes `count` elements at one end, which the list must have.
    #[inline]
    pub fn discard(&mut self, end: End, count: usize) {
        match self.form() {
            FormMut::Packed(mut bytes) => {
                let (kept, size) = (packed_run(&bytes).skip(end, count).bytes.len(), bytes.len());
                bytes[0] -= count as u8;
                bytes.splice(if end == End::Front { 1..size - kept } else { 1 + kept..size }, &[]);
            }
            FormMut::Big(big) => {
                big.discard(end, count);
                if big.chunks.len() <= 1 {
                    self.pack_if_small();
                }
            }
        }
    }

    /// Puts an element before the one at `index`, or at the back if that is the list's length.
    pub fn insert(&mut self, index: usize, element: &[u8]) {
        match index {
            0 => self.push(End::Front, element),
            _ => self.splice(index..index, element),
        }
    }

    /// Replaces the element at `index`, which the list must have.
    pub fn set(&mut self, index: usize, element: &[u8]) {
        self.splice(index..index + 1, element);
    }

    fn splice(&mut self, old: Range<usize>, element: &[u8]) {
        let limit = self.limit;
        match self.form() {
            FormMut::Big(big) => {
                big.splice(old, element, limit);
                self.pack_if_small();
            }
            FormMut::Packed(mut bytes) => {
                let span = packed_run(&bytes).span(old.clone());
                if !splice_packed(&mut bytes, span, old.len(), element, limit) {
                    let mut big = BigList::of_run(packed_run(&bytes));
                    big.splice(old, element, limit);
                    self.entry.set_object(Object::List(big));
                }
            }
        }
    }

    /// Removes up to `most` occurrences of an element, those nearest to one end. Returns how many there were.
    pub fn remove(&mut self, element: &[u8], from: End, most: usize) -> usize {
        let limit = self.limit;
        match self.form() {
            FormMut::Packed(mut bytes) => {
                let (len, size) = (bytes[0].into(), bytes.len());
                let removed = run::remove(&mut bytes[1..], len, element, from, most);
                bytes[0] -= removed as u8;
                bytes.splice(size - removed * run::size_of(element)..size, &[]);
                removed
            }
            FormMut::Big(big) => {
                let removed = big.remove(element, from, most, limit);
                self.pack_if_small();
                removed
            }
        }
    }

    /// Waits for half the limit, so that a list near it does not change form with every command.
    fn pack_if_small(&mut self) {
        let limit = self.limit.packed();
        let FormMut::Big(big) = self.form() else { return };
        let run = big.chunks.front().map(|chunk| chunk.run()).unwrap_or_default();
        if big.chunks.len() <= 1 && limit.admits(2 * run.len, 2 * run.bytes.len()) {
            let bytes = [&[run.len as u8], run.bytes].concat();
            self.entry.set_packed(Type::List, &bytes);
        }
    }
}

/// Puts an element in the place of the `count` that take up `span` of the run, unless the list would be too big.
#[inline(always)]
fn splice_packed(
    bytes: &mut PackedMut<'_>,
    span: Range<usize>,
    count: usize,
    element: &[u8],
    limit: ChunkLimit,
) -> bool {
    let run = packed_run(bytes);
    let len = run.len - count + 1;
    let fits = limit.packed().admits(len, run.bytes.len() - span.len() + run::size_of(element));
    if fits {
        bytes[0] = len as u8;
        run::framed(element, |parts| bytes.splice(1 + span.start..1 + span.end, parts));
    }
    fits
}
