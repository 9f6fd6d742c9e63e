//! The target's end of a move: it takes the source's records into its own log, and says how far they are safe.

use std::time::Duration;

use levee_common::net::Stream;
use levee_common::resharding::Move;
use levee_engine::log::record::HEADER_LEN;
use levee_engine::log::{LogOffset, Replayer};
use levee_engine::migration::Room;
use levee_engine::{Backlog, Engine, HoldId, UnixMillis};
use levee_membership::reshard::{MarkKind, Receipts};
use levee_membership::shard::Moment;

use super::wire::{self, Receipt};
use crate::server::replication::{LinkError, Wire};

const READ_BYTES: usize = 256 << 10;
/// How long commands for the slots wait here for news of the handoff, rather than be sent back to the source.
const HOLD_LIMIT: Duration = Duration::from_millis(250);

/// It stays for as long as its move does, whatever becomes of the link, so that no other link starts over.
pub struct Incoming {
    pub record: Move,
    pub wire: Option<Wire>,
    /// Its shard's name, for a refusal.
    name: String,
    may_evict: bool,
    inbox: Vec<u8>,
    /// How much of that has been taken in.
    start: usize,
    /// Whether the next record is not all there, or has to wait for a snapshot, a transaction or free memory.
    is_waiting: bool,
    /// The count of flushes when the first record came.
    flushes: Option<u64>,
    receipts: Receipts,
    receipt: Receipt,
    told: Receipt,
    outbox: Vec<u8>,
    hold: Option<(HoldId, Moment)>,
}

impl Incoming {
    pub fn new(record: Move, socket: Stream, name: String, may_evict: bool) -> Self {
        let (inbox, start, is_waiting, flushes, receipts, receipt, told, outbox, hold) = Default::default();
        let wire = Some(Wire::new(socket));
        Self {
            record,
            wire,
            name,
            may_evict,
            inbox,
            start,
            is_waiting,
            flushes,
            receipts,
            receipt,
            told,
            outbox,
            hold,
        }
    }

    pub fn has_begun(&self) -> bool {
        self.flushes.is_some()
    }

    pub fn end(self, engine: &mut Engine) {
        self.hold.into_iter().for_each(|(hold, _)| engine.release_slots(hold));
    }

    pub fn can_step(&self) -> bool {
        self.receipt.refusal.is_none() && !self.is_waiting && self.wire.is_some()
    }

    /// Takes in one record.
    pub fn step(
        &mut self,
        replayer: &Replayer,
        engine: &mut Engine,
        time: UnixMillis,
        now: Moment,
    ) -> Backlog {
        if !self.can_step() {
            return Backlog::None;
        }
        self.take_in(replayer, engine, time, now).unwrap_or_else(|error| self.lose_link(&error));
        Backlog::Heavy
    }

    fn take_in(
        &mut self,
        replayer: &Replayer,
        engine: &mut Engine,
        time: UnixMillis,
        now: Moment,
    ) -> Result<(), LinkError> {
        let Some(payload) = wire::first_record(&self.inbox[self.start..], self.receipt.taken)? else {
            self.inbox.drain(..std::mem::take(&mut self.start));
            let wire = self.wire.as_mut().expect("it can step");
            self.is_waiting = wire.read(&mut self.inbox, READ_BYTES)? == 0;
            return Ok(());
        };
        let needed = if self.has_begun() { payload.len() as u64 } else { self.record.bytes };
        let room = engine.room_for(needed, self.may_evict);
        self.is_waiting = room == Room::Soon || engine.record_disturbs_walk(payload);
        if self.is_waiting {
            return Ok(());
        }
        // An earlier move of these slots may have left keys behind.
        let flushes = *self.flushes.get_or_insert_with(|| {
            engine.drop_slots(&self.record.slots);
            engine.store.flushes_in(&self.record.slots)
        });
        if flushes != engine.store.flushes_in(&self.record.slots) {
            return Err(LinkError::Flushed);
        }
        if let Some(mark) = wire::mark_in(payload) {
            if mark.kind == MarkKind::Handoff {
                let hold =
                    self.hold.map_or_else(|| engine.hold_slots(self.record.slots.iter()), |(it, _)| it);
                self.hold = Some((hold, now));
                // A prepared `FLUSHDB` would take keys that were written after its transaction.
                self.is_waiting = !engine.holds_alone(hold);
                if self.is_waiting {
                    return Ok(());
                }
            }
            self.receipts.expect(mark, engine.store.changes.effects.head());
        } else if room == Room::Lacking {
            self.receipt.refusal = Some(format!("the keys would take {} past its maxmemory", self.name));
        } else if let Err(error) = engine.import(replayer, payload, time) {
            self.receipt.refusal = Some(format!("{} cannot take the keys: {error}", self.name));
        }
        self.start += HEADER_LEN + payload.len();
        self.receipt.taken = self.receipt.taken.plus(HEADER_LEN + payload.len());
        Ok(())
    }

    /// Starts a turn.
    pub fn wake(&mut self) {
        self.is_waiting &=
            self.start == self.inbox.len() && self.wire.as_ref().is_none_or(|wire| !wire.is_readable);
    }

    /// `copied` is how much of the log every in-sync copy has.
    pub fn answer(&mut self, copied: LogOffset, engine: &mut Engine, now: Moment) {
        if let Some((hold, _)) = self.hold.take_if(|(_, since)| now - *since >= HOLD_LIMIT) {
            engine.release_slots(hold);
        }
        let synced = engine.persistence.synced.unwrap_or(copied);
        engine.persistence.sync_is_wanted |=
            self.receipts.awaits_sync(synced) && engine.persistence.synced.is_some();
        self.receipt.confirmed_mark =
            self.receipts.confirm(copied, synced).unwrap_or(self.receipt.confirmed_mark);
        if self.outbox.is_empty() && self.told != self.receipt {
            (self.outbox, self.told) = (self.receipt.encode(), self.receipt.clone());
        }
        match self.wire.as_mut().map(|wire| wire.write(&self.outbox)) {
            Some(Ok(len)) => _ = self.outbox.drain(..len),
            Some(Err(error)) => self.lose_link(&error.into()),
            None => {}
        }
    }

    fn lose_link(&mut self, error: &LinkError) {
        tracing::debug!("the link from the source of a move has ended: {error}");
        (self.wire, self.inbox, self.start) = (None, Vec::new(), 0);
    }
}
