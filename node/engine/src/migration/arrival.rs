//! Keys that come and go with their slots: taking in a source's stream, dropping slots, and replaying both.

use levee_common::slot::Slot;
use levee_common::slot_set::SlotSet;

use super::stream_pieces::graft_groups;
use crate::log::record::{self, Kind};
use crate::log::{ReplayError, Replayer};
use crate::rdb::{DecodeError, Decoder, Flaw, Item};
use crate::restore::{RestoreError, Restorer};
use crate::store::Entry;
use crate::structures::{heap, reclaim};
use crate::value::stream::Stream;
use crate::{Backlog, Engine, UnixMillis};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Room {
    Enough,
    /// Once background work has freed some.
    Soon,
    Lacking,
}

impl Engine {
    /// Whether a source's records may be taken in now. They wait for whatever makes clients' writes wait.
    pub fn accepts_import(&self) -> bool {
        !self.gate.is_congested && !self.gate.is_outrunning && self.gate.log_fault.is_none()
    }

    /// Applies and logs a record of a source's stream.
    pub fn import(
        &mut self,
        replayer: &Replayer,
        payload: &[u8],
        now: UnixMillis,
    ) -> Result<(), ReplayError> {
        replayer.apply_record(self, payload, now)?;
        self.log_record(payload);
        if Kind::of(payload).is_none() {
            self.persistence.arrived_bytes += payload.len() as u64;
        }
        Ok(())
    }

    /// Whether so many more bytes fit under `maxmemory`.
    pub fn room_for(&self, bytes: u64, may_evict: bool) -> Room {
        let (limit, used) = (self.config.memory.limit as u64, heap::used() as u64);
        match may_evict {
            _ if limit == 0 || used.saturating_add(if may_evict { 0 } else { bytes }) <= limit => {
                Room::Enough
            }
            true if self.store.may_evict() || self.store.may_evict_soon() => Room::Soon,
            _ if reclaim::waiting() > 0 => Room::Soon,
            _ => Room::Lacking,
        }
    }

    /// Removes the keys of slots that are not this shard's, in one logged step.
    pub fn drop_slots(&mut self, slots: &SlotSet) {
        if self.store.has_keys_in(slots) {
            self.store.drop_slots(slots);
            self.log_record(&record::dropping(slots));
        }
    }

    fn log_record(&mut self, payload: &[u8]) {
        if self.store.changes.effects.enabled {
            self.store.changes.effects.adopt(payload);
        }
    }

    /// Whether this master has yet to look for keys that it should drop.
    pub fn has_strays(&self) -> bool {
        self.replication.strays.is_some() && self.store.removes_expired
    }

    /// Whether the keys that have left are dropped, and no reply waits for that or for any other write.
    pub fn has_settled_moves(&self) -> bool {
        !self.has_strays() && self.settled() >= self.store.changes.effects.head()
    }

    /// Drops the keys that have left, or whose move was given up. They would be stale if the slots ever came.
    pub(crate) fn drop_strays(&mut self) -> Backlog {
        let Some(strays) = self.replication.strays.take_if(|_| self.store.removes_expired) else {
            return Backlog::None;
        };
        self.drop_slots(&strays);
        Backlog::Light
    }

    pub(crate) fn replay_move(&mut self, kind: Kind, contents: &[u8]) -> Result<(), RestoreError> {
        match kind {
            Kind::Keys => {
                let mut restorer = Restorer::new(contents, self)?;
                while !restorer.step(self)? {}
                self.persistence.arrived_bytes += contents.len() as u64;
            }
            Kind::Groups => {
                let mut decoder = Decoder::new(contents, self.store.limits)?;
                while let Some(Item::Key { database, entry }) = decoder.next_item()? {
                    self.graft(database, &entry)?;
                }
                self.store.changes.journal.drain(|_, _, _| {});
            }
            Kind::Dropped => {
                let slots = record::dropped_slots(contents).ok_or(DecodeError::Corrupt(Flaw::Range))?;
                self.store.drop_slots(&slots);
                self.cluster.iter_mut().for_each(|cluster| cluster.stop_mirroring(&slots));
            }
        }
        Ok(())
    }

    fn graft(&mut self, database: usize, piece: &Entry) -> Result<(), RestoreError> {
        if database >= self.store.databases().len() {
            return Err(RestoreError::Database(database));
        }
        self.store.begin_command(database, Slot::of_key(piece.key()));
        let mut key = self.store.open(piece.key());
        let entry = key.or_insert_with(|key| Entry::of_stream(key, Stream::default()));
        let both = piece.stream().ok().zip(entry.stream_mut().ok());
        both.map(|(piece, stream)| graft_groups(piece, stream))
            .ok_or_else(|| RestoreError::Duplicate(piece.key().into()))
    }
}
