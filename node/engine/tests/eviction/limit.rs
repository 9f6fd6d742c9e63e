//! The limit holds, in short steps, and takes no key that it should not.

use levee_common::slot::Slot;
use levee_engine::Backlog;
use levee_engine::log::{Replayer, record};
use levee_engine::structures::heap;
use levee_engine::value::Limits;

use crate::cache::{POLICIES, apart};
use crate::harness::{self, Harness};

#[test]
fn every_policy_keeps_to_the_limit_and_a_replay_keeps_the_same_keys() {
    const LIMIT: usize = 300_000;
    let keys = |harness: &Harness| {
        let mut keys: Vec<_> = harness.entries().map(|entry| entry.key().to_vec()).collect();
        keys.sort();
        keys
    };
    let check = |policy: &str| {
        let (mut live, mut random) = (Harness::limited(LIMIT, policy), fastrand::Rng::with_seed(1));
        live.engine.store.changes.effects.enabled = true;
        (0..100).for_each(|n| live.put(&format!("lasting{n}"), 100, ""));
        for n in 0..1500 {
            live.ask(&format!("SELECT {}", n % 3));
            live.put(&n.to_string(), [10, 300, 300, 5000][random.usize(..4)], "EX 1000");
            assert!(heap::used() <= LIMIT + 16_000, "{policy}: {}", heap::used());
        }
        assert!(heap::used() > LIMIT * 9 / 10, "{policy}: {}", heap::used());
        assert!(policy.starts_with("allkeys") || live.count("lasting") == 100, "{policy}");
        assert_eq!(live.engine.store.changes.stats.evicted as usize + live.count(""), 1600, "{policy}");

        let (mut copy, now) = (Harness::limited(1, policy), live.clock.0.into());
        let replayer = Replayer::new(&mut copy.engine);
        live.engine.store.changes.effects.cut(|record| {
            replayer.apply_record(&mut copy.engine, &record[record::HEADER_LEN..], now).unwrap();
        });
        assert_eq!(keys(&copy), keys(&live), "{policy}");
    };
    POLICIES.into_iter().for_each(|policy| apart(|| check(policy)));
}

#[test]
fn a_lowered_limit_is_reached_in_steps_while_writes_go_on() {
    let mut cache = Harness::limited(0, "allkeys-lru");
    (0..10_000).for_each(|n| cache.put(&n.to_string(), 100, ""));
    cache.ask("CONFIG SET maxmemory 100000");
    assert_eq!(cache.ask("SET new 1"), "+OK");
    assert!(cache.count("") > 5000);
    cache.settle();
    assert!((90_000..=100_000).contains(&heap::used()), "{}", heap::used());
}

#[test]
fn a_writer_waits_for_the_room_that_a_big_value_took_and_a_reader_does_not() {
    let mut cache = Harness::limited(1_000_000, "volatile-lru");
    (0..10_000).for_each(|n| cache.put(&n.to_string(), 100, "EX 1000"));
    cache.put("big", 700_000, "");
    cache.send(1, &["SET", "next", "1"]);
    assert_eq!(cache.ask("STRLEN big"), ":700000");
    assert!(cache.is_waiting(1));
    while cache.is_waiting(1) {
        cache.run();
    }
    assert!(cache.count("next") == 1 && heap::used() <= 1_010_000);
}

#[test]
fn the_last_candidate_is_found_among_many_before_a_write_is_refused() {
    let mut cache = Harness::limited(0, "volatile-lru");
    (0..10_000).for_each(|n| cache.put(&n.to_string(), 10, ""));
    cache.ask("LOCK.ACQUIRE door me 100000");
    cache.put("volatile", 3000, "EX 1000");
    cache.ask(&format!("CONFIG SET maxmemory {}", heap::used() + 100));
    cache.put("first", 2000, "");
    cache.put("second", 20_000, "");
    assert!(cache.insist("SET third 1").starts_with("-OOM"));
    assert_eq!((cache.count("volatile"), cache.count("door"), cache.count("")), (0, 1, 10_003));
}

#[test]
fn evicting_a_big_collection_spares_the_rest_while_it_is_freed() {
    let mut cache = Harness::limited(0, "volatile-ttl");
    (0..20_000).for_each(|n| _ = cache.ask(&format!("HSET big {n} v")));
    cache.ask("EXPIRE big 10");
    (0..50).for_each(|n| cache.put(&format!("small{n}"), 100, "EX 1000"));
    cache.ask(&format!("CONFIG SET maxmemory {}", heap::used() / 2));
    cache.settle();
    assert_eq!((cache.count("big"), cache.count("small")), (0, 50));
}

#[test]
fn a_snapshot_keeps_what_is_evicted_meanwhile_and_costs_few_keys() {
    let mut cache = Harness::limited(4_000_000, "allkeys-random");
    (0..100).for_each(|n| cache.put(&format!("old{n}"), 50_000, ""));
    let (at_start, mut body) = (cache.count("old"), Vec::new());
    cache.engine.begin_snapshot();
    for n in 0.. {
        cache.send(0, &["SET", &format!("new{n}"), &"v".repeat(50_000)]);
        assert!(!cache.run().starts_with(b"-"));
        assert!(cache.count("") > at_start * 9 / 10 && heap::used() < 4_200_000);
        if cache.engine.step_snapshot() {
            break;
        }
        body.extend(cache.engine.store.walk_output().unwrap().take_bytes());
    }
    let snapshot = harness::file(body, cache.engine.end_snapshot().unwrap());
    let copy = Harness::loaded(&snapshot[..], Limits::default()).unwrap();
    assert!(copy.count("") == at_start && cache.count("old") < at_start);
}

#[test]
fn what_the_heap_holds_stays_near_the_limit_as_sizes_shift() {
    const LIMIT: usize = 32 << 20;
    let mut cache = Harness::limited(LIMIT, "allkeys-random");
    for len in [1500, 6000, 100_000, 3000, 20_000, 2_000_000, 12_000] {
        for n in 0..LIMIT * 3 / 2 / len {
            cache.put(&format!("{len}:{n}"), len, "");
            // The fixed allowances weigh much at so small a limit.
            assert!(
                heap::usage().reserved < LIMIT + LIMIT / 8 + (4 << 20) + 2 * len,
                "{len}: {:?}",
                heap::usage()
            );
        }
    }
}

#[test]
fn holes_that_cannot_be_closed_hold_no_writer_up() {
    let mut cache = Harness::limited(0, "noeviction");
    let entry = "v".repeat(3000);
    (0..4000).for_each(|n| _ = cache.ask(&format!("XADD stream{} * f {entry}", n % 2)));
    (0..20_000).for_each(|n| cache.put(&format!("string{n}"), if n % 500 == 0 { 5000 } else { 10 }, ""));
    cache.ask(&format!("CONFIG SET maxmemory {}", heap::used() * 2 / 3));
    cache.ask("DEL stream0");
    cache.settle();
    assert!(heap::usage().holes > 4 << 20, "{:?}", heap::usage());
    cache.put("first", 1, "");
    cache.settle();
    for _ in 0..200 {
        assert_eq!(cache.call(&["SET", "lone", &"v".repeat(777)]), "+OK");
        assert_eq!(cache.ask("DEL lone"), ":1");
    }
}

#[test]
fn renewing_a_lock_does_not_make_a_full_node_search_again() {
    let mut cache = Harness::limited(0, "volatile-lru");
    (0..20_000).for_each(|n| cache.put(&n.to_string(), 100, ""));
    cache.ask("LOCK.ACQUIRE job me 60000");
    cache.ask("CONFIG SET maxmemory 100000");
    cache.settle();
    assert_eq!(cache.ask("LOCK.EXTEND job me 90000"), ":1");
    assert_eq!(cache.engine.maintain(&mut cache.clock), Backlog::None);
    cache.ask("EXPIRE 1 1000");
    cache.settle();
    assert_eq!(cache.ask("EXISTS 1"), ":0");
}

#[test]
fn a_stuck_hold_on_all_that_could_go_does_not_lift_the_limit() {
    const LIMIT: usize = 1 << 20;
    apart(|| {
        let mut harness = Harness::member();
        harness.ask("SELECT 0");
        assert_eq!(
            harness.ask(&format!("CONFIG SET maxmemory {LIMIT} maxmemory-policy volatile-lru")),
            "+OK"
        );
        (0..3).for_each(|n| harness.put(&format!("{{held}}{n}"), 300_000, "EX 1000"));
        let hold = harness.engine.hold_slots([Slot::of_key(b"held")]);
        let value = "v".repeat(10_000);
        let mut replies = (0..1000).map(|n| harness.insist(&format!("SET lasting{n} {value}")));
        let accepted = replies.position(|reply| reply.starts_with("-OOM")).expect("a write is refused");
        assert!(accepted > 50 && heap::used() < LIMIT * 22 / 10, "{accepted}: {}", heap::used());
        assert_eq!(harness.count("{held}"), 3);

        harness.engine.release_slots(hold);
        harness.settle();
        assert_eq!(harness.count("{held}"), 0);
    });
}
