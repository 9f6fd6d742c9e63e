//! A client's queued commands, and the keys whose change would call them off.

use std::collections::BTreeSet;

use levee_common::clients::limits::{Quota, cost_of_name};
use levee_common::command::{CommandError, Flags, Placement, TransactionError};
use levee_common::slot::Slot;

use super::key_map::KeyMap;
use super::saved::SavedCalls;
use super::{Clients, Mode};
use crate::commit::PartId;
use crate::context::Call;
use crate::{ClientId, Engine};

#[derive(Debug, Default)]
pub struct Transaction {
    pub queue: SavedCalls,
    /// A command was refused while it was being queued.
    pub is_spoilt: bool,
    pub watched_key_changed: bool,
    pub watches: Vec<Watch>,
    /// The latest part of a transaction across shards that it has prepared.
    pub prepared: Option<PartId>,
}

#[derive(Debug)]
pub struct Watch {
    database: usize,
    slot: Slot,
    key: Box<[u8]>,
    existed: bool,
}

impl Watch {
    pub fn slot(&self) -> Slot {
        self.slot
    }
}

impl Transaction {
    pub fn enqueue(&mut self, call: Call<'_>, most_bytes: usize) -> Result<(), CommandError> {
        if call.spec.is(Flags::NO_MULTI) {
            return Err(TransactionError::NotAllowedInside.into());
        }
        if self.queue.size() + call.request.iter().map(|word| word.len()).sum::<usize>() > most_bytes {
            return Err(TransactionError::TooLarge.into());
        }
        if self.queue.len() >= Quota::QueuedCommands.most() {
            return Err(CommandError::TooMany(Quota::QueuedCommands));
        }
        if !self.is_spoilt {
            self.queue.push(call);
        }
        Ok(())
    }

    pub fn has(&self, flags: Flags) -> bool {
        self.queue.heads().any(|(spec, _)| spec.is(flags))
    }

    /// Where the queued commands belong, taken together.
    pub fn placement(&self) -> Placement {
        self.queue.heads().fold(Placement::Keyless, |all, (_, next)| match (all, next) {
            (Placement::Keyless, other) | (other, Placement::Keyless) => other,
            _ if all == next => all,
            _ => Placement::AcrossSlots,
        })
    }
}

#[derive(Debug, Default)]
pub struct Watchers(KeyMap<Vec<ClientId>>);

impl Watchers {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn key_changed(&self, database: usize, key: &[u8], clients: &mut Clients) {
        for &client in self.0.get(database, key).into_iter().flatten() {
            clients[client].transaction.watched_key_changed = true;
        }
    }

    pub fn key_count(&self) -> usize {
        self.0.len()
    }

    pub fn keys_in(&self, database: usize) -> impl Iterator<Item = &[u8]> {
        self.0.in_database(database).map(|(key, _)| key)
    }
}

impl Engine {
    /// Watches the keys of the running command.
    pub(crate) fn watch(&mut self, client: ClientId, keys: &[&[u8]]) -> Result<(), CommandError> {
        let (held, database) = (self.clients[client].transaction.watches.len(), self.store.selected());
        Quota::WatchedKeys.admit(held, keys, |key| {
            self.watchers.0.get(database, key).is_none_or(|it| !it.contains(&client))
        })?;
        keys.iter().for_each(|key| self.watch_key(client, key));
        Ok(())
    }

    fn watch_key(&mut self, client: ClientId, key: &[u8]) {
        let (database, slot) = (self.store.selected(), self.store.slot());
        let watchers = self.watchers.0.get_or_default(database, key);
        if !watchers.contains(&client) {
            watchers.push(client);
            let watch = Watch { database, slot, key: key.into(), existed: self.store.peek(key).is_some() };
            self.clients[client].transaction.watches.push(watch);
            self.clients[client].footprint.names += cost_of_name(key);
            self.choose_events();
        }
    }

    pub(crate) fn unwatch(&mut self, client: ClientId) {
        let transaction = &mut self.clients[client].transaction;
        transaction.watched_key_changed = false;
        if transaction.watches.is_empty() {
            return;
        }
        for Watch { database, key, .. } in std::mem::take(&mut transaction.watches) {
            self.clients[client].footprint.names -= cost_of_name(&key);
            self.watchers.0.update(database, &key, |watchers| {
                watchers.retain(|&watcher| watcher != client);
                !watchers.is_empty()
            });
        }
        self.choose_events();
    }

    /// Calls off the transactions that watch a key whose changes will no longer be seen here.
    pub(crate) fn spoil_watches(&mut self, is_lost: impl Fn(Slot) -> bool) {
        for &client in BTreeSet::from_iter(self.watchers.0.notes().flatten()) {
            let transaction = &mut self.clients[client].transaction;
            transaction.watched_key_changed = transaction.watched_key_changed
                || transaction.watches.iter().any(|watch| is_lost(watch.slot));
        }
    }

    /// Expiry is judged here rather than by its event, which may come at any time after the deadline.
    pub(crate) fn watches_hold(&self, client: ClientId) -> bool {
        let transaction = &self.clients[client].transaction;
        let has_expired = |watch: &Watch| {
            watch.existed && self.store.peek_in(watch.database, watch.slot, &watch.key).is_none()
        };
        !transaction.watched_key_changed && !transaction.watches.iter().any(has_expired)
    }

    pub(crate) fn end_transaction(&mut self, id: ClientId) {
        let client = &mut self.clients[id];
        client.mode.remove(Mode::QUEUING);
        client.transaction.queue.clear();
        client.transaction.is_spoilt = false;
        self.unwatch(id);
    }
}
