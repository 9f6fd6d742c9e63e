//! What replicas hold and answer, and how they catch up.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use rustix::process::Signal;

use super::site::{PAIR, Plan, Site};
use crate::support::{Connection, Process, levee, wait_until};

fn reader(site: &Site, node: usize) -> Connection {
    let mut connection = site.connect(node);
    assert_eq!(connection.call("READONLY"), "+OK\r\n");
    connection
}

#[test]
fn a_replica_reads_only_when_asked_to_and_never_writes() {
    let site = PAIR.start();
    let (mut master, mut replica, moved) =
        (site.connect(0), reader(&site, 1), format!("-MOVED 12539 {}\r\n", site.address(0)));
    master.call("SET key 1");
    assert_eq!(site.connect(1).call("GET key"), moved);
    assert_eq!(replica.call("GET key"), "$1\r\n1\r\n");
    assert_eq!(replica.call("EVAL_RO return(redis.call('GET',KEYS[1])) 1 key"), "$1\r\n1\r\n");
    assert!(replica.call("EVAL return(redis.call('DEL',KEYS[1])) 1 key").starts_with("-READONLY"));
    assert!(replica.call("FLUSHALL").starts_with("-READONLY"));
    assert!(replica.call("WAIT 0 0").contains("cannot be used with replica"));
    assert_eq!([replica.call("SET key 2"), replica.call("SSUBSCRIBE key")], [&*moved, &moved]);
    assert_eq!(replica.call("DBSIZE"), ":1\r\n");

    replica.send(&["XREAD", "BLOCK", "0", "STREAMS", "events", "0"]);
    master.call("XADD events 1-1 field value");
    assert!(replica.reply().contains("1-1"));
}

#[test]
fn role_info_and_wait_count_real_replicas() {
    let site = Plan { replicas: 2, directives: &["--appendfsync", "always"], ..PAIR }.start();
    let (mut master, mut replica) = (site.connect(0), site.connect(1));
    master.call("SET key 1");
    assert_eq!([master.call("WAIT 2 0"), master.call("WAIT 3 10")], [":2\r\n", ":2\r\n"]);
    assert_eq!(master.call("WAITAOF 1 2 0"), "*2\r\n:1\r\n:2\r\n");
    let offset = master.field("INFO replication", "master_repl_offset");
    assert!(
        master.field("INFO replication", "slave1").ends_with(&format!("state=online,offset={offset},lag=0"))
    );
    assert!(master.call("ROLE").starts_with(&format!("*3\r\n$6\r\nmaster\r\n:{offset}\r\n*2\r\n")));
    let port = site.file.members[0].port;
    assert_eq!(
        replica.call("ROLE"),
        format!("*5\r\n$5\r\nslave\r\n$9\r\n127.0.0.1\r\n:{port}\r\n$9\r\nconnected\r\n:{offset}\r\n")
    );
    assert_eq!(replica.field("INFO replication", "master_link_status"), "up");
    assert!(replica.call("HELLO 3").contains("replica"));
}

#[test]
fn only_the_master_expires_keys() {
    let site = PAIR.start();
    let (mut master, mut replica) = (site.connect(0), reader(&site, 1));
    master.call("SET key 1 PX 50");
    master.call("CLIENT PAUSE 60000 WRITE");
    wait_until("the key to be hidden", || replica.call("EXISTS key") == ":0\r\n");
    master.call("CLIENT UNPAUSE");
    wait_until("the key to be removed", || replica.call("DBSIZE") == ":0\r\n");
    assert_eq!(replica.field("INFO stats", "expired_keys"), "0");
}

#[test]
fn nothing_of_a_write_shows_before_the_replica_has_it() {
    let mut site = Plan { spares: 3, ..PAIR }.start();
    let (mut writer, mut popper, mut subscriber) = (site.connect(0), site.connect(0), site.connect(2));
    subscriber.call("SUBSCRIBE news");
    popper.send(&["BLPOP", "{a}queue", "0"]);
    wait_until("the pop to block", || writer.field("INFO clients", "blocked_clients") == "1");
    // Without a quorum the master cannot go on alone.
    [3, 4].into_iter().for_each(|spare| site.kill(spare));
    site.process(1).signal(Signal::STOP);
    writer.send_bytes("MULTI\r\nPUBLISH news secret\r\nRPUSH {a}queue job\r\nEXEC\r\n");
    wait_until("commands to be refused", || {
        let mut client = site.connect(0);
        client.send(&["GET", "other"]);
        std::io::Read::read(&mut client.stream, &mut [0]).is_ok()
            && site.connect(0).call("GET other").starts_with("-CLUSTERDOWN")
    });
    site.connect(0).call("PUBLISH news public");
    assert!(subscriber.reply().contains("public"));
    let mut rest = String::new();
    popper.send(&["QUIT"]);
    std::io::Read::read_to_string(&mut popper.stream, &mut rest).ok();
    assert!(!rest.contains("job"), "{rest}");
}

/// Takes a replica away for a while, and returns how many full syncs it took to bring it back under heavy writes.
fn catch_up(directives: &'static [&'static str], missed: usize) -> String {
    let mut site = Plan { directives, ..PAIR }.start();
    let (mut master, port) = (site.connect(0), site.file.members[0].port.to_string());
    master.send(&["FUNCTION", "LOAD", "#!lua name=lib\nredis.register_function{function_name='f', callback=function() return 7 end, flags={'no-writes'}}"]);
    assert_eq!(master.reply(), "$3\r\nlib\r\n");
    master.call("SET stale 1");
    site.kill(1);
    master.call("DEL stale");
    let fill = |command: &str, requests: usize| {
        let options = [
            "--keys",
            "20000",
            "--pipeline",
            "64",
            "--connections",
            "2",
            "--requests",
            &requests.to_string(),
        ];
        Process::success(levee(["bench", "--port", &port, "--command", command]).args(options));
    };
    fill("SET {key} {value}", missed);
    let (is_done, before) = (AtomicBool::new(false), master.field("INFO stats", "sync_full"));
    thread::scope(|scope| {
        scope.spawn(|| {
            while missed > 1000 && !is_done.load(Ordering::Relaxed) {
                fill("APPEND {key} x", 20_000);
            }
        });
        site.start(1);
        let waited = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| site.wait_until_healthy()));
        is_done.store(true, Ordering::Relaxed);
        waited.unwrap();
    });
    site.wait_until_level(0, 1);
    site.wait_until_healthy();
    let digest = "local total = 0 for _, key in ipairs(redis.call('KEYS', '*')) do total = total + #key end return total";
    let mut replica = reader(&site, 1);
    for client in [&mut master, &mut replica] {
        client.send(&["EVAL_RO", digest, "0"]);
        (0..20_000).step_by(97).for_each(|key| client.send(&["GET", &format!("key:{key:012}")]));
    }
    for _ in 0..1 + 20_000usize.div_ceil(97) {
        assert_eq!(master.reply(), replica.reply());
    }
    assert_eq!([replica.call("FCALL_RO f 0"), replica.call("EXISTS stale")], [":7\r\n", ":0\r\n"]);
    let full_syncs = |text: String| text.parse::<u64>().unwrap();
    (full_syncs(master.field("INFO stats", "sync_full")) - full_syncs(before)).to_string()
}

#[test]
fn a_short_absence_is_made_up_from_the_backlog() {
    assert_eq!(catch_up(&[], 1000), "0");
}

#[test]
fn a_long_absence_takes_one_full_sync_even_under_writes() {
    assert_eq!(catch_up(&["--repl-backlog-size", "1kb"], 40_000), "1");
}

#[test]
fn replication_needs_no_log_on_the_disk() {
    assert_eq!(catch_up(&["--appendonly", "no"], 40_000), "1");
}

#[test]
fn a_replica_that_rewrites_its_log_under_writes_to_a_big_value_loses_nothing() {
    let mut site = PAIR.start();
    let (mut master, mut replica) = (site.connect(0), reader(&site, 1));
    master.send(&["EVAL", "for n = 1, 100000 do redis.call('HSET', KEYS[1], n, n) end", "1", "big"]);
    master.reply();
    let mut count = 0;
    for rewrites in 1..=3 {
        replica.call("BGREWRITEAOF");
        wait_until("the rewrite", || {
            (0..20).for_each(|_| assert!(master.call("HINCRBY big count 1").starts_with(':')));
            count += 20;
            replica.field("INFO persistence", "aof_rewrites").parse::<u32>().unwrap() >= rewrites
        });
    }
    let expected = format!("${}\r\n{count}\r\n", count.to_string().len());
    site.wait_until_healthy();
    wait_until("every write to be applied", || replica.call("HGET big count") == expected);
    site.kill_all();
    [1, 2].into_iter().for_each(|node| site.start(node));
    site.wait_for_successor(0, 0);
    assert_eq!(site.connect(1).call("HGET big count"), expected);
}

#[test]
fn with_async_durability_a_reply_waits_for_no_replica() {
    let mut site = Plan { settings: "durability = 'async'", ..PAIR }.start();
    let mut master = site.connect(0);
    site.kill(2);
    site.process(1).signal(Signal::STOP);
    assert_eq!([master.call("SET key 1"), master.call("WAIT 1 10")], ["+OK\r\n", ":0\r\n"]);
    site.process(1).signal(Signal::CONT);
    assert_eq!(master.call("WAIT 1 0"), ":1\r\n");
}
