//! The record of slots on their way between shards, as Raft keeps it, and what an operator can ask for.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};

use crate::history::Epoch;
use crate::ring::{Ring, ShardId};
use crate::slot::Slot;
use crate::slot_set::SlotSet;
use crate::topology::{MemberId, Shard, Topology};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resharding {
    /// The latest to be started, which stays after its end to say how it went.
    pub plan: Option<Plan>,
    /// The moves under way, by the shard that gives. There are none unless the plan is running.
    pub moves: BTreeMap<ShardId, Move>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    /// Counts from 1.
    pub number: u64,
    pub intent: Intent,
    pub state: PlanState,
    pub slots_moved: usize,
    pub bytes_moved: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Intent {
    pub purpose: Purpose,
    /// The ring that it ends with.
    pub goal: Ring,
    /// For all its moves together.
    pub bytes_per_second: Option<NonZeroU64>,
    /// Whether a shard that is at its memory limit makes room by eviction, rather than stop the plan.
    pub may_evict: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    AddShard { id: ShardId, name: String, master: MemberId, replicas: BTreeSet<MemberId> },
    RemoveShard(ShardId),
    SetWeight(ShardId),
    Rebalance,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PlanState {
    Running,
    Finished,
    Cancelled,
    Failed(String),
}

/// The topology's version once a move has begun, which no other move shares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct MoveId(pub u64);

/// Slots that change hands together. It lasts only as long as the epochs of both its shards.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    pub id: MoveId,
    pub source_epoch: Epoch,
    pub target: ShardId,
    pub target_epoch: Epoch,
    pub slots: SlotSet,
    /// The memory that their keys take, by the source's estimate.
    pub bytes: u64,
    /// How often the source has announced the handoff.
    pub handoffs: u32,
}

/// Each is safe to repeat.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    Start { number: u64, intent: Intent },
    Throttle { number: u64, bytes_per_second: Option<NonZeroU64> },
    Cancel { number: u64 },
}

impl Resharding {
    pub fn running(&self) -> Option<&Plan> {
        self.plan.as_ref().filter(|plan| plan.state == PlanState::Running)
    }

    pub fn next_number(&self) -> u64 {
        self.plan.as_ref().map_or(1, |plan| plan.number + 1)
    }

    /// A move that is under way, with its source.
    pub fn find(&self, id: MoveId) -> Option<(ShardId, &Move)> {
        self.moves.iter().map(|(&source, found)| (source, found)).find(|(_, found)| found.id == id)
    }

    pub fn moves_to(&self, target: ShardId) -> impl Iterator<Item = &Move> {
        self.moves.values().filter(move |found| found.target == target)
    }
}

impl Intent {
    /// The slots that have yet to move, each with its source and its target.
    pub fn pending<'a>(&'a self, ring: &'a Ring) -> impl Iterator<Item = (Slot, ShardId, ShardId)> {
        let owners = Slot::all().map(|slot| (slot, ring.owner(slot), self.goal.owner(slot)));
        owners.filter(|(_, source, target)| source != target)
    }
}

impl Topology {
    /// Whether a member can be given to a new shard: a spare, or a replica beyond those that its shard wants.
    pub fn can_spare(&self, member: MemberId) -> bool {
        let is_surplus = |shard: &Shard| {
            let others = shard.in_sync.iter().filter(|&&other| other != member);
            shard.master != member
                && self.members[&shard.master].reachable
                && others.count() >= shard.wanted_replicas
        };
        self.members.get(&member).is_some_and(|member| !member.witness)
            && self.shard_of(member).is_none_or(|(_, shard)| is_surplus(shard))
    }

    /// The slots whose keys a shard keeps: its own, and those that are on their way to it.
    pub fn kept_slots(&self, shard: ShardId) -> SlotSet {
        let mut kept = self.ring.slot_set(shard);
        kept.extend(self.resharding.moves_to(shard).flat_map(|incoming| incoming.slots.iter()));
        kept
    }

    /// Whether slots may move to a shard. Data waits for a replica that is on its way, so as not to be less safe.
    pub fn can_receive(&self, shard: ShardId) -> bool {
        let is_up = |member: &MemberId| self.members[member].reachable;
        self.shards.get(&shard).is_some_and(|shard| {
            is_up(&shard.master) && (!shard.in_sync.is_empty() || !shard.replicas.iter().any(is_up))
        })
    }
}
