//! Raft, as one [`Metadata`] behind delays, and its leader's chores.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use levee_common::ring::{Ring, ShardId};
use levee_common::topology::{ClusterId, Durability, Member, MemberId, Policy, RaftRole, Shard, Topology};
use levee_membership::healing;
use levee_membership::metadata::{Change, Command, Metadata};
use levee_membership::shard::Assignment;

use crate::control::ControlInput;
use crate::environment::{
    Address, BYSTANDERS, CROWD, Environment, Happening, HostId, MS, Micros, Plant, RAFT,
};
use crate::environment::{host_of, member_id};
use crate::world::World;

pub const SUBJECT: ShardId = ShardId(1);
pub const BYSTANDER: ShardId = ShardId(2);
const UNREACHABLE_AFTER: Micros = 1500 * MS;

pub struct Raft {
    metadata: Metadata,
    heard_at: BTreeMap<MemberId, Micros>,
}

fn member(host: HostId) -> Member {
    let name = format!("h{host}");
    let raft_role =
        if host < 3 || (CROWD..CROWD + 5).contains(&host) { RaftRole::Voter } else { RaftRole::Learner };
    Member {
        host: name.clone(),
        name,
        port: 1,
        peer_port: 2,
        zone: None,
        raft_role,
        witness: false,
        reachable: true,
    }
}

impl Raft {
    /// Host 0 is the subject's master, and its replicas come next.
    pub fn found(hosts: &[HostId], replicas: usize, durability: Durability) -> Self {
        static RINGS: LazyLock<[Ring; 2]> = LazyLock::new(|| {
            [1, 2].map(|count| Ring::new(&[(SUBJECT, 1), (BYSTANDER, 1)][..count], 16).unwrap())
        });
        let id = |host: HostId| member_id(host, 0);
        let mut shards = BTreeMap::from([(
            SUBJECT,
            Shard::new("subject".into(), 1, id(0), (1..=replicas).map(id).collect()),
        )]);
        if hosts.contains(&BYSTANDERS[0]) {
            let [master, replica] = BYSTANDERS.map(id);
            shards.insert(BYSTANDER, Shard::new("bystander".into(), 1, master, [replica].into()));
        }
        let ring = RINGS[shards.len() - 1].clone();
        Self::with_shards(hosts, shards, ring, durability)
    }

    pub fn with_shards(
        hosts: &[HostId],
        shards: BTreeMap<ShardId, Shard>,
        ring: Ring,
        durability: Durability,
    ) -> Self {
        let members = hosts.iter().map(|&host| (member_id(host, 0), member(host))).collect();
        let policy = Policy { durability, redistribute_after: None };
        let topology = Topology { policy, ..Topology::new(ClusterId([0; 16]), members, shards, ring) };
        let mut metadata = Metadata::default();
        metadata.apply(Command::Found(Arc::new(topology))).unwrap();
        Self { metadata, heard_at: BTreeMap::new() }
    }

    pub fn topology(&self) -> &Arc<Topology> {
        self.metadata.topology().unwrap()
    }
}

pub fn propose(host: HostId, command: Command, env: &mut Environment) {
    let is_lost = env.now < env.slow_raft_until && env.one_in(3);
    if env.now >= env.cut_until[host][RAFT] && !is_lost {
        let time = env.now + env.raft_delay();
        env.at(time, Happening::Commit(command));
    }
}

impl World {
    pub fn commit(&mut self, mut command: Command) {
        let Self { env, raft, .. } = self;
        if env.now < env.no_quorum_until {
            if env.one_in(4) {
                let time = env.no_quorum_until + env.raft_delay();
                env.at(time, Happening::Commit(command));
            }
            return;
        }
        let before = raft.topology().version;
        if let Command::Shard { id, version, change: Change::Promote { master, .. } } = &mut command
            && let shard = &raft.topology().shards[&*id]
            && env.plant == Some(Plant::PromotesOutsider)
            && !shard.is_candidate(*master)
        {
            let change = Change::SetInSync(&shard.in_sync | &[*master].into());
            *version +=
                u64::from(raft.metadata.apply(Command::Shard { id: *id, version: *version, change }).is_ok());
        }
        let listed = |raft: &Raft| {
            self.hosts.values().filter(|it| raft.topology().members.contains_key(&it.id)).count()
        };
        let (listed_before, outcome) = (listed(raft), raft.metadata.apply(command.clone()));
        assert!(listed(raft) >= listed_before, "{command} has displaced a disk that is in use");
        trace!(env, "RAFT {command}: {outcome:?}, topology {}", raft.topology().version);
        if raft.topology().version != before {
            for host in self.hosts.values() {
                let time = env.now + env.raft_delay();
                env.at(time, Happening::Learn(host.address, raft.topology().clone()));
            }
        }
    }

    /// A process that has just started asks for the current topology, and to be admitted if its disk is new.
    pub fn confirm(&mut self, address: Address) {
        let Self { env, raft, hosts, .. } = self;
        let host = &hosts[&address.host];
        if host.address != address || host.process.is_none() {
            return;
        }
        if env.reaches_raft(address.host) && env.now >= env.no_quorum_until {
            if raft.topology().members.contains_key(&host.id) {
                let time = env.now + env.raft_delay();
                return env.at(time, Happening::Learn(address, raft.topology().clone()));
            }
            let member = member(address.host);
            let namesake = raft.topology().member_named(&member.name).map(|(old, _)| old);
            propose(address.host, Command::Admit { id: host.id, member, namesake }, env);
        }
        env.after(50 * MS..=150 * MS, Happening::Confirm(address));
    }

    pub fn learn(&mut self, address: Address, topology: Arc<Topology>) {
        let id = self.hosts[&address.host].id;
        let heals_at = self.env.cut_until[RAFT][address.host];
        if self.env.now < heals_at {
            let time = heals_at + self.env.raft_delay();
            self.env.at(time, Happening::Learn(address, topology));
        } else if topology.members.contains_key(&id) {
            let (version, assignment) = (topology.version, Assignment::of(id, &topology));
            self.tell_control(address, ControlInput::Topology { version, assignment });
        }
    }

    pub fn do_chores(&mut self) {
        let Self { env, raft, hosts, .. } = self;
        env.after(100 * MS..=300 * MS, Happening::Chores);
        let topology = raft.topology().clone();
        for &id in topology.members.keys() {
            let host = &hosts[&host_of(id)];
            let is_awake =
                host.process.as_ref().is_some_and(|process| process.control_inbox.blocked_until <= env.now);
            let heard_at = raft.heard_at.entry(id).or_insert(env.now);
            if host.id == id && is_awake && env.reaches_raft(host_of(id)) {
                *heard_at = env.now;
            }
        }
        let absence = |id: MemberId| {
            Duration::from_micros((env.now - raft.heard_at[&id]).saturating_sub(UNREACHABLE_AFTER))
        };
        let wrong =
            topology.members.iter().filter(|&(&id, member)| member.reachable != absence(id).is_zero());
        let corrections = BTreeMap::from_iter(wrong.map(|(&id, member)| (id, !member.reachable)));
        let command = match corrections.is_empty() {
            true => healing::next_step(&topology, absence),
            false => Some(Command::SetReachable(corrections)),
        };
        command.into_iter().for_each(|command| propose(RAFT, command, env));
    }

    /// The subject's candidates, and what each proposal that is under way would make them.
    pub fn possible_candidates(&self) -> Vec<BTreeSet<MemberId>> {
        let shard = self.shard();
        let proposed = self.env.agenda.values().filter_map(|happening| match happening {
            Happening::Commit(Command::Shard { id: SUBJECT, version, change })
                if *version == shard.version =>
            {
                match change {
                    Change::Promote { master, in_sync } => Some(in_sync | &[*master].into()),
                    Change::SetInSync(in_sync) => Some(in_sync | &[shard.master].into()),
                    _ => None,
                }
            }
            _ => None,
        });
        proposed.chain([shard.candidates().collect()]).collect()
    }
}
