//! A cluster's topology, for engines that are tested without their nodes.

use std::sync::Arc;

use levee_common::ring::{Ring, ShardId};
use levee_common::topology::{ClusterId, Member, MemberId, RaftRole, Shard, Topology};

pub fn master_of(shard: ShardId) -> MemberId {
    MemberId([shard.0 as u8; 20])
}

/// Each shard's master has the shard's number for a port.
pub fn topology(shards: u16) -> Arc<Topology> {
    let ids = Vec::from_iter((0..shards).map(ShardId));
    let member = |id: ShardId| Member {
        name: format!("node-{}", id.0),
        host: "127.0.0.1".into(),
        port: id.0,
        peer_port: 0,
        zone: None,
        raft_role: RaftRole::Voter,
        witness: false,
        reachable: true,
    };
    let shard = |id: ShardId| Shard::new(format!("shard-{}", id.0), 1, master_of(id), [].into());
    Arc::new(Topology::new(
        ClusterId([1; 16]),
        ids.iter().map(|&id| (master_of(id), member(id))).collect(),
        ids.iter().map(|&id| (id, shard(id))).collect(),
        Ring::new(&Vec::from_iter(ids.iter().map(|&id| (id, 1))), 16).unwrap(),
    ))
}
