//! Carries openraft's calls over a [`Transport`].

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use levee_common::topology::{MemberId, RaftRole, Topology};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, TransferLeaderRequest, TransferLeaderResponse,
    VoteRequest, VoteResponse,
};
use openraft::{EmptyNode, RaftNetworkFactory, RaftNetworkV2};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::timeout;

use super::rpc::{Appended, Rpc};
use super::state_machine::State;
use super::{LogId, NodeId, Snapshot, Types, Vote};
use crate::metadata::Metadata;

/// Used in place of openraft's deadlines, which are one heartbeat long: a follower whose fsync takes
/// longer than that would never be heard.
pub(super) const RPC_TIMEOUT: Duration = Duration::from_secs(2);

/// Added between a learner's heartbeats. It starts no election, and a big cluster is nearly all learners.
const LEARNER_REST: Duration = Duration::from_millis(450);

/// Delivers a request to another member's [`Consensus::answer`](super::Consensus::answer).
pub trait Transport: Send + Sync + 'static {
    /// `to` is a member of `topology`. The future may be dropped at any point.
    fn call<'a>(
        &'a self,
        topology: &'a Topology,
        to: MemberId,
        request: Vec<u8>,
    ) -> BoxFuture<'a, io::Result<Vec<u8>>>;
}

#[derive(Clone)]
pub(super) struct Network {
    pub transport: Arc<dyn Transport>,
    pub admitted_to: Arc<Topology>,
    pub applied: watch::Receiver<Option<Arc<Topology>>>,
}

impl Network {
    /// The newest topology known. Until the log catches up, that is the one which admitted this member.
    pub fn topology(&self) -> Arc<Topology> {
        let applied = self.applied.borrow();
        applied
            .as_ref()
            .filter(|applied| applied.version > self.admitted_to.version)
            .unwrap_or(&self.admitted_to)
            .clone()
    }

    pub async fn call<T: DeserializeOwned>(&self, to: MemberId, rpc: &Rpc) -> io::Result<T> {
        let topology = self.topology();
        if !topology.members.contains_key(&to) {
            return Err(io::Error::other(format!("the address of member {to} is not known yet")));
        }
        let request = postcard::to_stdvec(rpc).map_err(io::Error::other)?;
        let answer = timeout(RPC_TIMEOUT, self.transport.call(&topology, to, request)).await??;
        postcard::from_bytes(&answer).map_err(io::Error::other)
    }
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Peer;

    async fn new_client(&mut self, NodeId(id): NodeId, _: &EmptyNode) -> Peer {
        Peer { network: self.clone(), id, last_commit: None }
    }
}

pub(super) struct Peer {
    network: Network,
    id: MemberId,
    last_commit: Option<LogId>,
}

type RpcResult<T> = Result<T, RPCError<Types>>;

impl Peer {
    async fn call<T: DeserializeOwned>(&self, rpc: Rpc) -> Result<T, Unreachable<Types>> {
        self.network.call(self.id, &rpc).await.map_err(|error| Unreachable::new(&error))
    }
}

impl RaftNetworkV2<Types> for Peer {
    type SnapshotData = Metadata;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> RpcResult<AppendResult<Types>> {
        let has_news = std::mem::replace(&mut self.last_commit, request.leader_commit)
            != request.leader_commit
            || !request.entries.is_empty();
        let role = self.network.topology().members.get(&self.id).map(|member| member.raft_role);
        if !has_news && role == Some(RaftRole::Learner) {
            self.network.applied.mark_unchanged();
            timeout(LEARNER_REST, self.network.applied.changed()).await.ok();
        }
        Ok(self.call::<Appended>(Rpc::Append(request)).await?.into())
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> RpcResult<VoteResponse<Types>> {
        Ok(self.call(Rpc::PreVote(request)).await?)
    }

    async fn vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> RpcResult<VoteResponse<Types>> {
        Ok(self.call(Rpc::Vote(request)).await?)
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> RpcResult<TransferLeaderResponse<Types>> {
        Ok(self.call(Rpc::TransferLeader(request)).await?)
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let state = State { position: snapshot.meta, metadata: snapshot.snapshot };
        tokio::select! {
            answer = self.call(Rpc::Snapshot(vote, state)) => Ok(answer?),
            closed = cancel => Err(closed.into()),
        }
    }
}
