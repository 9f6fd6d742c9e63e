//! Telling those who watch keys about changes to them.

use std::mem;

use levee_common::slot::Slot;

use crate::Engine;
use crate::store::{Event, EventClass};

impl Engine {
    /// Has the store record just the events that someone listens for. Call it when the listeners change.
    pub(crate) fn choose_events(&mut self) {
        let is_watched = !self.watchers.is_empty() || self.waiters.len() > 0;
        self.store.changes.journal.wanted =
            if is_watched { EventClass::CHANGES } else { EventClass::empty() };
    }

    #[inline(always)]
    pub(crate) fn announce_changes(&mut self) {
        if !self.store.changes.journal.is_empty() {
            self.announce_journal();
        }
    }

    #[inline(never)]
    fn announce_journal(&mut self) {
        let mut journal = mem::take(&mut self.store.changes.journal);
        journal.drain(|database, key, event| self.announce(database, key, event));
        self.store.changes.journal = journal;
    }

    fn announce(&mut self, database: usize, key: &[u8], event: Event) {
        if EventClass::CHANGES.intersects(event.0) {
            if event != Event::EXPIRED {
                self.watchers.key_changed(database, key, &mut self.clients);
            }
            self.waiters.key_changed(database, key);
        }
    }

    /// Reports every key in a database as changed: before it is emptied, and on both sides of a swap.
    pub(crate) fn announce_replacement(&mut self, database: usize) {
        for key in self.watchers.keys_in(database) {
            if self.store.peek_in(database, Slot::of_key(key), key).is_some() {
                self.watchers.key_changed(database, key, &mut self.clients);
            }
        }
        self.waiters.database_changed(database);
    }
}
