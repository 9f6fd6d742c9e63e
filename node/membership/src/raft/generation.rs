//! Starting Raft's next generation on running members, and keeping the generations apart.

use std::io;
use std::sync::Arc;

use levee_common::topology::{MemberId, Topology};
use openraft::async_runtime::WatchReceiver;
use openraft::{Membership, StoredMembership};

use super::rpc::{Appended, Rpc};
use super::state_machine::State;
use super::{Consensus, LogId, NodeId, SnapshotMeta, Vote};
use crate::metadata::{Command, Metadata};

/// The leader that a generation's first snapshot is said to come from. As it stays silent, the voters elect another.
const NOBODY: NodeId = NodeId(MemberId([0; 20]));

/// One of a cluster's successive Rafts, named by the version of the topology that it began with. The first is zero.
///
/// Each has a range of terms and log indexes of its own, above those of all earlier ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Generation(u32);

impl Generation {
    fn of(term: u64) -> Self {
        Self((term >> 32) as u32)
    }

    fn start(self) -> u64 {
        u64::from(self.0) << 32
    }
}

impl Consensus {
    /// Takes a [`refounding::topology`](crate::refounding::topology) as if a new leader had sent it.
    pub async fn refound(&self, topology: Arc<Topology>) -> io::Result<()> {
        let generation = Generation(topology.version.try_into().map_err(io::Error::other)?);
        // The other survivors may have been quicker.
        if generation == self.generation() {
            return Ok(());
        } else if generation < self.generation() || self.leader().is_some() {
            return Err(io::Error::other("it has a Raft leader, or has been recovered since"));
        } else if !topology.is_consistent() || topology.voters().next().is_none() {
            return Err(io::Error::other("the topology is not sound"));
        }
        let vote = Vote::new_committed(generation.start(), NOBODY);
        let last_log_id = Some(LogId::new(vote.leader_id, generation.start()));
        let (voters, members) = (topology.voters().map(NodeId), topology.members.keys().copied().map(NodeId));
        let membership = Membership::new_with_defaults(vec![voters.collect()], members);
        let position =
            SnapshotMeta { last_log_id, last_membership: StoredMembership::new(last_log_id, membership) };
        let mut metadata = Metadata::default();
        metadata.apply(Command::Found(topology)).map_err(io::Error::other)?;
        let installed = self.raft.install_full_snapshot(vote, State { position, metadata }.into()).await;
        installed.map(drop).map_err(io::Error::other)
    }

    /// The answer to a call from another generation, which Raft must not see.
    ///
    /// Lost voters that return may elect a leader among themselves. Were they to learn the new term, they would outbid
    /// it and overwrite the new log. So nothing crosses but a newer snapshot, which brings term and log together.
    pub(super) fn fence(&self, rpc: &Rpc) -> Option<io::Result<Vec<u8>>> {
        let vote = match rpc {
            Rpc::Append(request) => request.vote,
            Rpc::PreVote(request) | Rpc::Vote(request) => request.vote,
            Rpc::Snapshot(vote, _) => *vote,
            Rpc::TransferLeader(request) => *request.from_leader(),
            Rpc::Propose(_) | Rpc::ReadIndex => return None,
        };
        let (theirs, ours) = (Generation::of(vote.leader_id.term), self.generation());
        match rpc {
            _ if theirs == ours => None,
            Rpc::Snapshot(..) if theirs > ours => None,
            Rpc::Append(request) if let Some(log_id) = request.prev_log_id.filter(|_| theirs > ours) => Some(
                postcard::to_stdvec(&Appended::Conflict { log_id, hint: None }).map_err(io::Error::other),
            ),
            _ => Some(Err(io::Error::other("it is in another generation of Raft"))),
        }
    }

    fn generation(&self) -> Generation {
        Generation::of(self.raft.server_metrics().borrow_watched().vote.leader_id.term)
    }
}
