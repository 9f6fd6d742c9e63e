//! What `levee restore` and `levee import` read: a manifest, a source's list of nodes, and a batch on the shard's side.

#![no_main]

mod clock;

use levee_common::resp::{ReplyScanner, encode_request};
use levee_engine::config::Config;
use levee_engine::{Endpoints, Engine, Input, UnixMillis};
use levee_transfer::Manifest;
use levee_transfer::live::parse_nodes;
use libfuzzer_sys::fuzz_target;

use self::clock::Clock;

fuzz_target!(|bytes: &[u8]| {
    if let Ok(manifest) = Manifest::parse(bytes) {
        assert_eq!(manifest.shards.iter().map(|part| part.slots.len()).sum::<usize>(), 16384);
        assert!(manifest.shards.iter().all(|part| !part.file.contains('/')));
    }
    let text = String::from_utf8_lossy(bytes);
    assert!(parse_nodes(&text).is_none_or(|nodes| nodes.len() == text.lines().count()));
    if bytes.starts_with(b"*") {
        run_as_batch(bytes);
    }
});

/// Whatever a batch holds, it gets one reply.
fn run_as_batch(batch: &[u8]) {
    let (mut engine, mut requests) = (Engine::new(Config::default()), Vec::new());
    let address = ([127, 0, 0, 1], 1).into();
    let client = engine.connect(Endpoints { peer: address, local: address }, UnixMillis(0)).unwrap();
    engine.log_in_as_cluster(client);
    encode_request(&mut requests, &["IMPORT", "MARK", "1", "0"]);
    encode_request(&mut requests, &[b"IMPORT", &b"APPLY"[..], b"1", b"1", batch]);
    encode_request(&mut requests, &[b"IMPORT", &b"PEEK"[..], batch]);
    engine.run(&mut [Input::new(client, &requests, usize::MAX)], &mut Clock::default());
    let mut replies = &engine.output(client)[..];
    for _ in 0..3 {
        replies = &replies[ReplyScanner::default().scan(replies).unwrap().unwrap()..];
    }
    assert!(replies.is_empty());
}
