use crate::harness::Harness;

#[test]
fn every_way_to_give_a_time_to_live_is_spread_below_it() {
    let mut cache = Harness::limited(0, "noeviction");
    assert_eq!(cache.call(&["CONFIG", "SET", "ttl-jitter", "user: 20"]), "+OK");
    for form in [
        "SET KEY v EX 100",
        "SET KEY v PX 100000",
        "SETEX KEY 100 v",
        "PSETEX KEY 100000 v",
        "MSETEX 1 KEY v EX 100",
        "GETEX KEY EX 100",
        "EXPIRE KEY 100",
        "PEXPIRE KEY 100000 LT",
    ] {
        let mut millis_left = |key: &str| {
            cache.put(key, 1, "");
            cache.ask(&form.replace("KEY", key));
            cache.ask(&format!("PTTL {key}"))[1..].parse::<u32>().unwrap()
        };
        assert_eq!(millis_left("other"), 100_000, "{form}");
        let mut spread: Vec<_> = (0..100).map(|_| millis_left("user:1")).collect();
        spread.sort();
        assert!(
            (80_000..83_000).contains(&spread[0]) && (97_000..=100_000).contains(&spread[99]),
            "{form}: {spread:?}"
        );
    }
}
