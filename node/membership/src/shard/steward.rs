//! One member's part in its shard.

use std::collections::BTreeMap;
use std::time::Duration;

use levee_common::failover::Cause;
use levee_common::history::{Epoch, LogPosition};
use levee_common::ring::ShardId;
use levee_common::topology::{Durability, MemberId, Shard, Topology};

use super::election::{Claim, Watch};
use super::term::{Facts, Term};
use super::timing::{BLACKOUT, CANVASS, GRANT, HANDOVER_LIMIT, PATIENCE, REDIAL, RENEWAL};
use super::{Answer, Beacon, Condition, Duty, Fitness, Moment, Role, Service, Stance};
use crate::metadata::{Change, Command};

/// How often it looks at the time while something is afoot, and otherwise.
const ALERT_TICK: Duration = Duration::from_millis(5);
const CALM_TICK: Duration = Duration::from_millis(200);

/// The part of a topology that concerns one copy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    pub id: ShardId,
    pub shard: Shard,
    pub durability: Durability,
}

impl Assignment {
    pub fn of(member: MemberId, topology: &Topology) -> Option<Self> {
        let (id, shard) = topology.shard_of(member)?;
        Some(Self { id, shard: shard.clone(), durability: topology.policy.durability })
    }
}

#[derive(Clone, Debug)]
pub enum Event {
    /// From Raft, in order, and starting with a topology that was current at some time since the process started.
    Assigned(Option<Assignment>),
    Reported(Condition),
    /// Ends one of the [calls](Steward::calls).
    Answered {
        from: MemberId,
        asked_at: Moment,
        answer: Answer,
    },
    /// An operator wants this replica to be the master.
    Bid {
        is_forced: bool,
    },
    Tick,
}

/// Give it each event, and after each act on what its other methods return.
#[derive(Clone, Debug)]
pub struct Steward {
    me: MemberId,
    /// `None` until Raft has confirmed it.
    assignment: Option<Option<Assignment>>,
    condition: Condition,
    position: LogPosition,
    term: Option<Term>,
    watch: Watch,
    /// The leases that it has granted: to whom, in which epoch, and until when.
    grants: BTreeMap<MemberId, (Epoch, Moment)>,
    /// What an earlier run of this process granted has lapsed by then.
    unbound_at: Moment,
    is_newcomer: bool,
    /// Why it has proposed itself during the epoch that it knows, if it has.
    stood_for: Option<Cause>,
    bid: Option<(Moment, bool)>,
    /// When each copy may be called again; never, while a call is under way.
    next_calls: BTreeMap<MemberId, Moment>,
    now: Moment,
    duty: Duty,
    change: Option<Change>,
}

impl Steward {
    pub fn new(me: MemberId, now: Moment) -> Self {
        Self {
            me,
            assignment: None,
            condition: Condition::default(),
            position: LogPosition::default(),
            term: None,
            watch: Watch::new(now),
            grants: BTreeMap::new(),
            unbound_at: now + GRANT,
            is_newcomer: true,
            stood_for: None,
            bid: None,
            next_calls: BTreeMap::new(),
            now,
            duty: Duty::default(),
            change: None,
        }
    }

    /// `position` is where the data thread's log ends, read no earlier than `now`.
    pub fn step(&mut self, now: Moment, position: LogPosition, event: Event) {
        self.advance(now, position);
        match event {
            Event::Assigned(assignment) => self.assign(assignment),
            Event::Reported(condition) => self.condition = condition,
            Event::Answered { from, asked_at, answer } => self.hear(from, asked_at, answer),
            Event::Bid { is_forced } => self.bid = Some((now + HANDOVER_LIMIT, is_forced)),
            Event::Tick => {}
        }
        self.review();
    }

    /// Takes another copy's call, as [`step`](Self::step) takes an event.
    pub fn answer(&mut self, now: Moment, position: LogPosition, from: MemberId, call: Beacon) -> Beacon {
        self.advance(now, position);
        let grants =
            self.observe(from, call) && self.condition.is_whole && self.condition.fitness == Fitness::Ready;
        if grants {
            self.grants.insert(from, (call.epoch, now + GRANT));
            self.is_newcomer = false;
        }
        self.review();
        self.beacon(grants)
    }

    /// The calls to make now. Each must end in an [`Event::Answered`].
    pub fn calls(&mut self) -> Vec<(MemberId, Beacon)> {
        let due = self.callees().into_iter().filter(|&(_, due)| due <= self.now);
        let calls = Vec::from_iter(due.map(|(callee, _)| (callee, self.beacon(false))));
        self.next_calls.extend(calls.iter().map(|&(callee, _)| (callee, Moment::NEVER)));
        calls
    }

    pub fn duty(&self) -> &Duty {
        &self.duty
    }

    /// Until when replies of the duty's epoch may leave. It must be in force before any call or proposal is made.
    pub fn lease_until(&self) -> Moment {
        match (&self.term, self.assigned()) {
            _ if self.is_bound() => Moment::PAST,
            (Some(_), Some(Assignment { durability: Durability::Async, .. })) => Moment::NEVER,
            (Some(term), Some(Assignment { shard, .. })) => term.lease_until(shard),
            _ => Moment::PAST,
        }
    }

    /// What to keep proposing, for as long as it is returned.
    pub fn proposal(&self) -> Option<Command> {
        let Assignment { id, shard, .. } = self.assigned()?;
        Some(Command::Shard { id: *id, version: shard.version, change: self.change.clone()? })
    }

    /// When it needs an [`Event::Tick`], unless something else comes first.
    pub fn next_tick(&self) -> Moment {
        let is_alert = match &self.duty.role {
            Role::Lead(orders) => orders.service != Service::Refused && self.lease_until() <= self.now,
            _ => false,
        };
        let calls = self.callees().into_iter().map(|(_, due)| due);
        let is_canvassing = self.term.is_none() && self.is_candidate() && self.watch.uneasy_at() <= self.now;
        let tick = if is_alert || is_canvassing && self.watch.has_waited(self.now) < PATIENCE {
            ALERT_TICK
        } else {
            CALM_TICK
        };
        calls.fold(self.now + tick, Moment::min)
    }

    /// Why `new` has this copy in the place of `old_master`. To be asked before it is told of `new`.
    pub fn explain(&self, old_master: MemberId, new: &Shard) -> Cause {
        // A master that hands over stays in sync.
        match (self.stood_for, new.in_sync.contains(&old_master)) {
            (None | Some(Cause::Silence | Cause::Stuck), true) if self.bid.is_some() => Cause::Planned,
            (None | Some(Cause::Silence | Cause::Stuck), true) => Cause::Resigned,
            (cause, _) => cause.unwrap_or(Cause::Recovery),
        }
    }

    fn assigned(&self) -> Option<&Assignment> {
        self.assignment.as_ref()?.as_ref()
    }

    fn is_candidate(&self) -> bool {
        self.condition.fitness == Fitness::Ready
            && self.assigned().is_some_and(|own| own.shard.is_candidate(self.me))
    }

    fn is_bound(&self) -> bool {
        self.now < self.unbound_at || self.grants.values().any(|&(_, until)| self.now < until)
    }

    fn advance(&mut self, now: Moment, position: LogPosition) {
        if now - self.now >= BLACKOUT {
            self.watch = Watch::new(now);
            self.term.iter_mut().for_each(|term| term.forgive_silence(now));
        }
        (self.now, self.position) = (now, position);
    }

    fn assign(&mut self, new: Option<Assignment>) {
        let epoch_of = |assignment: Option<&Assignment>| assignment.map(|own| (own.id, own.shard.epoch));
        if epoch_of(self.assigned()) != epoch_of(new.as_ref()) {
            // An epoch that began before this run may have been led by an earlier one, with writes now lost.
            // So may one that an earlier run asked for.
            let may_lead = self.assignment.is_some() && (self.condition.is_whole || self.stood_for.is_some());
            let led = new.as_ref().filter(|new| new.shard.master == self.me && may_lead);
            self.term = led.map(|new| Term::new(new.shard.epoch, self.duty.serial + 1, self.now));
            self.is_newcomer &= self.term.is_none();
            (self.watch, self.stood_for, self.bid) = (Watch::new(self.now), None, None);
            self.next_calls.retain(|_, next| *next == Moment::NEVER);
        }
        self.assignment = Some(new);
    }

    /// Learns from a call or an answer. Returns whether it comes from the master of the present epoch.
    fn observe(&mut self, from: MemberId, beacon: Beacon) -> bool {
        // Whoever knows of a later epoch has stopped using its lease.
        self.grants.retain(|&holder, &mut (epoch, _)| holder != from || epoch >= beacon.epoch);
        let is_master =
            self.assigned().is_some_and(|own| (own.shard.master, own.shard.epoch) == (from, beacon.epoch));
        let Stance::Leading { is_healthy } = beacon.stance else { return false };
        if is_master && is_healthy {
            self.watch.calm(self.now);
        }
        is_master
    }

    fn hear(&mut self, from: MemberId, asked_at: Moment, answer: Answer) {
        self.watch.hear(from, asked_at, answer);
        if let Answer::Heard(beacon) = answer {
            self.observe(from, beacon);
        }
        self.term.iter_mut().for_each(|term| term.hear(from, asked_at, answer, self.now));
        let is_needed = self.assigned().is_some_and(|own| own.shard.is_candidate(from));
        let pause = match &self.term {
            Some(term) if is_needed && term.expects_grant(from, self.now) => ALERT_TICK,
            Some(_) if !is_needed && !matches!(answer, Answer::Heard(_)) => REDIAL,
            None if self.watch.has_waited(self.now) < PATIENCE => CANVASS,
            _ => RENEWAL,
        };
        self.next_calls.insert(from, asked_at + pause);
    }

    fn callees(&self) -> Vec<(MemberId, Moment)> {
        let Some(Assignment { shard, .. }) = self.assigned() else { return Vec::new() };
        let next = |callee| self.next_calls.get(&callee).copied().unwrap_or(Moment::PAST);
        match self.term {
            Some(_) => shard.replicas.iter().map(|&replica| (replica, next(replica))).collect(),
            None if !self.is_candidate() => Vec::new(),
            None => {
                let rivals = shard.candidates().filter(|&rival| rival != self.me);
                rivals.map(|rival| (rival, next(rival).max(self.watch.uneasy_at()))).collect()
            }
        }
    }

    fn beacon(&self, grants: bool) -> Beacon {
        let Some(Assignment { shard, .. }) = self.assigned() else {
            return Beacon { epoch: Epoch::NONE, version: 0, stance: Stance::Starting };
        };
        let (position, is_whole, bids) = (self.position, self.condition.is_whole, self.bid.is_some());
        let stance = match (&self.term, self.condition.fitness) {
            (Some(term), _) => Stance::Leading { is_healthy: term.is_healthy },
            (None, Fitness::Ready) => Stance::Ready { position, is_whole, grants, bids },
            (None, Fitness::Loading) => Stance::Starting,
            (None, Fitness::Unfit) => Stance::Unfit,
        };
        Beacon { epoch: shard.epoch, version: shard.version, stance }
    }

    fn review(&mut self) {
        let (now, is_bound, is_candidate) = (self.now, self.is_bound(), self.is_candidate());
        self.bid.take_if(|(until, _)| *until <= now);
        let Self { me, condition, watch, .. } = self;
        let role;
        (role, self.change) = match (&self.assignment, &mut self.term) {
            (None, _) => (Role::Unconfirmed, None),
            (Some(None), _) => (Role::Spare, None),
            (Some(Some(Assignment { shard, durability, .. })), Some(term)) => {
                let is_current = condition.serial == self.duty.serial;
                let change = term.review(&Facts { now, shard, condition, is_current, is_bound });
                (Role::Lead(term.orders(shard, *durability, now)), change)
            }
            (Some(Some(Assignment { shard, .. })), None) => {
                let claim = Claim {
                    me: *me,
                    position: self.position,
                    is_whole: condition.is_whole,
                    is_newcomer: self.is_newcomer,
                    unbound_at: self.unbound_at,
                    is_forced: self.bid.is_some_and(|(_, is_forced)| is_forced),
                };
                let change = is_candidate.then(|| watch.review(shard, &claim, now)).flatten();
                self.stood_for =
                    change.as_ref().and_then(|_| watch.grounds(shard, &claim)).or(self.stood_for);
                let role = match watch.has_waited(now) {
                    _ if shard.master != *me => Role::Follow { epoch: shard.epoch, master: shard.master },
                    waited if waited < PATIENCE => Role::Await(Service::Paused),
                    _ => Role::Await(Service::Refused),
                };
                (role, change)
            }
        };
        if role != self.duty.role {
            self.duty = Duty { serial: self.duty.serial + 1, role };
        }
    }
}
