//! Telling those who watch keys about changes to them.

use std::mem;

use levee_common::slot::Slot;

use crate::store::{Event, EventClass};
use crate::{ClientId, Engine};

impl Engine {
    /// Has the store record just the events that someone listens for. Call it when the listeners change.
    pub(crate) fn choose_events(&mut self) {
        let is_watched =
            !self.watchers.is_empty() || self.waiters.len() > 0 || self.tracking.tracker_count() > 0;
        let watched = if is_watched { EventClass::CHANGES } else { EventClass::empty() };
        self.store.changes.journal.wanted = watched | self.pubsub.notified;
    }

    /// `author` is the client whose write made the changes, if it was a client's.
    #[inline(always)]
    pub(crate) fn announce_changes(&mut self, author: impl FnOnce() -> Option<ClientId>) {
        if !self.store.changes.journal.is_empty() {
            self.announce_journal(author());
        }
    }

    #[inline(never)]
    fn announce_journal(&mut self, author: Option<ClientId>) {
        let mut journal = mem::take(&mut self.store.changes.journal);
        journal.drain(|database, key, event| self.announce(database, key, event, author));
        self.store.changes.journal = journal;
    }

    fn announce(&mut self, database: usize, key: &[u8], event: Event, author: Option<ClientId>) {
        if self.gate.is_replaying() && self.store.is_foreign(database, key) {
            return;
        }
        if self.pubsub.notified.intersects(event.0) {
            self.notify(database, key, event);
        }
        if EventClass::CHANGES.intersects(event.0) {
            if event != Event::EXPIRED {
                self.watchers.key_changed(database, key, &mut self.clients);
            }
            self.waiters.key_changed(database, key);
            if self.tracking.tracker_count() > 0 {
                let was_asked_for = !event.0.intersects(EventClass::EXPIRED | EventClass::EVICTED);
                self.invalidate(key, author.filter(|_| was_asked_for));
            }
        }
    }

    /// Reports every key in a database as changed: before it is emptied, and on both sides of a swap.
    pub(crate) fn announce_replacement(&mut self, database: usize) {
        for key in self.watchers.keys_in(database) {
            if self.store.peek_in(database, Slot::of_key(key), key).is_some() {
                self.watchers.key_changed(database, key, &mut self.clients);
            }
        }
        self.forget_loads(|load| load.database == database);
        self.fills.warm_ups.forget(|warm_up| warm_up.database == database);
        self.waiters.database_changed(database);
    }
}
