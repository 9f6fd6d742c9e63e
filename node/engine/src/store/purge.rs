//! Removing the keys of slots that belong to another shard, in short steps.

use levee_common::slot::Slot;

use super::maintenance::{SEGMENT_COST, STEP_ENTRIES};
use super::{Entry, Position, Store};

impl Store {
    /// Goes on from a position in database 0, and returns the next one, or `None` once all is done.
    pub(crate) fn purge_some(
        &mut self,
        mut from: Position,
        keeps: impl Fn(Slot) -> bool,
    ) -> Option<Position> {
        let mut cost = 0;
        while let Some((slot, end)) = self.databases[0].slot_at(from) {
            if cost >= STEP_ENTRIES * SEGMENT_COST {
                return Some(from);
            }
            cost += 1;
            if keeps(slot) || self.databases[0].slot(slot).is_empty() {
                from = end;
                continue;
            }
            let remove = |mut entry: Entry| {
                cost += SEGMENT_COST;
                self.changes.snapshots.preserve(0, &mut entry);
                self.changes.effects.append(0, &[b"DEL", entry.key()]);
            };
            from = self.databases[0].sweep(from..end, |_| true, remove);
        }
        for database in 1..self.databases.len() {
            if !self.databases[database].is_empty() && !keeps(Slot::of_database(database as u32)) {
                self.flush(database);
                self.in_database(database, |store| store.end_command(&[b"FLUSHDB"]));
            }
        }
        None
    }
}
