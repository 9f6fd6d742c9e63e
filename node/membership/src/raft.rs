//! The openraft adapter.

mod consensus;
mod generation;
mod leader;
mod log;
mod network;
mod rpc;
mod state_machine;
mod store;
#[cfg(test)]
mod tests;

use std::fmt;

use levee_common::topology::MemberId;
use openraft::type_config::alias;
use serde::{Deserialize, Serialize};

pub use self::consensus::{Consensus, RaftStopped, Unavailable};
pub use self::network::Transport;
pub use self::rpc::reencode_request;
pub use self::store::{Identity, Store, StoreError};
use crate::metadata::{Command, Refusal};

openraft::declare_raft_types!(
    // Raft knows members by id alone. Their addresses are in the topology, where they can change.
    Types: D = Command, R = Result<(), Refusal>, NodeId = NodeId, Node = openraft::EmptyNode
);

type Raft = openraft::Raft<Types, state_machine::StateMachine>;
type Entry = alias::EntryOf<Types>;
type LogId = alias::LogIdOf<Types>;
type Vote = alias::VoteOf<Types>;
type Snapshot = alias::SnapshotOf<Types, crate::metadata::Metadata>;
type SnapshotMeta = alias::SnapshotMetaOf<Types>;

/// A type of this crate, so that openraft's conformance suite can be taught to make one from a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
struct NodeId(MemberId);

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
