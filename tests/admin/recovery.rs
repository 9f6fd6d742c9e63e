//! `levee cluster recover`.

use std::fs;

use levee_common::failover::Cause;

use super::{fails, succeeds, wait_for_clean_check};
use crate::failover::site::{PAIR, Plan, Site};
use crate::support::wait_until;

#[test]
fn a_copy_that_is_behind_is_promoted_only_when_the_operator_says() {
    let mut site = PAIR.start();
    let (master, replica) = (site.master(0), site.replica(0));
    site.connect(master).call("SET early 1");
    site.kill(replica);
    assert_eq!(site.connect(master).call("SET late 1"), "+OK\r\n");
    site.kill(master);
    site.start(replica);
    wait_until("the replica to load", || site.connect(replica).trusted().field("INFO", "loading") == "0");
    fails(&site, "cluster check", "levee cluster recover s0");
    succeeds(&site, "cluster recover --yes", "Lost: every write that the shard acknowledged since");
    site.start(master);
    site.wait_until_healthy();
    site.wait_until_level(replica, master);
    assert_eq!([replica, master].map(|node| site.connect(node).call("KEYS *")), ["*1\r\n$5\r\nearly\r\n"; 2]);
    let topology = site.topology_where("the failover to be noted", |it, _| !it.failovers.is_empty());
    assert_eq!(topology.failovers[0].cause, Cause::Recovery);
}

#[test]
fn tokens_from_elsewhere_stay_passed_when_their_data_is_lost() {
    let mut site = PAIR.start();
    let (master, replica) = (site.master(0), site.replica(0));
    let token = |site: &Site, node| {
        site.connect(node).call("LOCK.ACQUIRE job me 1")[1..].trim_end().parse::<u64>().unwrap()
    };
    site.kill(replica);
    assert_eq!(site.connect(master).trusted().call("IMPORT FENCE 999000000000000"), "+OK\r\n");
    wait_until("the era to be passed", || token(&site, master) >> 32 > 999000000000000 >> 32);
    let last = token(&site, master);
    site.kill(master);
    site.start(replica);
    wait_until("the replica to load", || site.connect(replica).trusted().field("INFO", "loading") == "0");
    succeeds(&site, "cluster recover --yes", "Lost: every write");
    assert!(token(&site, replica) > last);
}

#[test]
fn the_operator_chooses_which_copy_is_promoted() {
    let mut site = Plan { replicas: 2, spares: 2, ..PAIR }.start();
    let master = site.master(0);
    let [behind, ahead] = [(master + 1) % 3, (master + 2) % 3];
    site.connect(master).call("SET early 1");
    site.kill(behind);
    assert_eq!(site.connect(master).call("SET middle 1"), "+OK\r\n");
    site.kill(ahead);
    assert_eq!(site.connect(master).call("SET late 1"), "+OK\r\n");
    site.kill(master);
    for copy in [behind, ahead] {
        site.start(copy);
        wait_until("the copy to load", || site.connect(copy).trusted().field("INFO", "loading") == "0");
    }
    succeeds(&site, &format!("cluster recover s0 --promote m{behind} --yes"), &format!("Promote m{behind}"));
    assert_eq!(site.wait_for_successor(0, master), behind);
    assert_eq!(site.connect(behind).call("KEYS *"), "*1\r\n$5\r\nearly\r\n");
}

#[test]
fn a_copy_that_has_lost_power_stops_waiting_for_one_that_is_gone() {
    let mut site = PAIR.start();
    let (master, replica) = (site.master(0), site.replica(0));
    site.connect(master).call("SET key 1");
    site.kill_all();
    fs::remove_file(site.dir(replica).join("log/intact")).unwrap();
    [replica, 2].into_iter().for_each(|node| site.start(node));
    site.raft_leader();
    succeeds(&site, "cluster recover s0 --yes", "Lost: what it had not synced");
    assert_eq!(site.connect(replica).call("INCR key"), ":2\r\n");
}

#[test]
fn a_wiped_only_copy_returns_once_its_data_is_given_up() {
    let mut site = Plan { shards: 3, replicas: 0, ..PAIR }.start();
    let keys = [site.tag(0), site.tag(1)];
    (0..2).for_each(|node| drop(site.connect(node).call(&format!("SET {} 1", keys[node]))));
    site.kill(1);
    fs::remove_dir_all(site.dir(1)).unwrap();
    site.start(1);
    assert_eq!(site.process(1).wait().code(), Some(1));
    succeeds(&site, "cluster recover s1 --yes", "Lost: ALL of the shard's keys");
    site.start(1);
    site.wait_until_healthy();
    assert_eq!(
        [0, 1].map(|node| site.connect(node).call(&format!("INCR {}", keys[node]))),
        [":2\r\n", ":1\r\n"]
    );
}

#[test]
fn the_survivors_go_on_without_a_quorum_and_the_lost_cannot_undo_that() {
    let mut site = Plan { spares: 2, ..PAIR }.start();
    let (master, replica) = (site.master(0), site.replica(0));
    site.connect(master).call("SET key 1");
    let lost = [2, 3, 4, master];
    lost.into_iter().for_each(|node| site.kill(node));
    fails(&site, "cluster check", "gone for good, run `levee cluster recover`");
    succeeds(&site, "cluster recover --yes", &format!("Raft has a leader again, m{replica}"));
    assert_eq!(site.wait_for_successor(0, master), replica);
    assert_eq!(site.connect(replica).call("INCR key"), ":2\r\n");

    // Among themselves they have the old quorum, and elect a leader.
    site.kill(replica);
    lost.into_iter().for_each(|node| site.start(node));
    site.raft_leader();
    site.start(replica);
    wait_for_clean_check(&site);
    assert_eq!(site.connect(site.master(0)).call("INCR key"), ":3\r\n");
    site.topology_where("five voters", |topology, _| topology.voters().count() == 5);
}
