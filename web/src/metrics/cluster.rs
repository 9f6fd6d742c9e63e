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
    page.gauge(
        "raft_is_leader",
        "Whether this member is the Raft leader",
        (status.leader == Some(status.id)).into(),
    );
    page.gauge("raft_is_voter", "Whether this member votes", status.votes.into());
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
        (
            "resharding_slots_moved",
            "Slots that the running plan has moved",
            plan.map_or(0, |plan| plan.slots_moved),
        ),
        (
            "resharding_moved_bytes",
            "The memory of the keys that the running plan has moved",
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
    each("shard_slots", "Slots that the shard owns", &|id, _| topology.ring.slot_count(id));
    each("shard_replicas_wanted", "Replicas that the shard should have", &|_, shard| shard.wanted_replicas);
    each("shard_replicas_in_sync", "Replicas that could take over", &|_, shard| shard.in_sync.len());

    let latest =
        shards.iter().filter_map(|(_, shard)| topology.failovers.iter().rfind(|it| it.shard == shard.name));
    let mut family = page.family(
        "last_failover_timestamp_seconds",
        Gauge,
        "When the shard's latest failover ended, and why",
    );
    for failover in latest.clone() {
        family.add(
            &[("shard", &failover.shard), ("cause", failover.cause.name())],
            failover.at_ms as f64 / 1e3,
        );
    }
    let mut family = page.family(
        "last_failover_outage_seconds",
        Gauge,
        "How long the shard did not serve in its latest failover",
    );
    for (shard, millis) in latest.filter_map(|failover| Some((&failover.shard, failover.outage_ms?))) {
        family.add(&[("shard", shard)], millis as f64 / 1e3);
    }
}
