//! The changes that a plan and its moves make to the topology.

use std::collections::BTreeSet;

use levee_common::history::Epoch;
use levee_common::resharding::{Intent, Move, MoveId, Order, Plan, PlanState, Purpose};
use levee_common::ring::{Ring, ShardId};
use levee_common::slot_set::SlotSet;
use levee_common::topology::{MemberId, Shard, Topology};
use serde::{Deserialize, Serialize};

use super::Refusal;
use super::members::{MAX_TEXT_LEN, is_word};

/// A move's source proposes these, and the Raft leader what a source cannot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    Begin {
        source: ShardId,
        epoch: Epoch,
        target: ShardId,
        slots: Box<SlotSet>,
        bytes: u64,
    },
    /// Proves that Raft has a quorum, just before slots come to wait for it.
    Announce {
        id: MoveId,
        handoffs: u32,
    },
    /// Changes the slots' owner.
    Commit(MoveId),
    Abort(MoveId),
    /// Ends the plan too, as trying again would end the same way.
    Fail(MoveId, String),
    /// Ends a plan whose slots have all moved.
    Finish,
}

pub(super) fn obey(topology: &mut Topology, order: Order) -> Result<(), Refusal> {
    let latest = topology.resharding.plan.as_ref();
    match order {
        Order::Start { number, ref intent }
            if latest.is_some_and(|plan| (plan.number, &plan.intent.goal) == (number, &intent.goal)) => {}
        Order::Start { .. } if topology.resharding.running().is_some() => return Err(Refusal::Resharding),
        Order::Start { number, intent } if number == topology.resharding.next_number() => {
            prepare(topology, &intent)?;
            let (state, slots_moved, bytes_moved) = (PlanState::Running, 0, 0);
            topology.resharding.plan = Some(Plan { number, intent, state, slots_moved, bytes_moved });
        }
        Order::Throttle { number, bytes_per_second } if latest.is_some_and(|plan| plan.number == number) => {
            running(topology)?.intent.bytes_per_second = bytes_per_second;
        }
        Order::Cancel { number } if latest.is_some_and(|plan| plan.number == number) => {
            stop(topology, PlanState::Cancelled);
        }
        _ => return Err(Refusal::Superseded),
    }
    Ok(())
}

/// Weights change at the start, so that a shard is on the ring before it has slots, and until it has none.
fn prepare(topology: &mut Topology, intent: &Intent) -> Result<(), Refusal> {
    let Intent { purpose, goal, .. } = intent;
    if let Purpose::AddShard { id, .. } | Purpose::SetWeight(id) = *purpose {
        let weight = goal.weight(id).ok_or(Refusal::Unfit)?;
        let weights = topology.ring.shards().chain([(id, weight)]);
        topology.ring = topology.ring.with_weights(weights).map_err(|_| Refusal::Unfit)?;
        if let Purpose::AddShard { name, master, replicas, .. } = purpose {
            add_shard(topology, id, Shard::new(name.clone(), weight, *master, replicas.clone()))?;
        }
        let shard = topology.shards.get_mut(&id).ok_or(Refusal::Superseded)?;
        (shard.weight, shard.version) = (weight, shard.version + 1);
    }
    fits(&topology.ring, intent).then_some(()).ok_or(Refusal::Superseded)
}

fn add_shard(topology: &mut Topology, id: ShardId, shard: Shard) -> Result<(), Refusal> {
    if !is_word(&shard.name) {
        return Err(Refusal::BadText);
    }
    let is_taken = topology.shards.iter().any(|(&other, known)| other == id || known.name == shard.name);
    if is_taken || shard.replicas.contains(&shard.master) {
        return Err(Refusal::Unfit);
    }
    shard.copies().try_for_each(|member| enlist(topology, member))?;
    // It starts as a shard does that comes back empty. An earlier one with this id had only lower versions.
    let (version, in_sync) = (topology.version + 1, BTreeSet::new());
    let (epoch, emptied_in) = (Epoch(version), Epoch(version));
    topology.shards.insert(id, Shard { epoch, emptied_in, version, in_sync, ..shard });
    Ok(())
}

fn enlist(topology: &mut Topology, member: MemberId) -> Result<(), Refusal> {
    if !topology.can_spare(member) {
        return Err(Refusal::Superseded);
    }
    for shard in topology.shards.values_mut().filter(|shard| shard.replicas.contains(&member)) {
        shard.replicas.remove(&member);
        shard.in_sync.remove(&member);
        shard.version += 1;
    }
    Ok(())
}

/// Whether the ring has the shards and weights that the goal was worked out for.
fn fits(ring: &Ring, intent: &Intent) -> bool {
    ring.shards().filter(|&(id, _)| intent.purpose != Purpose::RemoveShard(id)).eq(intent.goal.shards())
}

fn running(topology: &mut Topology) -> Result<&mut Plan, Refusal> {
    let plan = topology.resharding.plan.as_mut();
    plan.filter(|plan| plan.state == PlanState::Running).ok_or(Refusal::Superseded)
}

/// What has moved stays where it is. A new shard that has got nothing goes again.
fn stop(topology: &mut Topology, state: PlanState) {
    let Ok(plan) = running(topology) else { return };
    plan.state = state;
    if let Purpose::AddShard { id, .. } = plan.intent.purpose {
        remove_if_empty(topology, id);
    }
    topology.resharding.moves.clear();
}

fn remove_if_empty(topology: &mut Topology, shard: ShardId) {
    if let Ok(ring) = topology.ring.with_weights(topology.ring.shards().filter(|&(id, _)| id != shard)) {
        topology.ring = ring;
        topology.shards.remove(&shard);
    }
}

/// Follows every change. This is what makes a handoff conditional on both shards' epochs.
pub(super) fn drop_outdated(topology: &mut Topology) {
    if topology.resharding.running().is_some_and(|plan| !fits(&topology.ring, &plan.intent)) {
        stop(topology, PlanState::Failed("a shard was lost or came back meanwhile".into()));
    }
    let Topology { resharding, shards, ring, .. } = topology;
    let is_in = |shard, epoch| shards.get(&shard).is_some_and(|shard: &Shard| shard.epoch == epoch);
    resharding.moves.retain(|&source, under_way| {
        is_in(source, under_way.source_epoch)
            && is_in(under_way.target, under_way.target_epoch)
            && under_way.slots.without(&ring.slot_set(source)).is_empty()
    });
}

impl Step {
    pub(super) fn apply(self, topology: &mut Topology) -> Result<(), Refusal> {
        let Intent { goal, purpose, .. } = running(topology)?.intent.clone();
        let take = |topology: &mut Topology, id| {
            let source = topology.resharding.find(id).map(|(source, _)| source);
            source.and_then(|source| topology.resharding.moves.remove(&source)).ok_or(Refusal::Superseded)
        };
        match self {
            Self::Begin { source, epoch, target, slots, bytes } => {
                let is_due = |slot| (topology.ring.owner(slot), goal.owner(slot)) == (source, target);
                if source == target || slots.is_empty() || !slots.iter().all(is_due) {
                    return Err(Refusal::Unfit);
                }
                let is_current = topology.shards[&source].epoch == epoch;
                if !is_current || !crate::reshard::may_begin(topology, source, target) {
                    return Err(Refusal::Superseded);
                }
                let (id, target_epoch) = (MoveId(topology.version + 1), topology.shards[&target].epoch);
                let begun =
                    Move { id, source_epoch: epoch, target, target_epoch, slots: *slots, bytes, handoffs: 0 };
                topology.resharding.moves.insert(source, begun);
            }
            Self::Announce { id, handoffs } => {
                let found = topology.resharding.moves.values_mut().find(|found| found.id == id);
                let found = found.ok_or(Refusal::Superseded)?;
                found.handoffs = found.handoffs.max(handoffs);
            }
            Self::Commit(id) => {
                let Move { slots, target, bytes, .. } = take(topology, id)?;
                topology.ring = topology.ring.with_owner(slots.iter(), target).map_err(|_| Refusal::Unfit)?;
                let plan = running(topology)?;
                plan.slots_moved += slots.len();
                plan.bytes_moved = plan.bytes_moved.saturating_add(bytes);
            }
            Self::Abort(id) => _ = take(topology, id)?,
            Self::Fail(id, reason) => {
                take(topology, id)?;
                stop(topology, PlanState::Failed(reason.chars().take(MAX_TEXT_LEN).collect()));
            }
            Self::Finish if topology.ring.arcs() == goal.arcs() => {
                if let Purpose::RemoveShard(id) = purpose {
                    remove_if_empty(topology, id);
                }
                stop(topology, PlanState::Finished);
            }
            Self::Finish => return Err(Refusal::Unfit),
        }
        Ok(())
    }
}
