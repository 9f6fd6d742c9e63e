//! The cluster: Raft behind delays, the shards' replicas, the operator, and what can go wrong.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use levee_common::history::Epoch;
use levee_common::resharding::{Intent, MoveId, Order, PlanState, Purpose};
use levee_common::ring::{Ring, ShardId};
use levee_common::slot::Slot;
use levee_common::topology::{ClusterId, Member, MemberId, RaftRole, Shard, Topology};
use levee_membership::healing;
use levee_membership::metadata::{Change, Command, Metadata, Step};

use crate::Plant;
use crate::ledger::{Ledger, Violation};
use crate::link::{Link, Millis};
use crate::master::{Log, Master, Turn};

/// Longer than a source waits for a target that says nothing.
const SETTLING_LIMIT: Millis = 60_000;
const PROPOSAL_REPEAT: Millis = 250;

/// A ring of three shards, and what can be made of it.
static PLANS: LazyLock<(Ring, [(Purpose, Ring); 3])> = LazyLock::new(|| {
    let (ring, [first, new]) =
        (Ring::new(&[1, 2, 3].map(|id| (ShardId(id), 1)), 2).unwrap(), [1, 4].map(ShardId));
    let (master, replicas) = (member(new, 0), [member(new, 1)].into());
    let plans = [
        (Purpose::AddShard { id: new, name: "new".into(), master, replicas }, ring.join(new, 1).unwrap()),
        (Purpose::RemoveShard(first), ring.leave(first).unwrap()),
        (Purpose::SetWeight(first), ring.reweight(first, 3).unwrap()),
    ];
    (ring, plans)
});

fn member(shard: ShardId, copy: u8) -> MemberId {
    MemberId([2 * shard.0 as u8 + copy; 20])
}

pub struct World {
    pub rng: fastrand::Rng,
    now: Millis,
    plant: Option<Plant>,
    metadata: Metadata,
    /// On their way to being committed, in no order.
    proposals: Vec<(Millis, Command)>,
    /// Deposed ones too, until they hear of it. Each with its last proposal, and when that is repeated.
    masters: Vec<(Master, Option<(Step, Millis)>)>,
    /// What each shard's in-sync replica has.
    replicas: BTreeMap<ShardId, Log>,
    links: BTreeMap<MoveId, Link>,
    ledger: Ledger,
    keys: Vec<Slot>,
    start: Order,
    may_be_cancelled: bool,
    no_quorum_until: Millis,
    slow_raft_until: Millis,
    slow_links_until: Millis,
    slow_replicas_until: Millis,
}

impl World {
    pub fn new(seed: u64, plant: Option<Plant>) -> Self {
        let (mut rng, (ring, plans)) = (fastrand::Rng::with_seed(seed), &*PLANS);
        let (purpose, goal) = plans[rng.usize(..plans.len())].clone();
        let intent = Intent { purpose, goal, bytes_per_second: None, may_evict: false };
        let moving = Vec::from_iter(intent.pending(ring).map(|(slot, ..)| slot));
        let keys = (0..8).map(|_| moving[rng.usize(..moving.len())]).collect();
        let (proposals, masters, replicas, links, ledger, metadata) = Default::default();
        let mut world = Self {
            rng,
            now: 0,
            plant,
            metadata,
            proposals,
            masters,
            replicas,
            links,
            ledger,
            keys,
            start: Order::Start { number: 1, intent },
            may_be_cancelled: false,
            no_quorum_until: 0,
            slow_raft_until: 0,
            slow_links_until: 0,
            slow_replicas_until: 0,
        };
        world.commit(Command::Found(Arc::new(founding(ring))));
        world.proposals.push((50, Command::Reshard(Box::new(world.start.clone()))));
        world
    }

    fn topology(&self) -> &Arc<Topology> {
        self.metadata.topology().unwrap()
    }

    pub fn is_handing_off(&self) -> bool {
        self.masters.iter().any(|(master, _)| master.outgoing.as_ref().is_some_and(|it| it.courier.holds()))
    }

    pub fn is_copying(&self) -> bool {
        let mut outgoing = self.masters.iter().filter_map(|(master, _)| master.outgoing.as_ref()).peekable();
        outgoing.peek().is_some() && outgoing.all(|it| !it.progress.is_copied)
    }

    pub fn longest_hold(&self) -> Millis {
        self.masters.iter().map(|(master, _)| master.longest_hold).max().unwrap_or(0)
    }

    pub fn lose_quorum(&mut self, span: Millis) {
        self.no_quorum_until = self.now + span;
    }

    pub fn suffer(&mut self) {
        let (span, victim) =
            (self.rng.u64(1..1500) >> self.rng.u8(..5), self.rng.usize(..self.masters.len()));
        let (until, shard) = (self.now + span, self.masters[victim].0.shard);
        match self.rng.u8(..24) {
            fault @ 0..10 => {
                // It has crashed, or it is frozen, or it runs on and is only thought to be dead.
                self.masters[victim].0.frozen_until = [u64::MAX, until, 0][usize::from(fault % 3)];
                let epoch = self.masters[victim].0.epoch;
                if let Some(record) = self.topology().shards.get(&shard).filter(|it| it.epoch == epoch) {
                    let master = *record.in_sync.first().unwrap_or(&record.master);
                    let change = Change::Promote {
                        master,
                        in_sync: record.candidates().filter(|&it| it != master).collect(),
                    };
                    let command = Command::Shard { id: shard, version: record.version, change };
                    self.proposals.push((self.now + span % 40, command));
                }
            }
            10..12 => self.masters[victim].0.frozen_until = self.masters[victim].0.frozen_until.max(until),
            12..14 => self
                .links
                .values_mut()
                .for_each(|link| (link.is_cut, link.is_known_cut) = (true, span % 8 > 0)),
            14..16 => self.lose_quorum(span),
            16..18 => self.slow_raft_until = until,
            18..20 => self.slow_links_until = until,
            20..22 => self.slow_replicas_until = until,
            22 => self.proposals.push((until, Command::Reshard(Box::new(self.start.clone())))),
            _ => {
                self.may_be_cancelled = true;
                self.proposals.push((until, Command::Reshard(Box::new(Order::Cancel { number: 1 }))));
            }
        }
    }

    pub fn run_until(&mut self, limit: Millis, holds: impl Fn(&Self) -> bool) -> Result<(), Violation> {
        let end = self.now + limit;
        while self.now < end && !holds(self) {
            self.tick()?;
        }
        Ok(())
    }

    /// Waits for the plan's end, and checks that each key is with its owner, and only there.
    pub fn settle(&mut self) -> Result<(), Violation> {
        let is_calm = |world: &Self| {
            let (topology, resharding) = (world.topology(), &world.topology().resharding);
            let is_informed =
                |shard| world.master_of(shard).is_some_and(|it| it.view.version == topology.version);
            resharding.plan.is_some()
                && resharding.running().is_none()
                && topology.shards.keys().copied().all(is_informed)
        };
        self.run_until(SETTLING_LIMIT, is_calm)?;
        self.run_until(30, |_| false)?;
        self.run_until(SETTLING_LIMIT, is_calm)?;
        let (topology, Order::Start { intent, .. }) = (self.topology(), &self.start) else { unreachable!() };
        match topology.resharding.plan.as_ref().map(|plan| &plan.state) {
            Some(PlanState::Finished) if topology.ring == intent.goal && topology.is_consistent() => {}
            Some(PlanState::Cancelled) if self.may_be_cancelled && topology.is_consistent() => {}
            _ => return Err(Violation::Unmet("the plan reaches its goal")),
        }
        for (&shard, &slot) in
            topology.shards.keys().flat_map(|shard| self.keys.iter().map(move |slot| (shard, slot)))
        {
            let master = self.master_of(shard).ok_or(Violation::Unmet("each shard has a master"))?;
            let history = master.data.get(&slot).cloned().unwrap_or_default();
            match topology.ring.owner(slot) == shard {
                true if !self.ledger.is_kept_by(slot, &history) => return Err(Violation::LostWrite),
                false if !history.is_empty() => return Err(Violation::Unmet("no key is in two shards")),
                _ => {}
            }
        }
        Ok(())
    }

    fn master_of(&self, shard: ShardId) -> Option<&Master> {
        let epoch = self.topology().shards.get(&shard)?.epoch;
        self.masters
            .iter()
            .map(|(master, _)| master)
            .find(|master| (master.shard, master.epoch) == (shard, epoch))
    }

    fn raft_delay(&mut self) -> Millis {
        self.rng.u64(1..6)
            + if self.now < self.slow_raft_until && self.rng.bool() { self.rng.u64(..900) } else { 0 }
    }

    fn commit(&mut self, command: Command) {
        let before = self.metadata.topology().map(|topology| topology.version);
        self.metadata.apply(command).ok();
        let topology = self.topology().clone();
        if before == Some(topology.version) {
            return;
        }
        for index in 0..self.masters.len() {
            let arrives_at = self.now + self.raft_delay();
            self.masters[index].0.news.send(arrives_at, topology.clone());
        }
        for &shard in topology.shards.keys() {
            if self.master_of(shard).is_none() {
                let log = self.replicas.entry(shard).or_default().clone();
                self.masters.push((Master::new(shard, topology.clone(), log, self.now), None));
            }
        }
    }

    fn tick(&mut self) -> Result<(), Violation> {
        self.now += 1;
        let now = self.now;
        if now >= self.no_quorum_until {
            let due = Vec::from_iter(self.proposals.extract_if(.., |(time, _)| *time <= now));
            due.into_iter().for_each(|(_, command)| self.commit(command));
            if now.is_multiple_of(100) {
                self.do_chores();
            }
        }
        self.masters.retain(|(master, _)| !master.knows_it_is_deposed());
        for index in 0..self.masters.len() {
            if self.masters[index].0.frozen_until <= now {
                self.run_master(index)?;
            }
        }
        Ok(())
    }

    /// The leader's, and what the rules of failover see to: a dead master is replaced, and a new replica catches up.
    fn do_chores(&mut self) {
        let topology = self.topology().clone();
        let repairs = topology.shards.iter().filter_map(|(&id, shard)| {
            let change = match self.master_of(id)?.frozen_until {
                u64::MAX => Change::Promote { master: shard.master, in_sync: shard.in_sync.clone() },
                _ if shard.in_sync != shard.replicas => Change::SetInSync(shard.replicas.clone()),
                _ => return None,
            };
            Some(Command::Shard { id, version: shard.version, change })
        });
        for command in Vec::from_iter(repairs.chain(healing::next_step(&topology, |_| Duration::ZERO))) {
            let time = self.now + self.raft_delay();
            self.proposals.push((time, command));
        }
    }

    fn run_master(&mut self, index: usize) -> Result<(), Violation> {
        let (now, delay, topology) = (self.now, self.raft_delay(), self.topology().clone());
        let Self { rng, ledger, links, keys, masters, .. } = self;
        let ((master, proposed), latency) =
            (&mut masters[index], if now < self.slow_links_until { 200 } else { 2 });
        let wanted = master.run(&mut Turn { now, rng, plant: self.plant, ledger, links, keys, latency });
        if let Some(step) =
            wanted.filter(|step| proposed.as_ref().is_none_or(|(last, at)| last != step || *at <= now))
        {
            self.proposals.push((now + delay, Command::Move(step.clone())));
            *proposed = Some((step, now + PROPOSAL_REPEAT));
        }
        if topology.shards.get(&master.shard).is_some_and(|shard| shard.epoch == master.epoch) {
            let replica = self.replicas.entry(master.shard).or_default();
            if now >= self.slow_replicas_until && rng.bool() {
                master.confirmed = replica.len();
                replica.extend_from_slice(&master.log[replica.len()..]);
            }
            for (_, reply) in master.replies.extract_if(.., |(end, _)| *end <= master.confirmed) {
                ledger.release(reply)?;
            }
        }
        Ok(())
    }
}

/// Three shards of two copies, and two spares.
fn founding(ring: &Ring) -> Topology {
    let record = |id: MemberId| Member {
        name: format!("m{}", id.0[0]),
        host: format!("h{}", id.0[0]),
        port: 1,
        peer_port: 2,
        zone: None,
        raft_role: if id.0[0] < 7 { RaftRole::Voter } else { RaftRole::Learner },
        witness: false,
        reachable: true,
    };
    let shard = |id: ShardId| {
        let shard = Shard::new(format!("s{id}"), 1, member(id, 0), [member(id, 1)].into());
        (id, Shard { epoch: Epoch(1), ..shard })
    };
    let members = (1..=4).flat_map(|shard| [0, 1].map(|copy| member(ShardId(shard), copy)));
    Topology::new(
        ClusterId([0; 16]),
        members.map(|id| (id, record(id))).collect(),
        ring.shards().map(|(id, _)| shard(id)).collect(),
        ring.clone(),
    )
}
