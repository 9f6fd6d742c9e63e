//! One segment of a table: linear probing, with the items kept in the order of their tags.
//!
//! A tag is the 16 hash bits that follow the segment's prefix, and alone decides an item's home slot. So a
//! segment resizes by any factor in one sequential pass, without touching the items themselves, and can
//! stay nearly full: eight bytes a slot, at 78% to 90% load.
#![allow(unsafe_code)]

use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr::NonNull;
use std::slice;

use crate::structures::{heap, prefetch};

/// Above every real tag, so an empty slot ends a search just as a later item does.
const EMPTY: u16 = u16::MAX;
/// Slots compared at once, without branching.
const WINDOW: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tag(u16);

impl Tag {
    #[inline(always)]
    pub fn new(bits: u16) -> Self {
        Self(bits.min(EMPTY - 1))
    }

    pub fn bits(self) -> u16 {
        self.0
    }
}

#[repr(C)]
struct Slot<T> {
    /// Initialised unless the tag is [`EMPTY`].
    item: MaybeUninit<T>,
    tag: u16,
}

impl<T> Slot<T> {
    const VACANT: Self = Self { item: MaybeUninit::uninit(), tag: EMPTY };
}

pub struct Segment<T> {
    slots: NonNull<Slot<T>>,
    capacity: u16,
    /// How many slots are some tag's home. The rest take the overflow, as nothing wraps around.
    homes: u16,
    len: u16,
    /// How many leading hash bits the items share.
    pub depth: u8,
}

impl<T> Segment<T> {
    pub const fn empty(depth: u8) -> Self {
        const { assert!(align_of::<Slot<T>>() <= 8, "the heap aligns to eight bytes at most") };
        Self { slots: NonNull::dangling(), capacity: 0, homes: 0, len: 0, depth }
    }

    /// A segment that `len` items fill to its lowest load.
    pub fn with_room(len: usize, depth: u8) -> Self {
        Self::allocate(len + len / 5, WINDOW - 1, depth)
    }

    fn allocate(homes: usize, overflow: usize, depth: u8) -> Self {
        let slot_size = size_of::<Slot<T>>();
        let capacity = heap::capacity((homes + overflow + 1) * slot_size) / slot_size;
        let stored_capacity = capacity.try_into().expect("seeded hashes keep segments small");
        let slots = heap::allocate(capacity * slot_size).cast::<Slot<T>>();
        // SAFETY: the block has room for the slots, and is aligned because its size is a multiple of theirs.
        (0..capacity).for_each(|index| unsafe { slots.add(index).write(Slot::VACANT) });
        Self { slots, capacity: stored_capacity, homes: (capacity - overflow) as u16, len: 0, depth }
    }

    #[inline(always)]
    fn slots(&self) -> &[Slot<T>] {
        // SAFETY: the segment owns `capacity` initialised slots.
        unsafe { slice::from_raw_parts(self.slots.as_ptr(), self.capacity.into()) }
    }

    #[inline(always)]
    fn slots_mut(&mut self) -> &mut [Slot<T>] {
        // SAFETY: as for `slots`, and the borrow is exclusive.
        unsafe { slice::from_raw_parts_mut(self.slots.as_ptr(), self.capacity.into()) }
    }

    #[inline(always)]
    fn home(&self, tag: u16) -> usize {
        (usize::from(tag) * usize::from(self.homes)) >> 16
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len.into()
    }

    #[inline]
    pub fn capacity(&self) -> usize {
        self.capacity.into()
    }

    pub fn footprint(&self) -> usize {
        size_of_val(self.slots())
    }

    #[inline(always)]
    pub fn prefetch(&self, tag: Tag) {
        let home = self.slots.as_ptr().wrapping_add(self.home(tag.0));
        prefetch(home);
        prefetch(home.wrapping_add(WINDOW));
    }

    /// The first slot that holds, or would hold, an item with this tag.
    #[inline(always)]
    pub fn seek(&self, tag: Tag) -> usize {
        let (slots, mut index) = (self.slots(), self.home(tag.0));
        // Lower tags at or after this home form an unbroken run, so counting them finds its end.
        while let Some(window) = slots.get(index..index + WINDOW) {
            let lower = window.iter().filter(|slot| slot.tag < tag.0).count();
            index += lower;
            if lower < WINDOW {
                return index;
            }
        }
        index + slots[index..].iter().take_while(|slot| slot.tag < tag.0).count()
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Option<(Tag, &T)> {
        let slot = self.slots().get(index).filter(|slot| slot.tag != EMPTY)?;
        // SAFETY: the slot is not empty.
        Some((Tag(slot.tag), unsafe { slot.item.assume_init_ref() }))
    }

    #[inline(always)]
    pub fn get_mut(&mut self, index: usize) -> Option<(Tag, &mut T)> {
        let slot = self.slots_mut().get_mut(index).filter(|slot| slot.tag != EMPTY)?;
        // SAFETY: the slot is not empty.
        Some((Tag(slot.tag), unsafe { slot.item.assume_init_mut() }))
    }

    /// Adds an item, growing as needed, and returns its slot.
    #[inline]
    pub fn insert(&mut self, tag: Tag, item: T) -> usize {
        if self.len() * 10 >= usize::from(self.homes) * 9 {
            self.resize(self.len() + self.len() / 4 + 1, WINDOW - 1);
        }
        loop {
            let index = self.seek(tag);
            let run = &mut self.slots_mut()[index..];
            let Some(shifted) = run.iter().position(|slot| slot.tag == EMPTY) else {
                self.resize(self.homes.into(), 2 * usize::from(self.capacity - self.homes));
                continue;
            };
            let first = run.as_mut_ptr();
            // SAFETY: the run moves up by one onto the empty slot after it, and its old start is overwritten.
            unsafe {
                first.add(1).copy_from(first, shifted);
                first.write(Slot { item: MaybeUninit::new(item), tag: tag.0 });
            }
            self.len += 1;
            return index;
        }
    }

    /// Takes the item in a slot. The next item, if it was displaced, moves into that slot.
    #[inline]
    pub fn remove(&mut self, index: usize) -> T {
        let after = self.slots()[index + 1..].iter().zip(index + 1..);
        let shifted = after.take_while(|&(slot, at)| slot.tag != EMPTY && self.home(slot.tag) < at).count();
        let run = &mut self.slots_mut()[index..=index + shifted];
        assert!(run[0].tag != EMPTY, "the slot holds an item");
        let first = run.as_mut_ptr();
        // SAFETY: the item is read once; the rest of the run moves down over it, and its old end is emptied.
        let item = unsafe {
            let item = first.read().item.assume_init();
            first.copy_from(first.add(1), shifted);
            first.add(shifted).write(Slot::VACANT);
            item
        };
        self.len -= 1;
        item
    }

    /// Gives memory back once the segment is under 40% full.
    #[inline]
    pub fn shrink_if_sparse(&mut self) {
        if self.len == 0 {
            *self = Self::empty(self.depth);
        } else if self.len() * 5 + 4 * WINDOW < usize::from(self.homes) * 2 {
            self.resize(self.len() + self.len() / 3, WINDOW - 1);
        }
    }

    #[inline(never)]
    fn resize(&mut self, homes: usize, mut overflow: usize) {
        let resized = loop {
            let mut resized = ManuallyDrop::new(Self::allocate(homes, overflow, self.depth));
            if self.copy_items_to(&mut resized) {
                break resized;
            }
            // SAFETY: the copies in it are abandoned, and the originals stay here.
            unsafe { resized.free_slots() };
            overflow *= 2;
        };
        let mut old = ManuallyDrop::new(std::mem::replace(self, ManuallyDrop::into_inner(resized)));
        // SAFETY: the items now belong to `self`, and `old` is not used again.
        unsafe { old.free_slots() };
    }

    /// Copies the items bit for bit, unless they run past the target's end. Only one side may keep them.
    fn copy_items_to(&self, target: &mut ManuallyDrop<Self>) -> bool {
        let mut next = 0;
        for slot in self.slots().iter().filter(|slot| slot.tag != EMPTY) {
            let index = target.home(slot.tag).max(next);
            let Some(destination) = target.slots_mut().get_mut(index) else { return false };
            // SAFETY: a slot has no destructor, and the target's is suspended.
            *destination = unsafe { std::ptr::read(slot) };
            next = index + 1;
        }
        target.len = self.len;
        true
    }

    /// Moves the slots if they keep a sparse page of the heap alive.
    pub fn compact(&mut self) {
        if self.capacity > 0 {
            // SAFETY: the segment owns the block, and takes the returned one in its place.
            self.slots = unsafe { heap::compact(self.slots.cast(), self.footprint()) }.cast();
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Tag, &T)> {
        (0..self.capacity()).filter_map(|index| self.get(index))
    }

    /// The items, in order.
    pub fn into_items(mut self) -> impl Iterator<Item = (Tag, T)> {
        (0..self.capacity()).filter_map(move |index| {
            let slot = std::mem::replace(&mut self.slots_mut()[index], Slot::VACANT);
            // SAFETY: the slot was not empty, and now is.
            (slot.tag != EMPTY).then(|| (Tag(slot.tag), unsafe { slot.item.assume_init() }))
        })
    }

    /// # Safety
    /// The segment must not be used or dropped afterwards.
    unsafe fn free_slots(&mut self) {
        if self.capacity > 0 {
            // SAFETY: the segment owns the block, which has this size.
            unsafe { heap::free(self.slots.cast(), self.footprint()) }
        }
    }
}

impl<T> Drop for Segment<T> {
    fn drop(&mut self) {
        // SAFETY: each item is dropped once, and then the segment is gone.
        unsafe {
            self.slots_mut()
                .iter_mut()
                .filter(|slot| slot.tag != EMPTY)
                .for_each(|slot| slot.item.assume_init_drop());
            self.free_slots();
        }
    }
}
