//! How slots change hands without a write being lost, or two shards serving them at once.
//!
//! The source's master has a [`Courier`], which takes each move from its beginning to its handoff. The target's
//! master keeps [`Receipts`]. Four facts carry the promises:
//!
//! 1. A source proposes the handoff only while it holds the slots, and the target has confirmed a mark sent since.
//! 2. It holds them until the topology shows the move to be over, as a proposal may commit however late.
//! 3. A target confirms a mark only once its in-sync replicas have all that came before.
//! 4. A move ends with the epoch of either shard. So a new master knows its outcome, and drops what is not its own.

mod courier;
mod receipts;
mod throttle;

use levee_common::resharding::{Plan, Purpose};
use levee_common::ring::ShardId;
use levee_common::slot_set::SlotSet;
use levee_common::topology::Topology;

pub use self::courier::{Courier, Link, Progress};
pub use self::receipts::{Mark, MarkKind, Receipts};
pub use self::throttle::Throttle;
use crate::metadata::{Command, Step};

/// A shard gives to one other at a time. Its first slots bring it the scripts, so they come from one source.
pub(crate) fn may_begin(topology: &Topology, source: ShardId, target: ShardId) -> bool {
    let Topology { resharding, ring, .. } = topology;
    !resharding.moves.contains_key(&source)
        && topology.can_receive(target)
        && (ring.arcs_of(target).next().is_some() || resharding.moves_to(target).next().is_none())
}

/// Where a shard should send slots next, and all that it owes there.
pub fn next_debt(topology: &Topology, source: ShardId) -> Option<(ShardId, SlotSet)> {
    let (goal, own) = (&topology.resharding.running()?.intent.goal, topology.ring.slot_set(source));
    let targets = goal.shards().map(|(target, _)| target);
    targets
        .filter(|&target| target != source && may_begin(topology, source, target))
        .map(|target| (target, own.without(&goal.slot_set(target).complement())))
        .find(|(_, owed)| !owed.is_empty())
}

/// Whether a shard's master should end the plan. A shard that goes chooses its own moment, between two replies.
pub fn may_finish(topology: &Topology, shard: ShardId) -> bool {
    topology.resharding.running().is_some_and(|Plan { intent, .. }| {
        topology.ring.arcs() == intent.goal.arcs()
            && !matches!(intent.purpose, Purpose::RemoveShard(leaving) if leaving != shard)
    })
}

/// What the Raft leader does on behalf of masters that are down.
pub(crate) fn chore(topology: &Topology) -> Option<Command> {
    let is_down = |shard: &ShardId| !topology.members[&topology.shards[shard].master].reachable;
    let stuck = topology.resharding.moves.iter().find(|(source, it)| is_down(source) || is_down(&it.target));
    let is_over = || topology.shards.keys().any(|shard| is_down(shard) && may_finish(topology, *shard));
    stuck.map(|(_, it)| Step::Abort(it.id)).or_else(|| is_over().then_some(Step::Finish)).map(Command::Move)
}
