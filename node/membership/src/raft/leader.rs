//! The chores of whichever member leads Raft.
//!
//! Each compares what is with what should be, so a new leader finishes whatever the old one left.

use std::convert::Infallible;
use std::time::Duration;

use levee_common::topology::Topology;
use openraft::async_runtime::WatchReceiver;
use openraft::{EmptyNode, Instant as _, RaftMetrics};
use tokio::time::{Instant, sleep, timeout};

use super::network::RPC_TIMEOUT;
use super::{Consensus, NodeId, Types};
use crate::liveness;
use crate::metadata::Command;

const CHORE_INTERVAL: Duration = Duration::from_millis(100);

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
        let mut calling_everyone_since = Instant::now();
        while self.raft.is_leader() {
            let (metrics, topology) = (self.raft.metrics().borrow_watched().clone(), self.topology());
            // Without a quorum, proposals would only pile up in the log, and silence proves nothing.
            let has_quorum = self.leader() == Some(self.id);
            let chores = async {
                if !has_quorum || self.add_a_missing_learner(&metrics, &topology).await {
                    calling_everyone_since = Instant::now();
                } else {
                    self.record_liveness(&metrics, &topology, calling_everyone_since.elapsed()).await;
                }
            };
            if timeout(RPC_TIMEOUT, chores).await.is_err() {
                tracing::debug!("a proposal of the Raft leader has not committed");
            }
            sleep(CHORE_INTERVAL).await;
        }
    }

    /// Starts replicating to a member that is in the topology and not yet in Raft's configuration.
    async fn add_a_missing_learner(&self, metrics: &RaftMetrics<Types>, topology: &Topology) -> bool {
        let mut ids = topology.members.keys().copied().map(NodeId);
        let Some(missing) = ids.find(|id| metrics.membership_config.get_node(id).is_none()) else {
            return false;
        };
        if let Err(error) = self.raft.add_learner(missing, EmptyNode::new(), false).await {
            tracing::debug!("cannot add learner {missing}: {error}");
        }
        true
    }

    async fn record_liveness(
        &self,
        metrics: &RaftMetrics<Types>,
        topology: &Topology,
        leading_for: Duration,
    ) {
        let silence = |id| match id == self.id {
            true => Some(Duration::ZERO),
            false => Some(metrics.heartbeat.as_ref()?.get(&NodeId(id))?.as_ref()?.elapsed()),
        };
        let corrections = liveness::corrections(topology, leading_for, silence);
        if !corrections.is_empty()
            && let Err(error) = self.raft.client_write(Command::SetReachable(corrections)).await
        {
            tracing::debug!("cannot record which members are reachable: {error}");
        }
    }
}
