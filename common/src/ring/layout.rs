//! The first ring: several laps of the shards, each lap in a different order.

use super::ShardId;
use crate::slot::SLOT_COUNT;

/// Shorter arcs would only lengthen the list, and a heavy shard would need dozens of them when light ones leave.
const SHORTEST_ARC: usize = 10;

/// The owner of each slot, given how many slots each shard gets.
///
/// The order changes from lap to lap so that a shard has many different neighbours: when it leaves, they take
/// its arcs without adding any.
pub fn lay_out(counts: &[(ShardId, usize)], virtual_nodes: usize) -> Vec<ShardId> {
    let laps = counts.iter().map(|(_, count)| count / SHORTEST_ARC).fold(virtual_nodes, usize::min);
    let mut owners = Vec::with_capacity(SLOT_COUNT);
    let mut order = counts.to_vec();
    for lap in 0..laps {
        order.sort_by_cached_key(|&(shard, _)| scramble((lap as u64) << 16 | u64::from(shard.0)));
        if owners.last() == order.first().map(|(shard, _)| shard) {
            order.rotate_left(1);
        }
        for &(shard, count) in &order {
            let length = count * (lap + 1) / laps - count * lap / laps;
            owners.resize(owners.len() + length, shard);
        }
    }
    owners
}

/// Spelled out, as a library's hash or generator may change between versions, and with it the ring.
fn scramble(seed: u64) -> u64 {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    (0..3).fold(seed + 1, |bits, _| (bits ^ bits >> 29).wrapping_mul(GOLDEN_RATIO))
}
