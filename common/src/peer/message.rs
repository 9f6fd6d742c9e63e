//! What peers say to each other. A change to any of these types needs a new protocol version.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Operation;
use crate::history::{Epoch, LogPosition};
use crate::resharding::{MoveId, Order};
use crate::settings::SettingChange;
use crate::topology::{ClusterId, Member, MemberId, Topology};

/// How often a followed member shows that it is alive and in touch with the Raft leader.
pub const KEEPALIVE_INTERVAL: Duration = Duration::from_millis(500);

/// Who is calling, and whom they expect to find.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hello {
    /// A router, the CLI, or a node that is not a member yet.
    Visitor { cluster: Option<ClusterId> },
    /// Only a caller who has passed this check may speak Raft.
    Member { cluster: ClusterId, from: MemberId, to: MemberId },
}

/// Who answered.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Greeting {
    pub id: MemberId,
    pub name: String,
    /// `None` while the node is pristine.
    pub cluster: Option<ClusterId>,
}

/// Why a node will not talk to a caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Rejection {
    #[error("it belongs to another cluster ({0})")]
    ForeignCluster(ClusterId),
    #[error("it has another data folder than expected (member id {0})")]
    OtherMember(MemberId),
    #[error("it is not part of a cluster yet")]
    Pristine,
}

impl Greeting {
    /// Checks that this node is the one that the caller expects.
    pub fn accepts(&self, hello: Hello) -> Result<(), Rejection> {
        let (cluster, member) = match hello {
            Hello::Visitor { cluster } => (cluster, None),
            Hello::Member { cluster, to, .. } => (Some(cluster), Some(to)),
        };
        match (cluster, self.cluster) {
            (Some(expected), Some(ours)) if expected != ours => Err(Rejection::ForeignCluster(ours)),
            _ if member.is_some_and(|expected| expected != self.id) => Err(Rejection::OtherMember(self.id)),
            (Some(_), None) => Err(Rejection::Pristine),
            _ => Ok(()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    Status,
    /// Turns the connection into a stream of [`Response::Topology`] and [`Response::KeepAlive`].
    Follow,
    /// Asks to become a member, or to be listed at a new address. Answered with a topology that says so.
    Join {
        id: MemberId,
        member: Member,
        /// Whom the caller has seen listed under its name.
        namesake: Option<MemberId>,
    },
    /// Applies only to this version of the topology. Answered with a topology that includes it.
    Operate {
        version: u64,
        operation: Operation,
    },
    /// Changes cluster-wide settings, all or none. Answered with a topology, once the members that are up have it.
    Configure(Vec<SettingChange>),
    /// Asks a member that has no Raft leader to go on from this topology, without the voters that were lost.
    Refound(Arc<Topology>),
    /// A message between Raft adapters, opaque here so that routers need no Raft.
    Raft(Vec<u8>),
    /// Once answered with [`Response::KeepAlive`], turns the connection into a pub/sub link between engines.
    Listen,
    /// A message between the copies of a shard, opaque for the same reason as Raft's.
    Beacon(Vec<u8>),
    /// Once answered with [`Response::KeepAlive`], turns the connection into the log of this epoch's master.
    Replicate(Epoch),
    /// Asks an in-sync replica to take its master's place. [`Response::KeepAlive`] says that it is trying.
    Failover,
    /// Starts or steers a plan. Answered with a topology that says so.
    Reshard(Box<Order>),
    /// Once answered with [`Response::KeepAlive`], turns the connection into the stream of a move's keys.
    Import(MoveId),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Response {
    Status(MemberStatus),
    Topology(Arc<Topology>),
    KeepAlive,
    Raft(Vec<u8>),
    Beacon(Vec<u8>),
    /// The request failed, and will fail again.
    Refused(String),
    /// The request may succeed later.
    Unavailable(String),
}

/// One node's view of itself and its cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemberStatus {
    pub id: MemberId,
    pub name: String,
    /// The latest that it knows; `None` while it is pristine.
    pub topology: Option<Arc<Topology>>,
    /// Whether Raft has confirmed its topology since it started. Until then it serves nothing.
    pub confirmed: bool,
    /// The Raft leader, if it has heard from one lately.
    pub leader: Option<MemberId>,
    /// Whether Raft counts its vote, which follows the topology's word by a moment.
    pub votes: bool,
    /// Whether it is a master that answers for its slots at present.
    pub is_serving: bool,
    pub position: LogPosition,
}

impl Response {
    pub(super) fn topology(&self) -> Option<&Topology> {
        match self {
            Self::Status(status) => status.topology.as_deref(),
            Self::Topology(topology) => Some(topology),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caller_must_name_the_right_cluster_and_disk() {
        let (ours, theirs) = (ClusterId([1; 16]), ClusterId([2; 16]));
        let (me, other) = (MemberId([1; 20]), MemberId([2; 20]));
        let formed = Greeting { id: me, name: "a".into(), cluster: Some(ours) };
        let pristine = Greeting { cluster: None, ..formed.clone() };
        let member = |cluster, to| Hello::Member { cluster, from: other, to };
        let visitor = |cluster| Hello::Visitor { cluster };

        assert_eq!(formed.accepts(member(ours, me)), Ok(()));
        assert_eq!(formed.accepts(member(theirs, me)), Err(Rejection::ForeignCluster(ours)));
        assert_eq!(formed.accepts(member(ours, other)), Err(Rejection::OtherMember(me)));
        assert_eq!(formed.accepts(visitor(None)), Ok(()));
        assert_eq!(formed.accepts(visitor(Some(theirs))), Err(Rejection::ForeignCluster(ours)));
        assert_eq!(pristine.accepts(visitor(None)), Ok(()));
        assert_eq!(pristine.accepts(member(ours, me)), Err(Rejection::Pristine));
        assert_eq!(pristine.accepts(member(ours, other)), Err(Rejection::OtherMember(me)));
    }
}
