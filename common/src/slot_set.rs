//! A set of slots: a bit for each in memory, and runs of them on the wire.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::slot::{SLOT_COUNT, Slot};

/// The first and last slots of a run.
type Run = (Slot, Slot);

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<Run>", into = "Vec<Run>")]
pub struct SlotSet([u64; SLOT_COUNT / 64]);

impl SlotSet {
    #[inline]
    pub fn contains(&self, slot: Slot) -> bool {
        self.0[slot.index() / 64] >> (slot.index() % 64) & 1 == 1
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|&word| word == 0)
    }

    /// In rising order.
    pub fn iter(&self) -> impl Iterator<Item = Slot> + Clone {
        self.0.iter().enumerate().flat_map(|(index, &word)| {
            let rests = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
            let bits = rests.take_while(|&rest| rest != 0).map(u64::trailing_zeros);
            bits.filter_map(move |bit| Slot::new(index * 64 + bit as usize))
        })
    }

    pub fn without(&self, other: &Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] & !other.0[index]))
    }

    pub fn complement(&self) -> Self {
        Self(self.0.map(|word| !word))
    }

    pub fn runs(&self) -> Vec<Run> {
        let mut runs = Vec::<Run>::new();
        for slot in self.iter() {
            match runs.last_mut() {
                Some((_, last)) if last.index() + 1 == slot.index() => *last = slot,
                _ => runs.push((slot, slot)),
            }
        }
        runs
    }

    /// Adds the slots from `first` to `last`, a word at a time.
    pub fn insert_run(&mut self, first: Slot, last: Slot) {
        let (first, last) = (first.index(), last.index());
        for index in first / 64..=last / 64 {
            let (low, high) = (first.saturating_sub(index * 64), (last - index * 64).min(63));
            self.0[index] |= (u64::MAX << low) & (u64::MAX >> (63 - high));
        }
    }
}

impl Default for SlotSet {
    fn default() -> Self {
        Self([0; _])
    }
}

impl Extend<Slot> for SlotSet {
    fn extend<I: IntoIterator<Item = Slot>>(&mut self, slots: I) {
        slots.into_iter().for_each(|slot| self.0[slot.index() / 64] |= 1 << (slot.index() % 64));
    }
}

impl FromIterator<Slot> for SlotSet {
    fn from_iter<I: IntoIterator<Item = Slot>>(slots: I) -> Self {
        let mut set = Self::default();
        set.extend(slots);
        set
    }
}

impl From<Vec<Run>> for SlotSet {
    fn from(runs: Vec<Run>) -> Self {
        let mut set = Self::default();
        runs.into_iter().for_each(|(first, last)| set.insert_run(first, last));
        set
    }
}

impl From<SlotSet> for Vec<Run> {
    fn from(set: SlotSet) -> Self {
        set.runs()
    }
}

impl fmt::Debug for SlotSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.runs().iter().map(|(first, last)| first.index()..=last.index())).finish()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_agrees_with_a_plain_set() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut slot = || Slot::new(random.usize(..SLOT_COUNT) >> random.u8(..8)).unwrap();
            let runs = Vec::from_iter((0..4).map(|_| (slot(), slot())));
            let is_in = |slot: &Slot| runs.iter().any(|&(first, last)| (first..=last).contains(slot));
            let (model, set) = (BTreeSet::from_iter(Slot::all().filter(is_in)), SlotSet::from(runs));
            assert!(set.iter().eq(model.iter().copied()) && set.len() == model.len());
            assert_eq!(SlotSet::from(set.runs()), SlotSet::from_iter(model));
            assert!(set.complement().iter().all(|slot| !set.contains(slot)) && set.without(&set).is_empty());
        }
    }
}
