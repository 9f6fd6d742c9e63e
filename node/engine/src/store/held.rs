//! Which slots are held still. Background work must neither remove nor alter their keys.

use foldhash::HashMap;
use levee_common::slot::Slot;

/// Counts the holds on each slot. Where slots are given, `None` stands for all.
#[derive(Debug, Default)]
pub struct HeldSlots {
    each: HashMap<Slot, usize>,
    all: usize,
}

impl HeldSlots {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.each.is_empty() && self.all == 0
    }

    #[inline]
    pub fn contains(&self, slot: Slot) -> bool {
        self.all > 0 || self.each.contains_key(&slot)
    }

    #[inline]
    pub fn covers(&self, database: usize, key: &[u8]) -> bool {
        !self.is_empty()
            && self.contains(if database == 0 {
                Slot::of_key(key)
            } else {
                Slot::of_database(database as u32)
            })
    }

    #[inline]
    pub(crate) fn meets(&self, slots: Option<&[Slot]>) -> bool {
        slots.map_or(!self.is_empty(), |slots| slots.iter().any(|&slot| self.contains(slot)))
    }

    pub(crate) fn add(&mut self, slots: Option<&[Slot]>) {
        self.all += usize::from(slots.is_none());
        slots.into_iter().flatten().for_each(|&slot| *self.each.entry(slot).or_default() += 1);
    }

    pub(crate) fn remove(&mut self, slots: Option<&[Slot]>) {
        self.all -= usize::from(slots.is_none());
        for slot in slots.into_iter().flatten() {
            if let Some(count @ 2..) = self.each.remove(slot) {
                self.each.insert(*slot, count - 1);
            }
        }
    }
}
