//! Growing and shrinking a cluster of real processes, under load and through faults.

mod clients;
mod crowd;
mod faults;
mod growth;
mod plans;

use std::sync::Arc;

use levee_common::resharding::PlanState;
use levee_common::ring::{Ring, ShardId, TOLERANCE};
use levee_common::slot::{SLOT_COUNT, Slot};
use levee_common::topology::Topology;

use crate::failover::site::{PAIR, Plan, Site};
use crate::support::{Connection, wait_until};

/// Two shards without replicas, and a witness.
const TWO: Plan = Plan { shards: 2, replicas: 0, ..PAIR };

/// Hash tags of slots that have these owners on the two rings.
fn tags(
    before: &Ring,
    after: &Ring,
    is_wanted: impl Fn(ShardId, ShardId) -> bool,
) -> impl Iterator<Item = String> {
    (0..).map(|number| format!("{{{number}}}")).filter(move |tag| {
        let slot = Slot::of_key(tag.as_bytes());
        is_wanted(before.owner(slot), after.owner(slot))
    })
}

fn connect_to_owner(site: &Site, slot: Slot) -> Connection {
    site.connect(site.node_of(site.topology().master_of(slot).0))
}

#[track_caller]
fn wait_for_end(site: &Site) -> (Arc<Topology>, PlanState) {
    let topology =
        site.topology_where("the plan's end", |topology, _| topology.resharding.running().is_none());
    let state = topology.resharding.plan.as_ref().unwrap().state.clone();
    (topology, state)
}

#[track_caller]
fn assert_balanced(ring: &Ring) {
    let total: u32 = ring.shards().map(|(_, weight)| weight).sum();
    for (shard, weight) in ring.shards() {
        let share = SLOT_COUNT as f64 * f64::from(weight) / f64::from(total);
        assert!((ring.slot_count(shard) as f64 / share - 1.0).abs() <= TOLERANCE, "{ring:?}");
    }
}

/// Waits until no member stores a key that is not its shard's.
#[track_caller]
fn wait_until_tidy(site: &Site) {
    for node in 0..site.file.members.len() {
        let mut connection = site.connect(node);
        wait_until("keys of other shards to go", || connection.field("INFO cluster", "foreign_keys") == "0");
    }
}
