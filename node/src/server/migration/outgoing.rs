//! The source's end of a move: it sends the engine's stream, and does as its [`Courier`] says.

use levee_common::net::Stream;
use levee_common::resharding::Move;
use levee_engine::log::{LogOffset, record};
use levee_engine::{Backlog, Engine, HoldId};
use levee_membership::reshard::{Courier, Link, MarkKind, Progress, Throttle};
use levee_membership::shard::Moment;

use super::wire::{self, Receipt};
use crate::server::replication::{LinkError, Wire};

/// With this much that the target has yet to take in, the walk rests.
const MAX_AHEAD: usize = 4 << 20;
/// The most that is written in a turn.
const TURN_BYTES: usize = 1 << 20;

pub struct Outgoing {
    pub record: Move,
    pub courier: Courier,
    pub wire: Option<Wire>,
    progress: Progress,
    /// The record that is being written, how much of it is, and where it ends in the stream.
    sending: (Vec<u8>, usize),
    sent: LogOffset,
    inbox: Vec<u8>,
    hold: Option<HoldId>,
    /// Where this node's log ended once nothing could change the held slots any more.
    stilled_at: Option<LogOffset>,
}

impl Outgoing {
    pub fn new(record: Move, now: Moment) -> Self {
        let (wire, progress, sending, sent, inbox, hold, stilled_at) = Default::default();
        Self {
            courier: Courier::new(record.id, now),
            record,
            wire,
            progress,
            sending,
            sent,
            inbox,
            hold,
            stilled_at,
        }
    }

    pub fn connect(&mut self, socket: Stream, carries_code: bool, engine: &mut Engine) {
        if self.progress.link == Link::Awaited && !self.courier.has_given_up() {
            (self.wire, self.progress.link) = (Some(Wire::new(socket)), Link::Open);
            engine.begin_export(&self.record.slots, carries_code);
        }
    }

    pub fn end(self, engine: &mut Engine) {
        engine.end_export();
        self.hold.into_iter().for_each(|hold| engine.release_slots(hold));
    }

    pub fn has_work(&self, engine: &Engine) -> bool {
        let has_output =
            self.sending.1 < self.sending.0.len() || engine.export_state().is_some_and(|it| it.ready > 0);
        self.wire.as_ref().is_some_and(|wire| wire.is_readable || (wire.is_writable && has_output))
    }

    /// The throttle gives way to writers that are waiting for a big value.
    pub fn can_step(&self, engine: &Engine, throttle: &Throttle, now: Moment) -> bool {
        engine.export_state().is_some_and(|state| {
            let ahead = self.sent.since(LogOffset(self.progress.taken)) + state.ready;
            !state.is_copied && ahead < MAX_AHEAD && (state.is_costly || throttle.allows(now))
        })
    }

    pub fn step(&mut self, engine: &mut Engine, throttle: &mut Throttle, now: Moment) -> Backlog {
        if !self.can_step(engine, throttle, now) {
            return Backlog::None;
        }
        throttle.spend(engine.step_export(), now);
        Backlog::Heavy
    }

    /// `copied` is how much of the log every in-sync copy has.
    pub fn exchange(&mut self, copied: LogOffset, engine: &mut Engine, now: Moment) {
        self.receive().unwrap_or_else(|error| self.lose_link(&error));
        engine.tend_export();
        self.review(copied, engine, now);
        // The slots are nearly always still as soon as they are held.
        if self.hold.is_some() {
            self.review(copied, engine, now);
        }
        self.send(engine).unwrap_or_else(|error| self.lose_link(&error));
        if self.progress.link != Link::Awaited && (self.wire.is_none() || self.courier.has_given_up()) {
            self.wire = None;
            engine.end_export();
        }
    }

    fn review(&mut self, copied: LogOffset, engine: &mut Engine, now: Moment) {
        if let Some(state) = engine.export_state() {
            if state.is_spoilt {
                self.lose_link(&LinkError::Flushed);
            }
            (self.progress.is_copied, self.progress.is_costly) = (state.is_copied, state.is_costly);
            self.progress.lag = self.sent.since(LogOffset(self.progress.taken)) + state.queued;
        }
        let is_alone = self.hold.is_some_and(|hold| engine.holds_alone(hold));
        self.stilled_at = is_alone.then(|| self.stilled_at.unwrap_or(engine.store.changes.effects.head()));
        // A transaction's effects on slots that move must not outlive those on slots that stay.
        self.progress.is_still = self.stilled_at.is_some_and(|offset| offset <= copied);
        if let Some(mark) = self.courier.review(&self.record, &self.progress, now) {
            if mark.kind == MarkKind::Handoff {
                engine.send_decisions(&self.record.slots);
            }
            engine.mark_export(&wire::encode_mark(mark));
        }
        match (self.courier.holds(), self.hold) {
            (true, None) => self.hold = Some(engine.hold_slots(self.record.slots.iter())),
            (false, Some(_)) => self.hold.take().into_iter().for_each(|hold| engine.release_slots(hold)),
            _ => {}
        }
    }

    fn lose_link(&mut self, error: &LinkError) {
        if self.wire.take().is_some() && self.progress.link == Link::Open {
            self.progress.link = Link::Broken;
            if !self.courier.is_committing() {
                tracing::info!("a move of slots has to start over: {error}");
            }
        }
    }

    fn receive(&mut self) -> Result<(), LinkError> {
        let Some(wire) = &mut self.wire else { return Ok(()) };
        wire.read(&mut self.inbox, 4096)?;
        let mut rest = &self.inbox[..];
        while let Some(Receipt { taken, confirmed_mark, refusal }) = Receipt::take(&mut rest) {
            if taken > self.sent {
                return Err(LinkError::Malformed);
            }
            (self.progress.taken, self.progress.confirmed_mark) = (taken.0, confirmed_mark);
            refusal.into_iter().for_each(|reason| self.progress.link = Link::Refused(reason));
        }
        self.inbox.drain(..self.inbox.len() - rest.len());
        Ok(())
    }

    fn send(&mut self, engine: &mut Engine) -> Result<(), LinkError> {
        let (Some(wire), (bytes, written), mut budget) = (&mut self.wire, &mut self.sending, TURN_BYTES)
        else {
            return Ok(());
        };
        while budget > 0 && wire.is_writable {
            if *written == bytes.len() {
                (*bytes, *written) = (engine.take_exported().unwrap_or_default(), 0);
                if bytes.is_empty() {
                    break;
                }
                record::seal(bytes, self.sent);
                self.sent = self.sent.plus(bytes.len());
            }
            let len = wire.write(&bytes[*written..bytes.len().min(*written + budget)])?;
            (*written, budget) = (*written + len, budget - len);
        }
        Ok(())
    }
}
