//! More connections than a process can have, and none to be had at all.

use std::fs;
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use levee_common::peer::{self, Seed};
use rustix::process::Resource;

use super::{restrict, wait_for_count};
use crate::router::Router;
use crate::support::{Cluster, Connection, Process, SECRET, eventually, trust, wait_until};

const OK: &str = "+OK\r\n";

fn crowd(port: u16, size: usize) -> Vec<TcpStream> {
    (0..size).map(|_| TcpStream::connect(("127.0.0.1", port)).unwrap()).collect()
}

fn open_files(process: &Process) -> usize {
    fs::read_dir(format!("/proc/{}/fd", process.id())).unwrap().count()
}

fn processor_time(process: &Process) -> Duration {
    let stat = fs::read_to_string(format!("/proc/{}/stat", process.id())).unwrap();
    let fields = stat.rsplit(')').next().unwrap().split_whitespace().skip(11).take(2);
    Duration::from_secs(fields.map(|ticks| ticks.parse::<u64>().unwrap()).sum())
        / rustix::param::clock_ticks_per_second() as u32
}

fn wait_for_peer_port(cluster: &Cluster) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let seed = Seed::all_in(&cluster.file).remove(0);
    assert!(eventually("the peer port", || runtime.block_on(peer::status(&seed, &trust()))).confirmed);
}

#[test]
fn running_out_of_descriptors_loses_nothing_and_does_not_spin() {
    let mut cluster = Cluster::start(1);
    let mut router = Router::start(&cluster.path, &[]);
    let (mut direct, mut routed) = (cluster.connect(0), router.connect());
    assert_eq!([direct.call("SET saved 1"), routed.call("SET routed 1"), direct.call("SAVE")], [OK; 3]);

    let ports = [cluster.port(0), cluster.file.members[0].peer_port, router.port()];
    let node = cluster.node_process(0);
    let limits = [&*node, &router.process].map(|process| restrict(process, Resource::Nofile, Some(3)));
    let mut waiting = ports.map(Connection::open);
    node.wait_for_output("cannot accept connections for now");
    node.wait_for_output("cannot accept peer connections for now");
    router.process.wait_for_output("cannot accept clients");

    assert!(direct.call("SAVE").starts_with('-'));
    direct.call("BGREWRITEAOF");
    wait_until("the rewrite to fail", || direct.field("INFO", "aof_last_bgrewrite_status") == "err");
    assert_eq!([direct.call("SET logged 1"), routed.call("SET routed 2")], [OK; 2]);
    assert!(routed.call("BLPOP needs-a-link 1").contains("Too many open files"));

    let (processes, span) = ([&*node, &router.process], Duration::from_millis(600));
    let before = processes.map(processor_time);
    std::thread::sleep(span);
    for (process, (before, limit)) in processes.into_iter().zip(before.into_iter().zip(limits)) {
        assert!(processor_time(process) - before < span / 4, "it spins");
        restrict(process, Resource::Nofile, limit);
    }
    assert_eq!([waiting[0].call("PING"), waiting[2].call("PING")], ["+PONG\r\n"; 2]);
    wait_for_peer_port(&cluster);

    cluster.kill_node(0);
    cluster.start_all_nodes();
    wait_until("the data", || routed.call("EXISTS saved logged") == ":2\r\n");
    assert_eq!(routed.call("GET routed"), "$1\r\n2\r\n");
    assert_eq!(cluster.connect(0).call("SAVE"), OK);
}

#[test]
fn crowds_leave_descriptors_for_the_data_and_room_for_the_cluster() {
    let cluster = Cluster::configure(&[1]);
    let mut command = Command::new("sh");
    command.args([
        "-c",
        "ulimit -n 256 && exec \"$@\"",
        "sh",
        env!("CARGO_BIN_EXE_levee"),
        "node",
        "--id",
        "node-1",
    ]);
    let mut node = Process::spawn(command.arg("--cluster").arg(&cluster.path).env("LEVEE_SECRET", SECRET));
    let mut admin = node.wait_for_port(cluster.port(0));
    wait_until("cluster_state:ok", || admin.field("CLUSTER INFO", "cluster_state") == "ok");
    assert_eq!(admin.field("INFO", "maxclients"), "84");

    let _crowds = [crowd(cluster.port(0), 200), crowd(cluster.file.members[0].peer_port, 100)];
    wait_for_count(&mut admin, "rejected_connections", |count| count >= 100);
    assert!(open_files(&node) < 200, "{} files are open", open_files(&node));
    assert_eq!([admin.call("SET k v"), admin.call("SAVE")], [OK; 2]);

    let router = Router::start(&cluster.path, &[]);
    assert_eq!(router.connect().call("GET k"), "$1\r\nv\r\n");
    assert_eq!(cluster.connect(0).call("PING"), "-ERR max number of clients reached\r\n");
    assert!(!node.output().contains("cannot accept"));
}
