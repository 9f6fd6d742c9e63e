//! A cluster for the targets that need one: two shards with a replica each, and a spare.

use std::sync::Arc;

use levee_common::ring::{Ring, ShardId};
use levee_common::topology::{ClusterId, Member, MemberId, RaftRole, Shard, Topology};

pub fn id(number: u8) -> MemberId {
    MemberId([number; 20])
}

pub fn topology() -> Arc<Topology> {
    let member = |number: u8| Member {
        name: format!("n{number}"),
        host: "h".into(),
        port: 7000 + u16::from(number),
        peer_port: 17000 + u16::from(number),
        zone: None,
        raft_role: RaftRole::Voter,
        witness: false,
        reachable: true,
    };
    let shard = |number: u8| Shard::new(format!("s{number}"), 1, id(number), [id(number + 2)].into());
    Arc::new(Topology::new(
        ClusterId([1; 16]),
        [1, 2, 3, 4, 5].map(|number| (id(number), member(number))).into(),
        [1, 2].map(|number| (ShardId(number.into()), shard(number))).into(),
        Ring::new(&[(ShardId(1), 1), (ShardId(2), 1)], 2).unwrap(),
    ))
}
