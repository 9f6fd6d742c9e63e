//! The bottom of the tree: a run of elements in order, at eight bytes each.
//!
//! Beside each pointer is a hint: sixteen bits of the score, on a scale fitted to the leaf's own range. Hints
//! sort as the scores do, so a search reads only those elements whose hint equals the one that it seeks.

use std::ops::Range;

use super::element::{Boundary, Handle, Key};
use crate::structures::short_vec::ShortVec;

#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub struct Slot {
    pub handle: Handle,
    hint: u16,
}

const _: () = assert!(size_of::<Slot>() == 8);

pub struct Leaf {
    slots: ShortVec<Slot>,
    /// A hint is the key's distance from `base`, without its lowest `shift` bits.
    base: u64,
    shift: u8,
}

impl Leaf {
    /// The elements must be in order.
    pub fn new(handles: impl Iterator<Item = Handle>) -> Self {
        let slots: Vec<Slot> = handles.map(|handle| Slot { handle, hint: 0 }).collect();
        let mut leaf = Self { slots: ShortVec::new(&[&slots]), base: 0, shift: 0 };
        leaf.fit_scale();
        leaf
    }

    #[inline(always)]
    pub fn slots(&self) -> &[Slot] {
        &self.slots
    }

    #[inline(always)]
    pub fn prefetch(&self) {
        self.slots.prefetch();
    }

    /// The hint for a key or, if that is off the scale, the index at that end.
    #[inline(always)]
    fn hint(&self, key: Key) -> Result<u16, usize> {
        let distance = key.0.checked_sub(self.base).ok_or(0usize)?;
        u16::try_from(distance >> self.shift).map_err(|_| self.slots.len())
    }

    /// Leaves as much room on either side as the elements span, so that a growing leaf seldom needs a new scale.
    #[inline(never)]
    fn fit_scale(&mut self) {
        self.slots.iter().for_each(|slot| slot.handle.prefetch());
        let (Some(first), Some(last)) = (self.slots.first(), self.slots.last()) else { return };
        let (Key(low), Key(high)) = (first.handle.key(), last.handle.key());
        self.base = low.saturating_sub(high - low);
        let reach = high.saturating_add(high - low) - self.base;
        self.shift = (u64::BITS - reach.leading_zeros()).saturating_sub(u16::BITS) as u8;
        for slot in self.slots.iter_mut() {
            slot.hint = ((slot.handle.key().0 - self.base) >> self.shift) as u16;
        }
    }

    /// How many of the elements come before the boundary.
    #[inline]
    pub fn count_before(&self, boundary: &Boundary<impl Fn(&[u8]) -> bool>) -> usize {
        self.prefetch();
        let hint = match self.hint(boundary.key) {
            Ok(hint) => hint,
            Err(end) => return end,
        };
        let lower = self.slots.partition_point(|slot| slot.hint < hint);
        let ties = self.slots[lower..].iter().take_while(|slot| slot.hint == hint);
        let ties = ties.inspect(|slot| slot.handle.prefetch()).count();
        lower + self.slots[lower..lower + ties].partition_point(|slot| boundary.follows(&slot.handle))
    }

    /// The index of an element that is in the leaf, found without reading any other.
    #[inline]
    pub fn position(&self, handle: Handle) -> usize {
        self.prefetch();
        let hint = self.hint(handle.key()).expect("the scale covers the leaf's elements");
        let lower = self.slots.partition_point(|slot| slot.hint < hint);
        lower + self.slots[lower..].iter().position(|slot| slot.handle == handle).expect("it is in the leaf")
    }

    #[inline]
    pub fn insert(&mut self, at: usize, handle: Handle) {
        let hint = self.hint(handle.key());
        self.slots.insert(at, Slot { handle, hint: hint.unwrap_or(0) });
        if hint.is_err() {
            self.fit_scale();
        }
    }

    #[inline]
    pub fn remove(&mut self, range: Range<usize>) {
        self.slots.remove(range);
    }

    pub fn split_off(&mut self, at: usize) -> Self {
        let mut upper = Self { slots: ShortVec::new(&[&self.slots[at..]]), ..*self };
        self.slots.remove(at..self.slots.len());
        for half in [self, &mut upper] {
            // A new scale costs a read of every element, so the old one serves while it tells them apart.
            if half.slots.windows(2).any(|pair| pair[0].hint == pair[1].hint) {
                half.fit_scale();
            }
        }
        upper
    }

    pub fn append(&mut self, upper: Self) {
        self.slots = ShortVec::new(&[&self.slots, &upper.slots]);
        self.fit_scale();
    }

    pub fn footprint(&self) -> usize {
        self.slots.footprint()
    }
}
