//! The nodes' side of transactions across shards, with the test for a router. Scripts outlive a master too.

use std::time::SystemTime;

use levee_common::commit::{Coordinator, Outcome, Part, Stamp, TxnId};
use levee_common::resp::encode_request;
use levee_common::slot::Slot;
use rustix::process::Signal;

use super::site::{PAIR, Plan, Site};
use crate::admin::{json, succeeds};
use crate::support::{Connection, eventually, wait_until};

const TWO_SHARDS: Plan = Plan { shards: 2, ..PAIR };
const PREPARED: usize = 1;
const DECIDED: usize = 2;
const APPLIED: usize = 3;

/// Adds one to a counter on each shard as a router would, but a request at a time, so that it can stop after any.
struct StalledCommit {
    coordinator: Coordinator,
    connections: [Connection; 2],
}

impl StalledCommit {
    fn after(steps: usize, site: &Site) -> Self {
        Self::starting_with("PING", steps, site)
    }

    fn starting_with(keyless: &str, steps: usize, site: &Site) -> Self {
        let part = |shard| {
            let (key, mut commands) = (site.tag(shard), Vec::new());
            encode_request(&mut commands, &[keyless]);
            encode_request(&mut commands, &["INCR", &key]);
            Part { slot: Slot::of_key(key.as_bytes()), commands, ..Part::default() }
        };
        let connections = [0, 1].map(|shard| site.connect(site.master(shard)).trusted());
        let stamp = Stamp(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as u64);
        let coordinator = Coordinator::new(vec![part(0), part(1)], TxnId { stamp, nonce: 1 });
        let mut commit = Self { coordinator, connections };
        (0..steps).for_each(|_| commit.step());
        commit
    }

    fn step(&mut self) {
        let request = self.coordinator.next_request().unwrap();
        self.connections[request.part].send_bytes(request.bytes);
        self.coordinator.on_reply(request.part, &self.connections[request.part].reply_bytes());
    }

    fn finish(mut self, site: &Site) -> Outcome {
        self.connections = [0, 1].map(|shard| site.connect(site.master(shard)).trusted());
        while !self.coordinator.is_finished() {
            self.step();
        }
        self.coordinator.take_outcome().unwrap()
    }
}

fn committed(count: usize) -> Outcome {
    Outcome::Committed(vec![Some(format!("*2\r\n+PONG\r\n:{count}\r\n").into()); 2])
}

#[track_caller]
fn expect_counters(site: &Site, count: usize) {
    for shard in 0..2 {
        let reply = eventually("the counter to be free", || {
            let reply = site.connect(site.master(shard)).call(&format!("INCRBY {} 0", site.tag(shard)));
            if reply.starts_with(':') { Ok(reply) } else { Err(reply) }
        });
        assert_eq!(reply, format!(":{count}\r\n"), "on shard {shard}");
    }
}

#[test]
fn a_transaction_is_whole_whichever_master_is_killed_between_its_steps() {
    let (mut site, mut count) = (TWO_SHARDS.start(), 0);
    for (steps, shard, router_survives) in [
        (DECIDED, 0, false),
        (DECIDED, 1, false),
        (APPLIED, 1, false),
        (PREPARED, 0, false),
        (PREPARED, 1, false),
        (PREPARED, 0, true),
        (DECIDED, 0, true),
    ] {
        let victim = site.master(shard);
        let commit = StalledCommit::after(steps, &site);
        site.kill(victim);
        let commit = router_survives.then_some(commit);
        site.wait_for_successor(shard, victim);
        count += usize::from(router_survives || steps >= DECIDED);
        if let Some(commit) = commit {
            assert_eq!(commit.finish(&site), committed(count), "after {steps} steps");
        }
        expect_counters(&site, count);
        site.start(victim);
        site.wait_until_healthy();
    }
    let has_none = |node| site.connect(node).call("TXN LIST") == "*0\r\n";
    wait_until("every record to go", || (0..4).all(has_none));
}

#[test]
fn a_paused_router_holds_slots_only_briefly_and_then_commits_once() {
    let site = TWO_SHARDS.start();
    for (steps, before, after) in [(PREPARED, 0, 1), (DECIDED, 2, 2)] {
        let commit = StalledCommit::after(steps, &site);
        expect_counters(&site, before);
        assert_eq!(commit.finish(&site), committed(after));
        expect_counters(&site, after);
    }
}

#[test]
fn a_decider_that_is_frozen_is_replaced_and_its_successor_answers() {
    let mut site = TWO_SHARDS.start();
    let commit = StalledCommit::after(DECIDED, &site);
    site.process(1).signal(Signal::STOP);
    drop(commit);
    site.wait_for_successor(1, 1);
    expect_counters(&site, 1);
}

#[test]
fn intents_and_decisions_survive_a_rewrite_and_a_restart_of_everything() {
    let mut site = TWO_SHARDS.start();
    let _commit = StalledCommit::after(DECIDED, &site);
    // Keeps the first shard in doubt.
    site.connect(1).call("CLIENT PAUSE 60000 WRITE");
    for node in 0..4 {
        let mut connection = site.connect(node);
        let rewrites = connection.field("INFO persistence", "aof_rewrites");
        connection.call("BGREWRITEAOF");
        wait_until("the rewrite", || {
            connection.field("INFO persistence", "aof_rewrites") != rewrites
                && connection.field("INFO persistence", "aof_rewrite_in_progress") == "0"
        });
    }
    site.kill_all();
    site.start_all();
    expect_counters(&site, 1);
}

#[test]
fn an_operator_ends_what_a_lost_decider_has_left_undecided() {
    let mut site = Plan { replicas: 0, ..TWO_SHARDS }.start();
    let (mut commit, key) = (StalledCommit::after(0, &site), site.tag(0));
    site.kill(1);
    commit.step();
    let txn = format!("cluster txn {}", site.address(0));
    let listed = json(&site, &format!("{txn} list"));
    let id = listed[0].as_str().and_then(|line| line.strip_prefix("intent id=")?.split(' ').next()).unwrap();
    let slot = Slot::of_key(key.as_bytes());
    succeeds(&site, &format!("{txn} abort {id} {slot} --dry-run"), "was not sent");
    succeeds(&site, &format!("{txn} commit {id} {slot}"), "PONG");
    assert_eq!(site.connect(0).call(&format!("INCR {key}")), ":2\r\n");
}

#[test]
fn a_decision_moves_with_its_slot() {
    let site = Plan { replicas: 0, ..TWO_SHARDS }.start();
    let _commit = StalledCommit::after(DECIDED, &site);
    let mut survivor = site.connect(0);
    survivor.call("CLIENT PAUSE 60000 WRITE");
    succeeds(&site, "cluster remove-shard s1 --yes", "finished");
    survivor.call("CLIENT UNPAUSE");
    for key in [site.tag(0), site.tag(1)] {
        wait_until("the counter", || survivor.call(&format!("GET {key}")) == "$1\r\n1\r\n");
    }
}

#[test]
fn a_prepared_flush_takes_no_key_that_arrives_after_it() {
    let site = Plan { replicas: 0, ..TWO_SHARDS }.start();
    let _commit = StalledCommit::starting_with("FLUSHDB", DECIDED, &site);
    let mut survivor = site.connect(0);
    survivor.call("CLIENT PAUSE 60000 WRITE");
    succeeds(&site, "cluster remove-shard s1 --detach --yes", "is running");
    site.topology_where("a handoff to fail, or all to succeed", |topology, _| {
        let resharding = &topology.resharding;
        resharding.running().is_none() || resharding.moves.values().any(|it| it.handoffs > 2)
    });
    survivor.call("CLIENT UNPAUSE");
    site.topology_where("the plan's end", |topology, _| topology.resharding.running().is_none());
    wait_until("both counters", || survivor.call("DBSIZE") == ":2\r\n");
}

#[test]
fn scripts_stay_loaded_through_a_full_sync_a_failover_and_a_restart() {
    let mut site = Plan { directives: &["--repl-backlog-size", "16kb"], ..PAIR }.start();
    let digest = |connection: &mut Connection, command| connection.call(command)[5..45].to_string();
    let mut master = site.connect(0);
    let flushed = digest(&mut master, "SCRIPT LOAD return(0)");
    master.call("SCRIPT FLUSH");
    site.kill(1);
    let full_syncs = master.field("INFO stats", "sync_full");
    let synced = digest(&mut master, "SCRIPT LOAD return(1)");
    (0..64).for_each(|_| drop(master.call(&format!("SET filler {}", "x".repeat(64 << 10)))));
    site.start(1);
    site.wait_until_healthy();
    assert_ne!(master.field("INFO stats", "sync_full"), full_syncs);
    let logged = digest(&mut master, "SCRIPT LOAD return(2)");
    // The replica never sees it used, and must keep it all the same.
    let hot = digest(&mut master, "EVAL return(redis.sha1hex(ARGV[1])) 0 return(redis.sha1hex(ARGV[1]))");
    for number in 10..520 {
        master.call(&format!("EVAL return({number}) 0"));
        master.call(&format!("EVALSHA {hot} 0 x"));
    }
    let check = |site: &Site| {
        let mut master = site.connect(site.master(0));
        let found = master.call(&format!("SCRIPT EXISTS {flushed} {synced} {logged} {hot}"));
        assert_eq!(found, "*4\r\n:0\r\n:1\r\n:1\r\n:1\r\n");
        assert_eq!(master.field("INFO memory", "number_of_cached_scripts"), "502");
    };
    site.kill(0);
    site.wait_for_successor(0, 0);
    check(&site);
    site.kill_all();
    site.start_all();
    check(&site);
}
