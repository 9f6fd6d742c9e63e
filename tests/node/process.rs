//! Starting and stopping.

use std::fs;

use rustix::process::Signal;
use tempfile::TempDir;

use super::number;
use crate::support::{Node, Process, levee};

#[test]
fn a_port_in_use_is_named_with_the_remedy() {
    let node = Node::start();
    let output = Process::failure(&mut levee(["node", "--port", &node.port.to_string()]));
    assert!(output.contains(&format!("127.0.0.1:{} is in use; stop the process", node.port)), "{output}");
}

#[test]
fn the_pid_file_lasts_as_long_as_the_node() {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("levee.pid");
    let mut node = Node::start_with(&["--pidfile", path.to_str().unwrap()]);
    let id = number(&mut node.connect(), "process_id");
    assert_eq!(id, u64::from(node.process.id()));
    assert_eq!(fs::read_to_string(&path).unwrap(), format!("{id}\n"));

    node.process.signal(Signal::TERM);
    assert!(node.process.wait().success());
    assert!(!path.exists());
}

#[test]
fn shutdown_stops_the_node_unless_it_is_malformed() {
    let mut node = Node::start();
    let mut client = node.connect();
    assert!(client.call("SHUTDOWN SAVE NOSAVE").starts_with("-ERR"));
    client.send(&["SHUTDOWN", "NOSAVE"]);
    client.expect_close();
    assert!(node.process.wait().success());
}
