//! What one client may send, keep and leave unread, and what all may take together.

use levee_common::net::CLUSTER_USER;

use super::{MB, drain, offer, on_node_and_router, wait_for_count};
use crate::router::Router;
use crate::support::{Cluster, Connection, Node, trust, wait_until};

const OK: &str = "+OK\r\n";

/// A `SET` that lacks its last byte of value.
fn unfinished(len: usize) -> String {
    format!("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n${}\r\n{}", len + 1, "v".repeat(len))
}

fn numbered(pattern: &str, count: usize) -> String {
    (0..count).map(|number| pattern.replace('#', &number.to_string())).collect()
}

#[test]
fn a_request_that_is_too_large_is_refused_as_soon_as_it_is_announced() {
    on_node_and_router(&["--client-query-buffer-limit", "1mb"], |connect| {
        for (announcement, fault) in [
            ("*4000001\r\n", "request has more than 4000000 arguments"),
            ("*2\r\n$4\r\nECHO\r\n$1048576\r\n", "request is larger than client-query-buffer-limit or 1 GB"),
        ] {
            let mut client = connect();
            client.send_bytes(announcement);
            assert_eq!(client.reply(), format!("-ERR Protocol error: {fault}\r\n"));
            client.expect_close();
        }
        let (mut client, write) = (connect(), format!("SET k {}", "v".repeat(600_000)));
        wait_for_count(&mut client, "client_query_buffer_limit_disconnections", |count| count == 1);

        assert_eq!([client.call("MULTI"), client.call(&write)], [OK, "+QUEUED\r\n"]);
        assert!(client.call(&write).starts_with("-ERR the transaction is larger than client-query-buffer"));
        assert!(client.call("EXEC").starts_with("-EXECABORT"));
        assert_eq!([client.call("EXISTS k"), client.call(&write)], [":0\r\n", OK]);
    });
}

#[test]
fn the_largest_client_is_evicted_unless_it_has_asked_not_to_be() {
    on_node_and_router(&["--maxmemory-clients", "4mb"], |connect| {
        let [mut observer, mut spared, mut small, mut large] = [(); 4].map(|()| connect());
        assert_eq!(spared.call("CLIENT NO-EVICT ON"), OK);
        offer(&mut spared, unfinished(6 * MB));
        offer(&mut small, unfinished(MB + MB / 2));
        offer(&mut large, unfinished(3 * MB));
        assert_eq!(drain(large), 0);
        for client in [&mut spared, &mut small] {
            client.send_bytes("v\r\n");
            assert_eq!(client.reply(), OK);
        }
        wait_for_count(&mut observer, "evicted_clients", |count| count == 1);
    });
}

#[test]
fn whatever_a_client_has_kept_for_it_counts_until_it_lets_go() {
    on_node_and_router(&["--maxmemory-clients", "1mb"], |connect| {
        let (mut observer, name) = (connect(), "n".repeat(150_000));
        for (opening, keep, release) in [
            ("PING", "WATCH #", "UNWATCH"),
            ("PING", "SUBSCRIBE #", "UNSUBSCRIBE"),
            ("PING", "PSUBSCRIBE #", "PUNSUBSCRIBE"),
            ("PING", "CLIENT TRACKING ON BCAST PREFIX #", "CLIENT TRACKING OFF"),
            ("MULTI", "MSET # #", "DISCARD"),
        ] {
            let (mut client, keep) = (connect(), |at| keep.replace('#', &format!("{at}{name}")));
            for request in (0..5).flat_map(|at| [opening.into(), keep(at), release.into()]) {
                assert!(!client.call(&request).starts_with('-'), "{release}");
            }
            client.call(opening);
            let mut requests = Vec::new();
            for request in (0..5).map(keep) {
                levee_common::resp::encode_request(&mut requests, &Vec::from_iter(request.split(' ')));
            }
            offer(&mut client, requests);
            drain(client);
        }
        wait_for_count(&mut observer, "evicted_clients", |count| count == 5);
    });
}

#[test]
fn a_normal_client_is_closed_at_its_hard_limit_or_in_time_at_its_soft_one() {
    on_node_and_router(&["--client-output-buffer-limit", "normal", "3mb", "100kb", "0"], |connect| {
        let [mut observer, mut greedy, mut slow] = [(); 3].map(|()| connect());
        observer.call(&format!("SETRANGE huge {} v", 3 * MB));
        observer.call("SETRANGE large 20000 v");
        greedy.send_bytes("GET huge\r\n");
        assert_eq!(drain(greedy), 0);

        slow.send_bytes("GET large\r\n".repeat(2000));
        wait_for_count(&mut observer, "client_output_buffer_limit_disconnections", |count| count == 2);
        assert!(drain(slow) < 2000 * 20_000);
    });
}

#[test]
fn a_client_may_have_only_so_many_patterns_and_prefixes_and_so_long_a_name() {
    on_node_and_router(&[], |connect| {
        let mut client = connect();
        for (request, refusal) in [
            (format!("PSUBSCRIBE{}", numbered(" #", 100_001)), "subscribe to at most 100000 patterns"),
            (
                format!("CLIENT TRACKING ON BCAST{}", " PREFIX p".repeat(100_001)),
                "track at most 100000 prefixes",
            ),
        ] {
            assert_eq!(client.call(&request), format!("-ERR a client may {refusal}\r\n"));
        }
        assert_eq!(client.call("PUBSUB NUMPAT"), ":0\r\n");
        for naming in ["CLIENT SETNAME", "CLIENT SETINFO LIB-NAME", "HELLO 2 SETNAME"] {
            assert!(!client.call(&format!("{naming} {}", "n".repeat(1024))).starts_with('-'));
            assert!(
                client.call(&format!("{naming} {}", "n".repeat(1025))).ends_with("at most 1024 bytes\r\n")
            );
        }
    });
}

#[test]
fn a_client_may_have_only_so_many_channels_and_watched_keys() {
    let (node, names) = (Node::start(), " n".repeat(1_000_001));
    let mut client = node.connect();
    for (command, refusal) in
        [("SUBSCRIBE", "subscribe to at most 1000000 channels"), ("WATCH", "watch at most 1000000 keys")]
    {
        assert_eq!(client.call(&format!("{command}{names}")), format!("-ERR a client may {refusal}\r\n"));
    }
}

#[test]
fn long_tracked_keys_are_invalidated_early() {
    let node = Node::start_with(&["--tracking-table-max-keys", "1000"]);
    let (mut client, name) = (node.connect(), "k".repeat(MB - 2));
    assert_eq!(client.call("CLIENT TRACKING ON"), OK);
    (10..40).for_each(|number| assert_eq!(client.call(&format!("GET {name}{number}")), "$-1\r\n"));
    assert_eq!(client.field("INFO", "tracking_total_keys"), "16");
}

fn peak_megabytes(node: &Node) -> usize {
    super::status_field(&node.process, "VmHWM") / 1024
}

#[test]
#[cfg(target_os = "linux")]
fn one_request_cannot_multiply_a_value_past_the_limit() {
    let node = Node::start_with(&["--maxmemory-clients", "16mb", "--appendonly", "no"]);
    let (mut client, value) = (node.connect(), "v".repeat(4 * MB));
    client.call("CLIENT NO-EVICT ON");
    client.call(&format!("SET big {value}"));

    client.send_bytes(format!("MULTI\r\n{}INCR n\r\nEXEC\r\n", "GETEX big\r\n".repeat(100)));
    let replies = (0..103).map(|_| client.reply()).last().unwrap();
    assert_eq!(replies.matches("-ERR the command has run, but its reply is left out").count(), 95);
    assert!(replies.ends_with(":1\r\n"));

    for (waiting, waking) in
        [("SUBSCRIBE news", "PUBLISH news"), ("XREAD BLOCK 0 STREAMS events 0", "XADD events * field")]
    {
        let mut crowd: Vec<Connection> = (0..100).map(|_| node.connect()).collect();
        crowd.iter_mut().for_each(|member| member.send_bytes(format!("{waiting}\r\n")));
        let field = if waking.starts_with("PUBLISH") { "pubsub_clients" } else { "blocked_clients" };
        wait_for_count(&mut client, field, |count| count == 100);
        client.call("CONFIG RESETSTAT");
        assert!(!client.call(&format!("{waking} {value}")).starts_with('-'));
        wait_for_count(&mut client, "evicted_clients", |count| count > 90);
    }
    assert!(peak_megabytes(&node) < 300, "{} MB", peak_megabytes(&node));
}

#[test]
fn lowered_limits_do_not_keep_a_log_from_loading() {
    let (folder, value) = (tempfile::TempDir::new().unwrap(), "v".repeat(2 * MB));
    let dir = ["--dir", folder.path().to_str().unwrap()];
    let node = Node::start_with(&dir);
    for write in [format!("RPUSH list {value} b"), "LPOP list".into()] {
        assert!(!node.connect().call(&write).starts_with('-'));
    }
    drop(node);
    let limits =
        "--client-query-buffer-limit 1mb --maxmemory-clients 1 --client-output-buffer-limit normal 9kb 0 0";
    let node = Node::start_with(&[&dir[..], &Vec::from_iter(limits.split(' '))].concat());
    wait_until("the list", || node.connect().call("LLEN list") == ":1\r\n");
}

#[test]
fn a_full_member_still_admits_the_cluster_and_a_full_router_says_so() {
    const FULL: &str = "-ERR max number of clients reached\r\n";
    let cluster = Cluster::start(1);
    let mut admin = cluster.connect(0);
    wait_for_count(&mut admin, "connected_clients", |count| count == 1);
    assert_eq!(admin.call("CONFIG SET maxclients 1"), OK);

    let (mut silent, mut impostor, mut own) = (cluster.connect(0), cluster.connect(0), cluster.connect(0));
    own.send(&["AUTH", CLUSTER_USER, trust().secret.token()]);
    assert_eq!([own.reply(), own.call("SET k v")], [OK; 2]);
    impostor.send(&["AUTH", CLUSTER_USER, "guess"]);
    assert!(impostor.reply().starts_with("-WRONGPASS"));
    impostor.expect_close();
    assert_eq!([cluster.connect(0).call("PING"), silent.reply()], [FULL; 2]);
    silent.expect_close();

    let router = Router::start(&cluster.path, &["--maxclients", "2"]);
    let mut routed = router.connect();
    assert_eq!([routed.call("WATCH k"), routed.call("GET k")], [OK, "$1\r\nv\r\n"]);
    let mut crowd = [(); 2].map(|()| router.connect());
    assert_eq!(crowd[1].reply(), FULL);

    drop(admin);
    wait_until("the routers' links not to count", || cluster.connect(0).call("PING") == "+PONG\r\n");
}
