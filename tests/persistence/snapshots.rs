//! Saving `dump.rdb`, stopping, and starting from it.

use rustix::process::Signal;

use super::site::snapshot_of;
use super::{Site, assert_has, expect, wait_for_field};
use crate::support::wait_until;

const NO_LOG: &[&str] = &["--appendonly", "no"];

#[test]
fn a_folder_with_only_a_snapshot_is_loaded_once() {
    let (site, snapshot) = (Site::new(), snapshot_of("n", "1"));
    site.write("dump.rdb", &snapshot);
    site.run(&[], &[("INCR n", ":2")]);
    site.run(&[], &[("INCR n", ":3")]);
    assert_eq!(site.read("dump.rdb"), snapshot);
}

#[test]
fn a_snapshot_that_is_put_beside_a_log_is_pointed_out() {
    let site = Site::new();
    site.run(&[], &[("SET from log", "+OK")]);
    site.write("dump.rdb", snapshot_of("from", "snapshot"));
    assert_has(&site.run(&[], &[("GET from", "log")]), "dump.rdb instead, move");
    site.run(NO_LOG, &[("GET from", "snapshot")]);
}

#[test]
fn save_and_bgsave_write_the_named_file() {
    let (site, directives) = (Site::new(), [NO_LOG, &["--dbfilename", "other.rdb"]].concat());
    site.run(&directives, &[("SET a 1", "+OK"), ("SAVE", "+OK"), ("SET a 2", "+OK")]);
    let (node, mut client) = site.start(&directives);
    let started = client.call("LASTSAVE");
    wait_until("the next second", || client.call("TIME").lines().nth(2) != Some(started[1..].trim()));
    expect(&mut client, &[("INCR a", ":2")]);
    wait_for_field(&mut client, "rdb_changes_since_last_save", "1");
    expect(&mut client, &[("BGSAVE", "+Background saving started")]);
    wait_for_field(&mut client, "rdb_saves", "1");
    wait_for_field(&mut client, "rdb_changes_since_last_save", "0");
    assert!(client.call("LASTSAVE") > started);
    drop(node);
    site.run(&directives, &[("GET a", "2")]);
    assert!(!site.path("dump.rdb").exists());
}

#[test]
fn a_rule_needs_both_its_time_and_its_changes() {
    let site = Site::new();
    let (node, mut client) = site.start(&[NO_LOG, &["--save", "3600 1 0 3"]].concat());
    expect(&mut client, &[("INCR n", ":1"), ("INCR n", ":2")]);
    assert_has(&client.call("INFO persistence"), "rdb_changes_since_last_save:2\r\nrdb_bgsave_in_progress:0");
    expect(&mut client, &[("INCR n", ":3")]);
    wait_for_field(&mut client, "rdb_saves", "1");
    drop(node);
    site.run(NO_LOG, &[("GET n", "3")]);
}

#[test]
fn stopping_saves_as_it_is_told_or_as_the_settings_say() {
    let no_rules = &[NO_LOG, &["--save", ""]].concat()[..];
    // The way to stop, whether a snapshot is saved, and whether the key survives.
    for (directives, how, saves, survives) in [
        (&[][..], "SHUTDOWN", false, true),
        (&[], "SIGTERM", false, true),
        (&[], "SHUTDOWN NOSAVE", false, true),
        (&[], "SHUTDOWN SAVE", true, true),
        (NO_LOG, "SHUTDOWN", true, true),
        (NO_LOG, "SIGTERM", true, true),
        (NO_LOG, "SHUTDOWN NOSAVE", false, false),
        (no_rules, "SIGTERM", false, false),
        (no_rules, "SHUTDOWN SAVE", true, true),
    ] {
        let site = Site::new();
        let (mut node, mut client) = site.start(directives);
        expect(&mut client, &[("SET a 1", "+OK")]);
        match how {
            "SIGTERM" => node.signal(Signal::TERM),
            command => client.send(&Vec::from_iter(command.split(' '))),
        }
        client.expect_close();
        assert!(node.wait().success());
        assert_eq!(site.path("dump.rdb").exists(), saves, "{directives:?} {how}");
        site.run(directives, &[("EXISTS a", if survives { ":1" } else { ":0" })]);
    }
}

#[test]
fn stopping_finishes_a_log_that_was_just_turned_on() {
    let site = Site::new();
    let (mut node, mut client) = site.start(NO_LOG);
    client.send_bytes("SET a 1\r\nCONFIG SET appendonly yes\r\nSET b 2\r\nSHUTDOWN\r\n");
    assert!(node.wait().success());
    site.run(&[], &[("MGET a b", "*2 1 2")]);
}
