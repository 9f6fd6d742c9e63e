//! What stewards say to each other, and what a steward and its data thread do.

use std::collections::{BTreeMap, BTreeSet};

use levee_common::history::{Epoch, LogPosition};
use levee_common::topology::{Durability, MemberId};
use serde::{Deserialize, Serialize};

/// A call between copies, and also its answer. It travels in the peer protocol, whose version covers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Beacon {
    /// Those of the shard's record, as the sender knows it.
    pub epoch: Epoch,
    pub version: u64,
    pub stance: Stance,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stance {
    /// As a call, this asks for a lease.
    Leading {
        is_healthy: bool,
    },
    Ready {
        position: LogPosition,
        is_whole: bool,
        /// In an answer to the master.
        grants: bool,
        /// It would like the master to hand over.
        bids: bool,
    },
    /// Its data is loading, or Raft has yet to confirm its role.
    Starting,
    Unfit,
}

/// What came of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Heard(Beacon),
    /// Nothing listens at the member's address.
    Refused,
    /// A node of that name is there, with an empty disk.
    Wiped,
    Failed,
}

/// What the data thread is to do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Duty {
    /// Rises with each change, so that a [`Condition`] can say which one it answers.
    pub serial: u64,
    pub role: Role,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Unconfirmed,
    Spare,
    /// It is listed as the master, but has yet to be elected since it started.
    Await(Service),
    Follow {
        epoch: Epoch,
        master: MemberId,
    },
    Lead(Orders),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Orders {
    pub epoch: Epoch,
    /// The replicas to wait for.
    pub required: BTreeSet<MemberId>,
    pub durability: Durability,
    pub service: Service,
}

/// What becomes of commands for a master's slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    /// They run while the lease holds, and otherwise wait.
    Open,
    Paused,
    Refused,
}

/// The data thread's report.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Condition {
    pub fitness: Fitness,
    /// Whether it still has every write that it ever confirmed, or has caught up with a master since.
    pub is_whole: bool,
    /// The duty that the rest is about.
    pub serial: u64,
    pub followers: BTreeMap<MemberId, Progress>,
    /// While paused: whether all the required replicas have all of the log, and no reply is held.
    pub is_drained: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fitness {
    #[default]
    Loading,
    Ready,
    /// Its disk or its data thread has failed, or it is about to stop.
    Unfit,
}

/// How a replica keeps up with its master.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Behind,
    /// Waiting for it would cost little.
    Near,
    /// It is waited for, and has all that was logged before that began.
    Covered,
    /// It is waited for, and lags too far or has another history.
    Lost,
}
