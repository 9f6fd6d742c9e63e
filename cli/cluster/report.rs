//! What `levee cluster status` says. The field names are those of its JSON.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, SystemTime};

use indicatif::{HumanBytes, HumanDuration};
use levee_common::failover::Failover;
use levee_common::peer::Seed;
use levee_common::slot::SLOT_COUNT;
use levee_common::topology::{MemberId, RaftRole};
use serde::Serialize;

use super::reshard::running::Progress;
use super::survey::Survey;
use super::vitals::Vitals;
use crate::table;

#[derive(Serialize)]
pub struct Report {
    cluster_id: String,
    topology_version: u64,
    leader: Option<String>,
    shards: Vec<ShardRow>,
    members: Vec<MemberRow>,
    /// While slots are moving.
    resharding: Option<Progress>,
    /// The latest few, oldest first.
    failovers: Vec<Failover>,
}

#[derive(Serialize)]
struct ShardRow {
    name: String,
    master: String,
    address: String,
    epoch: u64,
    replicas: usize,
    in_sync: usize,
    weight: u32,
    slots: usize,
    arcs: usize,
    state: State,
    /// Its master's.
    #[serde(flatten)]
    vitals: Option<Vitals>,
}

#[derive(Serialize)]
struct MemberRow {
    name: String,
    id: String,
    address: String,
    zone: Option<String>,
    role: &'static str,
    shard: Option<String>,
    /// For a replica.
    in_sync: Option<bool>,
    /// How much of its master's log a replica has yet to get, once it follows that log.
    lag_bytes: Option<usize>,
    voter: bool,
    state: State,
    #[serde(flatten)]
    vitals: Option<Vitals>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(into = "&str")]
enum State {
    Up,
    /// Running, and serving nothing until Raft confirms its role.
    Starting,
    /// A master that cannot answer for its slots at present.
    Waiting,
    /// Nothing answers at its address, or something else does.
    Unreachable,
}

impl From<State> for &str {
    fn from(state: State) -> Self {
        match state {
            State::Up => "up",
            State::Starting => "starting",
            State::Waiting => "waiting",
            State::Unreachable => "unreachable",
        }
    }
}

impl Report {
    pub fn new(survey: &Survey, vitals: &BTreeMap<MemberId, Vitals>) -> Self {
        let (topology, status) = (&survey.topology, |id| survey.answers.get(&id));
        let state = |id| match status(id) {
            Some(status) if !status.confirmed => State::Starting,
            Some(status)
                if !status.is_serving && topology.shards.values().any(|shard| shard.master == id) =>
            {
                State::Waiting
            }
            Some(_) => State::Up,
            None => State::Unreachable,
        };

        let shards = topology.shards.iter().map(|(&id, shard)| ShardRow {
            name: shard.name.clone(),
            master: topology.members[&shard.master].name.clone(),
            address: Seed::from(&topology.members[&shard.master]).to_string(),
            epoch: shard.epoch.0,
            replicas: shard.replicas.len(),
            in_sync: shard.in_sync.len(),
            weight: shard.weight,
            slots: topology.ring.slot_count(id),
            arcs: topology.ring.arcs_of(id).count(),
            state: state(shard.master),
            vitals: vitals.get(&shard.master).copied(),
        });
        let mut members = Vec::from_iter(&topology.members);
        members.sort_by_key(|&(&id, member)| {
            let shard = topology.shard_of(id).map(|(shard, _)| shard);
            (shard.is_none(), shard, &member.name)
        });
        let members = members.into_iter().map(|(&id, member)| {
            let shard = topology.shard_of(id).map(|(_, shard)| shard);
            MemberRow {
                name: member.name.clone(),
                id: id.to_string(),
                address: Seed::from(member).to_string(),
                zone: member.zone.clone(),
                role: match shard {
                    Some(shard) if shard.master == id => "master",
                    Some(_) => "replica",
                    None if member.witness => "witness",
                    None => "spare",
                },
                shard: shard.map(|shard| shard.name.clone()),
                in_sync: shard.filter(|shard| shard.master != id).map(|shard| shard.in_sync.contains(&id)),
                lag_bytes: shard.filter(|shard| shard.master != id).and_then(|shard| {
                    let (head, own) = (status(shard.master)?.position, status(id)?.position);
                    (head.epoch == own.epoch).then(|| head.offset.since(own.offset))
                }),
                voter: status(id).map_or(member.raft_role == RaftRole::Voter, |status| status.votes),
                state: state(id),
                vitals: vitals.get(&id).copied(),
            }
        });
        Self {
            cluster_id: topology.cluster.to_string(),
            topology_version: topology.version,
            leader: survey.leader().map(|id| topology.members[&id].name.clone()),
            shards: shards.collect(),
            members: members.collect(),
            resharding: topology.resharding.running().map(|plan| Progress::of(topology, plan)),
            failovers: topology.failovers.clone(),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shards_up = self.shards.iter().filter(|shard| shard.state == State::Up).count();
        let voters = self.members.iter().filter(|member| member.voter);
        let voters_reachable = voters.clone().filter(|voter| voter.state != State::Unreachable).count();
        writeln!(f, "Cluster {}, topology version {}", self.cluster_id, self.topology_version)?;
        write!(f, "Shards up: {shards_up} of {}. ", self.shards.len())?;
        write!(f, "Voters reachable: {voters_reachable} of {}. ", voters.count())?;
        match &self.leader {
            Some(leader) => writeln!(f, "Raft leader: {leader}.\n")?,
            None => writeln!(f, "No Raft leader: running shards serve, but none can start or change.\n")?,
        }

        self.resharding.iter().try_for_each(|progress| writeln!(f, "{progress}"))?;

        let shards = self.shards.iter().map(|shard| {
            [
                shard.name.clone(),
                shard.master.clone(),
                shard.address.clone(),
                format!("{} of {}", shard.in_sync, shard.replicas),
                shard.weight.to_string(),
                format!("{:.1}%", 100.0 * shard.slots as f64 / SLOT_COUNT as f64),
                shard.slots.to_string(),
                shard.arcs.to_string(),
                cell(shard.vitals, |it| it.keys),
                <&str>::from(shard.state).into(),
            ]
        });
        table::write(
            f,
            ["SHARD", "MASTER", "ADDRESS", "IN SYNC", "WEIGHT", "SHARE", "SLOTS", "ARCS", "KEYS", "STATE"],
            shards,
        )?;
        writeln!(f)?;

        let members = self.members.iter().map(|member| {
            let raft = match member.voter {
                true if self.leader.as_ref() == Some(&member.name) => "leader",
                true => "voter",
                false => "learner",
            };
            let zone = member.zone.as_deref().unwrap_or("-");
            let role = match &member.shard {
                Some(shard) if member.in_sync == Some(false) => &format!("replica of {shard}, behind"),
                Some(shard) => &format!("{} of {shard}", member.role),
                None => member.role,
            };
            let lag = cell(member.lag_bytes, |bytes| HumanBytes(bytes as u64));
            let memory = cell(member.vitals, |it| match it.max_memory {
                0 => HumanBytes(it.used_memory).to_string(),
                limit => format!("{} ({}%)", HumanBytes(it.used_memory), it.used_memory * 100 / limit),
            });
            let (rate, clients) =
                (cell(member.vitals, |it| it.ops_per_second), cell(member.vitals, |it| it.clients));
            [
                &member.name,
                &member.address,
                zone,
                role,
                &lag,
                &memory,
                &rate,
                &clients,
                raft,
                member.state.into(),
            ]
            .map(String::from)
        });
        table::write(
            f,
            ["MEMBER", "ADDRESS", "ZONE", "ROLE", "LAG", "MEMORY", "OPS/S", "CLIENTS", "RAFT", "STATE"],
            members,
        )?;
        self.failovers.last().map_or(Ok(()), |latest| {
            let at = SystemTime::UNIX_EPOCH + Duration::from_millis(latest.at_ms);
            writeln!(f, "\n{} ago: {latest}.", HumanDuration(at.elapsed().unwrap_or_default()))
        })
    }
}

fn cell<T, Shown: ToString>(known: Option<T>, show: impl FnOnce(T) -> Shown) -> String {
    known.map_or("-".into(), |known| show(known).to_string())
}
