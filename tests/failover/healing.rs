//! What a cluster repairs by itself.

use super::site::{PAIR, Plan};
use super::workload::Workload;
use crate::support::{Process, levee, wait_until};

#[test]
fn a_spare_replaces_a_dead_copy_and_a_learner_its_vote() {
    let mut site = Plan { spares: 4, ..PAIR }.start();
    let (workload, dead) = (Workload::start(&site), *site.shard(0).in_sync.first().unwrap());
    site.kill(1);
    site.topology_where("the repairs", |topology, statuses| {
        topology.shard_of(dead).is_none() && statuses.iter().filter(|status| status.votes).count() == 5
    });
    assert_eq!(site.replica(0), 2);
    // Without the learner's vote, two more deaths would be too many.
    [3, 4].into_iter().for_each(|node| site.kill(node));
    wait_until("a failover", || site.connect(2).call("CLUSTER FAILOVER").contains("to a replica"));
    workload.check();

    site.start(1);
    wait_until("its old keys to go", || site.connect(1).call("DBSIZE") == ":0\r\n");
}

#[test]
fn members_named_by_host_survive_every_address_changing() {
    let mut site = Plan { host: |_| "localhost".into(), ..PAIR }.start();
    site.connect(0).call("SET key 1");
    site.kill_all();
    site.move_everyone();
    site.start_all();
    let (master, replica) = (site.master(0), site.replica(0));
    wait_until("the new address", || {
        site.connect(replica).call("GET key") == format!("-MOVED 12539 {}\r\n", site.address(master))
    });
    assert_eq!(site.connect(master).call("GET key"), "$1\r\n1\r\n");
}

#[test]
fn a_copy_of_a_running_members_folder_is_refused() {
    let mut site = PAIR.start();
    site.move_everyone();
    let twin = tempfile::tempdir().unwrap();
    std::fs::create_dir_all(twin.path().join("levee-data/m0")).unwrap();
    std::fs::copy(site.dir(0).join("raft.redb"), twin.path().join("levee-data/m0/raft.redb")).unwrap();
    std::fs::copy(&site.path, twin.path().join("cluster.toml")).unwrap();
    let error =
        Process::failure(levee(["node", "--id", "m0", "--cluster"]).arg(twin.path().join("cluster.toml")));
    assert!(error.contains("this data folder is a copy"), "{error}");
}

#[test]
fn a_lost_shards_slots_can_go_to_the_others_until_it_returns_empty() {
    let settings = "on_shard_loss = 'redistribute'\nshard_loss_seconds = 1";
    let mut site = Plan { shards: 2, replicas: 0, settings, ..PAIR }.start();
    let (key, own) = (site.tag(1), site.tag(0));
    site.connect(0).call(&format!("SET {own} kept"));
    site.connect(1).call(&format!("SET {key} old"));
    site.kill(1);
    let mut survivor = site.connect(0);
    wait_until("the slots to move", || survivor.call(&format!("SET {key} meanwhile NX")) == "+OK\r\n");

    site.start(1);
    let back = site.topology_where("its return", |topology, _| topology.ring.shards().len() == 2);
    site.wait_until_healthy();
    assert_eq!(site.connect(1).call("DBSIZE"), ":0\r\n");
    let stays = |key: &String| {
        back.ring.owner(levee_common::slot::Slot::of_key(key.as_bytes())) == site.file.shards[0].id
    };
    let kept = [key, own].into_iter().filter(stays).count();
    wait_until("keys of other slots to go", || survivor.call("DBSIZE") == format!(":{kept}\r\n"));
}
