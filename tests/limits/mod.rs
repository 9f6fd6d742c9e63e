//! The limits on clients, which are the same on a node and on the router.

#[cfg(target_os = "linux")]
mod battery;
mod clients;
#[cfg(target_os = "linux")]
mod descriptors;

use std::io::{ErrorKind, Read, Write};

use crate::router::Router;
use crate::support::{Cluster, Connection, Node, Process, eventually};

const MB: usize = 1 << 20;

/// Runs a test against a node, and against a router, each started with these options.
fn on_node_and_router(options: &[&str], test: impl Fn(&dyn Fn() -> Connection) + Sync) {
    std::thread::scope(|threads| {
        threads.spawn(|| {
            let node = Node::start_with(options);
            test(&|| node.connect());
        });
        let cluster = Cluster::start(1);
        let router = Router::start(&cluster.path, options);
        test(&|| router.connect());
    });
}

#[track_caller]
fn wait_for_count(observer: &mut Connection, field: &str, is_enough: impl Fn(u64) -> bool) {
    eventually(field, || {
        let count = observer.field("INFO", field).parse().unwrap();
        is_enough(count).then_some(()).ok_or(count)
    });
}

/// The server may close the connection before it has taken it all.
fn offer(client: &mut Connection, bytes: impl AsRef<[u8]>) {
    if let Err(error) = client.stream.write_all(bytes.as_ref()) {
        assert!(matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset), "{error}");
    }
}

/// Reads to the end, and returns how much came.
#[track_caller]
fn drain(mut client: Connection) -> usize {
    let mut rest = Vec::new();
    let end = client.stream.read_to_end(&mut rest).map_err(|error| error.kind());
    assert!(matches!(end, Ok(_) | Err(ErrorKind::ConnectionReset)), "the connection is still open: {end:?}");
    rest.len()
}

/// A number that Linux keeps about a process, such as its memory in kilobytes.
fn status_field(process: &Process, name: &str) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap();
    value.trim_end_matches("kB").trim().parse().unwrap()
}

/// Sets a running process's soft limit, and returns the old one.
#[cfg(target_os = "linux")]
fn restrict(process: &Process, resource: rustix::process::Resource, current: Option<u64>) -> Option<u64> {
    use rustix::process::{Pid, Rlimit, getrlimit, prlimit};
    let limit = Rlimit { current, ..getrlimit(resource) };
    prlimit(Pid::from_raw(process.id() as i32), resource, limit).unwrap().current
}
