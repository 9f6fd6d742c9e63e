//! What a load asks of the cluster, which is worked out before anything changes.

use std::collections::BTreeMap;

use levee_common::ring::ShardId;

#[derive(Default)]
pub struct Demand {
    /// About how many bytes each shard is to take.
    pub memory: BTreeMap<ShardId, u64>,
    /// How many databases the keys need.
    pub databases: usize,
}

impl Demand {
    pub(crate) fn add(&mut self, shard: ShardId, bytes: u64) {
        let sum = self.memory.entry(shard).or_default();
        *sum = sum.saturating_add(bytes);
    }
}
