//! The router, in front of real nodes.

use std::collections::HashMap;
use std::io::{ErrorKind, Write};
use std::net::{Shutdown, TcpListener};
use std::time::Duration;

use levee_common::resp::encode_request;
use levee_common::slot::Slot;

use crate::support::{Cluster, Connection, Process, eventually, levee};

fn routed_cluster() -> (Cluster, Connection) {
    let mut cluster = Cluster::start(3);
    let router = cluster.start_router();
    (cluster, router)
}

/// Sends all the commands at once, then checks how each reply starts. A `|` stands for a line break.
#[track_caller]
fn converse(connection: &mut Connection, exchanges: &[(&str, &str)]) {
    let mut pipeline = Vec::new();
    for (command, _) in exchanges {
        encode_request(&mut pipeline, &command.split(' ').collect::<Vec<_>>());
    }
    connection.send_bytes(pipeline);
    for (command, expected) in exchanges {
        let reply = connection.reply().replace("\r\n", "|");
        assert!(reply.starts_with(expected), "{command}: expected {expected}, got {reply}");
    }
}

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
            ("MSETNX x 1 y 2", "-CROSSSLOT "),
            ("RENAME a b", "-CROSSSLOT "),
            ("RENAME a {a}2", "+OK|"),
            ("DEL {a}2 b none", ":2|"),
            ("UNLINK a c", ":1|"),
            ("SWAPDB 0 1", "-ERR the router does not support 'swapdb'"),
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
fn what_a_shared_link_cannot_carry_is_refused_with_the_remedy() {
    let (_cluster, mut router) = routed_cluster();
    for command in
        ["WATCH a", "WAIT 1 0", "CLIENT REPLY OFF", "CLIENT PAUSE 100000", "SCAN 0", "CLUSTER SLOTS"]
    {
        let reply = router.call(command);
        assert!(reply.starts_with("-ERR the router ") && reply.contains("use a cluster client"), "{reply}");
    }
    assert_eq!(router.call("SET a 1"), "+OK\r\n");
}

#[test]
fn no_command_of_a_transaction_runs() {
    let (_cluster, mut router) = routed_cluster();
    let refusal = "-ERR the router does not support transactions; use a cluster client";
    for end in [("EXEC", "-EXECABORT "), ("DISCARD", "+OK|"), ("RESET", "+RESET|")] {
        converse(
            &mut router,
            &[("MULTI", "+OK|"), ("SET a 1", refusal), ("SELECT 1", refusal), end, ("EXISTS a", ":0|")],
        );
    }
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

#[test]
fn a_connection_ends_after_the_replies_that_it_is_owed() {
    let (cluster, mut bystander) = routed_cluster();
    for (ending, last_reply) in [
        ("*1\r\nPING\r\nPING\r\n", "-ERR Protocol error: expected '$', got 'P'\r\n"),
        ("GET \"a\r\nPING\r\n", "-ERR Protocol error: unbalanced quotes in request\r\n"),
        ("QUIT\r\nPING\r\n", "+OK\r\n"),
        ("PING\r\nPOST / HTTP/1.1\r\nPING\r\n", "+PONG\r\n"),
        ("PING\r\n*2000000000\r\n$500000000\r\nunfinished", "+PONG\r\n"),
    ] {
        let mut client = Connection::open(cluster.router_port());
        client.send_bytes(format!("SET a 'one two'\r\n\r\n*0\r\nGET a\r\n{ending}"));
        if ending.ends_with("unfinished") {
            client.stream.shutdown(Shutdown::Write).unwrap();
        }
        assert_eq!([(); 3].map(|()| client.reply()), ["+OK\r\n", "$7\r\none two\r\n", last_reply]);
        client.expect_close();
    }
    assert_eq!(bystander.call("EXISTS a"), ":1\r\n");
}

#[test]
fn a_pipeline_written_whole_before_any_read_completes() {
    let (_cluster, mut router) = routed_cluster();
    // Both directions exceed what the kernel buffers.
    let (value, mut pipeline) = ("v".repeat(1000), Vec::new());
    for number in 0..30_000 {
        encode_request(&mut pipeline, &["GETSET", &format!("key:{}", number % 100), &value]);
    }
    router.send_bytes(pipeline);
    (0..100).for_each(|_| assert_eq!(router.reply(), "$-1\r\n"));
    (100..30_000).for_each(|_| assert_eq!(router.reply(), format!("$1000\r\n{value}\r\n")));
}

#[test]
fn a_client_that_never_reads_is_slowed_and_stalls_nobody() {
    let (cluster, mut other) = routed_cluster();
    other.send(&["SET", "big", &"v".repeat(10_000)]);
    assert_eq!(other.reply(), "+OK\r\n");

    let mut deaf = Connection::open(cluster.router_port());
    deaf.stream.set_write_timeout(Some(Duration::from_millis(500))).unwrap();
    let megabyte = "GET big\r\nINCR served\r\n".repeat(50_000);
    let refusal = (0..200).find_map(|_| deaf.stream.write_all(megabyte.as_bytes()).err());
    assert_eq!(refusal.map(|error| error.kind()), Some(ErrorKind::WouldBlock));
    let served: u32 = other.call("INCRBY served 0").trim_matches([':', '\r', '\n']).parse().unwrap();
    assert!(served < 5000, "{served} replies of 10 KB are held for a client that reads none");
}

#[test]
fn a_dead_shard_fails_alone_and_is_used_again_when_it_returns() {
    let (mut cluster, mut router) = routed_cluster();
    let [dead, alive] = [0, 1].map(|node| cluster.keys_on(node).next().unwrap());
    assert_eq!(router.call(&format!("MSET {dead} 1 {alive} 1")), "+OK\r\n");
    cluster.kill_node(0);
    converse(&mut router, &[(&format!("GET {dead}"), "-CLUSTERDOWN ")]);
    converse(
        &mut router,
        &[
            (&format!("INCR {dead}"), "-CLUSTERDOWN "),
            (&format!("INCR {alive}"), ":2|"),
            (&format!("MGET {alive} {dead}"), "-CLUSTERDOWN "),
            (&format!("MSET {alive} 3 {dead} 3"), "-PARTIAL "),
            (&format!("GET {alive}"), "$1|3|"),
        ],
    );
    cluster.start_node(0);
    cluster.wait_until_serving();
    assert_eq!(router.call(&format!("SET {dead} 4")), "+OK\r\n");
}

#[test]
fn the_first_ping_waits_for_the_cluster_to_form() {
    let mut cluster = Cluster::configure(&[1; 3]);
    let mut router = cluster.start_router();
    router.send(&["PING"]);
    router.stream.set_read_timeout(Some(Duration::from_millis(200))).unwrap();
    assert!(router.stream.peek(&mut [0]).is_err(), "answered with no node running");
    router.stream.set_read_timeout(Some(crate::support::DEADLINE)).unwrap();
    cluster.start_all_nodes();
    assert_eq!(router.reply(), "+PONG\r\n");
}

#[test]
fn one_seed_is_enough() {
    let cluster = Cluster::start(3);
    let (seed, port) = (format!("127.0.0.1:{}", cluster.port(1)), cluster.router_port());
    let mut process = Process::spawn(&mut levee(["router", "--seed", &seed, "--port", &port.to_string()]));
    process.wait_for_port(port);
    let client = redis::Client::open(format!("redis://127.0.0.1:{port}")).unwrap();
    let mut connection = eventually("a connection", || client.get_connection());
    let pairs: Vec<_> = (0..50).map(|number| (format!("key:{number}"), number)).collect();
    let (keys, values): (Vec<_>, Vec<i32>) = pairs.iter().cloned().unzip();
    let read = redis::pipe().mset(&pairs).ignore().mget(keys).query(&mut connection);
    assert_eq!(read, Ok((values,)));
}

#[test]
fn mistakes_at_start_name_their_remedy() {
    let cluster = Cluster::configure(&[1]);
    let output = Process::failure(levee(["router", "--id", "nobody", "--cluster"]).arg(&cluster.path));
    assert!(output.contains("no router named 'nobody'; choose one of: router-1"), "{output}");

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    let output = Process::failure(
        levee(["router", "--port", &address.port().to_string(), "--cluster"]).arg(&cluster.path),
    );
    assert!(output.contains(&format!("{address} is already in use; stop what listens there")), "{output}");
}
