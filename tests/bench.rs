//! `levee bench`, judged by what it leaves on real servers and what it reports.

use std::fs;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::process::Command;
use std::thread;

use levee_common::slot::Slot;
use serde_json::Value as Json;
use tempfile::TempDir;

use crate::support::{Cluster, Node, Ports, Process, levee};

/// `flags` are separated by spaces.
fn bench(port: u16, flags: &str, templates: &[&str]) -> Command {
    let mut command = levee(["bench", "--port", &port.to_string()]);
    command.args(flags.split_whitespace());
    command.args(templates.iter().flat_map(|template| ["--command", template]));
    command
}

fn report(mut command: Command) -> Json {
    serde_json::from_str(&Process::success(command.arg("--json"))).unwrap()
}

fn counts(report: &Json) -> [u64; 3] {
    ["requests", "hits", "misses"].map(|name| report[name].as_u64().unwrap())
}

#[test]
fn a_sequence_fills_each_key_once_and_reads_find_them_in_both_protocols() {
    let node = Node::start();
    let fill = "--keys 1001 --distribution sequential --pipeline 16 --connections 7";
    assert_eq!(counts(&report(bench(node.port, fill, &["SET {key} {value}"]))), [1001, 0, 0]);
    assert_eq!(node.connect().call("DBSIZE"), ":1001\r\n");
    assert_eq!(node.connect().call("STRLEN key:000000001000"), ":32\r\n");
    for protocol in ["", "--resp3"] {
        let read = format!("--keys 1500 --distribution sequential --pipeline 3 {protocol}");
        assert_eq!(counts(&report(bench(node.port, &read, &[]))), [1500, 1001, 499]);
    }
}

#[test]
fn a_sequence_visits_every_member_of_every_key() {
    let node = Node::start();
    let flags = "--keys 6 --members 4 --distribution sequential";
    assert_eq!(report(bench(node.port, flags, &["SET {key}/{member} 1"]))["requests"], 24);
    assert_eq!(node.connect().call("DBSIZE"), ":24\r\n");
}

#[test]
fn the_mix_follows_its_weights_and_its_seed() {
    let node = Node::start();
    let mut connection = node.connect();
    let mut run = |seed: u32| -> [u32; 2] {
        let flags = format!("--requests 4000 --pipeline 8 --seed {seed}");
        report(bench(node.port, &flags, &["9:INCR often", "INCR seldom"]));
        ["often", "seldom"]
            .map(|key| connection.call(&format!("GETDEL {key}")).lines().nth(1).unwrap().parse().unwrap())
    };
    let [often, seldom] = run(1);
    assert_eq!(often + seldom, 4000);
    assert!((320..480).contains(&seldom), "{seldom}");
    assert_eq!(run(1), [often, seldom]);
    assert_ne!(run(2), [often, seldom]);
}

#[test]
fn values_larger_than_the_socket_buffers_go_both_ways() {
    let node = Node::start();
    let flags = "--requests 8 --pipeline 4 --connections 2 --value-size 3000000";
    assert_eq!(counts(&report(bench(node.port, flags, &["SET {key} {value} ; GET {key}"]))), [8, 8, 0]);
}

#[test]
fn setup_commands_run_on_every_connection() {
    let node = Node::start();
    let mut command = bench(node.port, "--requests 100", &["INCR visits"]);
    Process::success(command.args(["--setup", "SELECT 3"]));
    let mut connection = node.connect();
    connection.call("SELECT 3");
    assert_eq!(connection.call("GET visits"), "$3\r\n100\r\n");
}

#[test]
fn a_rate_and_a_duration_bound_the_requests() {
    let node = Node::start();
    let paced = report(bench(node.port, "--rate 100 --duration 0.5", &[]));
    assert!((1..=50).contains(&paced["requests"].as_u64().unwrap()), "{paced}");
}

#[test]
fn cache_aside_misses_each_key_of_a_trace_once_on_a_cluster() {
    let (cluster, dir) = (Cluster::start(3), TempDir::new().unwrap());
    // Repeats fall within one batch, where a naive pipeline would miss twice.
    let keys = (0..3000u32).map(|index| (index / 2 % 500).wrapping_mul(0x9e37_79b9));
    let plain: Vec<u8> = keys.flat_map(u32::to_be_bytes).collect();
    let mut compressed = Vec::new();
    lzma_rs::xz_compress(&mut &plain[..], &mut compressed).unwrap();
    for (name, bytes, misses) in [("keys.xz", compressed, 500), ("keys", plain, 0)] {
        fs::write(dir.path().join(name), bytes).unwrap();
        let mut command = bench(cluster.port(0), "--cluster --cache-aside -c 1 --pipeline 16 --trace", &[]);
        command.arg(dir.path().join(name));
        let report = report(command);
        assert_eq!(counts(&report), [3000, 3000 - misses, misses]);
        assert_eq!(report["redirections"], 0);
    }
}

#[test]
fn moved_is_followed_only_with_the_cluster_flag() {
    let cluster = Cluster::start(2);
    let flags = "--keys 200 --distribution sequential --pipeline 8 --connections 2";
    let output = Process::failure(&mut bench(cluster.port(0), flags, &[]));
    assert!(output.contains("the first with: MOVED"), "{output}");

    // The echoed key misleads the generator, so the counter's owner is found only by redirection.
    let misled = report(bench(cluster.port(0), &format!("--cluster {flags}"), &["ECHO {key} ; INCR total"]));
    assert!((1..200).contains(&misled["redirections"].as_u64().unwrap()), "{misled}");
    let owner = cluster.node_of_slot(Slot::of_key(b"total"));
    assert_eq!(cluster.connect(owner).call("GET total"), "$3\r\n200\r\n");
}

#[test]
fn errors_are_counted_and_fail_the_run() {
    let node = Node::start();
    node.connect().call("SET word text");
    let output = Process::failure(&mut bench(node.port, "--requests 20", &["INCR word ; PING"]));
    assert!(output.contains("20 of 20 requests failed, the first with: ERR value is not an"), "{output}");
}

#[test]
fn a_misbehaving_server_ends_the_run_with_the_cause() {
    for (replies, cause) in [
        ("+OK\r\n+QUEUED\r\n*1\r\n-WRONGTYPE inside\r\n", "the first with: WRONGTYPE inside"),
        ("+OK\r\n", "the server closed the connection"),
        ("HTTP/1.1 400 Bad Request\r\n", "not a RESP reply"),
        ("+1\r\n+2\r\n+3\r\n+4\r\n", "a reply came that no request asked for"),
    ] {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let port = listener.local_addr().unwrap().port();
        thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            assert!(stream.read(&mut [0; 1024]).unwrap() > 0);
            stream.write_all(replies.as_bytes()).unwrap();
            if cause.contains("closed") {
                return;
            }
            let _ = stream.read(&mut [0]);
        });
        let output = Process::failure(&mut bench(port, "-n 1 -c 1", &["MULTI ; INCR a ; EXEC"]));
        assert!(output.contains(cause), "{output}");
    }
}

#[test]
fn a_silent_server_times_out() {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let output =
        Process::failure(&mut bench(listener.local_addr().unwrap().port(), "-c 1 --timeout 0.05", &[]));
    assert!(output.contains("no reply came for 50ms"), "{output}");
}

#[test]
fn bad_input_is_named() {
    let (ports, dir) = (Ports::reserve(1), TempDir::new().unwrap());
    fs::write(dir.path().join("ragged"), "12345").unwrap();
    fs::write(dir.path().join("broken.xz"), "1234").unwrap();
    for (flags, template, cause) in [
        ("", "PING", "cannot connect to 127.0.0.1:"),
        ("", "0:PING", "its weight must be a positive integer"),
        ("--key-size 3", "PING", "--key-size is too small: 3 bytes cannot hold the number 999999"),
        ("--duration nan", "PING", "expected a positive number of seconds"),
        ("--zipf-exponent 2", "PING", "--zipf-exponent needs --distribution zipf"),
        ("--trace ragged", "PING", "its 5 bytes are not a whole number of 32-bit keys"),
        ("--trace broken.xz", "PING", "cannot read the trace broken.xz"),
    ] {
        let output = Process::failure(bench(ports.get(0), flags, &[template]).current_dir(&dir));
        assert!(output.contains(cause), "{output}");
    }
}
