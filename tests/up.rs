//! `levee up`, from start-up to the last child's exit.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use tempfile::TempDir;

use crate::support::{Cluster, Connection, Node, Ports, Process, levee, wait_until};

const LAST_LINE: &str = "Ctrl-C stops everything.";

/// Room for a cluster that options describe: three nodes' ports, then the router's.
struct Site {
    ports: Ports,
    dir: TempDir,
}

impl Site {
    fn new() -> Self {
        Self { ports: Ports::reserve(4), dir: TempDir::with_prefix("levee up ").unwrap() }
    }

    fn command(&self, shards: usize) -> Command {
        let mut command = levee(["up", "--replicas", "0", "--shards", &shards.to_string()]);
        command.args(["--base-port", &self.ports.get(0).to_string()]);
        command.args(["--router-port", &self.router_port().to_string()]).arg("--dir").arg(self.dir.path());
        command
    }

    fn start(&self, shards: usize) -> Process {
        let mut up = Process::spawn(&mut self.command(shards));
        up.wait_for_output(LAST_LINE);
        up
    }

    fn router_port(&self) -> u16 {
        self.ports.get(3)
    }

    fn all_ports(&self) -> [u16; 4] {
        [0, 1, 2, 3].map(|index| self.ports.get(index))
    }
}

fn pid_at(port: u16) -> Pid {
    Pid::from_raw(Connection::open(port).field("INFO server", "process_id").parse().unwrap()).unwrap()
}

#[test]
fn serves_when_it_says_so_and_leaves_nothing_after_a_signal() {
    let site = Site::new();
    // The second round also shows that the same options start the same cluster again.
    for signal in [Signal::INT, Signal::TERM] {
        let mut up = site.start(3);
        let output = up.output();
        assert!(output.contains(&format!("redis-cli -h 127.0.0.1 -p {}", site.router_port())), "{output}");
        assert!(output.contains(&format!("redis-cli -c -h 127.0.0.1 -p {}", site.ports.get(0))), "{output}");
        assert_eq!(Connection::open(site.router_port()).call("MSET a 1 b 2 c 3 d 4 e 5 f 6"), "+OK\r\n");

        let children = site.all_ports().map(pid_at);
        up.signal(signal);
        assert!(up.wait().success());
        assert!(children.into_iter().all(|child| test_kill_process(child).is_err()));
        assert!(!up.output().contains("killing"), "a child ignored the request to stop");
    }
}

#[test]
fn children_do_not_outlive_kill_9() {
    let site = Site::new();
    let mut up = site.start(3);
    up.signal(Signal::KILL);
    for port in site.all_ports() {
        wait_until("the child to stop", || Connection::try_open(port).is_err());
    }
}

#[test]
fn a_dead_child_is_reported_with_a_command_that_brings_it_back() {
    let site = Site::new();
    let mut up = site.start(3);
    kill_process(pid_at(site.ports.get(1)), Signal::KILL).unwrap();
    let output = up.wait_for_output("--id node-2\n");
    assert!(output.contains("node-2 has stopped (signal: 9 (SIGKILL))"), "{output}");
    assert!(Connection::try_open(site.ports.get(1)).is_err());
    assert_eq!(Connection::open(site.ports.get(0)).call("PING"), "+PONG\r\n");

    let limit = |port| Connection::open(port).field("INFO", "maxmemory").parse::<u64>().unwrap();
    let share = limit(site.ports.get(0));
    let alone = Node::start();
    assert_eq!(share, limit(alone.port) / 3);

    let command = output.lines().find(|line| line.ends_with("--id node-2")).unwrap();
    let mut restarted = Process::spawn(
        Command::new("sh")
            .env("LEVEE_SECRET", crate::support::SECRET)
            .args(["-c", &format!("exec {command}")]),
    );
    let mut connection = restarted.wait_for_port(site.ports.get(1));
    wait_until("the node to rejoin", || connection.field("CLUSTER INFO", "cluster_state") == "ok");
    assert_eq!(limit(site.ports.get(1)), share);
}

#[test]
fn the_processes_share_what_clients_may_take_unless_each_is_given_a_limit() {
    let limit = |port| -> u64 {
        let reply = Connection::open(port).call("CONFIG GET maxmemory-clients");
        reply.lines().last().unwrap().parse().unwrap()
    };
    let alone = Node::start();
    for (options, expected) in
        [(&[][..], limit(alone.port) / 4), (&["--maxmemory-clients", "64mb"], 64 << 20)]
    {
        let site = Site::new();
        let mut up = Process::spawn(site.command(3).args(options));
        up.wait_for_output(LAST_LINE);
        assert_eq!(site.all_ports().map(limit), [expected; 4]);
    }
}

#[test]
fn two_shards_get_a_witness_that_owns_no_slot() {
    let site = Site::new();
    let up = site.start(2);
    assert!(up.output().lines().any(|line| line.contains("witness-1") && line.ends_with(" witness")));
    let mut witness = Connection::open(site.ports.get(2));
    assert_eq!(witness.field("CLUSTER INFO", "cluster_size"), "2");
    assert!(witness.call("SET key value").starts_with("-MOVED"));
}

#[test]
fn runs_the_cluster_file_in_the_working_directory() {
    let cluster = Cluster::configure(&[1]);
    let folder = cluster.path.parent().unwrap();
    let mut up = Process::spawn(levee(["up"]).current_dir(folder));
    up.wait_for_output(LAST_LINE);
    assert_eq!(Connection::open(cluster.router_port()).call("SET key value"), "+OK\r\n");
    assert!(folder.join("levee-data/node-1").is_dir());
}

#[test]
fn a_port_in_use_is_named_before_anything_is_written() {
    let site = Site::new();
    let taken = [(site.ports.get(1) + 10_000, "--base-port"), (site.router_port(), "--router-port")];
    for (port, remedy) in taken {
        let _squatter = TcpListener::bind(("127.0.0.1", port)).unwrap();
        let output = Process::failure(&mut site.command(3));
        assert!(
            output.contains(&format!("127.0.0.1:{port}, which is in use")) && output.contains(remedy),
            "{output}"
        );
        assert_eq!(fs::read_dir(&site.dir).unwrap().count(), 0);
    }
}

#[test]
fn a_child_that_cannot_start_stops_the_rest_with_its_message() {
    let site = Site::new();
    let obstacle = site.dir.path().join("node-2");
    fs::write(&obstacle, "not a folder").unwrap();
    let output = Process::failure(&mut site.command(3));
    let error = output.lines().last().unwrap();
    assert!(error.starts_with("error: node-2 could not start") && error.contains("./node-2"), "{output}");
    assert!(site.all_ports().into_iter().all(|port| Connection::try_open(port).is_err()));
}

#[test]
fn a_folder_that_holds_another_cluster_is_refused() {
    let site = Site::new();
    let mut up = site.start(1);
    up.signal(Signal::TERM);
    up.wait();
    let output = Process::failure(&mut site.command(3));
    assert!(output.contains("describes a different cluster") && output.contains("--dir"), "{output}");
}

#[test]
fn mistakes_in_options_and_files_are_explained() {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("typo.toml"), "[[member]]\nname = 'a'\nprot = 7000\n").unwrap();
    for (args, expected) in [
        ("up --replicas 16", "16 is not in 0..=15"),
        ("up --shards 0", "0 is not in 1..=409"),
        ("up --base-port 55534", "use a --base-port up to 55530"),
        (
            "up --router-port 7001",
            "127.0.0.1:7001 is both the port of \"node-2\" and the port of \"router-1\"",
        ),
        ("up typo.toml --shards 2", "cannot be used with"),
        ("up typo.toml", "typo.toml:3: unknown field `prot`"),
        ("up absent.toml", "cannot read the cluster file absent.toml"),
    ] {
        let output = Process::failure(levee(args.split(' ')).current_dir(&dir));
        assert!(output.contains(expected), "{args}: {output}");
    }
}
