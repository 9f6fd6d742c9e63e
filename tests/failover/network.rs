//! Partitions. These need root, so `scripts/partitions.sh` runs them, with a network namespace for each member.

use std::process::Command;

use super::site::{PAIR, Plan, Site};
use super::workload::Workload;

const PLAN: Plan =
    Plan { shards: 2, host, launch: in_namespace, directives: &["--protected-mode", "no"], ..PAIR };

fn host(node: usize) -> String {
    format!("10.77.0.{}", node + 10)
}

fn in_namespace(node: usize, command: Command) -> Command {
    let mut wrapped = Command::new("ip");
    wrapped.args(["netns", "exec", &format!("m{node}")]).arg(command.get_program()).args(command.get_args());
    wrapped.env("LEVEE_SECRET", crate::support::SECRET);
    wrapped
}

/// Has `node` drop what comes from `senders`, and nothing else. Clients still reach it.
fn deafen(node: usize, senders: impl IntoIterator<Item = usize>) {
    let rules: String =
        senders.into_iter().map(|sender| format!("ip saddr {} drop; ", host(sender))).collect();
    let mut nft = Command::new("nft");
    nft.arg(format!(
        "flush ruleset; table inet cut {{ chain in_ {{ type filter hook input priority 0; {rules}}}; }}"
    ));
    assert!(in_namespace(node, nft).status().unwrap().success());
}

fn others(node: usize) -> impl Iterator<Item = usize> {
    (0..PLAN.members()).filter(move |&other| other != node)
}

#[derive(Clone, Copy)]
enum Cut {
    Master,
    Replica,
    RaftLeader,
    DeafMaster,
    DeafReplica,
    MuteMaster,
    /// Both copies still reach Raft.
    BetweenCopies,
}

impl Cut {
    /// Returns the node that it has struck.
    fn make(self, site: &Site) -> usize {
        let victim = match self {
            Self::Replica | Self::DeafReplica => site.replica(1),
            Self::RaftLeader => site.raft_leader(),
            _ => site.master(1),
        };
        match self {
            Self::BetweenCopies => deafen(victim, [site.replica(1)]),
            Self::MuteMaster => {}
            _ => deafen(victim, others(victim)),
        }
        if !matches!(self, Self::DeafMaster | Self::DeafReplica | Self::BetweenCopies) {
            others(victim).for_each(|other| deafen(other, [victim]));
        }
        victim
    }
}

#[test]
#[ignore = "run by scripts/partitions.sh"]
fn partitions_lose_nothing() {
    let cuts = [
        Cut::Master,
        Cut::Replica,
        Cut::RaftLeader,
        Cut::DeafMaster,
        Cut::DeafReplica,
        Cut::MuteMaster,
        Cut::BetweenCopies,
    ];
    let site = PLAN.start();
    let mut workload = Workload::start(&site);
    for cut in cuts.repeat(2) {
        let before = [0, 1].map(|shard| (site.master(shard), site.replica(shard)));
        let victim = cut.make(&site);
        let struck =
            Vec::from_iter((0..2).filter(|&shard| before[shard].0 == victim || before[shard].1 == victim));
        for &shard in &struck {
            site.topology_where("the shard to go on", |topology, _| {
                topology.shards[&site.file.shards[shard].id].in_sync.is_empty()
            });
            workload.send_clients_to(&site, shard, victim);
        }
        workload.wait_for_progress();
        (0..PLAN.members()).for_each(|node| deafen(node, []));
        site.wait_until_healthy();
        workload.wait_for_progress();
        workload.expect_no_failures_except(&struck);
    }
    workload.check();
}
