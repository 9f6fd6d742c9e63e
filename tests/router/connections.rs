//! A router's start, its limits, and its behaviour when a shard is gone.

use std::io::{ErrorKind, Write};
use std::net::{Shutdown, TcpListener};
use std::time::Duration;

use levee_common::resp::encode_request;

use super::{Router, converse, routed_cluster};
use crate::support::{Cluster, Connection, Process, eventually, levee, wait_until};

#[test]
fn a_connection_ends_after_the_replies_that_it_is_owed() {
    let (cluster, mut bystander) = routed_cluster();
    for (ending, last_reply) in [
        ("*1\r\nPING\r\nPING\r\n", "-ERR Protocol error: expected '$', got 'P'\r\n"),
        ("GET \"a\r\nPING\r\n", "-ERR Protocol error: unbalanced quotes in request\r\n"),
        ("QUIT\r\nPING\r\n", "+OK\r\n"),
        ("PING\r\nPOST / HTTP/1.1\r\nPING\r\n", "+PONG\r\n"),
        ("PING\r\n*4000000\r\n$500000000\r\nunfinished", "+PONG\r\n"),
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
fn a_subscriber_that_never_reads_is_closed() {
    let (cluster, mut publisher) = routed_cluster();
    let mut deaf = Connection::open(cluster.router_port());
    deaf.call("SUBSCRIBE news");
    let message = "m".repeat(1 << 20);
    let reached =
        (0..200).take_while(|_| publisher.call(&format!("PUBLISH news {message}")) == ":1\r\n").count();
    assert!((32..200).contains(&reached), "{reached} MB were taken");
}

#[test]
fn a_dead_shard_fails_alone_and_is_used_again_when_it_returns() {
    let mut cluster = Cluster::start(3);
    let impatient = Router::start(&cluster.path, &["--hold-seconds", "1"]);
    let mut router = impatient.connect();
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
            ("MULTI", "+OK|"),
            (&format!("MSET {alive} 4 {dead} 4"), "+QUEUED|"),
            ("EXEC", "-CLUSTERDOWN "),
            (&format!("GET {alive}"), "$1|3|"),
        ],
    );
    assert_eq!(router.field("INFO", "shards_reporting"), "2");
    cluster.start_node(0);
    wait_until("the shard to be used", || router.call(&format!("SET {dead} 4")) == "+OK\r\n");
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
