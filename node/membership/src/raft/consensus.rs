//! A member's handle on Raft.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use levee_common::peer::Backoff;
use levee_common::topology::{MemberId, Topology};
use openraft::async_runtime::WatchReceiver;
use openraft::raft::TransferLeaderRequest;
use openraft::{Config, Instant as _, SnapshotPolicy};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::log::Log;
use super::network::{Network, RPC_TIMEOUT, Transport};
use super::rpc::{Applied, Rpc};
use super::state_machine::StateMachine;
use super::{NodeId, Raft, Store};
use crate::founding;
use crate::metadata::{Command, Refusal};

/// A leader that has not been heard for this long, or has not heard a quorum, no longer counts as one.
const CONTACT_LIMIT: Duration = Duration::from_secs(1);
const HANDOVER_LIMIT: Duration = Duration::from_millis(300);
/// Between one voter's campaign and the next one's, after the leader has died. About one election long.
const CAMPAIGN_STAGGER: Duration = Duration::from_millis(25);

/// Raft cannot go on, most likely because its disk failed.
#[derive(Debug, thiserror::Error)]
#[error("Raft has stopped: {0}")]
pub struct RaftStopped(String);

/// No leader answered. A proposal that ends like this may still take effect.
#[derive(Debug, thiserror::Error)]
#[error("no Raft leader answered: {0}")]
pub struct Unavailable(#[from] io::Error);

/// A member's handle on Raft.
pub struct Consensus {
    pub(super) id: MemberId,
    pub(super) raft: Raft,
    network: Network,
}

fn config() -> Config {
    Config {
        heartbeat_interval: 75,
        election_timeout_min: 200,
        election_timeout_max: 300,
        // Keeps a member that returns from a partition or a restart from deposing a healthy leader.
        enable_pre_vote: Some(true),
        install_snapshot_timeout: RPC_TIMEOUT.as_millis() as u64,
        // The transport paces its own reconnections.
        backoff: Some("50ms 50ms 50ms".into()),
        // A membership entry lists every member, and a whole batch must fit in a peer frame.
        max_payload_entries: 32,
        // A snapshot is one topology, so it is cheap, and keeps the replay at start short.
        snapshot_policy: SnapshotPolicy::LogsSinceLast(256),
        max_in_snapshot_log_to_keep: 64,
        ..Config::default()
    }
}

impl Consensus {
    /// Starts Raft for a member whose identity, with `admitted_to`, is already in the store.
    pub async fn start(
        id: MemberId,
        admitted_to: Arc<Topology>,
        store: Store,
        transport: Arc<dyn Transport>,
    ) -> Result<Self, RaftStopped> {
        let state_machine = StateMachine::load(store.clone()).map_err(stopped)?;
        let network =
            Network { transport, admitted_to: admitted_to.clone(), applied: state_machine.subscribe() };
        let raft = Raft::new(NodeId(id), Arc::new(config()), network.clone(), Log(store), state_machine);
        let raft = raft.await.map_err(stopped)?;
        if founding::founder_of(&admitted_to) == Some(id) && !raft.is_initialized().await.map_err(stopped)? {
            raft.initialize(admitted_to.voters().map(NodeId).collect::<BTreeSet<_>>())
                .await
                .map_err(stopped)?;
        }
        Ok(Self { id, raft, network })
    }

    /// Does the leader's chores whenever this member leads. Returns only if Raft fails.
    pub async fn run(&self) -> RaftStopped {
        let failure = async {
            let mut role = self.raft.server_metrics();
            while role.changed().await.is_ok() {}
            self.raft.is_initialized().await.map_or_else(stopped, |_| stopped("its task has ended"))
        };
        tokio::select! {
            failure = failure => failure,
            never = self.do_chores() => match never {},
        }
    }

    /// The newest topology that this member knows, which may be out of date.
    pub fn topology(&self) -> Arc<Topology> {
        self.network.topology()
    }

    /// Waits until this member has applied all that was committed before the call, however long a quorum
    /// takes. The receiver then holds a topology, and gets each later one.
    pub async fn confirm(&self) -> watch::Receiver<Option<Arc<Topology>>> {
        let mut backoff = Backoff::default();
        while let Err(error) = self.catch_up().await {
            tracing::debug!("cannot confirm the topology: {error}");
            let (pause, known) = (backoff.next_pause(), self.raft.current_leader().await);
            let mut role = self.raft.server_metrics();
            tokio::select! {
                () = sleep(pause) => {}
                Ok(_) = role.wait_until(|role| role.current_leader != known) => {}
            }
        }
        self.network.applied.clone()
    }

    /// Waits until this member has applied all that was committed before the call, or gives up soon.
    pub async fn catch_up(&self) -> Result<(), Unavailable> {
        self.applied(self.ask_leader(Rpc::ReadIndex).await?).await?;
        if self.network.applied.borrow().is_none() {
            // Anyone may propose it, so the cluster forms even if its founder has died by now.
            let Applied { index, .. } =
                self.ask_leader(Rpc::Propose(Command::Found(self.topology()))).await?;
            self.applied(index).await?;
        }
        Ok(())
    }

    /// Commits a command through the leader, and returns a topology that includes it.
    pub async fn propose(&self, command: Command) -> Result<Result<Arc<Topology>, Refusal>, Unavailable> {
        let Applied { index, outcome } = self.ask_leader(Rpc::Propose(command)).await?;
        self.applied(index).await?;
        Ok(outcome.map(|()| self.topology()))
    }

    /// Answers a request that another member gave to its [`Transport`].
    pub async fn answer(&self, request: &[u8]) -> io::Result<Vec<u8>> {
        let rpc: Rpc = postcard::from_bytes(request).map_err(io::Error::other)?;
        match self.fence(&rpc) {
            Some(answer) => answer,
            None => timeout(RPC_TIMEOUT, rpc.answer(&self.raft)).await?,
        }
    }

    /// The leader, if there is recent evidence that it still leads.
    pub fn leader(&self) -> Option<MemberId> {
        let metrics = self.raft.metrics();
        let metrics = metrics.borrow_watched();
        let NodeId(leader) = metrics.current_leader?;
        let contact =
            if leader == self.id { &metrics.last_quorum_acked } else { &metrics.last_leader_contact };
        let is_the_quorum = || metrics.membership_config.voter_ids().eq([NodeId(self.id)]);
        (contact.as_ref().is_some_and(|contact| contact.elapsed() < CONTACT_LIMIT) || is_the_quorum())
            .then_some(leader)
    }

    /// Whether this member is a voter, with no change of voters half done.
    pub fn votes(&self) -> bool {
        let configuration = self.raft.server_metrics().borrow_watched().membership_config.clone();
        matches!(&configuration.membership().get_joint_config()[..], [voters] if voters.contains(&NodeId(self.id)))
    }

    /// Elects a new leader at once, if `member` was the leader. Its port must have refused a connection.
    ///
    /// Voters would otherwise sit out its lease and an election timeout. No read rests on that lease, so
    /// each may as well act as if the leader had resigned.
    pub async fn replace_dead_leader(&self, member: MemberId) {
        let state = self.raft.server_metrics().borrow_watched().clone();
        let mut survivors = state.membership_config.voter_ids().filter(|voter| voter.0 != member);
        let Some(turn) = survivors.position(|voter| voter.0 == self.id) else { return };
        let resignation = TransferLeaderRequest::new(state.vote, NodeId(member), None);
        if state.current_leader != Some(NodeId(member))
            || self.raft.handle_transfer_leader(resignation).await.is_err()
        {
            return;
        }
        // The first try may come before the others have noticed.
        for pause in [CAMPAIGN_STAGGER / 5 + CAMPAIGN_STAGGER * turn as u32, CAMPAIGN_STAGGER * 4] {
            sleep(pause).await;
            let is_unchanged = self.raft.server_metrics().borrow_watched().vote == state.vote;
            if !is_unchanged || self.raft.trigger().elect(true).await.is_err() {
                return;
            }
        }
    }

    /// Stops Raft. A leader first hands over, which spares the others an election timeout.
    pub async fn shutdown(&self) {
        if let Some(successor) = self.successor()
            && self.raft.trigger().transfer_leader(successor).await.is_ok()
        {
            let wait = self.raft.wait(Some(HANDOVER_LIMIT));
            if wait.current_leader(successor, "hand over").await.is_err() {
                tracing::debug!("member {successor} has not taken over as Raft leader");
            }
        }
        if let Err(error) = self.raft.shutdown().await {
            tracing::warn!("Raft did not stop cleanly: {error}");
        }
    }

    /// If this member leads, the voter that answered it last.
    pub(super) fn successor(&self) -> Option<NodeId> {
        self.leader().filter(|&leader| leader == self.id)?;
        let metrics = self.raft.metrics().borrow_watched().clone();
        let answers = metrics.heartbeat?;
        let others = metrics.membership_config.voter_ids().filter(|voter| voter.0 != self.id);
        others
            .filter_map(|voter| Some((answers.get(&voter)?.as_ref()?.elapsed(), voter)))
            .min()
            .map(|(_, voter)| voter)
    }

    async fn ask_leader<T: DeserializeOwned>(&self, rpc: Rpc) -> io::Result<T> {
        match self.raft.current_leader().await {
            None => Err(io::Error::other("none is elected")),
            Some(leader) if leader.0 != self.id => {
                // A leader that has frozen would not even say no.
                let mut role = self.raft.server_metrics();
                tokio::select! {
                    answer = self.network.call(leader.0, &rpc) => answer,
                    _ = role.wait_until(|role| role.current_leader != Some(leader)) => {
                        Err(io::Error::other("it has been replaced"))
                    }
                }
            }
            Some(_) => {
                let answer = timeout(RPC_TIMEOUT, rpc.answer(&self.raft)).await??;
                postcard::from_bytes(&answer).map_err(io::Error::other)
            }
        }
    }

    async fn applied(&self, index: u64) -> io::Result<()> {
        let wait = self.raft.wait(Some(RPC_TIMEOUT));
        wait.applied_index_at_least(Some(index), "catch up").await.map(drop).map_err(io::Error::other)
    }
}

fn stopped(cause: impl ToString) -> RaftStopped {
    RaftStopped(cause.to_string())
}
