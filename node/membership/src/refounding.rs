//! The topology with which the survivors go on, after Raft has lost its quorum for good.

use std::collections::BTreeSet;

use levee_common::topology::{MemberId, RaftRole, Topology};

/// Which of a cluster's successive Rafts a term, a log index or a topology's version belongs to.
///
/// Each generation has a range of its own, so it outranks whatever the lost voters did unseen, epochs included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Generation(u64);

impl Generation {
    const SPAN: u64 = 1 << 32;

    pub fn of(number: u64) -> Self {
        Self(number / Self::SPAN)
    }

    pub(crate) fn start(self) -> u64 {
        self.0 * Self::SPAN
    }
}

/// The surviving voters vote, or else one learner. Healing adds others. The lost stay listed, and may return.
pub fn topology(newest: &Topology, survivors: &BTreeSet<MemberId>) -> Topology {
    let mut voters = BTreeSet::from_iter(newest.voters().filter(|voter| survivors.contains(voter)));
    if voters.is_empty() {
        voters.extend(survivors.first());
    }
    let version = Generation::of(newest.version).start() + Generation::SPAN;
    let mut topology = Topology { version, ..newest.clone() };
    for (id, member) in &mut topology.members {
        member.raft_role = if voters.contains(id) { RaftRole::Voter } else { RaftRole::Learner };
        member.reachable = survivors.contains(id);
    }
    topology
}
