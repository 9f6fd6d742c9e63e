//! A master's data thread as the source of one move of slots, and as the target of any number.
//!
//! Both ends follow the topology: a move's state here lasts exactly as long as its record there.

mod incoming;
mod outgoing;
pub mod wire;

use std::sync::Arc;
use std::time::Duration;

use levee_common::net::Stream;
use levee_common::resharding::{Move, MoveId};
use levee_common::ring::ShardId;
use levee_common::topology::Topology;
use levee_engine::log::{LogOffset, Replayer};
use levee_engine::replication::Serving;
use levee_engine::{Backlog, Engine, Host};
use levee_membership::metadata::Step;
use levee_membership::reshard::{self, Throttle};
use levee_membership::shard::Moment;

use self::incoming::Incoming;
use self::outgoing::Outgoing;
use super::sockets::{Sockets, Stir};
use crate::coupling::{self, Gauges};

/// A move takes about this much, so that little is lost when one starts over. A slot is never divided.
const MOVE_BYTES: u64 = 128 << 20;
const STEP: Duration = Duration::from_micros(150);
const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// A target takes in no more while this much of its log is not settled, as its own replies queue behind that.
const MAX_UNSETTLED: usize = 1 << 20;

pub struct Migration {
    gauges: Arc<Gauges>,
    /// The shard that this member leads, while a plan is running.
    view: Option<(ShardId, Arc<Topology>)>,
    outgoing: Option<Outgoing>,
    throttle: Throttle,
    incoming: Vec<Incoming>,
    replayer: Replayer,
    /// The next step, once it has been worked out from this view.
    next: Option<Option<Step>>,
    rests_until: Moment,
    copied: LogOffset,
}

impl Migration {
    pub fn new(gauges: Arc<Gauges>, engine: &mut Engine) -> Self {
        let (view, outgoing, throttle, incoming, next, rests_until, copied) = Default::default();
        Self {
            gauges,
            view,
            outgoing,
            throttle,
            incoming,
            replayer: Replayer::new(engine),
            next,
            rests_until,
            copied,
        }
    }

    /// While not, nothing else need be called.
    #[inline]
    pub fn is_active(&self) -> bool {
        self.view.is_some()
    }

    /// The engine must have the topology already, so that the commands which were held are redirected.
    pub fn assign(&mut self, led: Option<(ShardId, Arc<Topology>)>, engine: &mut Engine) {
        let now = coupling::now();
        (self.view, self.next) = (led.filter(|(_, topology)| topology.resharding.running().is_some()), None);
        let record = self.view.as_ref().and_then(|(own, topology)| topology.resharding.moves.get(own));
        if let Some(ended) = self.outgoing.take_if(|it| record.is_none_or(|record| record.id != it.record.id))
        {
            self.rests_until = if ended.courier.is_committing() { now } else { now + RETRY_PAUSE };
            ended.end(engine);
        }
        if let Some((record, (_, topology))) = record.zip(self.view.as_ref()) {
            let outgoing = self.outgoing.get_or_insert_with(|| Outgoing::new(record.clone(), now));
            outgoing.record.handoffs = record.handoffs;
            self.throttle.assign(topology, now);
        }
        let has_ended = |it: &mut Incoming| find_incoming(&self.view, it.record.id).is_none();
        self.incoming.extract_if(.., has_ended).for_each(|ended| ended.end(engine));
        if self.view.is_none() {
            self.gauges.move_step.send_if_modified(|step| step.take().is_some());
        }
    }

    /// The log must just have been cut.
    pub fn add_export(&mut self, id: MoveId, socket: Stream, engine: &mut Engine, sockets: &Sockets) {
        if let Some((outgoing, (_, topology))) = self.outgoing.as_mut().zip(self.view.as_ref())
            && outgoing.record.id == id
            && let Ok(socket) = sockets.watch(socket)
        {
            outgoing.connect(socket, topology.ring.slot_count(outgoing.record.target) == 0, engine);
        }
    }

    pub fn add_import(&mut self, id: MoveId, socket: Stream, sockets: &Sockets) {
        self.incoming.retain(|other| other.record.id != id || other.has_begun());
        if let Some((record, (own, topology))) = find_incoming(&self.view, id).zip(self.view.as_ref())
            && self.incoming.iter().all(|other| other.record.id != id)
            && let Ok(socket) = sockets.watch(socket)
        {
            let may_evict = topology.resharding.running().is_some_and(|plan| plan.intent.may_evict);
            self.incoming.push(Incoming::new(
                record.clone(),
                socket,
                topology.shards[own].name.clone(),
                may_evict,
            ));
        }
    }

    /// Starts a turn.
    pub fn note(&mut self, stir: Stir) {
        let wires = self
            .incoming
            .iter_mut()
            .map(|it| &mut it.wire)
            .chain(self.outgoing.as_mut().map(|it| &mut it.wire));
        wires.flatten().for_each(|wire| wire.note(stir));
        self.incoming.iter_mut().for_each(Incoming::wake);
    }

    pub fn has_work(&self, engine: &Engine) -> bool {
        self.can_step(engine) || self.outgoing.as_ref().is_some_and(|outgoing| outgoing.has_work(engine))
    }

    pub fn can_step(&self, engine: &Engine) -> bool {
        self.outgoing
            .as_ref()
            .is_some_and(|outgoing| outgoing.can_step(engine, &self.throttle, coupling::now()))
            || (self.has_room(engine) && self.incoming.iter().any(Incoming::can_step))
    }

    /// Notes how much of the log every in-sync copy has.
    pub fn set_copied(&mut self, copied: LogOffset) {
        self.copied = copied;
    }

    fn has_room(&self, engine: &Engine) -> bool {
        engine.serving() == Serving::Open
            && engine.accepts_import()
            && engine.store.changes.effects.head().since(self.copied) < MAX_UNSETTLED
    }

    /// Works for longer than a step of freeing takes, or what has been sent would hold up the rest.
    pub fn step(&mut self, engine: &mut Engine, host: &dyn Host) -> Backlog {
        let end = coupling::now() + STEP;
        let backlog = self.step_each(engine, host);
        while backlog == Backlog::Heavy && coupling::now() < end && self.step_each(engine, host) == backlog {}
        backlog
    }

    fn step_each(&mut self, engine: &mut Engine, host: &dyn Host) -> Backlog {
        let now = coupling::now();
        let mut backlog = self
            .outgoing
            .as_mut()
            .map_or(Backlog::None, |outgoing| outgoing.step(engine, &mut self.throttle, now));
        if self.has_room(engine) {
            for incoming in &mut self.incoming {
                backlog = backlog.max(incoming.step(&self.replayer, engine, host.clock().into(), now));
            }
        }
        backlog
    }

    /// Ends a turn: talks to the other ends, and tells the control thread what to propose.
    pub fn exchange(&mut self, engine: &mut Engine) {
        let now = coupling::now();
        self.incoming.iter_mut().for_each(|incoming| incoming.answer(self.copied, engine, now));
        let wanted = match (&mut self.outgoing, &self.view) {
            (Some(outgoing), _) => {
                outgoing.exchange(self.copied, engine, now);
                outgoing.courier.proposal()
            }
            (None, Some((own, topology))) if now >= self.rests_until && engine.serving() == Serving::Open => {
                let next = self.next.get_or_insert_with(|| next_step(*own, topology, engine));
                // A master that steps down has to close the connections whose replies it still holds.
                next.clone().filter(|next| *next != Step::Finish || engine.has_settled_moves())
            }
            _ => None,
        };
        self.gauges.move_step.send_if_modified(|step| std::mem::replace(step, wanted) != *step);
    }
}

fn find_incoming(view: &Option<(ShardId, Arc<Topology>)>, id: MoveId) -> Option<&Move> {
    let (own, topology) = view.as_ref()?;
    topology.resharding.moves_to(*own).find(|found| found.id == id)
}

fn next_step(source: ShardId, topology: &Topology, engine: &Engine) -> Option<Step> {
    if reshard::may_finish(topology, source) {
        return Some(Step::Finish);
    }
    let (target, owed) = reshard::next_debt(topology, source)?;
    // A throttled plan still shows progress every few seconds.
    let rate = topology.resharding.running()?.intent.bytes_per_second;
    let (slots, bytes) =
        engine.store.portion(&owed, rate.map_or(MOVE_BYTES, |rate| rate.get().min(MOVE_BYTES)));
    Some(Step::Begin { source, epoch: topology.shards[&source].epoch, target, slots: Box::new(slots), bytes })
}
