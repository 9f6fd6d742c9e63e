//! What each released version wrote, in `tests/fixtures/`, opens whole in this one.
//!
//! A fixture is the data folder of a cluster's only member, and a backup of it. Each file is gzipped.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};

use super::{expect, wait_for_field};
use crate::support::{Cluster, Connection, Process, everything_in, levee};

/// Each `@` is `base:` for keys that are in a snapshot, and `tail:` for those that are only in the log after it.
/// Rows stay as they are, since old fixtures were made from them.
const ROWS: &[(&str, &str, &str)] = &[
    ("SET @string text", "GET @string", "text"),
    ("SET @mortal 1 PXAT 4102444800000", "PEXPIRETIME @mortal", ":4102444800000"),
    ("SETRANGE @long 20000 end", "GETRANGE @long -3 -1", "end"),
    ("RPUSH @list a b c", "LRANGE @list 0 -1", "*3 a b c"),
    ("SADD @set 1 2 three", "SMISMEMBER @set 1 three 4", "*3 :1 :1 :0"),
    ("HSET @hash a 1 b 2", "HMGET @hash a b", "*2 1 2"),
    ("HPEXPIREAT @hash 4102444800000 FIELDS 1 b", "HPEXPIRETIME @hash FIELDS 2 a b", "*2 :-1 :4102444800000"),
    ("ZADD @sorted 1.5 a -2 b", "ZRANGE @sorted 0 -1 WITHSCORES", "*4 b -2 a 1.5"),
    ("XADD @stream 5-1 field value", "XRANGE @stream - +", "*1 *2 5-1 *2 field value"),
    ("XGROUP CREATE @stream group 0", "XLEN @stream", ":1"),
    (
        "XREADGROUP GROUP group reader STREAMS @stream >",
        "XPENDING @stream group",
        "*4 :1 5-1 5-1 *1 *2 reader 1",
    ),
    ("PFADD @distinct a b c", "PFCOUNT @distinct", ":3"),
    ("BF.MADD @bloom a b", "BF.MEXISTS @bloom a b c", "*3 :1 :1 :0"),
    ("CF.ADD @cuckoo a", "CF.MEXISTS @cuckoo a b", "*2 :1 :0"),
    // No lock lasts for a month, so later versions have only to read past this one.
    ("LOCK.ACQUIRE @lock holder 2000000000", "LOCK.RELEASE @lock other", ":0"),
    ("CACHE.SET @cached TOKEN row EX 3000000000 STALE 60", "CACHE.GET @cached", "*3 hit row $-1"),
    ("CACHE.ABSENT @absent TOKEN EX 3000000000", "CACHE.GET @absent", "*3 absent $-1 $-1"),
];
const PLACES: [&str; 2] = ["base:", "tail:"];
const LIBRARY: &str = "#!lua name=kept\nredis.register_function('answer', function() return 42 end)";

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

fn check_keys(client: &mut Connection) {
    for database in ["SELECT 1", "SELECT 0"] {
        expect(client, &[(database, "+OK")]);
        for (place, (_, read, reply)) in
            PLACES.iter().flat_map(|place| ROWS.iter().map(move |row| (place, row)))
        {
            expect(client, &[(&read.replace('@', place), reply)]);
        }
    }
    expect(client, &[("FCALL answer 0", ":42")]);
}

/// Copies a folder's files, with `convert` choosing each one's name and bytes.
fn copy(from: &Path, to: &Path, convert: impl Fn(PathBuf, File) -> (PathBuf, Box<dyn io::Read>)) {
    for path in everything_in(from).into_iter().filter(|path| path.is_file()) {
        let (target, mut bytes) =
            convert(to.join(path.strip_prefix(from).unwrap()), File::open(&path).unwrap());
        fs::create_dir_all(target.parent().unwrap()).unwrap();
        io::copy(&mut bytes, &mut File::create_new(target).unwrap()).unwrap();
    }
}

#[test]
fn every_released_folder_and_backup_opens() {
    let versions = Vec::from_iter(fs::read_dir(fixtures()).unwrap().map(|entry| entry.unwrap().path()));
    assert!(!versions.is_empty());
    for version in versions {
        let mut cluster = Cluster::configure(&[1]);
        copy(&version, &cluster.file.data_dir, |path, file| {
            (path.with_extension(""), Box::new(GzDecoder::new(file)))
        });
        cluster.start_all_nodes();
        let client = &mut cluster.connect(0);
        check_keys(client);
        expect(
            client,
            &[("CONFIG GET maxmemory-samples", "*2 maxmemory-samples 7"), ("AUTH reader secret", "+OK")],
        );
        assert!(client.call("DEL base:string").starts_with("-NOPERM"));

        let other = Cluster::start(1);
        Process::success(
            levee(["restore", "--yes", "--cluster"])
                .arg(&other.path)
                .arg(cluster.file.data_dir.join("backup")),
        );
        check_keys(&mut other.connect(0));
    }
}

#[test]
#[ignore = "run once for each release"]
fn write_this_versions_fixture() {
    let mut cluster = Cluster::start(1);
    let client = &mut cluster.connect(0);
    client.send(&["FUNCTION", "LOAD", LIBRARY]);
    assert_eq!(client.reply(), "$4\r\nkept\r\n");
    for place in PLACES {
        for database in ["SELECT 1", "SELECT 0"] {
            client.call(database);
            for (write, ..) in ROWS {
                let mut write = write.replace('@', place);
                if write.contains("TOKEN") {
                    let miss = client.call(&format!("CACHE.GET {}", write.split(' ').nth(1).unwrap()));
                    write = write.replace("TOKEN", miss.lines().last().unwrap());
                }
                let reply = client.call(&write);
                assert!(!reply.starts_with('-'), "{write}: {reply}");
            }
        }
        if place == PLACES[0] {
            wait_for_field(client, "aof_rewrite_in_progress", "0");
            assert!(client.call("BGREWRITEAOF").starts_with('+'));
            wait_for_field(client, "aof_rewrite_scheduled", "0");
            wait_for_field(client, "aof_rewrite_in_progress", "0");
        }
    }
    check_keys(client);
    expect(client, &[("ACL SETUSER reader on >secret ~* +@read", "+OK")]);
    let steer = |words: &[&str]| Process::success(levee(words).arg("--cluster").arg(&cluster.path));
    steer(&["cluster", "config", "set", "maxmemory-samples", "7", "--yes"]);
    steer(&["backup", cluster.file.data_dir.join("backup").to_str().unwrap()]);
    cluster.node_process(0).signal(rustix::process::Signal::TERM);
    assert!(cluster.node_process(0).wait().success());
    copy(&cluster.file.data_dir, &fixtures().join(env!("CARGO_PKG_VERSION")), |path, file| {
        (path.with_added_extension("gz"), Box::new(GzEncoder::new(file, Compression::best())))
    });
}
