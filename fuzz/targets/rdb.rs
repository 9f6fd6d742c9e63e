//! A snapshot decodes alike however it is split across reads, and a payload with a good checksum is refused or
//! gives a value. Whatever is accepted can be written and read again.

#![no_main]

use std::io::{BufRead, BufReader};

use crc_fast::CrcAlgorithm::Crc64Redis;
use levee_engine::rdb::payload::{self, Payload};
use levee_engine::rdb::{Decoder, Item};
use levee_engine::store::Entry;
use levee_engine::structures::reclaim;
use levee_engine::value::Limits;
use libfuzzer_sys::fuzz_target;

fn write_and_read(entry: &Entry) {
    let bytes = payload::of_value(entry);
    let again =
        Payload::verify(&bytes).unwrap().value(entry.key(), entry.deadline(), Limits::default()).unwrap();
    assert_eq!(again.value_type(), entry.value_type());
}

/// Where each item ends, and then the error if there is one.
fn decode(reader: impl BufRead) -> (Vec<u64>, Option<String>) {
    let (mut decoder, mut ends) = (Decoder::new(reader, Limits::default()).unwrap(), Vec::new());
    loop {
        match decoder.next_item() {
            Ok(Some(Item::Key { entry, .. })) => write_and_read(&entry),
            Ok(Some(_)) => {}
            outcome => return (ends, outcome.err().map(|error| error.to_string())),
        }
        ends.push(decoder.position());
    }
}

fuzz_target!(|data: &[u8]| {
    let [choice, contents @ ..] = data else { return };
    let (header, version) = if choice & 1 == 0 { (b"REDIS0014", 14) } else { (b"VALKEY080", 80) };

    let snapshot = [header, contents].concat();
    let in_pieces = BufReader::with_capacity(usize::from(choice >> 1) + 1, &snapshot[..]);
    assert_eq!(decode(&snapshot[..]), decode(in_pieces));

    let mut sealed = [contents, &[version, 0]].concat();
    sealed.extend(crc_fast::checksum(Crc64Redis, &sealed).to_le_bytes());
    Payload::verify(&sealed).unwrap().libraries().ok();
    if let Ok(entry) = Payload::verify(&sealed).unwrap().value(b"key", None, Limits::default()) {
        write_and_read(&entry);
    }
    while reclaim::step() {}
});
