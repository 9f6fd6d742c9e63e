//! The topology and its members' answers, as the page shows them. The field names are those of the JSON.

use levee_common::failover::Failover;
use levee_common::net::LinkError;
use levee_common::peer::Seed;
use levee_common::resharding::{Plan, PlanState, Purpose};
use levee_common::ring::ShardId;
use levee_common::slot::{SLOT_COUNT, Slot};
use levee_common::topology::{Member, MemberId, Shard, Topology};
use serde::Serialize;

use super::probe::Probes;
use crate::reading::Reading;

/// First and last slots.
type Runs = Vec<(Slot, Slot)>;

#[derive(Default, Serialize)]
pub struct Placement<'a> {
    cluster: Option<ClusterRow<'a>>,
    shards: Vec<ShardRow<'a>>,
    /// Spares and witnesses.
    others: Vec<MemberRow<'a>>,
    plan: Option<PlanRow<'a>>,
    /// Newest first.
    failovers: Vec<FailoverRow<'a>>,
}

#[derive(Serialize)]
struct ClusterRow<'a> {
    id: String,
    leader: Option<&'a str>,
}

#[derive(Serialize)]
struct ShardRow<'a> {
    id: ShardId,
    name: &'a str,
    state: ShardState,
    slots: usize,
    arcs: Runs,
    /// What the running plan has yet to give it.
    awaited: Runs,
    missing_replicas: usize,
    /// The master first.
    members: Vec<MemberRow<'a>>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
enum ShardState {
    Up,
    Degraded,
    Down,
}

#[derive(Serialize)]
struct MemberRow<'a> {
    name: &'a str,
    address: String,
    zone: Option<&'a str>,
    role: Role,
    state: State,
    /// Why it gave no figures.
    trouble: Option<String>,
    lag_bytes: Option<f64>,
    keys: Option<f64>,
    memory: Option<f64>,
    max_memory: Option<f64>,
    clients: Option<f64>,
    rate: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Role {
    Master,
    Replica,
    Spare,
    Witness,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Up,
    #[serde(rename = "in sync")]
    InSync,
    Syncing,
    Behind,
    Loading,
    /// It is to be the master, and does not know yet.
    Waiting,
    /// It refuses to be read, as during a long script or with too many clients.
    Busy,
    /// Its log cannot be written.
    Failing,
    Down,
}

#[derive(Serialize)]
struct PlanRow<'a> {
    purpose: String,
    state: &'static str,
    failure: Option<&'a str>,
    slots_moved: usize,
    slots_left: usize,
    bytes_moved: u64,
    moves: Vec<MoveRow<'a>>,
}

#[derive(Serialize)]
struct MoveRow<'a> {
    from: &'a str,
    to: &'a str,
    slots: usize,
    bytes: u64,
    runs: Runs,
}

#[derive(Serialize)]
struct FailoverRow<'a> {
    time: u64,
    shard: &'a str,
    from: &'a str,
    to: &'a str,
    cause: &'static str,
    millis: Option<u64>,
}

impl<'a> Placement<'a> {
    pub fn of_node(address: String, probes: &Probes) -> Self {
        let members = vec![MemberRow::new("", address, Role::Master, probes)];
        let (state, arcs, awaited) = (ShardState::of(&members, 0), Runs::new(), Runs::new());
        let shard = ShardRow {
            id: ShardId(1),
            name: "",
            state,
            slots: SLOT_COUNT,
            arcs,
            awaited,
            missing_replicas: 0,
            members,
        };
        Self { shards: vec![shard], ..Self::default() }
    }

    pub fn of_cluster(topology: &'a Topology, leader: Option<MemberId>, probes: &Probes) -> Self {
        let pending = topology.resharding.running().map(|plan| plan.intent.pending(&topology.ring));
        let pending = Vec::from_iter(pending.into_iter().flatten());
        let shards = topology.shards.iter().map(|(&id, shard)| {
            let awaited = pending.iter().filter(|&&(.., target)| target == id).map(|&(slot, ..)| slot);
            ShardRow::new(id, shard, runs(awaited), topology, probes)
        });
        let others = topology.members.iter().filter(|(id, _)| topology.shard_of(**id).is_none());
        let mut others = Vec::from_iter(others.map(|(_, member)| {
            MemberRow::of(member, if member.witness { Role::Witness } else { Role::Spare }, probes)
        }));
        others.sort_by_key(|member| member.name);
        let leader = leader.and_then(|leader| Some(&*topology.members.get(&leader)?.name));
        Self {
            cluster: Some(ClusterRow { id: topology.cluster.to_string(), leader }),
            shards: shards.collect(),
            others,
            plan: topology.resharding.plan.as_ref().map(|plan| PlanRow::new(plan, pending.len(), topology)),
            failovers: topology.failovers.iter().rev().map(FailoverRow::new).collect(),
        }
    }

    /// With their addresses.
    pub fn masters(&self) -> impl Iterator<Item = (ShardId, &str)> {
        self.shards.iter().map(|shard| (shard.id, &*shard.members[0].address))
    }
}

fn runs(ascending: impl Iterator<Item = Slot>) -> Runs {
    let slots = Vec::from_iter(ascending);
    slots
        .chunk_by(|one, next| one.index() + 1 == next.index())
        .map(|run| (run[0], run[run.len() - 1]))
        .collect()
}

impl<'a> ShardRow<'a> {
    fn new(id: ShardId, shard: &'a Shard, awaited: Runs, topology: &'a Topology, probes: &Probes) -> Self {
        let master = MemberRow::of(&topology.members[&shard.master], Role::Master, probes);
        let lags =
            Vec::from_iter(probes.vitals(&master.address).into_iter().flat_map(|it| it.reading.lags()));
        let mut members = Vec::from_iter(shard.replicas.iter().map(|id| {
            let member = &topology.members[id];
            let row = MemberRow::of(member, Role::Replica, probes);
            let lag = lags.iter().find(|(replica, _)| {
                replica.text("ip") == Some(&member.host) && replica.number("port") == Some(member.port.into())
            });
            let is_dropped = row.state == State::InSync && !shard.in_sync.contains(id);
            let state = if is_dropped { State::Behind } else { row.state };
            MemberRow { state, lag_bytes: lag.map(|&(_, bytes)| bytes), ..row }
        }));
        members.sort_by_key(|member| member.name);
        members.insert(0, master);
        let missing_replicas = shard.wanted_replicas.saturating_sub(shard.replicas.len());
        Self {
            id,
            name: &shard.name,
            state: ShardState::of(&members, missing_replicas),
            slots: topology.ring.slot_count(id),
            arcs: topology.ring.arcs_of(id).map(|arc| (arc.first, arc.last)).collect(),
            awaited,
            missing_replicas,
            members,
        }
    }
}

impl ShardState {
    fn of(members: &[MemberRow<'_>], missing_replicas: usize) -> Self {
        let is_well = |member: &MemberRow<'_>| matches!(member.state, State::Up | State::InSync);
        match members[0].state {
            State::Down | State::Loading | State::Waiting => Self::Down,
            _ if missing_replicas == 0 && members.iter().all(is_well) => Self::Up,
            _ => Self::Degraded,
        }
    }
}

impl<'a> MemberRow<'a> {
    fn of(member: &'a Member, role: Role, probes: &Probes) -> Self {
        let row = Self::new(&member.name, Seed::from(member).to_string(), role, probes);
        Self { zone: member.zone.as_deref(), ..row }
    }

    fn new(name: &'a str, address: String, role: Role, probes: &Probes) -> Self {
        let (state, trouble) = match probes.answers.get(&address) {
            Some(Ok(vitals)) => (State::of(role, &vitals.reading), None),
            Some(Err(error @ LinkError::Refused(_))) => (State::Busy, Some(error.to_string())),
            Some(Err(error)) => (State::Down, Some(error.to_string())),
            None => (State::Down, Some("it has not answered yet".into())),
        };
        let vitals = probes.vitals(&address);
        let number = |field| vitals?.reading.number(field);
        let keys =
            |it: &Reading| it.lists("db").filter_map(|(_, db)| db.number("keys")).fold(0.0, |a, b| a + b);
        Self {
            name,
            zone: None,
            role,
            state,
            trouble,
            lag_bytes: None,
            keys: vitals.map(|vitals| keys(&vitals.reading)),
            memory: number("used_memory"),
            max_memory: number("maxmemory"),
            // One of them is this survey.
            clients: number("connected_clients").map(|clients| clients - 1.0),
            rate: vitals.and_then(|vitals| Some(vitals.traffic.as_ref()?.calls().round())),
            address,
        }
    }
}

impl State {
    fn of(role: Role, reading: &Reading) -> Self {
        match role {
            Role::Replica if reading.is("master_sync_in_progress", "1") => Self::Syncing,
            _ if reading.is("loading", "1") => Self::Loading,
            _ if reading.is("aof_last_write_status", "err") => Self::Failing,
            Role::Master if !reading.is("role", "master") => Self::Waiting,
            Role::Replica if reading.is("master_link_status", "up") => Self::InSync,
            Role::Replica => Self::Behind,
            _ => Self::Up,
        }
    }
}

impl<'a> PlanRow<'a> {
    fn new(plan: &'a Plan, slots_left: usize, topology: &'a Topology) -> Self {
        // One that has been removed has no name any more.
        let name = |id: &ShardId| topology.shards.get(id).map_or("a shard", |shard| &shard.name);
        let purpose = match &plan.intent.purpose {
            Purpose::AddShard { name, .. } => format!("Add {name}"),
            Purpose::RemoveShard(id) => format!("Remove {}", name(id)),
            Purpose::SetWeight(id) => format!("Change the weight of {}", name(id)),
            Purpose::Rebalance => "Rebalance".into(),
        };
        let (state, failure) = match &plan.state {
            PlanState::Running => ("running", None),
            PlanState::Finished => ("finished", None),
            PlanState::Cancelled => ("cancelled", None),
            PlanState::Failed(reason) => ("failed", Some(&**reason)),
        };
        let moves = topology.resharding.moves.iter().map(|(source, it)| MoveRow {
            from: name(source),
            to: name(&it.target),
            slots: it.slots.len(),
            bytes: it.bytes,
            runs: it.slots.runs(),
        });
        let &Plan { slots_moved, bytes_moved, .. } = plan;
        Self { purpose, state, failure, slots_moved, slots_left, bytes_moved, moves: moves.collect() }
    }
}

impl<'a> FailoverRow<'a> {
    fn new(Failover { shard, from, to, cause, at_ms, outage_ms, .. }: &'a Failover) -> Self {
        Self { time: *at_ms, shard, from, to, cause: cause.explanation(), millis: *outage_ms }
    }
}
