//! The series that come from the topology, as this process knows it.

use levee_common::peer::MemberStatus;
use levee_common::ring::ShardId;
use levee_common::topology::{Shard, Topology};

use crate::Exposition;
use crate::Kind::Gauge;

/// It speaks for its own shard only, or a cluster's series would grow with the square of its size.
pub fn member(status: &MemberStatus, page: &mut Exposition) {
    page.gauge(
        "raft_has_leader",
        "Whether this member has heard from a leader lately",
        status.leader.is_some().into(),
    );
    page.gauge("raft_is_leader", "Whether it is the leader", (status.leader == Some(status.id)).into());
    page.gauge("raft_is_voter", "Whether it votes", status.votes.into());
    page.gauge("serving", "Whether it is a master that answers for its slots", status.is_serving.into());
    let Some(topology) = &status.topology else { return };
    let shard = topology.shard_of(status.id);
    let role = match shard {
        Some((_, shard)) if shard.master == status.id => "master",
        Some(_) => "replica",
        None if topology.members.get(&status.id).is_some_and(|member| member.witness) => "witness",
        None => "spare",
    };
    let mut family = page.family("role", Gauge, "1 for this member's role, and 0 for the others");
    for each in ["master", "replica", "spare", "witness"] {
        family.add(&[("role", each)], (each == role).into());
    }
    whole(topology, page);
    shards(shard.as_slice(), topology, page);
}

pub fn router(topology: &Topology, page: &mut Exposition) {
    whole(topology, page);
    shards(&Vec::from_iter(topology.shards.iter().map(|(id, shard)| (*id, shard))), topology, page);
}

fn whole(topology: &Topology, page: &mut Exposition) {
    let unreachable = topology.members.values().filter(|member| !member.reachable).count();
    let (resharding, plan) = (&topology.resharding, topology.resharding.running());
    let slots_left = plan.map_or(0, |plan| plan.intent.pending(&topology.ring).count());
    for (name, help, value) in [
        ("topology_version", "Rises with each change to the cluster", topology.version as usize),
        ("shards", "Shards", topology.shards.len()),
        ("members", "Members", topology.members.len()),
        ("unreachable_members", "Members that do not answer the Raft leader", unreachable),
        ("resharding_moves", "Moves under way", resharding.moves.len()),
        ("resharding_slots_left", "Slots that the running plan has yet to move", slots_left),
        ("resharding_slots_moved", "Slots that it has moved", plan.map_or(0, |plan| plan.slots_moved)),
        (
            "resharding_moved_bytes",
            "The memory of their keys",
            plan.map_or(0, |plan| plan.bytes_moved as usize),
        ),
    ] {
        page.gauge(name, help, value as f64);
    }
}

fn shards(shards: &[(ShardId, &Shard)], topology: &Topology, page: &mut Exposition) {
    let mut each = |name, help, value: &dyn Fn(ShardId, &Shard) -> usize| {
        let mut family = page.family(name, Gauge, help);
        shards.iter().for_each(|&(id, shard)| family.add(&[("shard", &shard.name)], value(id, shard) as f64));
    };
    each("shard_epoch", "Changes with each new master", &|_, shard| shard.epoch.0 as usize);
    each("shard_slots", "Slots that it owns", &|id, _| topology.ring.slot_count(id));
    each("shard_replicas_wanted", "Replicas that it should have", &|_, shard| shard.wanted_replicas);
    each("shard_replicas_in_sync", "Replicas that could take over", &|_, shard| shard.in_sync.len());
}
