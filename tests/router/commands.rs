//! What commands do through a router.

use std::collections::{BTreeSet, HashMap};

use levee_common::command::{Command, Flags, Group, Spec};
use levee_common::slot::Slot;

use super::{converse, routed_cluster, scan_page};
use crate::support::{Connection, wait_until};

#[test]
fn commands_reach_the_shards_that_hold_their_keys() {
    let (cluster, mut router) = routed_cluster();
    for node in 0..3 {
        let key = cluster.keys_on(node).next().unwrap();
        assert_eq!(router.call(&format!("SET {key} {node}")), "+OK\r\n");
        assert_eq!(cluster.connect(node).call(&format!("GET {key}")), format!("$1\r\n{node}\r\n"));
    }
    converse(
        &mut router,
        &[
            ("DBSIZE", ":3|"),
            ("KEYS key:*", "*3|"),
            ("FLUSHDB", "+OK|"),
            ("MSET a 1 b 2 c 3 a 4", "+OK|"),
            ("MGET c none a b a", "*5|$1|3|$-1|$1|4|$1|2|$1|4|"),
            ("EXISTS a b a none", ":3|"),
            ("TOUCH a b none", ":2|"),
            ("MSET a 1 b", "-ERR wrong number of arguments for 'mset' command|"),
            ("MSETNX x 1 b 2", ":0|"),
            ("MSETNX x 1 y 2", ":1|"),
            ("DEL x y", ":2|"),
            (
                "RENAME a b",
                "-CROSSSLOT Keys in request don't hash to the same slot; give them the same {hash tag}, or",
            ),
            ("RENAME a {a}2", "+OK|"),
            ("DEL {a}2 b none", ":2|"),
            ("UNLINK a c", ":1|"),
            ("SWAPDB 0 1", "-ERR 'swapdb' is not available through a router"),
            ("NOSUCH", "-ERR unknown command 'NOSUCH'"),
            ("DBSIZE", ":0|"),
        ],
    );
}

#[test]
fn a_connection_has_its_own_protocol_name_and_database() {
    let (cluster, mut router) = routed_cluster();
    converse(
        &mut router,
        &[
            ("GET a", "$-1|"),
            ("HELLO 4", "-NOPROTO "),
            ("HELLO 3 SETNAME shop", "%7|$6|server|$5|redis|"),
            ("MGET a b", "*2|_|_|"),
            ("CLIENT GETNAME", "$4|shop|"),
            ("CLIENT SETINFO LIB-NAME cart", "+OK|"),
            ("CLIENT MAINT_NOTIFICATIONS ON", "-ERR unknown subcommand"),
            ("COMMAND GETKEYS MSET a 1 b 2", "*2|$1|a|$1|b|"),
            ("CONFIG GET databases", "%1|$9|databases|$2|16|"),
            ("SELECT 2", "+OK|"),
            ("SET a 1", "+OK|"),
        ],
    );
    let mut other = Connection::open(cluster.router_port());
    converse(&mut other, &[("GET a", "$-1|"), ("CLIENT GETNAME", "$-1|")]);
    assert_ne!(router.call("CLIENT ID"), other.call("CLIENT ID"));
    assert_eq!(other.field("INFO", "redis_mode"), "standalone");
    let info = router.call("CLIENT INFO");
    assert!(
        [" name=shop ", " db=2 ", " resp=3 ", " lib-name=cart "].iter().all(|it| info.contains(it)),
        "{info}"
    );
    converse(&mut router, &[("RESET", "+RESET|"), ("GET a", "$-1|"), ("CLIENT GETNAME", "$-1|")]);
}

#[test]
fn only_what_is_about_one_node_is_unavailable() {
    let (cluster, _) = routed_cluster();
    let is_harmless = |spec: &&Spec| spec.group != Group::Cluster && spec.name != "shutdown";
    let keyless = Command::specs().filter(|spec| spec.keys.is_empty() && !spec.is(Flags::BLOCKING));
    let unavailable = keyless.filter(is_harmless).filter(|spec| {
        let mut words = Vec::from_iter(spec.name.split('|'));
        words.resize(spec.arity.unsigned_abs().into(), "0");
        let mut connection = Connection::open(cluster.router_port());
        connection.send(&words);
        String::from_utf8_lossy(&connection.reply_bytes()).contains("not available through a router")
    });
    let names = BTreeSet::from_iter(unavailable.map(|spec| spec.name.split('|').next().unwrap()));
    assert_eq!(names, ["import", "relay", "replconf", "script", "swapdb", "sync", "txn"].into());
}

#[test]
fn a_transaction_spans_shards_and_databases() {
    let (cluster, mut router) = routed_cluster();
    let queued = |command| (command, "+QUEUED|");
    let commands = [
        "MSET a 1 b 2 c 3",
        "INCR a",
        "PING",
        "LPUSH b x",
        "SELECT 2",
        "SET a two",
        "SELECT 0",
        "MGET c b a",
        "DBSIZE",
    ];
    let results = "*9|+OK|:2|+PONG|-WRONGTYPE Operation against a key holding the wrong kind of value|+OK|+OK|+OK|\
        *3|$1|3|$1|2|$1|2|:3|";
    converse(&mut router, &[&[("MULTI", "+OK|")], &commands.map(queued)[..], &[("EXEC", results)]].concat());
    converse(
        &mut router,
        &[("MULTI", "+OK|"), queued("DEL a b"), ("RENAME a b", "-CROSSSLOT"), ("EXEC", "-EXECABORT")],
    );

    let conditional =
        [("MULTI", "+OK|"), queued("MSETNX a 0 x 0"), queued("MSETNX y 1 z 2"), queued("MGET x y z")];
    converse(&mut router, &[&conditional[..], &[("EXEC", "*3|:0|:1|*3|$-1|$1|1|$1|2|")]].concat());
    converse(
        &mut router,
        &[("MULTI", "+OK|"), queued("DEL y z"), queued("MSETNX y 1 z 2"), ("EXEC", "-CROSSSLOT")],
    );

    let mut other = Connection::open(cluster.router_port());
    for (change, results) in [("SET c 4", "*-1|"), ("GET c", "*2|:3|:3|")] {
        assert_eq!(router.call("WATCH a c"), "+OK\r\n");
        other.call(change);
        converse(&mut router, &[("MULTI", "+OK|"), queued("INCR a"), queued("INCR b"), ("EXEC", results)]);
    }
}

#[test]
fn a_script_that_one_shard_has_runs_on_all() {
    let (cluster, mut router) = routed_cluster();
    let keys = [0, 1, 2].map(|node| cluster.keys_on(node).next().unwrap());
    let digest = cluster.connect(0).call("SCRIPT LOAD return(7)").lines().nth(1).unwrap().to_owned();
    converse(&mut router, &[(&format!("EVALSHA {digest} 1 {}", keys[1]), ":7|"), ("SCRIPT FLUSH", "+OK|")]);
    converse(
        &mut router,
        &[
            (&format!("EVALSHA {digest} 1 {}", keys[1]), "-NOSCRIPT"),
            ("MULTI", "+OK|"),
            (&format!("EVAL return(7) 1 {}", keys[2]), "+QUEUED|"),
            (&format!("EVALSHA {digest} 1 {}", keys[1]), "+QUEUED|"),
            ("EXEC", "*2|:7|:7|"),
        ],
    );
}

#[test]
fn a_small_database_is_scanned_in_one_call() {
    let (_cluster, mut router) = routed_cluster();
    router.call("MSET a 1 b 2 c 3 d 4");
    let (cursor, keys) = scan_page(&mut router, "0", "");
    assert_eq!((&*cursor, BTreeSet::from_iter(keys)), ("0", ["a", "b", "c", "d"].map(String::from).into()));
}

#[test]
fn a_blocked_client_holds_up_nobody_and_takes_nothing_once_gone() {
    let (cluster, mut router) = routed_cluster();
    let mut owner = cluster.connect(cluster.node_of_slot(Slot::of_key(b"jobs")));
    let mut wait_for_blocked =
        |count: &str| wait_until("the node to agree", || owner.field("INFO", "blocked_clients") == count);
    let [mut gone, mut unblocked, mut served] = [(); 3].map(|()| Connection::open(cluster.router_port()));
    let id = unblocked.call("CLIENT ID");
    for (client, count) in [(&mut gone, "1"), (&mut unblocked, "2"), (&mut served, "3")] {
        client.send_bytes("BLPOP jobs 0\r\nPING\r\n");
        wait_for_blocked(count);
    }
    assert_eq!(router.field("INFO clients", "blocked_clients"), "3");
    drop(gone);
    wait_for_blocked("2");
    converse(
        &mut router,
        &[(&format!("CLIENT UNBLOCK {}", id[1..].trim_end()), ":1|"), ("RPUSH jobs one", ":1|")],
    );
    assert_eq!([unblocked.reply(), unblocked.reply()], ["*-1\r\n", "+PONG\r\n"]);
    assert_eq!(served.reply(), "*2\r\n$4\r\njobs\r\n$3\r\none\r\n");
}

#[test]
fn a_pattern_hears_every_shards_events_and_each_message_once() {
    let (cluster, mut router) = routed_cluster();
    let mut listener = Connection::open(cluster.router_port());
    converse(&mut router, &[("CONFIG SET notify-keyspace-events K$", "+OK|")]);
    converse(&mut listener, &[("PSUBSCRIBE *", "*3|$10|psubscribe|")]);
    for node in 0..3 {
        cluster.connect(node).call(&format!("PUBLISH from {node}"));
        assert!(listener.reply().ends_with(&format!("from\r\n$1\r\n{node}\r\n")));
        let key = cluster.keys_on(node).next().unwrap();
        router.call(&format!("SET {key} 1"));
        assert!(listener.reply().contains(&format!("__keyspace@0__:{key}")));
    }
    converse(&mut router, &[("PUBLISH last 1", ":1|")]);
    assert!(listener.reply().contains("last"));
}

#[test]
fn a_tracked_read_in_a_transaction_across_shards_is_invalidated() {
    let (cluster, mut reader) = routed_cluster();
    let keys = [0, 1, 2].map(|node| cluster.keys_on(node).next().unwrap());
    converse(
        &mut reader,
        &[("HELLO 3", "%7"), ("CLIENT TRACKING ON OPTIN", "+OK|"), ("CLIENT CACHING YES", "+OK|")],
    );
    converse(
        &mut reader,
        &[("MULTI", "+OK|"), (&format!("MGET {}", keys.join(" ")), "+QUEUED|"), ("EXEC", "*1|*3|")],
    );
    for key in keys {
        Connection::open(cluster.router_port()).call(&format!("SET {key} 1"));
        assert!(reader.reply().ends_with(&format!("{key}\r\n")));
    }
}

#[test]
fn cache_aside_callers_wait_for_the_one_that_loads() {
    let (cluster, mut loader) = routed_cluster();
    let miss = loader.call("CACHE.GET row LEASE 30000 WAIT 30000");
    let mut waiter = Connection::open(cluster.router_port());
    waiter.send_bytes("CACHE.GET row WAIT 30000\r\n");
    let mut owner = cluster.connect(cluster.node_of_slot(Slot::of_key(b"row")));
    wait_until("the second caller to wait", || owner.field("INFO", "blocked_clients") == "1");
    converse(&mut loader, &[(&format!("CACHE.SET row {} tea EX 60", miss.lines().last().unwrap()), ":1|")]);
    assert_eq!(waiter.reply(), "*3\r\n$3\r\nhit\r\n$3\r\ntea\r\n$-1\r\n");
}

#[test]
fn a_numbered_database_takes_any_keys_together() {
    let (cluster, mut router) = routed_cluster();
    converse(
        &mut router,
        &[
            ("SET a zero", "+OK|"),
            ("SELECT 16", "-ERR DB index is out of range|"),
            ("SELECT 1", "+OK|"),
            ("MSETNX a 1 b 2", ":1|"),
            ("RENAME a c", "+OK|"),
            ("DBSIZE", ":2|"),
            ("SCAN 0 MATCH c", "*2|$1|0|*1|$1|c|"),
            ("SELECT 0", "+OK|"),
            ("MGET a b", "*2|$4|zero|$-1|"),
            ("SELECT 1", "+OK|"),
        ],
    );
    let mut owner = cluster.connect(cluster.node_of_slot(Slot::of_database(1)));
    converse(&mut owner, &[("SELECT 1", "+OK|"), ("GET c", "$1|1|")]);
    converse(
        &mut router,
        &[("FLUSHALL", "+OK|"), ("DBSIZE", ":0|"), ("SELECT 0", "+OK|"), ("DBSIZE", ":0|")],
    );
}

#[test]
fn concurrent_pipelines_match_a_plain_map() {
    let (cluster, _) = routed_cluster();
    let run = |seed: u64| {
        let (mut random, mut model) = (fastrand::Rng::with_seed(seed), HashMap::new());
        let show = |value: Option<&String>| {
            value.map_or("$-1|".into(), |value| format!("${}|{value}|", value.len()))
        };
        let mut exchanges = Vec::new();
        for step in 0..3000 {
            let [a, b, c] = [(); 3].map(|()| format!("{seed}:{}", random.u8(..30)));
            let value = step.to_string().repeat(random.usize(1..40));
            exchanges.push(match random.u8(..5) {
                0 => (format!("GETSET {a} {value}"), show(model.insert(a, value).as_ref())),
                1 => (format!("ECHO {value}"), show(Some(&value))),
                2 => (
                    format!("MGET {a} {b} {c}"),
                    format!("*3|{}", [a, b, c].map(|key| show(model.get(&key))).concat()),
                ),
                3 => (
                    format!("DEL {a} {b}"),
                    format!(":{}|", [a, b].iter().filter_map(|key| model.remove(key)).count()),
                ),
                _ => {
                    let command = format!("MSET {a} {step} {b} {value}");
                    model.extend([(a, step.to_string()), (b, value)]);
                    (command, "+OK|".into())
                }
            });
        }
        let exchanges: Vec<_> = exchanges.iter().map(|(command, reply)| (&**command, &**reply)).collect();
        converse(&mut Connection::open(cluster.router_port()), &exchanges);
    };
    std::thread::scope(|scope| (0..4).for_each(|seed| _ = scope.spawn(move || run(seed))));
}
