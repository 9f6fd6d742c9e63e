//! Cache-aside, locks and `levee lock`, through crowds and crashes.

mod cache;
#[path = "../../examples/rust/cache_aside.rs"]
mod cache_aside;
mod lock_command;
mod locks;

use crate::support::{Connection, wait_until};

fn client(port: u16) -> redis::Connection {
    redis::Client::open(("127.0.0.1", port)).unwrap().get_connection().unwrap()
}

#[track_caller]
fn fencing_token_in(reply: &str) -> u64 {
    reply.strip_prefix(':').unwrap_or_else(|| panic!("no token in {reply:?}")).trim().parse().unwrap()
}

#[track_caller]
fn wait_for_waiters(connection: &mut Connection, count: usize) {
    wait_until("clients to wait", || {
        connection.field("INFO clients", "blocked_clients") == count.to_string()
    });
}
