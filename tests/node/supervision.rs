//! A node as a system's service: in the background, under systemd, and stopped by signals.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::process::Command;

use rustix::process::{Pid, Signal, getsid, kill_process};
use tempfile::TempDir;

use crate::support::{Connection, DEADLINE, Ports, Process, eventually, levee, wait_until};

fn node(port: u16, dir: &Path, directives: &str) -> Command {
    let mut command = levee(format!("node --port {port} {directives} --dir").split(' '));
    command.arg(dir);
    command
}

/// Has no parent to end with.
struct Daemon(Pid);

impl Drop for Daemon {
    fn drop(&mut self) {
        kill_process(self.0, Signal::TERM).ok();
    }
}

#[test]
fn a_daemon_serves_once_its_starter_returns_and_a_failure_to_start_is_shown() {
    let (ports, dir) = (Ports::reserve(1), TempDir::new().unwrap());
    let start = || {
        node(ports.get(0), dir.path(), "--daemonize yes --pidfile pid --logfile node.log").output().unwrap()
    };
    assert!(start().status.success());
    let pid = fs::read_to_string(dir.path().join("pid")).unwrap();
    let daemon = Daemon(Pid::from_raw(pid.trim().parse().unwrap()).unwrap());
    assert_eq!(Connection::open(ports.get(0)).call("SET k v"), "+OK\r\n");
    assert_eq!(getsid(Some(daemon.0)), Ok(daemon.0));

    let second = start();
    assert!(
        !second.status.success() && String::from_utf8_lossy(&second.stderr).contains("is in use"),
        "{second:?}"
    );
    drop(daemon);
    wait_until("the pidfile to go", || !dir.path().join("pid").exists());
    assert!(fs::read_to_string(dir.path().join("node.log")).unwrap().contains("listening for clients"));
}

#[test]
fn systemd_is_told_of_the_start_and_the_stop_and_keeps_the_node_in_the_foreground() {
    let (ports, dir) = (Ports::reserve(1), TempDir::new().unwrap());
    let systemd = UnixDatagram::bind(dir.path().join("notify")).unwrap();
    systemd.set_read_timeout(Some(DEADLINE)).unwrap();
    let heard = || {
        let mut message = [0; 64];
        let len = systemd.recv(&mut message).unwrap();
        String::from_utf8_lossy(&message[..len]).into_owned()
    };
    let mut command =
        node(ports.get(0), dir.path(), "--supervised auto --daemonize yes --shutdown-on-sigterm save");
    let mut process = Process::spawn(command.env("NOTIFY_SOCKET", dir.path().join("notify")));
    assert_eq!(heard(), "READY=1\n");
    assert_eq!(Connection::open(ports.get(0)).field("INFO", "process_id"), process.id().to_string());
    process.signal(Signal::TERM);
    assert_eq!(heard(), "STOPPING=1\n");
    assert!(process.wait().success() && dir.path().join("dump.rdb").exists());
}

#[test]
#[cfg(target_os = "linux")]
fn the_oom_score_is_set() {
    let node = crate::support::Node::start_with(&[
        "--oom-score-adj",
        "absolute",
        "--oom-score-adj-values",
        "999 0 0",
    ]);
    assert_eq!(fs::read_to_string(format!("/proc/{}/oom_score_adj", node.process.id())).unwrap(), "999\n");
}

#[test]
fn a_unix_socket_serves_alone_and_is_taken_over_only_from_the_dead() {
    let (dir, other_dir) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let path = dir.path().join("sock");
    let start = || {
        let process = Process::spawn(&mut node(0, dir.path(), "--unixsocket sock --unixsocketperm 660"));
        let client = redis::Client::open(format!("unix://{}", path.display())).unwrap();
        let count = eventually("the socket", || {
            redis::cmd("INCR").arg("n").query::<u8>(&mut client.get_connection()?)
        });
        (process, count)
    };
    let (first, _) = start();
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o660);
    let output = Process::failure(node(0, other_dir.path(), "--timeout 0").arg("--unixsocket").arg(&path));
    assert!(output.contains("cannot listen on the unixsocket"), "{output}");
    drop(first);
    let (mut second, count) = start();
    second.signal(Signal::TERM);
    assert!(count == 2 && second.wait().success() && !path.exists());
}
