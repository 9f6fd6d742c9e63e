//! The topology with which the survivors go on, after Raft has lost its quorum for good.

use std::collections::BTreeSet;

use levee_common::topology::{MemberId, RaftRole, Topology};

/// More than the lost voters can have committed unseen, so that no version or epoch is used twice.
const VERSION_LEAP: u64 = 10_000;

/// The surviving voters vote, or else one learner. Healing adds others. The lost stay listed, and may return.
pub fn topology(newest: &Topology, survivors: &BTreeSet<MemberId>) -> Topology {
    let mut voters = BTreeSet::from_iter(newest.voters().filter(|voter| survivors.contains(voter)));
    if voters.is_empty() {
        voters.extend(survivors.first());
    }
    let version = newest.version + VERSION_LEAP;
    let mut topology = Topology { version, ..newest.clone() };
    for (id, member) in &mut topology.members {
        member.raft_role = if voters.contains(id) { RaftRole::Voter } else { RaftRole::Learner };
        member.reachable = survivors.contains(id);
    }
    topology
}
