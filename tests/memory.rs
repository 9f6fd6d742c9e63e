//! The memory limit, filters, and hot and big keys, on real nodes and clusters.

use serde_json::{Value, json};

use crate::failover::site::{PAIR, Plan};
use crate::support::{Cluster, Connection, Node, Process, eventually, levee};

fn number(connection: &mut Connection, field: &str) -> u64 {
    connection.field("INFO", field).parse().unwrap()
}

/// Sends them all, and then expects the same reply to each.
#[track_caller]
fn pipeline(connection: &mut Connection, requests: impl Iterator<Item = String>, expected: &str) {
    let count = requests.map(|request| connection.send(&request.split(' ').collect::<Vec<_>>())).count();
    (0..count).for_each(|_| assert_eq!(connection.reply(), expected));
}

#[test]
fn a_node_has_a_limit_unless_it_is_told_otherwise() {
    let [default, unlimited] = [Node::start(), Node::start_with(&["--maxmemory", "0"])];
    assert!(number(&mut default.connect(), "maxmemory") > 10 << 20);
    assert_eq!(default.connect().field("INFO", "maxmemory_policy"), "noeviction");
    assert_eq!(number(&mut unlimited.connect(), "maxmemory"), 0);
}

#[test]
fn only_a_master_evicts_and_its_successor_has_the_same_keys_and_filters() {
    let directives = &["--maxmemory", "1mb", "--maxmemory-policy", "allkeys-auto"];
    let mut site = Plan { directives, ..PAIR }.start();
    let (master, replica, value) = (site.master(0), site.replica(0), "v".repeat(1000));
    let writes = |round| (0..3000).map(move |n| format!("SET {round}:{n} ")).map(|start| start + &value);
    let mut first = site.connect(master);
    assert_eq!(first.call("BF.RESERVE bloom 0.000001 10"), "+OK\r\n");
    pipeline(
        &mut first,
        (0..500).flat_map(|n| [format!("BF.ADD bloom {n}"), format!("CF.ADD cuckoo {n}")]),
        ":1\r\n",
    );
    pipeline(&mut first, writes(1), "+OK\r\n");
    site.wait_until_level(master, replica);
    let keys = first.field("INFO", "db0");
    assert!(number(&mut first, "evicted_keys") > 2000 && number(&mut first, "used_memory") <= 1 << 20);
    let mut second = site.connect(replica);
    assert_eq!((second.field("INFO", "db0"), number(&mut second, "evicted_keys")), (keys, 0));

    site.kill(master);
    eventually("the replica to serve", || {
        Some(second.call("SET next 1")).filter(|it| it == "+OK\r\n").ok_or("refused")
    });
    pipeline(&mut second, writes(2), "+OK\r\n");
    assert!(number(&mut second, "evicted_keys") > 2000 && number(&mut second, "used_memory") <= 1 << 20);
    let lookups = (0..500).flat_map(|n| [format!("BF.EXISTS bloom {n}"), format!("CF.EXISTS cuckoo {n}")]);
    pipeline(&mut second, lookups, ":1\r\n");
}

#[test]
fn hot_keys_and_big_keys_are_listed_over_all_shards() {
    let mut cluster = Cluster::start(2);
    let mut router = cluster.start_router();
    let [warm, other] = [0, 1].map(|node| cluster.keys_on(node).next().unwrap());
    router.send(&[&b"SETRANGE"[..], b"caf\xc3\xa9\xff\n", b"500000", b"x"]);
    assert_eq!(router.reply(), ":500001\r\n");
    assert_eq!(router.call(&format!("BF.RESERVE {other} 0.01 10000")), "+OK\r\n");
    pipeline(
        &mut router,
        (0..4000).map(|n| format!("EXISTS {}", if n % 4 == 0 { &warm } else { "hot" })),
        ":0\r\n",
    );

    let run = |words: &str| Process::success(levee(words.split(' ')).arg("--cluster").arg(&cluster.path));
    let column = |verb: &str, name: &str| {
        let listing: Value = serde_json::from_str(&run(&format!("cluster {verb} --json --count 2"))).unwrap();
        Value::from_iter(listing["keys"].as_array().unwrap().iter().map(|row| row[name].clone()))
    };
    assert_eq!(column("hotkeys", "key"), json!(["hot", warm]));
    assert_eq!(column("bigkeys", "key"), json!(["café\\xff\n", other]));
    assert_eq!(column("bigkeys", "type"), json!(["string", "MBbloom--"]));
    assert!(run("cluster bigkeys").contains(r"café\xff\n"));

    cluster.kill_node(0);
    let output = Process::failure(levee(["cluster", "bigkeys", "--cluster"]).arg(&cluster.path));
    assert!(output.contains("the list lacks the keys of shard-1") && output.contains(&other), "{output}");
}
