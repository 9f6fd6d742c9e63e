use std::time::Duration;

use crate::harness::Harness;

/// Each key's name, and the figure that it is listed with.
fn listed(cache: &mut Harness, subcommand: &str) -> Vec<(String, u64)> {
    let reply = cache.ask(&format!("MEMORY {subcommand}"));
    let rows = reply.split('*').skip(2).map(|row| row.split("\r\n").collect::<Vec<_>>());
    rows.map(|lines| (lines[2].into(), lines[4][1..].parse().unwrap())).collect()
}

fn pass(cache: &mut Harness, millis: u64) {
    cache.clock.0 += Duration::from_millis(millis);
    cache.settle();
}

#[test]
fn hot_keys_are_found_at_their_rates_in_a_regular_pattern_and_then_forgotten() {
    fastrand::seed(1);
    let mut cache = Harness::limited(0, "noeviction");
    for second in 0..8 {
        pass(&mut cache, 1000);
        for n in 0..8000 {
            let cold = format!("{second}:{n}");
            cache.send(0, &["GET", ["hottest", "hot", "hottest", &cold, &cold, &cold, &cold, &cold][n % 8]]);
        }
        cache.run();
    }
    pass(&mut cache, 1000);
    let keys = listed(&mut cache, "HOTKEYS COUNT 2");
    assert!(keys[0].0 == "hottest" && (1600..2400).contains(&keys[0].1), "{keys:?}");
    assert!(keys[1].0 == "hot" && (700..1300).contains(&keys[1].1), "{keys:?}");
    (0..120).for_each(|_| pass(&mut cache, 1000));
    assert_eq!(listed(&mut cache, "HOTKEYS"), []);
}

#[test]
fn the_census_finds_big_keys_that_no_command_has_touched() {
    let mut original = Harness::new();
    (0..5000).for_each(|n| original.put(&n.to_string(), if n < 200 { 5000 } else { 10 }, ""));
    original.put("second", 30_000, "");
    (0..3000).for_each(|n| _ = original.ask(&format!("HSET first {n} value")));
    let mut cache = Harness::loaded(&original.snapshot()[..], Default::default()).unwrap();
    (0..10).for_each(|_| pass(&mut cache, 50));
    let keys = listed(&mut cache, "BIGKEYS COUNT 1000");
    assert_eq!((&*keys[0].0, &*keys[1].0, keys.len()), ("first", "second", 128));
}
