//! `redis.conf`, directives on the command line, and `CONFIG`.

use std::fs;
use std::path::Path;

use levee_node::config::Directive;
use tempfile::{NamedTempFile, TempDir};

use super::bulk;
use crate::support::{Connection, Node, Process, levee, wait_until};

pub fn file_with(text: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    file
}

#[track_caller]
pub fn setting(client: &mut Connection, name: &str) -> String {
    client.call(&format!("CONFIG GET {name}")).lines().nth(4).unwrap().into()
}

#[test]
fn the_command_line_wins_over_the_file() {
    let file = file_with("\u{feff}# Saved on Windows\r\nDatabases 4\r\nmaxclients '50'\r\nsave \"\"\r\n");
    let node = Node::start_with(&[
        file.path().to_str().unwrap(),
        "--maxclients",
        "60",
        "--list-max-ziplist-size",
        "-1",
    ]);
    let mut client = node.connect();
    let values = ["databases", "maxclients", "list-max-listpack-size"].map(|name| setting(&mut client, name));
    assert_eq!(values, ["4", "60", "-1"]);
    assert_eq!(client.call("SELECT 4"), "-ERR DB index is out of range\r\n");
}

#[test]
fn a_bad_value_on_the_command_line_is_named() {
    let output = Process::failure(&mut levee(["node", "--port", "70000"]));
    assert!(output.contains("--port '70000': argument must be between 0 and 65535"), "{output}");
}

#[test]
fn proto_max_bulk_len_limits_arguments_and_strings() {
    let node = Node::start_with(&["--proto-max-bulk-len", "1MB"]);
    let mut client = node.connect();
    assert_eq!(client.call("SETRANGE k 1048575 x"), ":1048576\r\n");
    assert!(client.call("APPEND k x").starts_with("-ERR string exceeds maximum allowed size"));
    client.send_bytes("*2\r\n$4\r\nECHO\r\n$1048577\r\n");
    assert_eq!(client.reply(), "-ERR Protocol error: invalid bulk length\r\n");
}

#[test]
fn a_packing_limit_applies_as_soon_as_it_is_set() {
    let node = Node::start();
    let mut client = node.connect();
    client.call("RPUSH before a b");
    client.call("CONFIG SET list-max-ziplist-size 1");
    client.call("RPUSH after a b");
    assert_eq!(client.call("OBJECT ENCODING before"), bulk("listpack"));
    assert_eq!(client.call("OBJECT ENCODING after"), bulk("quicklist"));
}

#[test]
fn the_log_follows_its_settings_and_names_a_meaningless_one_once() {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("levee.log");
    let node = Node::start_with(&["--logfile", path.to_str().unwrap(), "--loglevel", "warning"]);
    let mut client = node.connect();
    for change in ["activedefrag yes", "loglevel notice", "hz 20", "hz 30"] {
        assert_eq!(client.call(&format!("CONFIG SET {change}")), "+OK\r\n");
    }
    assert_eq!(setting(&mut client, "hz"), "30");

    let log = fs::read_to_string(&path).unwrap();
    let notices: Vec<_> = log.lines().filter(|line| line.contains("INFO")).collect();
    assert!(matches!(notices[..], [line] if line.ends_with("change nothing here: hz")), "{log}");
    assert_eq!(node.process.output(), "");
}

#[test]
fn clients_cannot_change_a_path() {
    let node = Node::start();
    let mut client = node.connect();
    let names = Directive::all().filter(|directive| !directive.summary.is_empty()).map(Directive::name);
    let paths =
        Vec::from_iter(names.filter(|name| ["file", "dir", "socket"].iter().any(|it| name.contains(it))));
    assert!(
        ["dir", "dbfilename", "logfile", "pidfile", "unixsocket"].iter().all(|name| paths.contains(name))
    );
    for name in paths {
        let before = setting(&mut client, name);
        assert!(
            client.call(&format!("CONFIG SET timeout 1 {name} other")).ends_with("immutable config\r\n"),
            "{name}"
        );
        assert_eq!([setting(&mut client, name), setting(&mut client, "timeout")], [before, "0".into()]);
    }
    for change in ["enable-protected-configs yes", "include other", "loadmodule other"] {
        assert!(client.call(&format!("CONFIG SET {change}")).starts_with("-ERR"), "{change}");
    }
}

#[test]
fn writes_stop_while_snapshots_fail_if_there_are_save_rules() {
    let node = Node::start_with(&["--appendonly", "no"]);
    let mut client = node.connect();
    let obstacle = Path::new(&setting(&mut client, "dir")).join("dump.rdb");
    wait_until("the data to load", || client.call("SET k 1") == "+OK\r\n");
    fs::create_dir(&obstacle).unwrap();
    for (command, expected) in [
        ("SAVE", "-ERR"),
        ("INCR k", "-MISCONF Snapshots"),
        ("GET k", "$1\r\n1"),
        ("CONFIG SET stop-writes-on-bgsave-error no", "+OK"),
        ("INCR k", ":2"),
        ("CONFIG SET stop-writes-on-bgsave-error yes", "+OK"),
        ("INCR k", "-MISCONF"),
    ] {
        assert!(client.call(command).starts_with(expected), "{command}");
    }
    fs::remove_dir(&obstacle).unwrap();
    assert_eq!(client.call("SAVE") + &client.call("INCR k"), "+OK\r\n:3\r\n");
}
