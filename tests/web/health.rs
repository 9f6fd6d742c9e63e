//! `/healthz` and `/readyz`.

use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::Signal;
use tempfile::TempDir;

use super::{Http, node_with_port};
use crate::failover::site::PAIR;
use crate::support::{Cluster, Ports, Process, levee};

#[test]
fn only_a_stuck_process_is_unhealthy() {
    let (busy, busy_http) = node_with_port();
    let mut client = busy.connect();
    // With this setting a script lets nobody be answered at all.
    assert_eq!(client.call("CONFIG SET busy-reply-threshold 0"), "+OK\r\n");
    client.send(&["EVAL", "while true do end", "0"]);
    busy_http.wait_for("/readyz", 503, "not answering its clients");

    // Opening a pipe that nobody writes to is like reading a disk that hangs.
    let (ports, dir) = (Ports::reserve(2), TempDir::new().unwrap());
    mkfifoat(CWD, dir.path().join("dump.rdb"), Mode::RWXU).unwrap();
    let [port, http_port] = [0, 1].map(|index| ports.get(index).to_string());
    let _stuck =
        Process::spawn(levee(["node", "--port", &port, "--http-port", &http_port, "--dir"]).arg(dir.path()));
    let stuck_http = Http::at(ports.get(1));
    assert_eq!(stuck_http.get("/healthz").status, 200);
    stuck_http.wait_for("/healthz", 503, "a thread that serves clients is stuck");
    assert_eq!(busy_http.get("/healthz").status, 200);
}

#[test]
fn a_router_is_ready_while_it_reaches_a_formed_cluster() {
    let mut cluster = Cluster::configure(&[1, 1]);
    let ports = Ports::reserve(1);
    let mut command = levee(["router", "--http-port", &ports.get(0).to_string(), "--cluster"]);
    let (_router, router) = (Process::spawn(command.arg(&cluster.path)), Http::at(ports.get(0)));
    cluster.start_node(0);
    let member = Http::of(&mut cluster.connect(0).trusted());
    for http in [&router, &member] {
        http.wait_for("/readyz", 503, "waiting for the cluster to form");
        assert_eq!(http.get("/healthz").status, 200);
    }
    // It does not know yet who may look.
    assert_eq!(member.get("/api/cluster").status, 503);

    cluster.start_node(1);
    [&router, &member].into_iter().for_each(|http| http.wait_for("/readyz", 200, "ok"));
    // Trouble in one shard must not take every router out of service.
    cluster.node_process(1).signal(Signal::STOP);
    assert_eq!(router.get("/readyz").status, 200);
    assert_eq!(router.metric("levee_up"), Some(1.0));
    (0..2).for_each(|node| cluster.kill_node(node));
    router.wait_for("/readyz", 503, "unable to reach the cluster");
}

#[test]
fn copies_that_cannot_serve_are_not_ready() {
    let mut site = PAIR.start();
    let (master, replica) = (site.master(0), site.replica(0));
    let http = Http::of(&mut site.connect(replica).trusted());
    http.wait_for("/readyz", 200, "ok");
    // Without the witness, it cannot take over.
    [2, master].into_iter().for_each(|node| site.kill(node));
    http.wait_for("/readyz", 503, "a replica without a link to its master");
    let view = http.json_where("/api/cluster", |view| view["cluster"]["leader"].is_null());
    assert_eq!(view["shards"][0]["state"], "down");
    assert_eq!(http.metric("levee_raft_has_leader"), Some(0.0));

    site.start(2);
    http.wait_for("/readyz", 200, "ok");
    assert_eq!(http.metric("levee_role{role=\"master\"}"), Some(1.0));
}
