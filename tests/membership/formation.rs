//! Getting into a cluster, staying in it, and being kept out.

use std::fs;

use levee_common::ring::{Ring, ShardId};
use levee_common::topology::RaftRole;
use levee_node::control::{self, ControlError, ControlSettings};
use levee_node::coupling;

use super::harness::Site;
use crate::support::{eventually, wait_until};

#[test]
fn forms_in_every_start_order_once_all_are_up() {
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let site = Site::new(3, 0);
        let mut members = Vec::new();
        for (started, &n) in order.iter().enumerate() {
            assert!(
                order[..started].iter().all(|&earlier| site.status(earlier).topology.is_none()),
                "{order:?}"
            );
            members.push(site.start(n));
        }
        let cluster = members[0].topology().cluster;
        for (member, n) in members.iter().zip(order) {
            let topology = member.topology();
            assert_eq!((topology.cluster, &topology.ring), (cluster, &site.file.ring), "{order:?}");
            assert_eq!(topology.shard_of(member.control.id()).unwrap().1.name, format!("s{n}"));
        }
    }
}

#[test]
fn one_member_is_a_cluster_and_can_grow() {
    let site = Site::new(1, 0);
    let cluster = site.form()[0].topology().cluster;
    let restarted = site.start(0);
    assert_eq!(restarted.topology().cluster, cluster);
    assert_eq!(site.join("spare", 1, 0).topology().members.len(), 2);
}

#[test]
fn five_vote_and_a_witness_holds_nothing() {
    let site = Site::new(6, 1);
    let members = site.form();
    let (topology, witness) = (members[5].topology(), members[6].control.id());
    assert_eq!((topology.members.len(), topology.voters().count()), (7, 5));
    assert_eq!(topology.members[&members[5].control.id()].raft_role, RaftRole::Learner);
    assert_eq!(topology.members[&witness].raft_role, RaftRole::Voter);
    assert_eq!(topology.shard_of(witness), None);
}

#[test]
fn a_restart_waits_for_a_quorum_and_keeps_the_ring_whatever_the_file_says() {
    let mut site = Site::new(3, 0);
    let before = site.form()[0].topology();
    site.file.ring = Ring::new(&[(ShardId(1), 5), (ShardId(2), 1), (ShardId(3), 1)], 4).unwrap();

    let first = site.start(0);
    let alone = site.status(0);
    assert_eq!(alone.topology.unwrap().cluster, before.cluster);
    assert!(!alone.confirmed && first.reported().is_empty());

    let second = site.start(2);
    for after in [first.topology(), second.topology()] {
        assert_eq!(
            (after.cluster, &after.ring, &after.shards),
            (before.cluster, &before.ring, &before.shards)
        );
    }
}

#[test]
fn a_returning_member_never_reports_the_topology_that_it_left_with() {
    let site = Site::new(3, 0);
    let mut members = site.form();
    let absent = members.remove(0).control.id();
    members[0].topology_where(|topology| !topology.members[&absent].reachable);
    let _spare = site.join("spare", 3, 1);
    let missed = members[0].topology_where(|topology| topology.members.len() == 4);

    let returned = site.start(0);
    returned.topology_where(|topology| topology.members[&absent].reachable);
    let versions: Vec<_> = returned.reported().iter().map(|topology| topology.version).collect();
    assert!(versions[0] >= missed.version && versions.is_sorted_by(|a, b| a < b), "{versions:?}");
}

#[test]
fn a_wiped_only_copy_is_refused_even_if_it_founded_the_cluster() {
    let site = Site::new(3, 0);
    let mut members = site.form();
    let old_id = members.remove(0).control.id();
    fs::remove_dir_all(site.settings(0).dir()).unwrap();

    let error = site.start(0).failure();
    assert!(
        matches!(error, ControlError::Wiped { .. }) && error.to_string().contains("restore the folder"),
        "{error}"
    );
    assert_eq!(members[0].topology().member_named("m0").unwrap().0, old_id);
}

#[test]
fn editing_the_file_adds_no_member() {
    let mut site = Site::new(3, 0);
    let mut members = site.form();
    members.pop();

    site.file.members[2].name = "m9".into();
    let error = site.start(9).failure();
    assert!(matches!(error, ControlError::FormedWithout { .. }), "{error}");
}

#[test]
fn a_spare_joins_through_any_member_and_restarts_without_its_seed() {
    let site = Site::new(3, 0);
    let mut members = site.form();
    let leader = eventually("a leader", || site.status(0).leader.ok_or("none"));
    let follower = members.iter().position(|member| member.control.id() != leader).unwrap();

    let clash = site.join("m1", 3, follower).failure().to_string();
    assert!(clash.contains(r#"has a member named "m1" already"#), "{clash}");

    let spare = site.join("spare", 3, follower);
    let (id, topology) = (spare.control.id(), spare.topology());
    assert_eq!(topology.members[&id].raft_role, RaftRole::Learner);
    wait_until("all to know it", || members.iter().all(|member| member.topology().members.contains_key(&id)));

    drop((spare, members.remove(follower)));
    let spare = site.join("spare", 3, follower);
    assert_eq!((spare.control.id(), spare.topology().cluster), (id, topology.cluster));
}

#[test]
fn joining_through_nobody_fails_with_the_address() {
    let site = Site::new(1, 0);
    let error = site.join("spare", 1, 0).failure().to_string();
    assert!(error.starts_with(&format!("cannot join through {}", site.seed(0))), "{error}");
}

#[test]
fn a_folder_and_a_peer_port_have_one_owner() {
    let site = Site::new(1, 0);
    let running = site.form();
    let start = |settings| control::start(settings, coupling::couple().1, drop).unwrap_err();
    let newcomer = |n, dir| {
        ControlSettings::joining(
            "x",
            "127.0.0.1",
            site.ports.get(n),
            dir,
            site.seed(0),
            crate::support::trust(),
        )
        .unwrap()
    };

    let error = start(newcomer(1, site.settings(0).dir().to_owned()));
    assert!(error.to_string().contains("another process is using it"), "{error}");

    let error = start(newcomer(0, site.file.data_dir.join("x"))).to_string();
    assert!(error.contains(&format!("127.0.0.1:{} is in use", site.seed(0).peer_port)), "{error}");

    drop(running);
    eventually("a refusal", || match start(newcomer(1, site.settings(0).dir().to_owned())) {
        ControlError::OthersFolder { owner, .. } if owner == "m0" => Ok(()),
        other => Err(other),
    });
}
