//! Starting from Redis's append-only files. Those that real servers write are in `scripts/compat`.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use levee_common::resp::encode_request;
use rustix::process::Signal;

use super::site::snapshot_of;
use super::{Site, assert_has, expect, wait_for_field};
use crate::support::{Process, wait_until};

const AOF: &str = "appendonly.aof";
const NO_LOG: &[&str] = &["--appendonly", "no"];

fn commands(commands: &[&str]) -> Vec<u8> {
    let mut bytes = Vec::new();
    commands.iter().for_each(|text| encode_request(&mut bytes, &Vec::from_iter(text.split(' '))));
    bytes
}

fn set_age(site: &Site, name: &str, seconds: u64) {
    let file = File::options().write(true).open(site.path(name)).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(seconds)).unwrap();
}

/// A base that sets `n` to 1, and two files that each add 1.
fn with_manifest() -> Site {
    let site = Site::new();
    site.write("redis/base.rdb", snapshot_of("n", "1"));
    site.write("redis/first", commands(&["INCR n", "SELECT 1"]));
    site.write("redis/second", commands(&["INCR n"]));
    let manifest = "file base.rdb seq 1 type b\nfile first seq 1 type i\nfile second seq 2 type i\n";
    site.write("redis/my.aof.manifest", manifest);
    site
}

const NAMES: &[&str] = &["--appenddirname", "redis", "--appendfilename", "my.aof"];

#[test]
fn a_file_is_imported_once_and_left_as_it_is() {
    let rest = commands(&["INCR n", "MULTI", "INCR n", "EXEC", "MULTI", "INCR n"]);
    for (start, directives) in [(commands(&["SET n 1"]), &[][..]), (snapshot_of("n", "1"), NO_LOG)] {
        let (site, bytes) = (Site::new(), [&start[..], b"#TS:1700000000\r\n", &rest].concat());
        site.write(AOF, &bytes);
        assert_has(&site.run(directives, &[("GET n", "3")]), "its last write is torn");
        site.run(NO_LOG, &[("INCR n", ":4"), ("SAVE", "+OK")]);
        // As after copying the folder.
        set_age(&site, AOF, 0);
        assert!(!site.run(&[], &[("GET n", "4")]).contains("not loading"));
        assert_eq!(site.read(AOF), bytes);
    }
}

#[test]
fn a_file_that_has_grown_since_is_pointed_out() {
    let site = Site::new();
    site.write(AOF, commands(&["SET n 1"]));
    site.run(&[], &[("GET n", "1")]);
    site.write(AOF, commands(&["SET n 1", "SET n 2"]));
    assert_has(&site.run(&[], &[("GET n", "1")]), "appendonly.aof, because Levee has its own log");
    fs::remove_dir_all(site.path("log")).unwrap();
    site.run(&[], &[("GET n", "2")]);
}

#[test]
fn the_newer_of_log_and_snapshot_is_loaded_and_the_other_is_never_dropped_in_silence() {
    let snapshot = snapshot_of("from", "snapshot");
    for (directives, age, loaded, notice) in [
        (&[][..], 0, "log", "imported"),
        (&[], 3600, "snapshot", "dump.rdb is newer"),
        (NO_LOG, 0, "snapshot", "because appendonly is no"),
    ] {
        let site = Site::new();
        site.write(AOF, commands(&["SET from log"]));
        set_age(&site, AOF, age);
        // The file is the later of the two, but what counts is when the snapshot began.
        site.write("dump.rdb", &snapshot);
        assert_has(&site.run(directives, &[("GET from", loaded)]), notice);
    }
}

#[test]
fn times_to_live_of_old_versions_count_from_the_import() {
    let site = Site::new();
    site.write(
        AOF,
        commands(&[
            "SET a 1 EX 1000",
            "SETEX b 1000 1",
            "SET c 1",
            "PEXPIREAT c 1000000",
            "PEXPIRE c 1000000",
            "EVAL redis.call('SET','d',1,'PX',1000000);redis.call('HGET','d','f') 0",
            "SET gone 1",
            "PEXPIREAT gone 1400000000000",
            "INCR gone",
        ]),
    );
    let (_node, mut client) = site.start(&[]);
    expect(&mut client, &[("DBSIZE", ":4")]);
    for key in ["a", "b", "c", "d"] {
        let seconds: u64 = client.call(&format!("TTL {key}"))[1..].trim().parse().unwrap();
        assert!((900..=1000).contains(&seconds), "{key} has {seconds} s left");
    }
}

#[test]
fn a_manifest_is_followed_and_needs_all_its_files() {
    let site = with_manifest();
    site.edit("redis/first", |bytes| bytes.push(b'*'));
    for output in
        [Process::failure(&mut site.node(NAMES)), Process::failure(site.inspect("redis/first").arg("--cut"))]
    {
        assert_has(&output, "other files follow it");
    }
    fs::remove_file(site.path("redis/first")).unwrap();
    assert_has(&Process::failure(&mut site.node(NAMES)), "redis/first is missing");
    with_manifest().run(NAMES, &[("GET n", "3")]);
    assert_has(&with_manifest().run(&NAMES[..2], &[("DBSIZE", ":0")]), "is appendfilename right?");
}

#[test]
fn what_cannot_be_replayed_is_named() {
    let good = commands(&["SET n x"]);
    for (command, fault) in
        [("JSON.SET k $ 1", "unknown command 'JSON.SET'"), ("SELECT 16", "DB index is out of range")]
    {
        let site = Site::new();
        site.write(AOF, [&good[..], &commands(&[command])].concat());
        let output = site.refusal();
        assert_has(&output, &format!("appendonly.aof at byte {}", good.len()));
        assert_has(&output, fault);
    }
}

#[test]
fn damage_stops_the_import_until_it_is_cut() {
    let (site, good) = (Site::new(), commands(&["SET n 1"]));
    let damaged = [&good[..], b"garbage", &good].concat();
    site.write(AOF, &damaged);
    assert_has(&site.refusal(), &format!("appendonly.aof is damaged at byte {}", good.len()));
    Process::success(site.inspect(AOF).arg("--cut"));
    assert_eq!((site.read(AOF), site.read("appendonly.aof.original-1")), (good, damaged));
    site.run(&[], &[("GET n", "1")]);
}

#[test]
fn a_long_load_shows_its_progress_and_can_be_stopped() {
    let site = Site::new();
    site.write(AOF, commands(&["INCR n", "EVAL for\ti=1,1e6\tdo\tend 0"]).repeat(100_000));
    let mut node = Process::spawn(&mut site.node(&[]));
    let mut client = node.wait_for_port(site.port());
    assert_has(&client.call("GET n"), "-LOADING");
    wait_for_field(&mut client, "loading", "1");
    wait_for_field(&mut client, "loading_total_bytes", &site.len(AOF).to_string());
    let mut loaded = || client.field("INFO persistence", "loading_loaded_bytes").parse::<u64>().unwrap();
    let first = loaded();
    wait_until("progress", || loaded() > first);
    node.signal(Signal::TERM);
    assert!(node.wait().success());

    site.write(AOF, commands(&["INCR n"]));
    site.run(&[], &[("GET n", "1")]);
}
