//! `kill -9` at random moments: under writes, in rewrites, and while starting.

use std::thread;
use std::time::Duration;

use redis::Commands;

use super::{Site, expect, fill};
use crate::support::{Cluster, DEADLINE, Process};

const KILLS: usize = 80;
const WRITERS: usize = 3;
/// Enough for a rewrite to take a while.
const IDLE_KEYS: usize = 500;
const SCRIPT: &str = "redis.call('INCRBY', KEYS[2], ARGV[1]) return redis.call('RPUSH', KEYS[1], ARGV[1])";

/// Appends 0, 1, 2, ... to its journal. Two in three also go into its sum, by a transaction or a script.
struct Writer {
    journal: String,
    sum: String,
    checked: u64,
    acknowledged: u64,
    sent: u64,
}

impl Writer {
    fn new(id: usize) -> Self {
        Self {
            journal: format!("journal:{id}"),
            sum: format!("sum:{id}"),
            checked: 0,
            acknowledged: 0,
            sent: 0,
        }
    }

    fn write_until_cut_off(&mut self, mut connection: redis::Connection) {
        loop {
            let mut batch = redis::pipe();
            self.sent = self.acknowledged + 1 + self.acknowledged % 5;
            for number in self.acknowledged..self.sent {
                match number % 3 {
                    0 => batch.rpush(&self.journal, number),
                    1 => batch.cmd("MULTI").rpush(&self.journal, number).incr(&self.sum, number).cmd("EXEC"),
                    _ => batch.cmd("EVAL").arg((SCRIPT, 2, &self.journal, &self.sum, number)),
                };
            }
            match batch.exec(&mut connection) {
                Ok(()) => self.acknowledged = self.sent,
                Err(error) => return assert!(error.is_io_error(), "{error}"),
            }
        }
    }

    fn check(&mut self, connection: &mut redis::Connection) {
        let kept: u64 = connection.llen(&self.journal).unwrap();
        let possible = self.acknowledged..=self.sent;
        assert!(possible.contains(&kept), "{kept} writes were kept, not {possible:?}");
        let latest: Vec<u64> = connection.lrange(&self.journal, self.checked as isize, -1).unwrap();
        assert_eq!(latest, Vec::from_iter(self.checked..kept));
        let sum: Option<u64> = connection.get(&self.sum).unwrap();
        assert_eq!(sum.unwrap_or(0), (0..kept).filter(|number| number % 3 > 0).sum::<u64>());
        (self.checked, self.acknowledged, self.sent) = (kept, kept, kept);
    }
}

fn survives_kills(policy: &str) {
    let seed = fastrand::u64(..);
    println!("seed {seed}");
    let (site, mut random) = (Site::new(), fastrand::Rng::with_seed(seed));
    let mut pause = |most_micros| thread::sleep(Duration::from_micros(random.u64(..most_micros)));
    let settings =
        ["--appendfsync", policy, "--auto-aof-rewrite-min-size", "1", "--auto-aof-rewrite-percentage"];
    let connect = || {
        let connection = redis::Client::open(("127.0.0.1", site.port())).unwrap().get_connection().unwrap();
        connection.set_read_timeout(Some(DEADLINE)).unwrap();
        connection
    };
    let (mut writers, mut kills_in_rewrites) = (Vec::from_iter((0..WRITERS).map(Writer::new)), 0);
    let (node, mut client) = site.start(&[]);
    fill(&mut client, IDLE_KEYS);
    drop(node);

    for round in 0..KILLS {
        let directives = [&settings[..], &[["1", "20"][round % 2]]].concat();
        if round % 4 == 0 {
            let _starting = Process::spawn(&mut site.node(&directives));
            pause(40_000);
        }
        let (node, mut client) = site.start(&directives);
        let connections: Vec<_> = writers.iter().map(|_| connect()).collect();
        let mut checker = connect();
        writers.iter_mut().for_each(|writer| writer.check(&mut checker));
        thread::scope(|scope| {
            // Dropped first, also by a panic, or the writers would never end.
            let _node = node;
            for (writer, connection) in writers.iter_mut().zip(connections) {
                scope.spawn(move || writer.write_until_cut_off(connection));
            }
            pause(20_000);
            client.call(["BGREWRITEAOF", "BGSAVE", "PING"][round % 3]);
            pause(20_000);
        });
        kills_in_rewrites += usize::from(site.logs().matches(".log").count() > 1);
    }

    let (_node, mut client) = site.start(&[]);
    for writer in &mut writers {
        writer.checked = 0;
        writer.check(&mut connect());
    }
    expect(&mut client, &[("DBSIZE", &format!(":{}", IDLE_KEYS + 2 * WRITERS))]);
    println!(
        "{kills_in_rewrites} kills in rewrites; {} writes kept",
        writers.iter().map(|it| it.sent).sum::<u64>()
    );
    assert!(kills_in_rewrites > 0);
}

#[test]
fn kills_lose_nothing_when_syncing_always() {
    survives_kills("always");
}

#[test]
fn kills_lose_nothing_when_syncing_every_second() {
    survives_kills("everysec");
}

#[test]
fn kills_lose_nothing_when_never_syncing() {
    survives_kills("no");
}

#[test]
fn writes_survive_a_rewrite_of_an_empty_log_that_never_ends() {
    let site = Site::new();
    let (node, mut client) = site.start(&[]);
    site.fail_rewrite(&mut client);
    expect(&mut client, &[("SET k v", "+OK")]);
    drop(node);
    site.run(&[], &[("GET k", "v")]);
}

#[test]
fn a_cluster_that_is_killed_keeps_its_keys() {
    let mut cluster = Cluster::start(3);
    let keys: Vec<Vec<_>> = (0..3).map(|node| cluster.keys_on(node).take(20).collect()).collect();
    for (node, keys) in keys.iter().enumerate() {
        let mut client = cluster.connect(node);
        for (index, key) in keys.iter().enumerate() {
            expect(&mut client, &[(&format!("APPEND {key} {key}"), &format!(":{}", key.len()))]);
            if index == 10 {
                client.call("BGREWRITEAOF");
                super::wait_for_field(&mut client, "aof_rewrites", "1");
            }
        }
    }
    (0..3).for_each(|node| cluster.kill_node(node));
    cluster.start_all_nodes();
    for (node, keys) in keys.iter().enumerate() {
        let mut client = cluster.connect(node);
        expect(&mut client, &[("DBSIZE", ":20")]);
        keys.iter().for_each(|key| expect(&mut client, &[(&format!("GET {key}"), key)]));
    }
}
