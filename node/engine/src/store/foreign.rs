//! The keys of slots that belong to another shard: those that are on their way here, and those that have left.
//!
//! They lie in their slots' tables like any others, so that the log, snapshots and replicas need no special case,
//! and a handoff moves nothing. But no client sees them, and they neither expire nor are evicted.

use levee_common::slot::Slot;
use levee_common::slot_set::SlotSet;

use super::{AccessHint, Entry, Store};
use crate::structures::table::{Cursor, Table};

impl Store {
    pub(crate) fn set_foreign(&mut self, slots: &SlotSet) {
        self.abandon_sweep();
        self.databases[0].hide(slots.clone());
        for (number, database) in self.databases.iter_mut().enumerate().skip(1) {
            let is_foreign = slots.contains(Slot::of_database(number as u32));
            database.hide(is_foreign.then(Slot::default).into_iter().collect());
        }
    }

    pub(crate) fn is_foreign(&self, database: usize, key: &[u8]) -> bool {
        self.databases[database].hides(Slot::of_key(key))
    }

    /// The numbered databases that lie in these slots.
    pub(crate) fn databases_in(&self, slots: &SlotSet) -> impl Iterator<Item = usize> {
        (1..self.databases.len()).filter(|&number| slots.contains(Slot::of_database(number as u32)))
    }

    /// Rises whenever a flush takes keys of these slots.
    pub fn flushes_in(&self, slots: &SlotSet) -> u64 {
        self.databases_in(slots).chain([0]).map(|number| self.databases[number].flushes).sum()
    }

    pub(crate) fn has_keys_in(&self, slots: &SlotSet) -> bool {
        slots.iter().any(|slot| !self.databases[0].slot(slot).is_empty())
            || self.databases_in(slots).any(|number| !self.databases[number].is_empty())
    }

    /// Takes the slots' tables out whole, tells nobody, and frees them in the background.
    pub(crate) fn drop_slots(&mut self, slots: &SlotSet) {
        self.abandon_sweep();
        let dropped = self.databases[0].split_off(slots);
        self.changes.snapshots.inherit_part(0, dropped);
        for number in Vec::from_iter(self.databases_in(slots)) {
            self.databases[number]
                .take()
                .into_iter()
                .for_each(|old| self.changes.snapshots.inherit(number, old));
        }
    }

    /// The first of some slots, as many as have about `most` bytes of keys but at least one, and those bytes.
    pub fn portion(&self, slots: &SlotSet, most: u64) -> (SlotSet, u64) {
        /// Each costs some cache misses to sample.
        const MAX_SLOTS: usize = 2048;
        let numbered = Vec::from_iter(self.databases_in(slots).map(|it| (Slot::of_database(it as u32), it)));
        let (mut portion, mut total) = (SlotSet::default(), 0);
        for (count, slot) in slots.iter().take(MAX_SLOTS).enumerate() {
            let whole = numbered.iter().filter(|&&(home, _)| home == slot).map(|&(_, number)| number);
            let bytes: u64 = whole.chain([0]).map(|it| estimate(self.databases[it].slot(slot))).sum();
            if count > 0 && total + bytes > most {
                break;
            }
            portion.extend([slot]);
            total += bytes;
        }
        (portion, total)
    }

    /// How a key was used, so that a hot one is not the first to be evicted where it goes.
    #[inline]
    pub(crate) fn hint_of(&self, entry: &Entry) -> Option<AccessHint> {
        self.changes.snapshots.saves_access.then(|| self.meter.hint(entry.access()))
    }

    /// Finds a key as it is stored, even if it has expired.
    pub(crate) fn find_stored(&self, database: usize, key: &[u8]) -> Option<&Entry> {
        let database = &self.databases[database];
        database.find(database.address(Slot::of_key(key), key), key).map(|(_, entry)| entry)
    }
}

fn estimate(table: &Table<Entry>) -> u64 {
    let (mut sampled, mut bytes) = (0, 0);
    table.scan(Cursor::START, (table.len() / 512).clamp(2, 512), |entry| {
        (sampled, bytes) = (sampled + 1, bytes + entry.memory_usage(4) as u64);
    });
    (bytes * table.len() as u64).checked_div(sampled).unwrap_or(0)
}
