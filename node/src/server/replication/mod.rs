//! A member's data thread as one copy of a shard: it carries out the steward's duty, and reports back.
//!
//! The log travels on this thread's own sockets, so a write costs no hand-over between threads.

mod applier;
mod duty;
mod intake;
mod master;
mod outlet;
mod replica;
mod spool;
pub mod wire;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use levee_common::net::Stream;
use levee_common::topology::{MemberId, Topology};
use levee_engine::log::{Epoch, LogOffset, LogPosition};
use levee_engine::replication::{Serving, Uplink};
use levee_engine::{Backlog, Engine};
use levee_membership::shard::{Condition, Duty, Event, Fitness, Integrity, Moment, Orders, Role, Service};
use tokio::sync::oneshot;

use self::applier::Applier;
use self::intake::Intake;
use self::master::Master;
pub(super) use self::wire::{LinkError, Wire};
use super::sockets::{Sockets, Stir};
use crate::NodeError;
use crate::coupling::{self, DataEnd};
use crate::persistence::{IncomingImage, Storage};

pub struct Replication {
    coupling: DataEnd,
    view: Option<(MemberId, Arc<Topology>)>,
    duty: Duty,
    master: Option<Master>,
    intake: Option<Intake>,
    image: Option<IncomingImage>,
    next_uplink: Moment,
    applier: Applier,
    integrity: Integrity,
    /// It has been told to stop, and is leaving the shard to the others.
    pub is_leaving: bool,
    reported: Condition,
    reported_token_era: u64,
}

impl Replication {
    pub fn new(coupling: DataEnd, engine: &mut Engine) -> Self {
        engine.set_serving(Serving::Standby);
        // Loading fills it, so that after a restart of all copies those that are behind need no image.
        engine.store.changes.effects.backlog.size = engine.config().backlog_bytes;
        let (view, duty, master, intake, image, reported) = Default::default();
        Self {
            coupling,
            view,
            duty,
            master,
            intake,
            image,
            next_uplink: Moment::PAST,
            applier: Applier::new(engine),
            integrity: Integrity::Doubtful,
            is_leaving: false,
            reported,
            reported_token_era: 0,
        }
    }

    pub fn data_is_loaded(&mut self, engine: &mut Engine, storage: &Storage) {
        let has_keys = engine.store.databases().iter().any(|database| !database.is_empty());
        self.coupling.gauges.had_keys.send_replace(Some(has_keys));
        if !storage.is_logging() {
            engine.store.changes.effects.resume_at(LogPosition::default());
        }
        self.integrity = if storage.is_whole { Integrity::Whole } else { Integrity::Doubtful };
    }

    pub fn pass_on_users(&self, engine: &mut Engine) {
        if let Some(topology) = &*self.coupling.gauges.topology.borrow() {
            engine.learn_users(topology.version, &topology.users);
        }
    }

    /// A connection that was meant for another duty is dropped, and the replica tries again.
    pub fn add_downlink(
        &mut self,
        epoch: Epoch,
        member: MemberId,
        socket: Stream,
        engine: &mut Engine,
        sockets: &Sockets,
    ) {
        if let Some(master) = self.master.as_mut().filter(|master| master.orders.epoch == epoch)
            && let Ok(socket) = sockets.watch(socket)
        {
            master.connect(member, socket, coupling::now(), engine);
        }
    }

    pub fn add_uplink(
        &mut self,
        epoch: Epoch,
        socket: Stream,
        control: oneshot::Sender<()>,
        engine: &Engine,
        sockets: &Sockets,
    ) {
        let is_wanted = matches!(self.duty.role, Role::Follow { epoch: followed, .. } if followed == epoch);
        // Its position would count as an acknowledgement of what a failing disk has refused.
        let is_able = self.reported.fitness != Fitness::Unfit && coupling::now() >= self.next_uplink;
        if is_wanted
            && is_able
            && self.intake.is_none()
            && self.image.is_none()
            && let Ok(socket) = sockets.watch(socket)
        {
            self.intake = Some(Intake::new(socket, engine.store.changes.effects.position(), control));
        }
    }

    #[inline]
    pub fn has_work(&self, engine: &Engine, sockets: &Sockets) -> bool {
        sockets.stir != Stir::None
            || self.applier.has_work()
            || self.master.as_ref().is_some_and(|master| master.has_work(engine))
            || self
                .intake
                .as_ref()
                .is_some_and(|intake| intake.has_work(self.image.as_ref()) && self.has_room(engine))
    }

    /// Whether it waits for a thread that does not wake this one.
    #[inline]
    pub fn is_taking_image(&self) -> bool {
        self.image.is_some()
    }

    /// Starts a turn: reads the links, and decides whether commands may run. Returns whether replies may be due.
    #[inline]
    pub fn receive(
        &mut self,
        engine: &mut Engine,
        sockets: &mut Sockets,
        storage: &mut Storage,
    ) -> Result<bool, NodeError> {
        let (stir, mut has_news) = (std::mem::take(&mut sockets.stir), false);
        match &mut self.master {
            Some(_) if !engine.store.changes.effects.backlog.is_kept() => {}
            Some(master) => has_news = master.receive(stir, coupling::now(), engine),
            None => self.follow(stir, engine, sockets, storage)?,
        }
        if has_news {
            engine.note_acknowledgements(sockets);
        }
        let serving = match &self.duty.role {
            Role::Lead(Orders { service: Service::Open, .. }) if holds_lease(sockets) => Serving::Open,
            Role::Lead(Orders { service: Service::Open | Service::Paused, .. })
            | Role::Await(Service::Paused) => Serving::Paused,
            _ => Serving::Standby,
        };
        if serving != engine.serving() {
            self.coupling.gauges.is_serving.store(serving == Serving::Open, Ordering::Relaxed);
            engine.set_serving(serving);
            // Keys may have come while waiters could not be served.
            engine.keep_time(sockets);
        }
        if serving == Serving::Standby && self.master.is_some() {
            sockets.drop_held(engine);
        }
        Ok(has_news)
    }

    /// Sends the log, and returns up to where the other copies let replies leave.
    #[inline]
    pub fn send(&mut self, engine: &mut Engine, sockets: &Sockets) -> LogOffset {
        let head = engine.store.changes.effects.head();
        let Some(master) = &mut self.master else { return head };
        if engine.store.changes.effects.backlog.is_kept() {
            master.send(coupling::now(), engine);
        }
        let safe = master.safe(head);
        if safe > engine.settled() && holds_lease(sockets) { safe } else { engine.settled() }
    }

    /// Up to where every in-sync copy has the log, even if replies do not wait for that.
    pub fn copied(&self, engine: &Engine) -> LogOffset {
        self.master.as_ref().map_or(LogOffset::default(), |master| master.feed.confirmed(engine.settled()))
    }

    /// Shares the one snapshot walk with the storage, which gets it only while no image is wanted.
    #[inline]
    pub fn share_walk(&mut self, engine: &mut Engine, storage: &mut Storage) {
        let master = self.master.as_mut().filter(|master| master.wants_walk());
        storage.is_reserved = master.is_some()
            || engine.replication.uplink == Uplink::TakingImage
            || self.image.is_some()
            || self.applier.is_behind();
        if let Some(master) = master.filter(|_| !storage.is_busy(engine)) {
            storage.flush(engine);
            master.begin_walk(engine);
        }
    }

    /// Does a step of the image that is being sent, if there is one.
    pub fn step(&mut self, engine: &mut Engine) -> Option<Backlog> {
        self.master.as_mut()?.step(engine)
    }

    /// Ends a turn: tells the control thread what has changed.
    #[inline]
    pub fn conclude(&mut self, engine: &mut Engine, storage: &mut Storage) {
        self.acknowledge_syncs(engine, storage);
        let gauges = &self.coupling.gauges;
        gauges.turns.store(gauges.turns.load(Ordering::Relaxed) + 1, Ordering::Relaxed);
        gauges.set_position(engine.store.changes.effects.position());
        let token_era = engine.store.last_fence.era();
        if std::mem::replace(&mut self.reported_token_era, token_era) != token_era {
            gauges.token_era.send_replace(token_era);
        }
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
    fn report(&mut self, fitness: Fitness, engine: &Engine) {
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

    /// Whether stopping now would stall the shard, while another copy could soon do without this one.
    pub fn is_needed(&self, engine: &Engine) -> bool {
        let Some((me, topology)) = &self.view else { return false };
        topology.shard_of(*me).is_some_and(|(_, shard)| match shard.master == *me {
            true => !shard.in_sync.is_empty() || !engine.replication.followers.is_empty(),
            false => shard.in_sync.contains(me),
        })
    }

    /// Lets go of the snapshot walk and the data folder, for the last snapshot.
    pub fn make_way(&mut self, engine: &mut Engine) {
        self.master.iter_mut().for_each(|master| master.abandon_walk(engine));
        self.drop_uplink(engine);
        self.image.iter_mut().for_each(IncomingImage::wait);
    }
}

#[inline]
fn holds_lease(sockets: &Sockets) -> bool {
    sockets.lease.as_ref().is_some_and(|lease| lease.holds())
}
