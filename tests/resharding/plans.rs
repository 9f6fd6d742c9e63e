//! Steering a plan, and the plans that are refused.

use std::io::Read;

use levee_common::resharding::PlanState;
use levee_common::ring::ShardId;
use levee_common::slot::Slot;

use super::{TWO, assert_balanced, connect_to_owner, tags, wait_for_end, wait_until_tidy};
use crate::admin::{fails, json, succeeds};
use crate::failover::site::{Plan, Site};
use crate::support::wait_until;

/// Gives one slot so many keys of a kilobyte.
fn fill(site: &Site, tag: &str, count: usize, options: &str) {
    let (mut connection, value) = (connect_to_owner(site, Slot::of_key(tag.as_bytes())), "v".repeat(1000));
    let lines = (0..count).map(|index| format!("SET {tag}{index} {value} {options}\r\n"));
    connection.send_bytes(String::from_iter(lines));
    (0..count).for_each(|_| assert_eq!(connection.reply(), "+OK\r\n"));
}

#[test]
fn keys_on_their_way_are_unseen_and_go_when_the_plan_is_cancelled() {
    let site = TWO.start();
    let goal = site.file.ring.reweight(ShardId(2), 3).unwrap();
    let tag = tags(&site.file.ring, &goal, |from, to| from != to).next().unwrap();
    let (slot, [mut source, mut target, mut listener]) =
        (Slot::of_key(tag.as_bytes()), [0, 1, 1].map(|it| site.connect(it)));
    fill(&site, &tag, 3000, "EX 1000");
    target.call("CONFIG SET notify-keyspace-events KA");
    listener.call("PSUBSCRIBE __keyspace*");

    succeeds(&site, "cluster set-weight s1 3 --dry-run", "4096 slots move");
    succeeds(&site, "cluster set-weight s1 3 --rate 0.05 --detach --yes", "is running at 0.05 MB a second");
    wait_until("keys to arrive", || target.field("INFO cluster", "foreign_keys") != "0");
    fails(&site, "cluster rebalance --yes", "slots are moving already");
    (0..3000).for_each(|index| assert_eq!(source.call(&format!("EXPIRE {tag}{index} 2000")), ":1\r\n"));
    for (command, nothing) in [
        ("DBSIZE", ":0"),
        ("KEYS *", "*0"),
        ("SCAN 0 COUNT 100000", "*2\r\n$1\r\n0\r\n*0"),
        ("RANDOMKEY", "$-1"),
        (&format!("CLUSTER COUNTKEYSINSLOT {slot}"), ":0"),
    ] {
        assert_eq!(target.call(command).trim_end(), nothing, "{command}");
    }
    let (mut download, mut snapshot) = (site.connect(1), Vec::new());
    download.send(&["SYNC"]);
    download.stream.read_to_end(&mut snapshot).unwrap();
    assert!(snapshot.windows(5).any(|bytes| bytes == b"REDIS") && snapshot.len() < 1000);
    assert!(!target.call("INFO keyspace").contains("db0"));
    assert!(target.call(&format!("GET {tag}0")).starts_with("-MOVED"));
    // The keys are not the target's to flush, so their move starts over.
    let first = site.topology().resharding.moves[&ShardId(1)].id;
    target.call("FLUSHALL");
    site.topology_where("another move", |it, _| it.resharding.moves.values().any(|next| next.id > first));
    assert_eq!(listener.call("PING"), "*2\r\n$4\r\npong\r\n$0\r\n\r\n");

    succeeds(&site, "cluster plan cancel --yes", "is cancelled");
    fails(&site, "cluster plan watch", "is cancelled");
    wait_until_tidy(&site);
    assert_eq!(source.call("DBSIZE"), ":3000\r\n");
    succeeds(&site, "cluster rebalance --rate 0.05 --detach --yes", "is running");
    succeeds(&site, "cluster plan throttle --yes", "full speed");
    assert_eq!(json(&site, "cluster plan watch")["state"], "finished");
    assert_balanced(&site.topology().ring);
    succeeds(&site, "cluster remove-shard s0 --yes", "finished");
    assert_eq!(target.field("INFO keyspace", "db0").split(",avg").next(), Some("keys=3000,expires=3000"));
}

#[test]
fn a_plan_that_would_lose_data_or_pass_a_memory_limit_is_refused() {
    let mut site = Plan { shards: 3, ..TWO }.start();
    fails(&site, "cluster plan", "no slots have been moved");
    fails(&site, "cluster add-shard --yes", "start more with `levee node --join");
    fails(&site, "cluster add-shard --nodes m1 --yes", "a copy that s1 needs");
    fails(&site, "cluster add-shard s1 --yes", "named \"s1\" already");
    fails(&site, "cluster set-weight s1 100000 --yes", "too few to keep balanced");
    fails(&site, "cluster remove-shard s9 --yes", "the shards are s0, s1, s2");
    fails(&site, "cluster rebalance --rate 0", "from 0.001 up");

    // All the keys are in one slot, so they are twice what the plan expects of this target.
    let goal = site.file.ring.leave(ShardId(1)).unwrap();
    let tag = tags(&site.file.ring, &goal, |from, to| (from, to) == (ShardId(1), ShardId(2))).next().unwrap();
    fill(&site, &tag, 6000, "");
    let mut target = site.connect(1);
    target.call("CONFIG SET maxmemory 2mb");
    fails(&site, "cluster remove-shard s0 --yes", "s1 would hold about");
    target.call("CONFIG SET maxmemory 5mb");
    fails(&site, "cluster remove-shard s0 --yes", "the keys would take s1 past its maxmemory");
    assert!(matches!(wait_for_end(&site).1, PlanState::Failed(_)));
    assert_eq!(site.connect(0).call("DBSIZE"), ":6000\r\n");
    wait_until_tidy(&site);

    site.kill(2);
    fails(&site, "cluster remove-shard s2 --yes", "s2 is not serving");
    target.call("CONFIG SET maxmemory 0");
    site.start(2);
    site.wait_until_healthy();
    succeeds(&site, "cluster remove-shard s2 --yes", "finished");

    // A full cache makes room, if it is told that it may.
    target.call("CONFIG SET maxmemory 8mb maxmemory-policy allkeys-lru");
    fill(&site, &site.tag(1), 6000, "");
    fails(&site, "cluster remove-shard s0 --yes", "or pass --evict");
    succeeds(&site, "cluster remove-shard s0 --evict --yes", "finished");
    assert_ne!(target.field("INFO stats", "evicted_keys"), "0");
    fails(&site, "cluster remove-shard s1 --yes", "its data would be lost");
}
