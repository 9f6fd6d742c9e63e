//! The changes that a shard's record can undergo.

use std::collections::BTreeSet;

use levee_common::history::Epoch;
use levee_common::ring::ShardId;
use levee_common::topology::{MemberId, Shard, Topology};
use serde::{Deserialize, Serialize};

use super::Refusal;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    /// Starts an epoch. All that it names must be candidates.
    Promote { master: MemberId, in_sync: BTreeSet<MemberId> },
    /// For the master alone to propose. Naming the same set still supersedes its earlier proposals.
    SetInSync(BTreeSet<MemberId>),
    /// Takes on spares, or lets go of replicas that are out of sync.
    SetReplicas(BTreeSet<MemberId>),
    /// Gives up the shard's data, and spreads its slots over the others.
    Dissolve,
    /// Puts a dissolved shard back on the ring, empty.
    Restore { master: MemberId },
}

impl Change {
    pub(super) fn apply(self, topology: &mut Topology, id: ShardId, version: u64) -> Result<(), Refusal> {
        let current = topology.shards.get(&id).filter(|shard| shard.version == version);
        let mut shard = current.ok_or(Refusal::Superseded)?.clone();
        let is_available = |member: &MemberId| {
            topology.members.get(member).is_some_and(|member| !member.witness)
                && topology.shard_of(*member).is_none_or(|(own, _)| own == id)
        };
        // The version that the topology is about to get, which no other change will ever have.
        let epoch = Epoch(topology.version + 1);
        match self {
            Self::Promote { master, in_sync }
                if !in_sync.contains(&master)
                    && in_sync.iter().chain([&master]).all(|&copy| shard.is_candidate(copy)) =>
            {
                crown(&mut shard, master, in_sync, epoch);
            }
            Self::SetInSync(in_sync) if in_sync.is_subset(&shard.replicas) => shard.in_sync = in_sync,
            Self::SetReplicas(replicas)
                if replicas.is_superset(&shard.in_sync)
                    && !replicas.contains(&shard.master)
                    && replicas.iter().all(is_available) =>
            {
                shard.replicas = replicas;
            }
            Self::Dissolve => topology.ring = topology.ring.leave(id).map_err(|_| Refusal::Unfit)?,
            Self::Restore { master } if is_available(&master) => {
                topology.ring = topology.ring.join(id, shard.weight).map_err(|_| Refusal::Unfit)?;
                crown(&mut shard, master, BTreeSet::new(), epoch);
                shard.emptied_in = epoch;
            }
            _ => return Err(Refusal::Unfit),
        }
        shard.version += 1;
        topology.shards.insert(id, shard);
        Ok(())
    }
}

pub(super) fn crown(shard: &mut Shard, master: MemberId, in_sync: BTreeSet<MemberId>, epoch: Epoch) {
    shard.replicas.insert(shard.master);
    shard.replicas.remove(&master);
    (shard.master, shard.in_sync, shard.epoch) = (master, in_sync, epoch);
}
