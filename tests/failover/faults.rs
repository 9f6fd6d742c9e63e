//! Crashes, pauses and lost disks, under clients whose histories are judged.

use std::fs;

use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};

use super::site::{PAIR, Plan, Site};
use super::workload::Workload;
use crate::support::wait_until;

const TWO_SHARDS: Plan = Plan { shards: 2, ..PAIR };

fn shard_of(site: &Site, node: usize) -> Vec<usize> {
    (0..site.file.shards.len())
        .filter(|&shard| site.shard(shard).copies().any(|copy| site.node_of(copy) == node))
        .collect()
}

/// Strikes a master, a replica and the Raft leader in turn. `strike` returns once the victim is back.
fn strike_each(strike: impl Fn(&mut Site, &mut Workload, usize)) {
    let mut site = TWO_SHARDS.start();
    let mut workload = Workload::start(&site);
    let victims: [fn(&Site) -> usize; 3] = [|site| site.master(1), |site| site.replica(1), Site::raft_leader];
    for choose in victims {
        let victim = choose(&site);
        // Only a master's clients may notice.
        let mastered = Vec::from_iter((0..2).filter(|&shard| site.master(shard) == victim));
        strike(&mut site, &mut workload, victim);
        site.wait_until_healthy();
        workload.wait_for_progress();
        workload.expect_no_failures_except(&mastered);
    }
    workload.check();
}

#[test]
fn kill_9_of_a_master_a_replica_and_the_raft_leader() {
    strike_each(|site, workload, victim| {
        site.kill(victim);
        workload.wait_for_progress();
        site.start(victim);
    });
}

#[test]
fn a_pause_of_a_master_a_replica_and_the_raft_leader() {
    strike_each(|site, workload, victim| {
        let shards = shard_of(site, victim);
        site.process(victim).signal(Signal::STOP);
        workload.wait_for_progress();
        shards.into_iter().for_each(|shard| workload.send_clients_to(site, shard, victim));
        site.process(victim).signal(Signal::CONT);
    });
}

#[test]
fn a_stalled_replica_and_then_the_master_killed() {
    let mut site = PAIR.start();
    let workload = Workload::start(&site);
    let mut writer = site.connect(0);
    site.process(1).signal(Signal::STOP);
    writer.send(&["SET", "unconfirmed", "1"]);
    site.kill(0);
    site.process(1).signal(Signal::CONT);
    // If the stall was long enough for it to be dropped, only the master can go on.
    site.start(0);
    site.wait_until_healthy();
    workload.check();
}

#[test]
fn a_replica_that_is_out_of_sync_is_never_promoted() {
    let mut site = PAIR.start();
    let workload = Workload::start(&site);
    site.kill(1);
    workload.wait_for_progress();
    site.kill(0);
    site.start(1);
    let dead = site.shard(0).master;
    site.topology_where("the leader to notice", |topology, _| !topology.members[&dead].reachable);
    let mut replica = site.connect(1);
    assert!(replica.call("CLUSTER FAILOVER TAKEOVER").contains("would lose acknowledged writes"));
    assert_eq!(replica.call("READONLY"), "+OK\r\n");
    assert!(replica.call("GET key").starts_with("-MOVED"));
    assert!(replica.call("CLUSTER SLOTS").contains(&dead.to_string()));
    assert_eq!(site.master(0), 0);
    site.start(0);
    workload.check();
}

#[test]
fn a_master_restarted_with_an_empty_disk_returns_as_a_new_replica() {
    let mut site = PAIR.start();
    let (workload, old_id) = (Workload::start(&site), site.shard(0).master);
    site.kill(0);
    fs::remove_dir_all(site.dir(0)).unwrap();
    site.start(0);
    site.wait_until_healthy();
    assert_eq!((site.master(0), site.replica(0)), (1, 0));
    assert!(!site.topology().members.contains_key(&old_id));
    // It has its old self's vote too.
    wait_until("the failover back", || site.connect(0).call("CLUSTER FAILOVER") == "+OK\r\n");
    site.wait_for_successor(0, 1);
    workload.check();
}

#[test]
fn all_members_killed_and_restarted() {
    let mut site = Plan { replicas: 2, ..PAIR }.start();
    let workload = Workload::start(&site);
    for _ in 0..3 {
        site.kill_all();
        site.start_all();
        workload.wait_for_progress();
    }
    assert_eq!(site.connect(site.master(0)).field("INFO stats", "sync_full"), "0");
    workload.check();
}

/// Leaves a member's folder as a power cut might: without the proof of being whole, and with half of its log.
fn lose_unsynced_writes(site: &Site, node: usize) {
    let folder = site.dir(node).join("log");
    fs::remove_file(folder.join("intact")).unwrap();
    let log = fs::read_dir(&folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .find(|path| path.extension() == Some("log".as_ref()));
    let log = fs::OpenOptions::new().write(true).open(log.unwrap()).unwrap();
    log.set_len(log.metadata().unwrap().len() / 2).unwrap();
}

#[test]
fn a_rebooted_master_waits_for_the_copy_that_may_have_more() {
    let mut site = PAIR.start();
    let workload = Workload::start(&site);
    site.kill_all();
    lose_unsynced_writes(&site, 0);
    site.start(0);
    site.start(2);
    site.topology_where("its role", |_, statuses| {
        statuses.iter().any(|status| status.name == "m0" && status.confirmed)
    });
    for read in ["GET key", "DBSIZE", "EVAL return(redis.call('GET','key')) 0"] {
        assert!(site.connect(0).call(read).starts_with("-CLUSTERDOWN"), "{read}");
    }
    site.start(1);
    site.wait_until_healthy();
    assert_eq!(site.master(0), 1);
    workload.check();
}

#[test]
fn an_intact_copy_serves_without_the_other() {
    let mut site = PAIR.start();
    let workload = Workload::start(&site);
    site.kill_all();
    site.start(1);
    site.start(2);
    workload.check();
}

#[test]
fn healthy_shards_serve_without_a_raft_quorum() {
    let mut site = Plan { spares: 3, ..PAIR }.start();
    let workload = Workload::start(&site);
    (2..5).for_each(|spare| site.kill(spare));
    site.topology_where("the quorum to lapse", |_, statuses| {
        statuses.iter().all(|status| status.leader != Some(status.id))
    });
    workload.wait_for_progress();
    workload.expect_no_failures_except(&[]);
    workload.check();
}

#[test]
fn a_three_second_script_causes_no_failover() {
    let site = PAIR.start();
    let (workload, before) = (Workload::start(&site), site.shard(0));
    let script = "local start = redis.call('TIME')[1] + 0 \
                  while redis.call('TIME')[1] - start < 4 do end return redis.call('INCR', KEYS[1])";
    let mut client = site.connect(0);
    client.send(&["EVAL", script, "1", "key"]);
    assert_eq!(client.reply(), ":1\r\n");
    assert_eq!(site.shard(0).epoch, before.epoch);
    workload.expect_no_failures_except(&[]);
}

#[test]
fn a_master_whose_disk_is_full_hands_over_and_returns() {
    let mut site = PAIR.start();
    let workload = Workload::start(&site);
    let master = Pid::from_raw(site.process(0).id() as i32);
    prlimit(master, Resource::Fsize, Rlimit { current: Some(1 << 20), maximum: None }).unwrap();
    site.connect(0).send(&["SET", "big", &"x".repeat(1 << 20)]);
    site.wait_for_successor(0, 0);
    workload.wait_for_progress();
    workload.check();
}
