//! What the members agree on through Raft: who they are, their shards, the ring, and the users.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::acl::Users;
use crate::failover::Failover;
use crate::history::Epoch;
use crate::resharding::Resharding;
use crate::ring::{Ring, ShardId};
use crate::settings::Settings;
use crate::slot::Slot;

/// Drawn at random when a cluster forms, so that two clusters never mistake each other's members.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ClusterId(pub [u8; 16]);

/// Drawn at random when a data folder is created, and kept in it.
///
/// It is therefore also the disk's id: a member that has lost its folder cannot claim its old votes or data.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MemberId(pub [u8; 20]);

macro_rules! display_as_hex {
    ($($id:ty),*) => {$(
        impl fmt::Display for $id {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&hex::encode(self.0))
            }
        }

        impl fmt::Debug for $id {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    )*};
}

display_as_hex!(ClusterId, MemberId);

/// A member's part in Raft, which is independent of the data it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RaftRole {
    Voter,
    Learner,
}

/// One `levee node` process of a cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    pub host: String,
    /// Where clients connect.
    pub port: u16,
    /// Where members, routers and the CLI connect.
    pub peer_port: u16,
    pub zone: Option<String>,
    pub raft_role: RaftRole,
    /// A witness only votes: it is never given data.
    pub witness: bool,
    /// Whether the member answers the Raft leader. No failover rests on this: it lags, and freezes without a quorum.
    pub reachable: bool,
}

/// A part of the keyspace, and the members that hold it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    pub name: String,
    pub weight: u32,
    /// That of the latest master to be elected. Until the first election there is none, and nothing is served.
    pub epoch: Epoch,
    /// Rises with each change to this record.
    pub version: u64,
    pub master: MemberId,
    /// Every copy but the master's.
    pub replicas: BTreeSet<MemberId>,
    /// Those of `replicas` that the master waits for, and that may therefore take its place.
    pub in_sync: BTreeSet<MemberId>,
    /// How many replicas it was set up with.
    pub wanted_replicas: usize,
    /// The epoch in which it last came back without its data. Whatever was written before that is void.
    pub emptied_in: Epoch,
}

impl Shard {
    /// A shard that holds nothing yet, so that all its replicas are in sync.
    pub fn new(name: String, weight: u32, master: MemberId, replicas: BTreeSet<MemberId>) -> Self {
        let (epoch, wanted_replicas, in_sync) = (Epoch::NONE, replicas.len(), replicas.clone());
        Self {
            name,
            weight,
            epoch,
            version: 1,
            master,
            replicas,
            in_sync,
            wanted_replicas,
            emptied_in: epoch,
        }
    }

    /// Whether an operator has written off its data, and no master has been elected since.
    pub fn is_given_up(&self) -> bool {
        self.emptied_in > self.epoch
    }

    pub fn copies(&self) -> impl Iterator<Item = MemberId> {
        [self.master].into_iter().chain(self.replicas.iter().copied())
    }

    /// The copies that were given every acknowledged write.
    pub fn candidates(&self) -> impl Iterator<Item = MemberId> {
        [self.master].into_iter().chain(self.in_sync.iter().copied())
    }

    pub fn is_candidate(&self, member: MemberId) -> bool {
        self.master == member || self.in_sync.contains(&member)
    }
}

/// What a reply waits for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Durability {
    /// Every in-sync replica.
    #[default]
    Sync,
    Async,
}

/// The promises that a cluster was set up to keep.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    pub durability: Durability,
    /// How long a shard with no copy left keeps its slots. `None` is for ever.
    pub redistribute_after: Option<Duration>,
}

/// One version of the cluster's metadata.
///
/// Every shard on the ring is in `shards`, and every member that a shard names is in `members`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topology {
    pub cluster: ClusterId,
    /// Rises with each change, and means the same on every member.
    pub version: u64,
    pub members: BTreeMap<MemberId, Member>,
    pub shards: BTreeMap<ShardId, Shard>,
    pub ring: Ring,
    pub settings: Settings,
    pub policy: Policy,
    pub resharding: Resharding,
    /// The latest few, oldest first.
    pub failovers: Vec<Failover>,
    pub users: Users,
    /// How far the [era of fencing tokens](Self::token_era) is ahead of the version.
    pub token_lead: u64,
}

impl Topology {
    /// That of a topology that nothing has changed yet.
    pub const FIRST_VERSION: u64 = 1;

    /// The first version, with the default settings, policy and users.
    pub fn new(
        cluster: ClusterId,
        members: BTreeMap<MemberId, Member>,
        shards: BTreeMap<ShardId, Shard>,
        ring: Ring,
    ) -> Self {
        Self {
            cluster,
            version: Self::FIRST_VERSION,
            members,
            shards,
            ring,
            settings: Settings::default(),
            policy: Policy::default(),
            resharding: Resharding::default(),
            failovers: Vec::new(),
            users: Users::default(),
            token_lead: 0,
        }
    }

    /// The member that serves a slot.
    pub fn master_of(&self, slot: Slot) -> (MemberId, &Member) {
        let master = self.shards[&self.ring.owner(slot)].master;
        (master, &self.members[&master])
    }

    /// The shard that a member holds a copy of; spares and witnesses have none.
    pub fn shard_of(&self, member: MemberId) -> Option<(ShardId, &Shard)> {
        let mut shards = self.shards.iter().map(|(id, shard)| (*id, shard));
        shards.find(|(_, shard)| shard.master == member || shard.replicas.contains(&member))
    }

    pub fn member_named(&self, name: &str) -> Option<(MemberId, &Member)> {
        self.members.iter().map(|(id, member)| (*id, member)).find(|(_, member)| member.name == name)
    }

    pub fn voters(&self) -> impl Iterator<Item = MemberId> {
        self.members.iter().filter(|(_, member)| member.raft_role == RaftRole::Voter).map(|(id, _)| *id)
    }

    /// The upper half of the lowest fencing token that may be given. It rises with each change.
    pub fn token_era(&self) -> u64 {
        self.version.saturating_add(self.token_lead)
    }

    /// Whether every shard has elected its first master.
    pub fn has_formed(&self) -> bool {
        self.shards.values().all(|shard| shard.epoch != Epoch::NONE)
    }

    /// Whether every reference resolves. Check this on a topology that arrives from another process.
    pub fn is_consistent(&self) -> bool {
        let shard_resolves = |shard: &Shard| {
            self.members.contains_key(&shard.master)
                && shard.replicas.iter().all(|replica| self.members.contains_key(replica))
                && shard.in_sync.is_subset(&shard.replicas)
        };
        self.shards.values().all(shard_resolves)
            && self.users.is_consistent()
            && self.ring.shards().all(|(shard, _)| self.shards.contains_key(&shard))
            && self.resharding.moves.iter().all(|(source, under_way)| {
                self.shards.contains_key(source) && self.shards.contains_key(&under_way.target)
            })
    }
}
