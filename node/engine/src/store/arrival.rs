//! Filling the keyspace from a snapshot, in batches whose cache misses overlap.

use levee_common::slot::Slot;

use super::database::Address;
use super::{AccessHint, Entry, Store};

/// An entry from a snapshot, on its way into a database.
pub(crate) struct Arrival {
    database: usize,
    address: Address,
    entry: Entry,
    pub hint: Option<AccessHint>,
}

impl Store {
    /// Readies a database for about so many keys from a snapshot.
    pub(crate) fn make_room(&mut self, database: usize, keys: usize) {
        self.databases.get_mut(database).into_iter().for_each(|database| database.make_room(keys));
    }

    /// Finds where an entry from a snapshot goes, and starts loading that place.
    #[inline]
    pub(crate) fn expect(&self, database: usize, entry: Entry) -> Arrival {
        let target = &self.databases[database];
        let slot = if target.is_by_slot() { Slot::of_key(entry.key()) } else { Slot::default() };
        let address = target.address(slot, entry.key());
        target.prefetch_slots(address);
        Arrival { database, address, entry, hint: None }
    }

    /// Adds the entries, and tells nobody. Returns any whose key is taken.
    pub(crate) fn restore(&mut self, arrivals: &mut Vec<Arrival>) -> Result<(), Entry> {
        for Arrival { database, address, mut entry, hint } in arrivals.drain(..) {
            if self.databases[database].find(address, entry.key()).is_some() {
                return Err(entry);
            }
            entry.set_access(self.hinted_access(hint).unwrap_or_else(|| self.unhinted_access()));
            entry.set_mark(self.changes.snapshots.mark);
            self.databases[database].insert(address, entry);
        }
        Ok(())
    }
}
