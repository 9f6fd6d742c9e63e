//! Files that are torn, damaged or missing, and the way back.

use std::fs;

use super::{Site, assert_has, expect};
use crate::support::{Process, wait_until};

/// A log with a record for each of `a`, `b` and `c`, and where each record starts.
fn three_records() -> (Site, [u64; 3]) {
    let site = Site::new();
    let (_node, mut client) = site.start(&[]);
    wait_until("the preamble", || site.len("log/1.log") > 0);
    let starts = ["a", "b", "c"].map(|key| {
        let start = site.len("log/1.log");
        expect(&mut client, &[(&format!("SET {key} {key}"), "+OK")]);
        start
    });
    (site, starts)
}

/// `a` and `b` are in the first log, and `c` is in the second.
fn two_logs() -> Site {
    let site = Site::new();
    let (_node, mut client) = site.start(&[]);
    expect(&mut client, &[("SET a a", "+OK"), ("SET b b", "+OK")]);
    site.fail_rewrite(&mut client);
    expect(&mut client, &[("SET c c", "+OK")]);
    wait_until("the second log to be confirmed", || site.logs() == "1.log 1.rdb 2.log");
    site
}

#[test]
fn a_torn_tail_is_cut_and_the_log_goes_on() {
    let (site, [.., last]) = three_records();
    site.edit("log/1.log", |bytes| bytes.truncate(bytes.len() - 3));
    assert_has(&Process::success(&mut site.inspect("")), &format!("1.log is torn at byte {last}"));
    let output = site.run(&[], &[("MGET a b c", "*3 a b $-1"), ("SET d d", "+OK")]);
    assert_has(&output, &format!("1.log at byte {last}: its last record is torn"));
    site.run(&[], &[("MGET a b c d", "*4 a b $-1 d")]);
}

#[test]
fn damage_in_the_middle_stops_the_node_until_it_is_cut() {
    let (site, [_, middle, last]) = three_records();
    site.edit("log/1.log", |bytes| bytes[last as usize - 3] ^= 1);
    let (damaged, path) = (site.read("log/1.log"), site.path("log/1.log"));
    for output in [site.refusal(), Process::failure(&mut site.inspect("log/1.log"))] {
        assert_has(&output, &format!("{} is damaged at byte {middle}", path.display()));
        assert_has(&output, &format!("run `levee inspect --cut {}`", path.display()));
    }
    assert_eq!(site.read("log/1.log"), damaged);

    Process::success(site.inspect("log/1.log").arg("--cut"));
    assert_eq!(site.read("log/1.log.original-1"), damaged);
    site.run(&[], &[("MGET a b c", "*3 a $-1 $-1")]);
}

#[test]
fn a_damaged_preamble_is_cut_back_to_the_base() {
    let (site, _) = three_records();
    site.edit("log/1.log", |bytes| bytes[0] ^= 1);
    assert_has(&site.refusal(), "1.log is damaged at byte 0");
    Process::success(site.inspect("log/1.log").arg("--cut"));
    site.run(&[], &[("DBSIZE", ":0"), ("SET d d", "+OK")]);
    site.run(&[], &[("GET d", "d")]);
}

#[test]
fn cutting_a_log_sets_aside_those_after_it() {
    let site = two_logs();
    site.edit("log/1.log", |bytes| bytes.truncate(bytes.len() - 3));
    assert_has(&site.refusal(), "it does not end where the next log begins");
    Process::success(site.inspect("").arg("--cut"));
    assert_eq!(site.logs(), "1.log 1.log.original-1 1.rdb 2.log.original-1");
    site.run(&[], &[("MGET a b c", "*3 a $-1 $-1")]);
}

#[test]
fn a_log_that_a_power_cut_has_left_as_zeros_is_dropped() {
    let site = two_logs();
    site.edit("log/2.log", |bytes| bytes.fill(0));
    assert_has(&site.run(&[], &[("MGET a b c", "*3 a b $-1")]), "2.log, which was begun just before a crash");
}

#[test]
fn a_missing_file_is_named() {
    let site = two_logs();
    for name in ["log/1.rdb", "log/1.log"] {
        fs::rename(site.path(name), site.path("aside")).unwrap();
        let output = site.refusal();
        assert_has(&output, &format!("{name} is missing"));
        fs::rename(site.path("aside"), site.path(name)).unwrap();
    }
    site.run(&[], &[("MGET a b c", "*3 a b c")]);
}

#[test]
fn a_damaged_snapshot_is_never_taken_for_an_empty_one() {
    let whole = super::site::snapshot_of("key", "value");
    let value_at = whole.windows(5).position(|bytes| bytes == b"value").unwrap();
    let mut altered = whole.clone();
    altered[value_at] ^= 1;
    for bytes in [&whole[..0], &whole[..value_at], &altered] {
        let site = Site::new();
        site.write("dump.rdb", bytes);
        for output in [site.refusal(), Process::failure(site.inspect("dump.rdb").arg("--cut"))] {
            assert_has(&output, &format!("cannot load {}", site.path("dump.rdb").display()));
        }
        assert_eq!(site.read("dump.rdb"), bytes);
    }
}

#[test]
fn a_folder_serves_one_process() {
    let (site, other) = (Site::new(), Site::new());
    let (_node, mut client) = site.start(&[]);
    expect(&mut client, &[("SET a a", "+OK")]);
    let second = Process::failure(other.node(&["--dir"]).arg(site.path("")));
    assert_has(&second, "another process is using the data folder");

    site.edit("log/1.log", |bytes| bytes.push(1));
    assert_has(&Process::failure(site.inspect("").arg("--cut")), "another process is using the data folder");
}
