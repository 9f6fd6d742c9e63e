//! Whatever decodes as a peer's message survives being sent on, and a topology that passes can be routed by.

#![no_main]

use std::fmt::Debug;
use std::sync::{Arc, LazyLock};

use levee_common::peer::{Greeting, Hello, Rejection, Request, Response};
use levee_common::ring::{Ring, ShardId};
use levee_common::topology::{ClusterId, Member, MemberId, RaftRole, Shard, Topology};
use libfuzzer_sys::fuzz_target;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Random bytes never cover the ring, so each input is also used as damage to this.
static SOUND_TOPOLOGY: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let member = |number: u8| Member {
        name: format!("node-{number}"),
        host: "127.0.0.1".into(),
        port: 7000 + u16::from(number),
        peer_port: 17000 + u16::from(number),
        zone: None,
        raft_role: RaftRole::Voter,
        witness: false,
        reachable: true,
    };
    let shard = |number: u8| Shard::new(format!("shard-{number}"), 1, MemberId([number; 20]), [].into());
    let topology = Topology {
        cluster: ClusterId([1; 16]),
        version: 1,
        members: [1, 2].map(|number| (MemberId([number; 20]), member(number))).into(),
        shards: [1, 2].map(|number| (ShardId(number.into()), shard(number))).into(),
        policy: Default::default(),
        resharding: Default::default(),
        ring: Ring::new(&[(ShardId(1), 1), (ShardId(2), 1)], 2).unwrap(),
    };
    postcard::to_stdvec(&Response::Topology(Arc::new(topology))).unwrap()
});

fuzz_target!(|frame: &[u8]| {
    decode::<Hello>(frame);
    decode::<Result<Greeting, Rejection>>(frame);
    decode::<Request>(frame);
    decode::<Response>(frame);

    let mut damaged = SOUND_TOPOLOGY.clone();
    for &[position, byte] in frame.as_chunks().0 {
        damaged[usize::from(position) % SOUND_TOPOLOGY.len()] = byte;
    }
    if let Some(Response::Topology(topology)) = decode(&damaged)
        && topology.is_consistent()
    {
        for slot in topology.ring.arcs().iter().flat_map(|arc| [arc.first, arc.last]) {
            assert!(topology.shard_of(topology.master_of(slot).0).is_some());
        }
    }
});

fn decode<T: DeserializeOwned + Serialize + PartialEq + Debug>(frame: &[u8]) -> Option<T> {
    let message = postcard::from_bytes(frame).ok()?;
    assert_eq!(postcard::from_bytes(&postcard::to_stdvec(&message).unwrap()).as_ref(), Ok(&message));
    Some(message)
}
