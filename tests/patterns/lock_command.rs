//! `levee lock`.

use std::process::Command;

use rustix::process::{Pid, Signal, test_kill_process};
use tempfile::TempDir;

use super::wait_for_waiters;
use crate::failover::site::PAIR;
use crate::support::{Cluster, Connection, Node, Process, levee, wait_until};

/// Prints the id of a child that, like the script itself, ignores a request to end.
const STUBBORN: &str = "trap '' TERM; sleep 60 & echo $! started; wait";

fn lock(port: u16, options: &str, script: &str) -> Command {
    let mut command = levee(["lock", "job", "--seed", &format!("127.0.0.1:{port}")]);
    command.args(options.split_whitespace()).args(["--", "sh", "-c", script]);
    command
}

/// Returns once the script runs, with the id that it printed.
fn start(port: u16, options: &str, script: &str) -> (Process, Pid) {
    let mut holder = Process::spawn(&mut lock(port, options, script));
    let id = holder.wait_for_output("started").split(' ').next().unwrap().parse().unwrap();
    (holder, Pid::from_raw(id).unwrap())
}

#[track_caller]
fn wait_for_renewal(master: &mut Connection) {
    let first_deadline = master.call("PEXPIRETIME job");
    wait_until("a renewal", || master.call("PEXPIRETIME job") > first_deadline);
}

/// An orphan stays a zombie for as long as nobody reaps it.
#[track_caller]
fn wait_for_end(id: Pid) {
    let is_zombie =
        || std::fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| stat.contains(") Z"));
    wait_until("the command to end", || test_kill_process(id).is_err() || is_zombie());
}

#[test]
fn the_command_gets_the_token_and_gives_its_status() {
    let mut cluster = Cluster::start(2);
    let mut router = cluster.start_router();
    let tokens = [cluster.port(0), cluster.port(1), cluster.router_port()].map(|port| {
        let mut holder = Process::spawn(&mut lock(port, "", "echo $LEVEE_FENCING_TOKEN; exit 7"));
        assert_eq!((holder.wait().code(), router.call("EXISTS job")), (Some(7), ":0\r\n".into()));
        holder.output().trim().parse::<u64>().unwrap()
    });
    assert!(tokens[0] < tokens[1] && tokens[1] < tokens[2], "{tokens:?}");
}

#[test]
fn others_wait_or_give_up_and_a_signal_reaches_the_command() {
    let node = Node::start();
    let (mut holder, _) = start(node.port, "--shared", "echo $$ started; exec sleep 60");
    assert_eq!(Process::success(&mut lock(node.port, "--shared --wait 0", "echo in")), "in\n");
    for wait in ["--wait 0", "--wait 0.05"] {
        assert_eq!(Process::spawn(&mut lock(node.port, wait, "true")).wait().code(), Some(75));
    }
    let mut waiter = Process::spawn(&mut lock(node.port, "", "true"));
    wait_for_waiters(&mut node.connect(), 1);
    holder.signal(Signal::TERM);
    assert_eq!((holder.wait().code(), waiter.wait().code()), (Some(143), Some(0)));
}

#[test]
fn the_command_does_not_outlive_the_lock_or_its_watchdog() {
    let mut node = Node::start();
    let (mut holder, child) = start(node.port, "--ttl 2", STUBBORN);
    node.connect().call("DEL job");
    assert_eq!(holder.wait().code(), Some(76));
    wait_for_end(child);

    let (mut holder, child) = start(node.port, "--ttl 2", STUBBORN);
    holder.signal(Signal::TSTP);
    wait_for_renewal(&mut node.connect());
    holder.signal(Signal::KILL);
    wait_for_end(child);
    node.connect().call("DEL job");

    let (mut holder, child) = start(node.port, "--ttl 2", STUBBORN);
    node.process.signal(Signal::STOP);
    assert_eq!(holder.wait().code(), Some(76));
    assert!(holder.output().contains("could not be renewed in time"), "{}", holder.output());
    wait_for_end(child);
}

#[test]
fn it_rides_out_the_crash_of_the_only_member_that_it_was_told_of() {
    let (mut site, dir) = (PAIR.start(), TempDir::new().unwrap());
    let flag = dir.path().join("done");
    let script = format!("echo $$ started; until [ -e '{}' ]; do sleep 0.05; done", flag.display());
    let (mut holder, _) = start(site.file.members[0].port, "", &script);
    site.kill(0);
    let mut master = site.connect(site.wait_for_successor(0, 0));
    wait_for_renewal(&mut master);
    std::fs::write(flag, "").unwrap();
    assert_eq!((holder.wait().code(), master.call("EXISTS job")), (Some(0), ":0\r\n".into()));
}

#[test]
fn mistakes_are_named_and_leave_no_lock() {
    let mut node = Node::start();
    let seed = format!("127.0.0.1:{}", node.port);
    let output = Process::failure(&mut levee(["lock", "job", "--seed", &seed, "--", "/no/such/program"]));
    assert!(output.contains("cannot run /no/such/program"), "{output}");
    assert_eq!(node.connect().call("SET job text NX"), "+OK\r\n");
    assert!(Process::failure(&mut lock(node.port, "", "true")).contains("WRONGTYPE"));
    assert!(Process::failure(&mut lock(node.port, "--ttl 0", "true")).contains("from 0.1 to 86400 seconds"));
    node.process.signal(Signal::KILL);
    node.process.wait();
    assert!(Process::failure(&mut lock(node.port, "", "true")).contains("no server answers"));
}
