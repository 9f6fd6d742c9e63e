use super::{SLOW_SCRIPT, ask, pipeline, slow_entries};
use crate::support::{Cluster, Node, wait_until};

#[test]
fn the_slow_log_finds_a_slow_command_among_many_on_default_settings() {
    let node = Node::start_with(&["--appendonly", "no"]);
    let mut client = node.connect();
    // By then only a sample of each is timed.
    let quick = ["GET a", "HGETALL none", "SETRANGE a 0 x"].map(String::from);
    pipeline(&mut client, &Vec::from_iter(quick.iter().cycle().take(9000).cloned()));
    for start in (0..150_000).step_by(50_000) {
        let fields = Vec::from_iter((start..start + 50_000).map(|field| format!("{field} v")));
        client.call(&format!("HSET big {}", fields.join(" ")));
    }
    client.call("SLOWLOG RESET");
    pipeline(&mut client, &[&quick[..], &["HGETALL big".into()], &quick[..]].concat());
    ask(&mut client, &["EVAL", SLOW_SCRIPT, "0"]);

    let entries = slow_entries(&mut client);
    assert!(entries.iter().any(|entry| entry.words == "HGETALL big"), "{entries:?}");
    assert!(entries.iter().any(|entry| entry.words.starts_with("EVAL") && entry.micros >= 30_000));
    assert!(entries.iter().all(|entry| entry.micros >= 10_000), "{entries:?}");
}

#[test]
fn a_slow_log_without_room_uses_no_ids() {
    let node = Node::start_with(&["--slowlog-log-slower-than", "0", "--slowlog-max-len", "0"]);
    let mut client = node.connect();
    client.call("PING");
    client.call("CONFIG SET slowlog-max-len 1");
    let entries = slow_entries(&mut client);
    assert_eq!((entries[0].id, &*entries[0].words), (0, "CONFIG SET slowlog-max-len 1"));
}

#[test]
fn spikes_are_kept_for_commands_and_for_the_disk() {
    let node = Node::start_with(&["--latency-monitor-threshold", "1"]);
    let mut client = node.connect();
    ask(&mut client, &["EVAL", SLOW_SCRIPT, "0"]);
    wait_until("a slow write and a slow sync", || {
        ask(&mut client, &["SET", "a", &"x".repeat(16 << 20)]);
        client.call("WAITAOF 1 0 0");
        let latest = client.call("LATENCY LATEST");
        ["\ncommand\r", "aof-write", "aof-fsync", "event-loop"].iter().all(|event| latest.contains(event))
    });
    assert!(client.call("LATENCY GRAPH command").contains("command - high "));
    assert!(client.call("LATENCY DOCTOR").contains("SLOWLOG GET names it"));
    client.call("CONFIG SET latency-monitor-threshold 0");
    assert_eq!(client.call("LATENCY RESET command nosuchevent"), ":1\r\n");
    assert_eq!(client.call("LATENCY HISTORY command"), "*0\r\n");
}

#[test]
fn the_router_merges_its_shards_slow_logs_and_spikes() {
    let mut cluster = Cluster::start(2);
    let mut router = cluster.start_router();
    router.call("CONFIG SET latency-monitor-threshold 25");
    let keys = [0, 1, 0].map(|node| cluster.keys_on(node).next().unwrap());
    keys.iter().for_each(|key| drop(ask(&mut router, &["EVAL", SLOW_SCRIPT, "1", key])));

    let entries = slow_entries(&mut router);
    assert!(entries.is_sorted_by(|newer, older| newer.id > older.id), "{entries:?}");
    let scripts = entries.iter().filter(|entry| entry.words.starts_with("EVAL"));
    assert_eq!(Vec::from_iter(scripts.map(|entry| entry.words.rsplit(' ').next().unwrap())), keys);
    assert!(router.call("SLOWLOG GET 2").starts_with("*2\r\n"));
    assert_eq!(router.call("LATENCY LATEST").matches("\ncommand\r").count(), 1);

    router.call("CONFIG SET latency-monitor-threshold 0 slowlog-log-slower-than -1");
    assert_eq!(router.call("SLOWLOG LEN"), format!(":{}\r\n", slow_entries(&mut router).len()));
    assert_eq!(router.call("LATENCY RESET command") + &router.call("SLOWLOG RESET"), ":1\r\n+OK\r\n");
    for mut node in [cluster.connect(0), cluster.connect(1)] {
        assert_eq!(node.call("SLOWLOG LEN") + &node.call("LATENCY HISTORY command"), ":0\r\n*0\r\n");
    }
}
