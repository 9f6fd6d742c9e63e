//! What is written is read back, and in the way that callers rely on.

use std::io::BufReader;

use levee_common::slot::Slot;
use levee_engine::Engine;
use levee_engine::config::Config;
use levee_engine::rdb::payload::{self, Payload};
use levee_engine::rdb::{Decoder, Encoder, Item, is_quick};
use levee_engine::restore::{RestoreError, Restorer};
use levee_engine::store::Entry;
use levee_engine::value::Limits;
use levee_engine::value::stream::{Stream, StreamId};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;

use crate::contents::ConsumerTimes::Compared;
use crate::contents::{Contents, describe};
use crate::harness::{self, Harness};
use crate::workload::Workload;

fn dumped_and_restored(entry: &Entry) -> Entry {
    let bytes = payload::of_value(entry);
    Payload::verify(&bytes).unwrap().value(entry.key(), entry.deadline(), Limits::default()).unwrap()
}

/// Lengths at which a string's or a listpack element's header changes.
fn any_string() -> impl Strategy<Value = Vec<u8>> {
    let len = prop_oneof![0..3usize, 62..66usize, 124..129usize, 4094..4098usize, 16_376..16_386usize];
    (any::<u8>(), len).prop_map(|(byte, len)| vec![byte; len])
}

fn any_id() -> impl Strategy<Value = StreamId> {
    let part = || (any::<u64>(), 0..64).prop_map(|(bits, shift)| bits >> shift);
    (part(), part()).prop_map(|(millis, sequence)| StreamId { millis, sequence: sequence | 1 })
}

proptest! {
    #[test]
    fn streams_survive_any_ids_and_lengths(entries in btree_map(any_id(), vec([any_string(), any_string()], 1..3), 0..6)) {
        let (mut stream, limits) = (Stream::default(), Limits { stream_block_bytes: 0, ..Limits::default() });
        for (&id, fields) in &entries {
            let fields: Vec<_> = fields.iter().map(|[name, value]| [&name[..], &value[..]]).collect();
            stream.add(id, &fields, &limits);
        }
        let entry = Entry::of_stream(b"key", stream);
        prop_assert!(describe(&dumped_and_restored(&entry), Compared) == describe(&entry, Compared));
    }

    #[test]
    fn integers_survive_in_a_set_of_any_width(numbers in vec((any::<i64>(), 0..64u32), 1..9)) {
        let mut entry = Entry::empty_set(b"key");
        for (bits, shift) in numbers {
            entry.set_mut().unwrap().insert((bits >> shift).to_string().as_bytes(), &Limits::default());
        }
        let restored = dumped_and_restored(&entry);
        prop_assert_eq!((describe(&restored, Compared), restored.encoding()), (describe(&entry, Compared), "intset"));
    }
}

#[test]
fn every_value_survives_a_dump_and_a_snapshot_split_anywhere() {
    for seed in 0..3 {
        let (mut live, mut workload) = (Harness::new(), Workload::new(seed));
        workload.fill(&mut live);
        (0..500).for_each(|_| workload.step(&mut live));
        for entry in live.entries() {
            assert!(
                describe(&dumped_and_restored(entry), Compared) == describe(entry, Compared),
                "seed {seed}"
            );
        }
        let bytes = [&live.snapshot()[..], b"what follows"].concat();
        let mut reader = BufReader::with_capacity([1, 7, 4096][seed as usize], &bytes[..]);
        let copy = Harness::loaded(&mut reader, Limits::default()).unwrap();
        let [live, copy] = [live, copy].map(|harness| Contents::of(&harness.engine, Compared));
        assert_eq!(live.difference(&copy), None);
        assert_eq!(std::io::read_to_string(reader).unwrap(), "what follows");
    }
}

#[test]
fn big_values_are_written_in_small_pieces() {
    let mut live = Harness::new();
    (0..3).for_each(|seed| {
        Workload::new(seed).fill(&mut live);
        for kind in ["str", "list", "set", "zset", "hash", "stream"] {
            live.ask(&format!("RENAME {kind}0 big:{kind}{seed}"));
        }
    });
    (0..20).for_each(|_| drop(live.call(&["RPUSH", "big:jobs", &"j".repeat(30_000)])));
    for entry in live.entries().filter(|entry| entry.key().starts_with(b"big:")) {
        let (mut encoder, mut sizes) = (Encoder::default(), Vec::new());
        let mut pieces = encoder.begin(0, entry);
        while !encoder.resume(entry, &mut pieces) {
            sizes.push(encoder.take_bytes().len());
        }
        let key = entry.key().escape_ascii();
        assert!(
            !is_quick(entry) && !sizes.is_empty() && sizes.iter().all(|&size| size < 64 << 10),
            "{key}: {sizes:?}"
        );
    }
}

#[test]
fn only_a_field_that_has_a_deadline_raises_the_version() {
    for fill in [false, true] {
        let mut live = Harness::new();
        if fill {
            Workload::new(0).fill(&mut live);
        }
        live.ask("HSETEX hash0 EX 100 FIELDS 1 m1 v");
        assert!(live.snapshot().starts_with(b"REDIS0012"));
        live.ask("HPERSIST hash0 FIELDS 1 m1");
        assert!(live.snapshot().starts_with(b"REDIS0011"));
    }
}

#[test]
fn entries_keep_their_databases_across_an_append() {
    let entry = Entry::of_string(b"key", b"value", None);
    let (mut encoder, mut other) = (Encoder::default(), Encoder::default());
    encoder.entry(1, &entry);
    [0, 2].into_iter().for_each(|database| other.entry(database, &entry));
    encoder.append(other);
    encoder.entry(1, &entry);
    let file = harness::file(Vec::new(), encoder);
    let mut decoder = Decoder::new(&file[..], Limits::default()).unwrap();
    for wanted in [1, 0, 2, 1] {
        assert!(matches!(decoder.next_item(), Ok(Some(Item::Key { database, .. })) if database == wanted));
    }
    assert!(matches!(decoder.next_item(), Ok(None)) && decoder.position() == file.len() as u64);
    assert!(matches!(Harness::loaded(&file[..], Limits::default()), Err(RestoreError::Duplicate(_))));
}

#[test]
fn a_member_files_what_it_loads_by_slot() {
    let mut live = Harness::new();
    Workload::new(0).fill(&mut live);
    let (snapshot, mut member) =
        (live.snapshot(), Engine::new(Config { cluster_enabled: true, ..Config::default() }));
    member.begin_loading(snapshot.len() as u64);
    let mut restorer = Restorer::new(&snapshot[..], &member).unwrap();
    while !restorer.step(&mut member).unwrap() {}
    for key in live.entries().map(Entry::key) {
        assert!(member.store.peek_in(0, Slot::of_key(key), key).is_some(), "{}", key.escape_ascii());
    }
}
