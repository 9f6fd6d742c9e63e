//! An operator's changes to the members.

use serde::{Deserialize, Serialize};

use crate::ring::ShardId;
use crate::topology::MemberId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operation {
    AddReplica {
        shard: ShardId,
        member: MemberId,
    },
    /// Its shard makes do with one replica less.
    Remove(MemberId),
    /// Stops waiting for in-sync copies that are gone. Without an heir the shard's data is given up, and its master
    /// may return with an empty disk.
    Recover {
        shard: ShardId,
        heir: Option<MemberId>,
    },
}
