//! The chores of whichever member leads Raft.
//!
//! Each compares what is with what should be, so a new leader finishes whatever the old one left.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

use levee_common::topology::{MemberId, Topology};
use openraft::async_runtime::WatchReceiver;
use openraft::{ChangeMembers, EmptyNode, Instant as _, RaftMetrics};
use tokio::time::{Instant, sleep, timeout};

use super::network::RPC_TIMEOUT;
use super::{Consensus, NodeId, Types};
use crate::metadata::Command;
use crate::{healing, liveness};

const CHORE_INTERVAL: Duration = Duration::from_millis(100);

/// What a leader has seen since it has had a quorum.
struct Observations {
    calling_everyone_since: Instant,
    absent_since: BTreeMap<MemberId, Instant>,
}

impl Observations {
    fn new() -> Self {
        Self { calling_everyone_since: Instant::now(), absent_since: BTreeMap::new() }
    }
}

impl Consensus {
    pub(super) async fn do_chores(&self) -> Infallible {
        let mut role = self.raft.server_metrics();
        loop {
            self.do_chores_while_leading().await;
            if role.changed().await.is_err() {
                return std::future::pending().await;
            }
        }
    }

    async fn do_chores_while_leading(&self) {
        let mut seen = Observations::new();
        while self.raft.is_leader() {
            let (metrics, topology) = (self.raft.metrics().borrow_watched().clone(), self.topology());
            let chore = async {
                // Without a quorum, proposals would only pile up in the log, and silence proves nothing.
                if self.leader() != Some(self.id) {
                    seen = Observations::new();
                } else if metrics.last_applied.map(|id| id.index) < metrics.last_log_index {
                    // The topology is about to change.
                } else if let Some(change) = configuration_change(&metrics, &topology) {
                    seen.calling_everyone_since = Instant::now();
                    self.raft.change_membership(change, true).await?;
                } else if let Some(command) = self.next_command(&metrics, &topology, &mut seen) {
                    tracing::debug!("proposing to {command}");
                    self.raft.client_write(command).await?;
                }
                Ok::<_, Box<dyn std::error::Error>>(())
            };
            if let Err(error) = timeout(RPC_TIMEOUT, chore).await.unwrap_or_else(|late| Err(late.into())) {
                tracing::debug!("a chore of the Raft leader has failed: {error}");
            }
            sleep(CHORE_INTERVAL).await;
        }
    }

    fn next_command(
        &self,
        metrics: &RaftMetrics<Types>,
        topology: &Topology,
        seen: &mut Observations,
    ) -> Option<Command> {
        let silence = |id| match id == self.id {
            true => Some(Duration::ZERO),
            false => Some(metrics.heartbeat.as_ref()?.get(&NodeId(id))?.as_ref()?.elapsed()),
        };
        let corrections = liveness::corrections(topology, seen.calling_everyone_since.elapsed(), silence);
        if !corrections.is_empty() {
            return Some(Command::SetReachable(corrections));
        }
        let absent = topology.members.iter().filter(|(_, member)| !member.reachable);
        let since = |id| seen.absent_since.get(id).copied().unwrap_or_else(Instant::now);
        seen.absent_since = absent.map(|(id, _)| (*id, since(id))).collect();
        // A flag that is inherited from the last leader is no ground for giving a member a job.
        let has_met_all =
            topology.members.iter().all(|(&id, member)| !member.reachable || silence(id).is_some());
        let absence = |id| seen.absent_since.get(&id).map_or(Duration::ZERO, Instant::elapsed);
        healing::next_step(topology, absence).filter(|_| has_met_all)
    }
}

/// The next step that brings Raft's own configuration into line with the topology.
fn configuration_change(
    metrics: &RaftMetrics<Types>,
    topology: &Topology,
) -> Option<ChangeMembers<NodeId, EmptyNode>> {
    let current = metrics.membership_config.membership();
    let (members, voters): (BTreeSet<_>, BTreeSet<_>) =
        (topology.members.keys().copied().map(NodeId).collect(), topology.voters().map(NodeId).collect());
    let known = BTreeSet::from_iter(current.nodes().map(|(id, _)| *id));
    if !members.is_subset(&known) {
        Some(ChangeMembers::AddNodes(members.difference(&known).map(|&id| (id, EmptyNode::new())).collect()))
    } else if *current.get_joint_config() != [voters.clone()] {
        Some(ChangeMembers::ReplaceAllVoters(voters))
    } else {
        (known != members).then(|| ChangeMembers::RemoveNodes(&known - &members))
    }
}
