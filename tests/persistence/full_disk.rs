//! A disk that takes no more, played by a limit on the size of the node's files.

use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};

use super::{Site, assert_has, expect, fill, wait_for_field};
use crate::support::{Connection, Process};

const REFUSAL: &str = "MISCONF Errors writing to the AOF file: File too large";

fn limit_files(node: &Process, bytes: Option<u64>) {
    prlimit(Pid::from_raw(node.id() as i32), Resource::Fsize, Rlimit { current: bytes, maximum: None })
        .unwrap();
}

/// A node with a count of 1 on the disk, and one more in memory that the disk has taken only in part.
fn failing(site: &Site, policy: &str) -> (Process, Connection) {
    let (node, mut client) = site.start(&["--appendfsync", policy]);
    fill(&mut client, 100);
    expect(&mut client, &[("INCR count", ":1")]);
    limit_files(&node, Some(site.len("log/1.log") + 20));
    assert_has(&client.call("INCR count"), "-IOERR the write ran but could not be logged");
    (node, client)
}

#[test]
fn writes_are_refused_and_reads_go_on_until_there_is_room() {
    for policy in ["always", "everysec"] {
        let site = Site::new();
        let (node, mut client) = failing(&site, policy);
        for write in ["INCR count", "DEL count", "FLUSHALL", "EVAL return(redis.call('INCR','count')) 0"] {
            assert_has(&client.call(write), REFUSAL);
        }
        expect(&mut client, &[("MULTI", "+OK")]);
        assert_has(&client.call("INCR count"), REFUSAL);
        assert_has(&client.call("EXEC"), "-EXECABORT");
        expect(&mut client, &[("GET count", "2"), ("EVAL return(redis.call('GET','count')) 0", "2")]);
        expect(&mut client, &[("WAITAOF 1 0 1", "*2 :0 :0")]);
        wait_for_field(&mut client, "aof_last_write_status", "err");

        limit_files(&node, None);
        wait_for_field(&mut client, "aof_last_write_status", "ok");
        expect(&mut client, &[("INCR count", ":3"), ("WAITAOF 1 0 0", "*2 :1 :0")]);
        drop(node);
        site.run(&[], &[("GET count", "3")]);
    }
}

#[test]
fn a_crash_meanwhile_keeps_what_was_acknowledged() {
    let site = Site::new();
    drop(failing(&site, "everysec"));
    site.run(&[], &[("GET count", "1"), ("DBSIZE", ":101")]);
}

#[test]
fn a_rewrite_that_fits_ends_the_failure() {
    let site = Site::new();
    let (node, mut client) = failing(&site, "always");
    client.call("BGREWRITEAOF");
    wait_for_field(&mut client, "aof_last_write_status", "ok");
    expect(&mut client, &[("INCR count", ":3")]);
    drop(node);
    site.run(&[], &[("GET count", "3"), ("DBSIZE", ":101")]);
}

#[test]
fn the_node_stops_only_when_forced() {
    let site = Site::new();
    let (mut node, mut client) = failing(&site, "everysec");
    expect(&mut client, &[("SHUTDOWN", "-ERR Errors trying to SHUTDOWN. Check logs.")]);
    node.signal(Signal::TERM);
    crate::support::wait_until("both refusals", || node.output().matches("not stopping").count() == 2);
    expect(&mut client, &[("GET count", "2")]);
    node.signal(Signal::TERM);
    node.wait();
    assert_has(&node.output(), "stopping anyway");
}

/// The node's own output goes to a file too, which can then take nothing either.
#[test]
fn failed_snapshots_leave_the_old_files() {
    let site = Site::new();
    let (node, mut client) = site.start(&[]);
    expect(&mut client, &[("SET a 1", "+OK"), ("SAVE", "+OK"), ("SET a 2", "+OK")]);
    let saved = site.read("dump.rdb");
    limit_files(&node, Some(0));
    assert_has(&client.call("SAVE"), "-ERR the snapshot was not saved: File too large");
    client.call("BGREWRITEAOF");
    wait_for_field(&mut client, "aof_last_bgrewrite_status", "err");
    wait_for_field(&mut client, "rdb_last_bgsave_status", "err");
    assert!(client.call("SET b 1").starts_with('-'));
    assert_eq!(site.read("dump.rdb"), saved);
    assert!(!site.path("snapshot.partial").exists());

    limit_files(&node, None);
    wait_for_field(&mut client, "aof_last_write_status", "ok");
    expect(&mut client, &[("SET a 3", "+OK")]);
    drop(node);
    site.run(&[], &[("GET a", "3")]);
}
