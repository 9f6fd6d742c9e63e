//! Each policy keeps what it promises to.

use std::time::Duration;

use levee_engine::log::{Replayer, record};
use levee_engine::rdb::payload;
use levee_engine::restore::Restorer;
use levee_engine::store::Entry;

use crate::cache::apart;
use crate::harness::Harness;

/// Room for about a thousand of the values that [`Harness::misses`] stores.
const LIMIT: usize = 550_000;

fn miss_ratio(policy: &str, keys: impl Iterator<Item = String> + Send) -> f64 {
    apart(|| {
        let mut cache = Harness::limited(LIMIT, policy);
        let outcomes = keys.map(|key| {
            cache.clock.0 += Duration::from_millis(10);
            cache.misses(&key)
        });
        let outcomes: Vec<_> = outcomes.collect();
        let settled = &outcomes[outcomes.len() / 2..];
        settled.iter().filter(|&&is_miss| is_miss).count() as f64 / settled.len() as f64
    })
}

#[test]
fn keys_in_use_outlive_a_stream_of_others() {
    for (policy, least, most) in [
        ("allkeys-lru", 0.5, 0.51),
        ("volatile-lfu", 0.5, 0.51),
        ("volatile-auto", 0.5, 0.51),
        ("allkeys-random", 0.55, 0.7),
    ] {
        let keys = (0..6000).map(|n| if n % 2 == 0 { format!("hot{}", n % 400) } else { n.to_string() });
        let ratio = miss_ratio(policy, keys);
        assert!((least..most).contains(&ratio), "{policy}: {ratio}");
    }
}

#[test]
fn auto_keeps_its_keys_through_scans_that_empty_lru() {
    let keys =
        || (0..18_000).map(|n| if n % 3000 < 1000 { format!("hot{}", n % 500) } else { n.to_string() });
    let [auto, lru] = ["allkeys-auto", "allkeys-lru"].map(|policy| miss_ratio(policy, keys()));
    assert!(auto < 0.68 && lru > 0.8, "{auto} and {lru}");
}

#[test]
fn auto_keeps_part_of_a_loop_that_does_not_fit() {
    let keys = || (0..24_000).map(|n| (n % 1500).to_string());
    let [auto, lru] = ["allkeys-auto", "allkeys-lru"].map(|policy| miss_ratio(policy, keys()));
    assert!(auto < 0.55 && lru > 0.9, "{auto} and {lru}");
}

#[test]
fn auto_lets_go_of_keys_that_were_hot() {
    let keys = (0..20_000).map(|n| format!("{}:{}", n < 6000, n % 800));
    let ratio = miss_ratio("allkeys-auto", keys);
    assert!(ratio < 0.02, "{ratio}");
}

#[test]
fn a_database_of_hot_keys_loses_none_to_another() {
    let mut cache = Harness::limited(LIMIT, "allkeys-lfu");
    cache.ask("CONFIG SET lfu-log-factor 0");
    (0..1000).for_each(|n| _ = cache.misses(&format!("hot{}", n % 500)));
    cache.ask("SELECT 1");
    (0..3000).for_each(|n| _ = cache.misses(&n.to_string()));
    assert_eq!(cache.count("hot"), 500);
}

#[test]
fn the_soonest_deadlines_go_first() {
    let mut cache = Harness::limited(LIMIT, "volatile-ttl");
    (0..400).for_each(|n| cache.put(&format!("late{n}"), 500, "EX 2000"));
    (0..3000).for_each(|n| cache.put(&n.to_string(), 500, "EX 1000"));
    assert_eq!(cache.count("late"), 400);
}

#[test]
fn a_snapshot_keeps_what_the_policy_knows_of_each_key() {
    for (policy, hint, question, answer) in [
        ("allkeys-lru", "IDLETIME 1000", "IDLETIME", ":1000"),
        ("allkeys-lfu", "FREQ 100", "FREQ", ":100"),
        ("allkeys-auto", "FREQ 3", "FREQ", ":3"),
    ] {
        let [mut cache, mut copy] = [(); 2].map(|()| Harness::limited(0, policy));
        for (key, len) in [("small", 10), ("big", 100_000)] {
            cache.put(key, len, "");
            let payload =
                levee_engine::rdb::payload::of_value(cache.engine.store.peek(key.as_bytes()).unwrap());
            let (option, amount) = hint.split_once(' ').unwrap();
            let words = [
                b"RESTORE",
                key.as_bytes(),
                b"0",
                &payload,
                b"REPLACE",
                option.as_bytes(),
                amount.as_bytes(),
            ];
            assert_eq!(cache.call(&words), "+OK");
        }
        let snapshot = cache.snapshot();
        let mut restorer = Restorer::new(&snapshot[..], &copy.engine).unwrap();
        while !restorer.step(&mut copy.engine).unwrap() {}
        for key in ["small", "big"] {
            assert_eq!(copy.ask(&format!("OBJECT {question} {key}")), answer, "{policy}: {key}");
        }
    }
}

#[test]
fn what_restore_says_of_a_keys_use_reaches_the_copies() {
    for (policy, option, figure) in [("allkeys-lru", "IDLETIME", "1000"), ("allkeys-lfu", "FREQ", "77")] {
        let (mut live, mut copy) = (Harness::limited(0, policy), Harness::limited(0, policy));
        live.engine.store.changes.effects.enabled = true;
        let payload = payload::of_value(&Entry::of_string(b"", b"v", None));
        let words = [&b"RESTORE"[..], b"k", b"60000", &payload, option.as_bytes(), figure.as_bytes()];
        assert_eq!(live.call(&words), "+OK");
        let (replayer, now) = (Replayer::new(&mut copy.engine), live.clock.0.into());
        live.engine.store.changes.effects.cut(|record| {
            replayer.apply_record(&mut copy.engine, &record[record::HEADER_LEN..], now).unwrap();
        });
        assert_eq!(copy.ask(&format!("OBJECT {option} k")), format!(":{figure}"));
    }
}
