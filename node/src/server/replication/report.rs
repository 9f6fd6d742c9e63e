//! What the data thread tells the control thread.

use std::sync::atomic::Ordering;

use levee_engine::Engine;
use levee_membership::shard::{Condition, Event, Fitness, Integrity, Service};

use super::Replication;
use super::master::Master;
use crate::coupling;
use crate::persistence::Storage;

impl Replication {
    /// Ends a turn: tells the control thread what has changed.
    #[inline]
    pub fn conclude(&mut self, engine: &mut Engine, storage: &mut Storage) {
        self.acknowledge_syncs(engine, storage);
        let gauges = &self.coupling.gauges;
        gauges.turns.store(gauges.turns.load(Ordering::Relaxed) + 1, Ordering::Relaxed);
        gauges.set_position(engine.store.changes.effects.position());
        storage.is_whole = self.integrity == Integrity::Whole;
        if let Some(is_forced) = engine.replication.bid.take() {
            self.coupling.events.send(Event::Bid { is_forced }).ok();
        }
        while let Some(recovery) = engine.next_recovery() {
            self.coupling.recoveries.send(recovery).ok();
        }
        while let Some(proposal) = engine.next_proposal() {
            self.coupling.user_changes.send(proposal).ok();
        }
        let size = engine.config().backlog_bytes;
        let backlog = &mut engine.store.changes.effects.backlog;
        backlog.size = if backlog.is_kept() { size } else { 0 };
        self.report(
            if self.is_leaving || storage.is_failing() { Fitness::Unfit } else { Fitness::Ready },
            engine,
        );
    }

    #[inline]
    pub(super) fn report(&mut self, fitness: Fitness, engine: &Engine) {
        let (head, serial, is_whole) =
            (engine.store.changes.effects.head(), self.duty.serial, self.integrity == Integrity::Whole);
        let (mut has_verdict, mut is_drained) = (false, false);
        if let Some(Master { feed, orders, .. }) = &mut self.master {
            has_verdict =
                engine.store.changes.effects.backlog.is_kept() && feed.review(head, coupling::now());
            is_drained =
                orders.service == Service::Paused && feed.confirmed(head).min(engine.settled()) == head;
        }
        let old = &self.reported;
        if has_verdict
            || (old.fitness, old.is_whole, old.serial, old.is_drained)
                != (fitness, is_whole, serial, is_drained)
        {
            let followers = self.master.as_ref().map(|master| master.feed.verdicts()).unwrap_or_default();
            self.reported = Condition { fitness, is_whole, serial, followers, is_drained };
            self.coupling.events.send(Event::Reported(self.reported.clone())).ok();
        }
    }
}
