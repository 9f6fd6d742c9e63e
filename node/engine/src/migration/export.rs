//! The stream of a move: each key as a walk finds it, and from then on the effects of writes to it.
//!
//! A write to a key that the walk has yet to reach needs nothing, so no old value is saved, and the snapshot
//! walk stays free. Before a command mixes the two kinds of key, those that are lacking are sent out of turn.

use std::collections::BTreeSet;

use levee_common::command::{
    self, Command, KeysCommand, ListCommand, ScriptingCommand, SortedSetCommand, Spec, StreamCommand,
};
use levee_common::slot::Slot;
use levee_common::slot_set::SlotSet;

use super::outbox::{Outbox, RECORD_BYTES};
use super::transit::Transit;
use crate::context::Call;
use crate::rdb;
use crate::store::{KeyOrder, Position, Store};

/// With this much in the stream the slots' writers wait, until it is down to the second length.
const MAX_QUEUED: usize = 32 << 20;
const DRAINED: usize = 1 << 20;
/// How many keys are read at a time, and how often in a step at most.
const SCAN_KEYS: usize = 32;
const STEP_SCANS: usize = 32;

#[derive(Clone, Copy, Debug)]
pub struct ExportState {
    /// Whether every key is in the stream.
    pub is_copied: bool,
    /// Whether the stream no longer leads to what the slots hold, as after a flush.
    pub is_spoilt: bool,
    /// Whether writers are waiting for it.
    pub is_costly: bool,
    /// The bytes that can be taken, and those with what has to wait behind a big value.
    pub ready: usize,
    pub queued: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Status {
    Unsent,
    InTransit,
    Sent,
}

/// One slot of database 0, or a numbered database.
struct Part {
    database: usize,
    slot: Slot,
    order: KeyOrder,
}

pub struct Export {
    slots: SlotSet,
    /// Those that are not finished, in falling order. The walk is in the last.
    parts: Vec<Part>,
    position: Position,
    /// The exceptions in that part: big values that the walk has stepped over, and keys that were sent early.
    skipped: Vec<Box<[u8]>>,
    early: BTreeSet<(Position, Box<[u8]>)>,
    transit: Option<Transit>,
    pub outbox: Outbox,
    pub is_overfull: bool,
    carries_code: bool,
    pub lacks_libraries: bool,
    flushes: u64,
    is_spoilt: bool,
}

impl Export {
    pub fn new(slots: &SlotSet, carries_code: bool, store: &Store) -> Self {
        let numbered = store.databases_in(slots).map(|number| (number, Slot::of_database(number as u32)));
        let part = |(database, slot)| Part { database, slot, order: store.databases()[database].order(slot) };
        let mut parts = Vec::from_iter(slots.iter().map(|slot| (0, slot)).chain(numbered).map(part));
        parts.reverse();
        Self {
            position: parts.last().map_or(Position::default(), |first| first.order.start()),
            slots: slots.clone(),
            parts,
            skipped: Vec::new(),
            early: BTreeSet::new(),
            transit: None,
            outbox: Outbox::default(),
            is_overfull: false,
            carries_code,
            lacks_libraries: carries_code,
            flushes: store.flushes_in(slots),
            is_spoilt: false,
        }
    }

    fn is_copied(&self) -> bool {
        self.parts.is_empty() && !self.outbox.has_frozen()
    }

    pub fn state(&self, store: &Store) -> ExportState {
        ExportState {
            is_copied: self.is_copied(),
            is_spoilt: self.is_spoilt || store.flushes_in(&self.slots) != self.flushes,
            is_costly: self.is_overfull || self.outbox.has_frozen(),
            ready: self.outbox.ready_len(),
            queued: self.outbox.len(),
        }
    }

    /// Returns whether it needs to see commands before they run.
    pub fn review(&mut self) -> bool {
        self.is_overfull = self.outbox.len() >= if self.is_overfull { DRAINED } else { MAX_QUEUED };
        self.is_overfull || !self.is_copied()
    }

    /// `None` in the part that is being walked, where it depends on the key.
    fn status_of_part(&self, database: usize, slot: Slot) -> Option<Status> {
        match self.parts.last().map(|part| (database, slot).cmp(&(part.database, part.slot))) {
            Some(std::cmp::Ordering::Equal) => None,
            Some(std::cmp::Ordering::Greater) => Some(Status::Unsent),
            _ => Some(Status::Sent),
        }
    }

    fn status(&self, key: &[u8]) -> Status {
        let position = self.parts.last().expect("a part is being walked").order.position_of(key);
        match position < self.position {
            _ if self.transit.as_ref().is_some_and(|transit| transit.key() == key) => Status::InTransit,
            true if self.skipped.iter().any(|skipped| **skipped == *key) => Status::Unsent,
            false if self.early.is_empty() || !self.early.contains(&(position, key.into())) => Status::Unsent,
            _ => Status::Sent,
        }
    }

    /// Passes on an effect, if the target has its keys.
    #[inline(never)]
    pub fn note(&mut self, database: usize, effect: &[&[u8]]) {
        let Ok(spec) = command::resolve(effect) else { return };
        let Some(first) = spec.keys_of(effect).next() else { return self.note_keyless(spec, effect) };
        let slot = if database == 0 { Slot::of_key(first) } else { Slot::of_database(database as u32) };
        if !self.slots.contains(slot) {
            return;
        }
        let status = self.status_of_part(database, slot).unwrap_or_else(|| {
            let status = self.status(first);
            self.is_spoilt |= spec.keys_of(effect).skip(1).any(|key| self.status(key) != status);
            status
        });
        match (status, &mut self.transit) {
            (Status::InTransit, Some(transit)) if !is_removal(spec, effect) => {
                self.is_spoilt |= !transit.follow(spec, effect, self.outbox.tail());
            }
            (Status::Unsent, _) => {}
            _ => {
                self.transit.take_if(|_| status == Status::InTransit);
                self.outbox.tail().command(database, effect);
            }
        }
    }

    fn note_keyless(&mut self, spec: &Spec, effect: &[&[u8]]) {
        use ScriptingCommand::*;
        match spec.command {
            _ if !self.carries_code => {}
            Command::Scripting(ScriptLoad | ScriptCache | ScriptFlush) => {
                self.outbox.tail().command(0, effect)
            }
            // The target may have been given the same command, and would refuse to load a library twice.
            Command::Scripting(_) => self.lacks_libraries = true,
            _ => {}
        }
    }

    /// Sees to it that a write's effects can be passed on. Returns whether the stream is too long for it.
    pub fn ready_for(&mut self, database: usize, slot: Slot, call: Call<'_>, store: &Store) -> bool {
        if !self.slots.contains(slot) {
            return false;
        }
        let (Call { spec, request, .. }, is_walked) = (call, self.status_of_part(database, slot).is_none());
        let keys = || spec.keys_of(request).filter(|_| is_walked);
        if self.transit.as_ref().is_some_and(|transit| keys().any(|key| key == transit.key())) {
            self.settle(store);
            if let Some(mut transit) = self.transit.take() {
                let entry = store.find_stored(database, transit.key()).expect("it was just settled");
                if is_removal(spec, request) || transit.can_follow(spec) {
                    transit.foresee(spec, request, entry);
                    self.transit = Some(transit);
                } else {
                    self.outbox.freeze(transit, entry);
                }
            }
        }
        if !takes_keys_apart(spec)
            && keys().nth(1).is_some()
            && keys().any(|key| self.status(key) == Status::Sent)
        {
            keys().for_each(|key| self.send_early(database, key, store));
        }
        self.is_overfull
    }

    fn send_early(&mut self, database: usize, key: &[u8], store: &Store) {
        let Some(part) = self.parts.last().filter(|_| self.status(key) == Status::Unsent) else { return };
        self.skipped.retain(|skipped| **skipped != *key);
        self.early.insert((part.order.position_of(key), key.into()));
        let Some(entry) = store.find_stored(database, key) else { return };
        match Transit::of(database, entry) {
            Some(transit) => self.outbox.freeze(transit, entry),
            None => self.outbox.tail().key(database, entry, store),
        }
    }

    /// Brings what has been sent of the value in transit up to date. It is no longer in transit if it has gone.
    fn settle(&mut self, store: &Store) {
        self.transit.take_if(|transit| !transit.settle(store, self.outbox.tail()));
    }

    /// Returns how much it has added to the stream, and whether a value's writers may go on.
    pub fn step(&mut self, store: &Store) -> (usize, bool) {
        let (before, mut has_released) = (self.outbox.len(), false);
        self.settle(store);
        if self.outbox.has_frozen() {
            has_released = self.outbox.thaw();
        } else if let Some(transit) = &mut self.transit {
            let entry = store.find_stored(transit.database(), transit.key()).expect("it was just settled");
            if transit.send_piece(entry, self.outbox.tail()) {
                self.transit = None;
            }
        } else if let Some((key, database)) = self.skipped.pop().zip(self.parts.last().map(|it| it.database))
        {
            if let Some(entry) = store.find_stored(database, &key) {
                self.transit = Transit::of(database, entry);
                if self.transit.is_none() {
                    self.outbox.tail().key(database, entry, store);
                }
            }
        } else {
            for _ in 0..STEP_SCANS {
                if self.skipped.is_empty() && self.outbox.len() - before < RECORD_BYTES {
                    self.scan(store);
                }
            }
        }
        (self.outbox.len() - before, has_released)
    }

    fn scan(&mut self, store: &Store) {
        let Some(&Part { database, order, .. }) = self.parts.last() else { return };
        if self.position >= order.end() {
            self.parts.pop();
            self.early.clear();
            self.position = self.parts.last().map_or(self.position, |next| next.order.start());
            return;
        }
        let (from, records) = (self.position, self.outbox.tail());
        self.position = store.databases()[database].scan(from, SCAN_KEYS, |entry| {
            // A table that has shrunk shows some entries again.
            let position = order.position_of(entry.key());
            if position < from || !self.early.is_empty() && self.early.remove(&(position, entry.key().into()))
            {
                return;
            }
            match rdb::is_quick(entry) {
                true => records.key(database, entry, store),
                false => self.skipped.push(entry.key().into()),
            }
        });
        while self.early.first().is_some_and(|&(position, _)| position < self.position) {
            self.early.pop_first();
        }
    }
}

/// Whether each effect of a command is on one key. A script's commands are looked at one by one.
fn takes_keys_apart(spec: &Spec) -> bool {
    use {ListCommand::*, SortedSetCommand::*};
    matches!(
        spec.command,
        Command::Scripting(_)
            | Command::List(BLPop | BRPop | LMPop | BLMPop)
            | Command::SortedSet(BZPopMin | BZPopMax | ZMPop | BZMPop)
            | Command::Stream(StreamCommand::ReadGroup)
    )
}

fn is_removal(spec: &Spec, request: &[&[u8]]) -> bool {
    matches!(spec.command, Command::Keys(KeysCommand::Del | KeysCommand::Unlink)) && request.len() == 2
}

impl std::fmt::Debug for Export {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Export").field("slots", &self.slots).finish_non_exhaustive()
    }
}
