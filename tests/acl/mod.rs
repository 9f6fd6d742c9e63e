//! Users and their rights, on real processes.

mod cluster;
mod node;
mod router;

use std::fs;
use std::path::Path;

use crate::support::Connection;

#[track_caller]
fn logged_in(mut connection: Connection, credentials: &str) -> Connection {
    assert_eq!(connection.call(&format!("AUTH {credentials}")), "+OK\r\n");
    connection
}

/// Checks every file under `path`.
fn assert_nowhere_in(path: &Path, password: &str) {
    match fs::read_dir(path) {
        Ok(entries) => entries.for_each(|entry| assert_nowhere_in(&entry.unwrap().path(), password)),
        Err(_) => {
            let text = fs::read(path).unwrap_or_default();
            assert!(!String::from_utf8_lossy(&text).contains(password), "{}", path.display());
        }
    }
}

/// `connect` reaches a server whose default user has this password.
fn assert_strangers_send_little(connect: impl Fn() -> Connection, password: &str) {
    for (start, fault) in [("*11\r\n", "multibulk"), ("*2\r\n$4\r\nAUTH\r\n$16385\r\n", "bulk")] {
        let mut stranger = connect();
        stranger.send_bytes(start);
        assert_eq!(stranger.reply(), format!("-ERR Protocol error: unauthenticated {fault} length\r\n"));
        stranger.expect_close();
    }
    let (mut client, value) = (connect(), "v".repeat(100_000));
    client.send_bytes(format!("AUTH {password}\r\n*3\r\n$3\r\nSET\r\n$3\r\nbig\r\n$100000\r\n{value}\r\n"));
    assert_eq!([client.reply(), client.reply()], ["+OK\r\n"; 2]);
}
