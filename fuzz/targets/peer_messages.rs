//! Whatever decodes as a peer's message survives being sent on, and a topology that passes can be routed by.

#![no_main]

mod sample;

use std::fmt::Debug;
use std::sync::LazyLock;

use levee_common::peer::{Greeting, Hello, Rejection, Request, Response};
use levee_membership::reencode_request;
use levee_membership::shard::Beacon;
use libfuzzer_sys::fuzz_target;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Random bytes never cover the ring, so each input is also used as damage to this.
static SOUND_TOPOLOGY: LazyLock<Vec<u8>> =
    LazyLock::new(|| postcard::to_stdvec(&Response::Topology(sample::topology())).unwrap());

fuzz_target!(|frame: &[u8]| {
    decode::<Hello>(frame);
    decode::<Result<Greeting, Rejection>>(frame);
    decode::<Request>(frame);
    decode::<Response>(frame);
    decode::<Beacon>(frame);
    if let Some(request) = reencode_request(frame) {
        assert_eq!(reencode_request(&request), Some(request));
    }

    let mut damaged = SOUND_TOPOLOGY.clone();
    for &[low, high, byte] in frame.as_chunks().0 {
        damaged[usize::from(u16::from_le_bytes([low, high])) % SOUND_TOPOLOGY.len()] = byte;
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
