//! Looking at members, and adding, replacing and removing them.

use serde_json::json;

use super::{fails, json, succeeds, wait_for_clean_check};
use crate::failover::site::{PAIR, Plan};
use crate::failover::workload::Workload;
use crate::support::{Ports, Process, levee, wait_until};

#[test]
fn a_change_needs_consent_and_a_dry_run_makes_none() {
    let site = PAIR.start();
    let master = site.master(0);
    fails(&site, "cluster failover s0", "pass --yes");
    let record = json(&site, "cluster failover s0 --dry-run");
    assert_eq!(
        (&record["plan"]["old_master"], &record["outcome"]),
        (&json!(format!("m{master}")), &json!(null))
    );
    assert_eq!(site.master(0), master);
    assert!(Process::success(&mut levee(["completions", "fish"])).contains("replace-node"));
}

#[test]
fn status_locate_and_check_tell_what_is_so() {
    let mut site = Plan { shards: 2, ..PAIR }.start();
    let (key, master, replica) = (site.tag(1), site.master(1), site.replica(1));
    site.connect(master).call(&format!("SET {key} 1"));
    let location = json(&site, &format!("cluster locate {key}"));
    assert_eq!(site.connect(0).call(&format!("CLUSTER KEYSLOT {key}")), format!(":{}\r\n", location["slot"]));
    assert_eq!(
        (&location["shard"], &location["master"]["address"]),
        (&json!("s1"), &json!(site.address(master)))
    );
    wait_for_clean_check(&site);
    let status = json(&site, "cluster status");
    assert_eq!([&status["shards"][0]["keys"], &status["shards"][1]["keys"]], [0, 1]);
    let members = status["members"].as_array().unwrap();
    assert_eq!(members.iter().filter(|member| member["lag_bytes"] == 0).count(), 2);

    site.kill(replica);
    assert_eq!(site.connect(master).call(&format!("INCR {key}")), ":2\r\n");
    fails(&site, "cluster check", "s1 has 0 of its 1 replicas");
    fails(&site, "cluster check", &format!("levee cluster remove-node m{replica}"));
    fails(&site, "cluster recover --yes", "nothing to recover");
}

#[test]
fn members_come_and_go_under_load_with_no_write_failed() {
    let mut site = Plan { spares: 2, ..PAIR }.start();
    let workload = Workload::start(&site);
    fails(&site, "cluster add-node m4 --yes", "m4 is a witness");
    fails(&site, "cluster add-node 127.0.0.1:1 --yes", "levee node --join");
    let old = site.master(0);
    succeeds(&site, &format!("cluster replace-node m{old} m2 --yes"), "2. Promote m2 to master of s0");
    assert!(site.process(old).wait().success());
    assert_eq!((site.master(0), site.shard(0).in_sync.len(), site.shard(0).wanted_replicas), (2, 1, 1));
    workload.wait_for_progress();

    succeeds(&site, &format!("cluster add-node {} --yes", site.address(3)), "Copy s0 to m3");
    assert_eq!(site.shard(0).in_sync.len(), 2);
    succeeds(&site, "cluster remove-node m2 --yes", "2. Remove m2");
    assert!(site.process(2).wait().success());
    workload.wait_for_progress();
    workload.expect_no_failures_except(&[]);
    workload.check();
    wait_for_clean_check(&site);

    site.start(2);
    assert_eq!(site.process(2).wait().code(), Some(1));
    assert!(site.process(2).output().contains("has been removed"));
}

#[test]
fn a_removal_that_would_cost_data_or_the_quorum_is_refused() {
    let mut site = PAIR.start();
    let (master, replica) = (site.master(0), site.replica(0));
    succeeds(&site, &format!("cluster remove-node m{replica} --dry-run"), "cannot fail over");
    site.kill(replica);
    site.topology_where("one copy", |topology, _| topology.shards.values().all(|it| it.in_sync.is_empty()));
    fails(&site, &format!("cluster remove-node m{master} --yes"), "its data would be lost");
    fails(&site, "cluster remove-node m2 --yes", "which is no quorum");

    let (port, dir) = (Ports::reserve(1), tempfile::tempdir().unwrap());
    let join =
        format!("node --join {} --id w --witness --zone b --port {} --dir", site.address(2), port.get(0));
    let _witness = Process::spawn(levee(join.split(' ')).arg(dir.path()));
    wait_until("the witness to join", || site.topology().member_named("w").is_some());
    succeeds(&site, &format!("cluster remove-node m{replica} --yes"), "Done");
    let topology = site.topology_where("three voters", |topology, _| topology.voters().count() == 3);
    let (_, witness) = topology.member_named("w").unwrap();
    assert_eq!(
        (witness.witness, witness.zone.as_deref(), site.shard(0).replicas.len()),
        (true, Some("b"), 0)
    );
}
