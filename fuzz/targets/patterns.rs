//! No arguments make cache-aside, a lock or a throttle panic, and nor does any payload of their values.

#![no_main]

mod clock;

use std::time::Duration;

use crc_fast::CrcAlgorithm::Crc64Redis;
use levee_common::resp::encode_request;
use levee_engine::config::Config;
use levee_engine::rdb::payload::{self, Payload};
use levee_engine::value::Limits;
use levee_engine::{Endpoints, Engine, Input};
use libfuzzer_sys::fuzz_target;

use self::clock::Clock;

const OPENINGS: [&str; 9] = [
    "CACHE.GET k",
    "CACHE.SET k",
    "CACHE.ABSENT k",
    "CACHE.RELEASE k",
    "LOCK.ACQUIRE k",
    "LOCK.EXTEND k",
    "LOCK.RELEASE k",
    "LOCK.INFO k",
    "CL.THROTTLE k",
];
/// RDB's code for a module's value, and the id of `levee-val`, `levee-nil` or `levee-lck`.
const HEADS: [&[u8; 10]; 3] = [
    b"\x07\x81\x95\xeb\xde\x7b\xeb\xda\x94\x01",
    b"\x07\x81\x95\xeb\xde\x7b\xe9\xe2\x94\x01",
    b"\x07\x81\x95\xeb\xde\x7b\xe9\x5c\x90\x01",
];

fn request(choice: usize, rest: &[u8], token: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Some(opening) = OPENINGS.get(choice) {
        let arguments = rest.split(|&byte| byte == b' ').filter(|word| !word.is_empty());
        let arguments = arguments.map(|word| if word == b"T" { token } else { word });
        encode_request(&mut bytes, &Vec::from_iter(opening.split(' ').map(str::as_bytes).chain(arguments)));
    } else {
        let mut sealed = [HEADS[choice - OPENINGS.len()], rest, &[11, 0]].concat();
        sealed.extend(crc_fast::checksum(Crc64Redis, &sealed).to_le_bytes());
        encode_request(&mut bytes, &[&b"RESTORE"[..], b"k", b"50", &sealed, b"REPLACE"]);
    }
    bytes
}

fuzz_target!(|data: &[u8]| {
    let (mut engine, mut clock) = (Engine::new(Config::default()), Clock::default());
    let (address, mut token) = (([127, 0, 0, 1], 6379).into(), Vec::new());
    for line in data.split(|&byte| byte == b'\n') {
        let [choice, rest @ ..] = line else { continue };
        let bytes = request(usize::from(*choice) % (OPENINGS.len() + HEADS.len()), rest, &token);
        let client = engine.connect(Endpoints { peer: address, local: address }, clock.0.into()).unwrap();
        engine.run(&mut [Input::new(client, &bytes, usize::MAX)], &mut clock);
        if let Some(miss) = engine.output(client).strip_prefix(b"*3\r\n$4\r\nmiss\r\n") {
            token = miss.trim_ascii_end().rsplit(|&byte| byte == b'\n').next().unwrap().into();
        }
        clock.0 += Duration::from_millis((choice >> 4).into());
        engine.keep_time(&mut clock);
        for entry in engine.store.databases()[0].iter() {
            let dump = payload::of_value(entry);
            let again = Payload::verify(&dump).unwrap().value(b"k", entry.deadline(), Limits::default());
            assert_eq!(payload::of_value(&again.unwrap()), dump);
        }
    }
});
