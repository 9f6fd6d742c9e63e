//! The log of a running node: rewrites, syncs, and turning it on and off.

use std::time::SystemTime;

use super::{Site, assert_has, expect, fill, wait_for_field};
use crate::support::wait_until;

#[test]
fn a_rewrite_replaces_the_history() {
    let site = Site::new();
    let (node, mut client) = site.start(&[]);
    (0..5).for_each(|_| fill(&mut client, 100));
    let size = site.len("log/1.log");
    expect(&mut client, &[("BGREWRITEAOF", "+Background append only file rewriting started")]);
    wait_for_field(&mut client, "aof_rewrites", "1");
    assert_eq!(site.logs(), "2.log 2.rdb");
    assert!(site.len("log/2.rdb") < size / 4);
    wait_for_field(&mut client, "aof_current_size", &site.len("log/2.rdb").to_string());
    expect(&mut client, &[("DEL key:0", ":1")]);
    drop(node);
    site.run(&[], &[("DBSIZE", ":99")]);
}

#[test]
fn the_log_is_rewritten_once_it_is_big_and_has_grown() {
    let site = Site::new();
    let (_node, mut client) = site.start(&["--auto-aof-rewrite-min-size", "50kb"]);
    let mut write_and_count = |keys, rewrites| {
        fill(&mut client, keys);
        // A rewrite starts in the turn after the write.
        client.call("PING");
        wait_for_field(&mut client, "aof_rewrite_in_progress", "0");
        assert_eq!(client.field("INFO persistence", "aof_rewrites"), rewrites);
    };
    write_and_count(300, "0");
    write_and_count(2000, "1");
    write_and_count(10, "1");
    write_and_count(2000, "2");
}

#[test]
fn waitaof_asks_for_a_sync() {
    let site = Site::new();
    site.run(
        &["--appendfsync", "no"],
        &[
            ("SET a 1", "+OK"),
            ("WAITAOF 0 0 0", "*2 :0 :0"),
            ("WAITAOF 1 0 0", "*2 :1 :0"),
            ("CONFIG SET appendfsync always", "+OK"),
            ("SET a 2", "+OK"),
            ("WAITAOF 0 0 0", "*2 :1 :0"),
            ("CONFIG SET appendonly no", "+OK"),
            ("WAITAOF 1 0 0", "-ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled."),
        ],
    );
}

#[test]
fn everysec_syncs_unasked() {
    let site = Site::new();
    let (_node, mut client) = site.start(&[]);
    expect(&mut client, &[("SET a 1", "+OK")]);
    wait_until("a sync", || client.call("WAITAOF 0 0 0") == "*2\r\n:1\r\n:0\r\n");
}

#[test]
fn the_log_can_be_turned_on_and_off() {
    let site = Site::new();
    let (node, mut client) = site.start(&["--appendonly", "no"]);
    expect(&mut client, &[("INCR n", ":1")]);
    assert_eq!(site.logs(), "");
    for (before, after) in [(":2", ":3"), (":4", ":5")] {
        expect(&mut client, &[("CONFIG SET appendonly no", "+OK"), ("INCR n", before)]);
        expect(
            &mut client,
            &[("CONFIG SET appendonly yes", "+OK"), ("INCR n", after), ("WAITAOF 1 0 0", "*2 :1 :0")],
        );
    }
    drop(node);

    site.run(
        &[],
        &[("INCR n", ":6"), ("CONFIG SET appendonly no", "+OK"), ("INCR n", ":7"), ("SAVE", "+OK")],
    );
    assert_eq!(site.logs(), "");
    site.run(&[], &[("INCR n", ":8")]);
    site.run(&["--appendonly", "no"], &[("GET n", "8")]);
}

#[test]
fn deadlines_pass_while_the_node_is_down() {
    let (site, now) = (Site::new(), || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis());
    let (node, mut client) = site.start(&[]);
    client.send_bytes(
        "MULTI\r\nSET gone 1 PX 50\r\nINCR gone\r\nSET kept 1 PX 50\r\nEXPIRE kept 1000\r\nEXEC\r\n",
    );
    assert_has(&[(); 6].map(|()| client.reply())[5], ":2\r\n+OK\r\n:1");
    let (deadline, gone_at) = (client.call("PEXPIRETIME kept"), now() + 50);
    drop(node);
    wait_until("the deadline", || now() > gone_at);
    site.run(&[], &[("DBSIZE", ":1"), ("PEXPIRETIME kept", deadline.trim()), ("INCR gone", ":1")]);
    site.run(&[], &[("GET gone", "1"), ("TTL gone", ":-1")]);
}

#[test]
fn functions_and_databases_come_back_from_the_log_and_from_its_base() {
    let site = Site::new();
    let (node, mut client) = site.start(&[]);
    client.send(&[
        "FUNCTION",
        "LOAD",
        "#!lua name=l\nredis.register_function('seven', function() return 7 end)",
    ]);
    assert_has(&client.reply(), "l");
    expect(
        &mut client,
        &[("SELECT 3", "+OK"), ("SET a 1", "+OK"), ("SWAPDB 3 4", "+OK"), ("SET b 2", "+OK")],
    );
    drop(node);
    for _ in 0..2 {
        let (_node, mut client) = site.start(&[]);
        expect(&mut client, &[("FCALL seven 0", ":7"), ("SELECT 3", "+OK"), ("KEYS *", "*1 b")]);
        expect(&mut client, &[("SELECT 4", "+OK"), ("KEYS *", "*1 a")]);
        client.call("BGREWRITEAOF");
        wait_for_field(&mut client, "aof_rewrites", "1");
    }
}
