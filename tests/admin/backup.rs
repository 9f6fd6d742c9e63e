//! `levee backup`, `restore`, `export`, and `import` from files.

use std::fs;

use tempfile::TempDir;

use super::{command, fails, json, succeeds};
use crate::failover::site::{PAIR, Plan, Site};
use crate::support::{Process, levee, wait_until};

const LIBRARY: &str = "#!lua\tname=shop\nredis.register_function('one',function()return(1)end)";

/// The reply of the master that serves a command, after `SELECT database`.
#[track_caller]
fn ask(site: &Site, database: usize, command: &str) -> String {
    let call = |shard| {
        let mut master = site.connect(site.master(shard));
        master.call(&format!("SELECT {database}"));
        master.call(command)
    };
    (0..site.file.shards.len()).map(call).find(|reply| !reply.starts_with("-MOVED")).unwrap()
}

fn fill(site: &Site, keys: usize) {
    for shard in 0..site.file.shards.len() {
        let mut master = site.connect(site.master(shard));
        master.send(&["FUNCTION", "LOAD", &LIBRARY.replace('\t', " ")]);
        assert_eq!(master.reply(), "$4\r\nshop\r\n");
        (0..keys).for_each(|number| master.send(&["SET", &format!("key:{number}"), &"v".repeat(100)]));
        (0..keys).for_each(|_| drop(master.reply()));
    }
}

fn key_count(site: &Site) -> u64 {
    let status = json(site, "cluster status");
    status["shards"].as_array().unwrap().iter().map(|shard| shard["keys"].as_u64().unwrap()).sum()
}

#[test]
fn a_backup_comes_back_whole_in_another_number_of_shards() {
    let (old, dir) = (Plan { shards: 2, replicas: 0, ..PAIR }.start(), TempDir::new().unwrap());
    let (backup, file) =
        (dir.path().join("backup").display().to_string(), dir.path().join("dump.rdb").display().to_string());
    fill(&old, 1000);
    let values = [
        (0, "SET timed 1 PXAT 4102444800000", "PEXPIRETIME timed"),
        (0, "HSETEX hash PXAT 4102444800000 FIELDS 1 a 1", "HPEXPIRETIME hash FIELDS 1 a"),
        (0, "XADD stream 1-1 a 1", "XRANGE stream - +"),
        (3, "RPUSH jobs a b", "LRANGE jobs 0 -1"),
        (0, "BF.ADD seen a", "BF.MEXISTS seen a b"),
        (0, "LOCK.ACQUIRE held me 600000", "TYPE held"),
    ];
    values
        .iter()
        .for_each(|&(database, write, _)| assert!(!ask(&old, database, write).starts_with('-'), "{write}"));
    let token = |site| ask(site, 0, "LOCK.ACQUIRE free me 600000")[1..].trim_end().parse::<u64>().unwrap();
    (0..2).for_each(|node| drop(old.connect(node).trusted().call("IMPORT FENCE 999000000000000")));
    let last_token = token(&old);
    ask(&old, 0, "DEL free");
    succeeds(&old, &format!("backup {backup}"), "Saved and verified 1006 keys");
    fails(&old, &format!("backup {backup}"), "is not empty");

    let new = Plan { shards: 3, replicas: 0, ..PAIR }.start();
    ask(&new, 0, "SET earlier 1");
    fails(&new, &format!("restore {backup} --yes"), "the cluster holds 1 keys; pass --replace");
    succeeds(&new, &format!("restore {backup} --merge --yes"), "Loaded 1006 keys");
    assert_eq!(key_count(&new), 1007);
    values.iter().for_each(|&(database, _, read)| {
        assert_eq!(ask(&new, database, read), ask(&old, database, read), "{read}")
    });
    (0..3).for_each(|node| {
        assert_eq!(new.connect(node).call(&format!("FCALL one 1 {}", new.tag(node))), ":1\r\n")
    });
    assert!(token(&new) > last_token);

    fails(&old, &format!("export {file}"), "which only Levee can load");
    succeeds(&old, &format!("export {file} --omit-own-types"), "Left out 1 keys of the type 'lock'");
    succeeds(&new, &format!("import {file} --replace --yes"), "Loaded 1004 keys");
    assert_eq!(key_count(&new), 1004);
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 2);
}

#[test]
fn big_values_come_back_in_pieces() {
    const FILL: &str = "local pad = string.rep('-', 300)
        for n = 1, 1500 do
            redis.call('RPUSH', '{t}list', n .. pad)
            redis.call('SADD', '{t}set', n .. pad)
            redis.call('ZADD', '{t}zset', n / 7, n .. pad)
            redis.call('HSET', '{t}hash', n, n .. pad)
            redis.call('XADD', '{t}stream', n, 'f', pad)
        end
        for n = 1, 5 do redis.call('HSET', '{t}wide', n, string.rep(n, 400000)) end
        return 1";
    let (site, dir) = (Plan { replicas: 0, ..PAIR }.start(), TempDir::new().unwrap());
    let mut master = site.connect(0);
    for database in [0, 3] {
        master.call(&format!("SELECT {database}"));
        master.send(&["EVAL", FILL, "1", "{t}"]);
        assert_eq!(master.reply(), ":1\r\n");
        for write in [
            "SETRANGE {t}string 2000000 end",
            "PEXPIREAT {t}list 4102444800000",
            "HPEXPIREAT {t}hash 4102444800000 FIELDS 1 700",
            "XGROUP CREATE {t}stream g 0",
            "XREADGROUP GROUP g ann COUNT 600 STREAMS {t}stream >",
            "XDEL {t}stream 5 1500",
        ] {
            assert!(!master.call(write).starts_with('-'), "{write}");
        }
    }
    let reads = [
        "GET {t}string",
        "LRANGE {t}list 0 -1",
        "SORT {t}set ALPHA",
        "ZRANGE {t}zset 0 -1 WITHSCORES",
        "HLEN {t}hash",
        "HMGET {t}hash 1 700 1500",
        "HPEXPIRETIME {t}hash FIELDS 2 700 701",
        "HMGET {t}wide 1 2 3 4 5",
        "XRANGE {t}stream - +",
        "XPENDING {t}stream g",
        "XINFO GROUPS {t}stream",
        "XADD {t}stream 1500 f v",
        "PEXPIRETIME {t}list",
        "PEXPIRETIME {t}set",
        "DBSIZE",
    ];
    let contents = || [0, 3].map(|database| reads.map(|read| ask(&site, database, read)));
    let before = contents();
    succeeds(&site, &format!("backup {}", dir.path().display()), "14 keys");
    ask(&site, 0, "SET {t}list other");
    ask(&site, 0, "SADD {t}set other");

    succeeds(&site, &format!("restore {} --merge --yes", dir.path().display()), "Loaded 14 keys");
    for (before, after) in before.iter().zip(contents()) {
        (0..reads.len()).for_each(|n| assert!(before[n] == after[n], "{}", reads[n]));
    }
    assert!(!master.call("INFO commandstats").contains("cmdstat_restore"));
}

#[test]
fn what_is_damaged_or_does_not_fit_changes_nothing() {
    let (site, dir) = (Plan { replicas: 0, ..PAIR }.start(), TempDir::new().unwrap());
    let (backup, restore) =
        (dir.path().display(), format!("restore {} --replace --yes", dir.path().display()));
    fails(&site, &restore, "no manifest.json");
    fill(&site, 20_000);
    succeeds(&site, &format!("backup {backup}"), "20000 keys");
    let (part, manifest) = (dir.path().join("shard-1.rdb"), dir.path().join("manifest.json"));
    let (bytes, text) = (fs::read(&part).unwrap(), fs::read_to_string(&manifest).unwrap());

    fs::write(&part, &bytes[..bytes.len() - 1]).unwrap();
    fails(&site, &restore, "shard-1.rdb is damaged");
    fails(&site, &format!("import {} --replace --yes", part.display()), "ends too soon");
    fs::write(&part, &bytes).unwrap();
    for (old, new, complaint) in [
        ("\"format\": 1", "\"format\": 2", "format version 2"),
        ("shard-1.rdb", "../shard-1.rdb", "not a file of its own"),
        ("16383", "16382", "each slot exactly once"),
    ] {
        fs::write(&manifest, text.replace(old, new)).unwrap();
        fails(&site, &restore, complaint);
    }
    fs::write(&manifest, text).unwrap();
    site.connect(0).call("CONFIG SET maxmemory-policy noeviction maxmemory 1mb");
    fails(&site, &restore, "it has room for 1.00 MiB");
    assert_eq!(key_count(&site), 20_000);
}

#[test]
fn a_numbered_database_must_fit_on_its_own_shard() {
    let (site, dir) = (Plan { shards: 2, replicas: 0, ..PAIR }.start(), TempDir::new().unwrap());
    let restore = format!("restore {} --replace --dry-run", dir.path().display());
    (0..6).for_each(|number| drop(ask(&site, 3, &format!("SETRANGE key:{number} 1000000 x"))));
    succeeds(&site, &format!("backup {}", dir.path().display()), "6 keys");
    let owner = (0..2).find(|&node| site.connect(node).call("INFO keyspace").contains("db3:")).unwrap();
    let limit = |node, size| {
        let reply =
            site.connect(node).call(&format!("CONFIG SET maxmemory-policy noeviction maxmemory {size}"));
        assert_eq!(reply, "+OK\r\n");
    };
    limit(owner, "4mb");
    limit(1 - owner, "100mb");
    fails(&site, &restore, &format!("the keys of s{owner} need about"));
    limit(owner, "100mb");
    limit(1 - owner, "4mb");
    succeeds(&site, &restore, "Load 6 keys");
}

#[test]
fn a_backup_is_exported_with_its_cached_values_as_plain_strings() {
    let (site, dir) = (Plan { replicas: 0, ..PAIR }.start(), TempDir::new().unwrap());
    let [backup, file] = ["backup", "dump.rdb"].map(|name| dir.path().join(name).display().to_string());
    let miss = ask(&site, 0, "CACHE.GET product LEASE 600000");
    let token = miss.lines().last().unwrap();
    assert_eq!(ask(&site, 0, &format!("CACHE.SET product {token} teapot EX 600 STALE 300")), ":1\r\n");
    let deadline = ask(&site, 0, "PEXPIRETIME product");
    succeeds(&site, &format!("backup {backup}"), "1 keys");
    ask(&site, 0, "SET later 1");

    let output = Process::success(&mut levee(["export", &file, "--backup", &backup]));
    assert!(output.contains("1 cached values are plain strings"), "{output}");
    succeeds(&site, &format!("import {file} --replace --yes"), "Loaded 1 keys");
    assert_eq!(ask(&site, 0, "GET product"), "$6\r\nteapot\r\n");
    assert_eq!(ask(&site, 0, "PEXPIRETIME product"), deadline);
}

#[test]
fn a_backup_and_a_restore_ride_out_the_death_of_a_master() {
    let (mut site, dir) = (PAIR.start(), TempDir::new().unwrap());
    fill(&site, 40_000);
    let master = site.master(0);
    // Its snapshot cannot begin while this holds.
    site.connect(master).call("CLIENT PAUSE 20000");
    let mut backup = Process::spawn(&mut command(&site, &format!("backup {}", dir.path().display())));
    wait_until("the backup to begin", || dir.path().join("shard-1.rdb").exists());
    site.kill(master);
    assert!(backup.wait().success());
    site.start(master);
    site.wait_until_healthy();

    let master = site.master(0);
    let mut watcher = site.connect(master);
    watcher.call("FLUSHALL");
    let mut restore = Process::spawn(&mut command(&site, &format!("restore {} --yes", dir.path().display())));
    wait_until("the first keys", || watcher.call("DBSIZE") != ":0\r\n");
    site.kill(master);
    assert!(restore.wait().success());
    assert_eq!(key_count(&site), 40_000);
}

#[test]
fn a_snapshot_remembers_how_far_an_import_has_got() {
    let mut site = Plan { replicas: 0, ..PAIR }.start();
    let (mut master, batch) = (site.connect(0).trusted(), "IMPORT APPLY 7 1 *2\r\n$4\r\nINCR\r\n$1\r\nn\r\n");
    assert_eq!(["IMPORT MARK 7 0", batch, "SET due 1 PX 1"].map(|it| master.call(it)), ["+OK\r\n"; 3]);
    master.call("BGREWRITEAOF");
    wait_until("the rewrite", || master.field("INFO", "aof_rewrite_in_progress") == "0");
    site.kill_all();
    site.start_all();
    let mut master = site.connect(0).trusted();
    let replies = [batch, "INCR n", "EXISTS due", "DBSIZE"].map(|it| master.call(it));
    assert_eq!(replies, ["+OK\r\n", ":2\r\n", ":0\r\n", ":2\r\n"]);
}
