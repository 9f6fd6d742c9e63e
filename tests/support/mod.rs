//! Starts real `levee` processes on free ports and in temporary folders, and talks to them.

mod cluster;
mod connection;
mod node;
mod ports;
mod process;

use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

use levee_common::net::{Secret, Trust};

pub use self::cluster::Cluster;
pub use self::connection::Connection;
pub use self::node::Node;
pub use self::ports::Ports;
pub use self::process::{Process, levee};

/// Only a failing test waits this long, so it can be generous to a loaded machine.
pub const DEADLINE: Duration = Duration::from_secs(30);

pub const SECRET: &str = "the secret of every test cluster";

pub fn trust() -> Trust {
    Trust { secret: Secret::new(SECRET).unwrap(), tls: None }
}

/// Retries `attempt` until it succeeds, and fails with its last error at the deadline.
#[track_caller]
pub fn eventually<T, E: Debug>(what: &str, mut attempt: impl FnMut() -> Result<T, E>) -> T {
    let start = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(error) => assert!(start.elapsed() < DEADLINE, "gave up waiting for {what}: {error:?}"),
        }
        thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    eventually(what, || condition().then_some(()).ok_or("it is still not so"));
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { tokio::time::timeout(DEADLINE, future).await.expect("gave up waiting") })
}

/// A file, or a folder and all that is under it.
pub fn everything_in(path: &Path) -> Vec<PathBuf> {
    let inside =
        fs::read_dir(path).into_iter().flatten().flat_map(|entry| everything_in(&entry.unwrap().path()));
    inside.chain([path.into()]).collect()
}
