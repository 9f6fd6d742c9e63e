//! Placement: the slot circle as a consistent-hash ring, whose arcs are the virtual nodes.
//!
//! Arcs are chosen rather than hashed, so balance does not depend on luck. A change to one shard moves slots only to
//! or from that shard, and the same change to the same ring always gives the same result.

mod change;
mod layout;
mod share;
#[cfg(test)]
mod tests;
mod trade;

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::share::MIN_SHARE;
use self::share::Share;
use crate::slot::{SLOT_COUNT, Slot};

/// How far a shard's slot count may be from its share, as a fraction of that share.
pub const TOLERANCE: f64 = 0.05;

/// The most shards there can be, if their weights are equal.
pub const MAX_SHARDS: usize = SLOT_COUNT / MIN_SHARE;

/// The most arcs that a shard should have, since clients fetch and parse them all. Balance comes first: a shard
/// that weighs four or more times as much as a crowd of others trades with most of them, and can end up with more.
pub const MAX_ARCS: usize = 40;

/// The most arcs that a shard may start with, which leaves room below [`MAX_ARCS`] for later changes.
pub const MAX_VIRTUAL_NODES: u32 = 24;

/// A shard's identity, which outlives its name and its members.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ShardId(pub u16);

impl fmt::Display for ShardId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The slots from `first` to `last`, both included. An arc never wraps round slot 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SlotArc {
    pub first: Slot,
    pub last: Slot,
    pub owner: ShardId,
}

impl SlotArc {
    pub fn slot_count(&self) -> usize {
        self.last.index() + 1 - self.first.index()
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot> + use<> {
        (self.first.index()..=self.last.index()).filter_map(Slot::new)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RingError {
    #[error("a ring needs at least one shard")]
    NoShards,
    #[error("shard {0} is on the ring already")]
    Duplicate(ShardId),
    #[error("shard {0} is not on the ring")]
    Unknown(ShardId),
    #[error("the weight of shard {0} would give it fewer than {MIN_SHARE} slots, too few to keep balanced")]
    ShareTooSmall(ShardId),
    #[error("a shard starts with 1 to {MAX_VIRTUAL_NODES} virtual nodes, not {0}")]
    VirtualNodes(u32),
    #[error("the arcs do not cover each slot exactly once")]
    BadCover,
}

/// Which shard owns each slot. Every slot has exactly one owner.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Stored")]
pub struct Ring {
    weights: BTreeMap<ShardId, u32>,
    arcs: Vec<SlotArc>,
    /// `arcs` unrolled, so that routing a key is one load.
    #[serde(skip)]
    owners: std::sync::Arc<[ShardId; SLOT_COUNT]>,
}

#[derive(Deserialize)]
struct Stored {
    weights: BTreeMap<ShardId, u32>,
    arcs: Vec<SlotArc>,
}

impl Ring {
    /// A balanced ring on which each shard has `virtual_nodes` arcs, sized by its weight.
    /// A crowded ring gets fewer, rather than arcs of a few slots.
    pub fn new(shards: &[(ShardId, u32)], virtual_nodes: u32) -> Result<Self, RingError> {
        let mut weights = BTreeMap::new();
        for &(shard, weight) in shards {
            if weights.insert(shard, weight).is_some() {
                return Err(RingError::Duplicate(shard));
            }
        }
        if !(1..=MAX_VIRTUAL_NODES).contains(&virtual_nodes) {
            return Err(RingError::VirtualNodes(virtual_nodes));
        }
        let counts: Vec<_> =
            weights.keys().copied().zip(Share::apportion(&Share::of_each(&weights)?)).collect();
        Self::from_owners(weights, layout::lay_out(&counts, virtual_nodes as usize))
    }

    /// The ring after `shard` has taken its share from the fullest shards.
    pub fn join(&self, shard: ShardId, weight: u32) -> Result<Self, RingError> {
        let mut weights = self.weights.clone();
        match weights.insert(shard, weight) {
            None => trade::trade(self, weights, shard),
            Some(_) => Err(RingError::Duplicate(shard)),
        }
    }

    /// The ring after the slots of `shard` have spread over the others.
    pub fn leave(&self, shard: ShardId) -> Result<Self, RingError> {
        let mut weights = self.weights.clone();
        weights.remove(&shard).ok_or(RingError::Unknown(shard))?;
        trade::trade(self, weights, shard)
    }

    /// The ring after `shard` has taken or given the slots that bring it to its new share.
    pub fn reweight(&self, shard: ShardId, weight: u32) -> Result<Self, RingError> {
        let mut weights = self.weights.clone();
        match weights.insert(shard, weight).ok_or(RingError::Unknown(shard))? {
            old if old == weight => Ok(self.clone()),
            _ => trade::trade(self, weights, shard),
        }
    }

    fn from_owners(weights: BTreeMap<ShardId, u32>, owners: Vec<ShardId>) -> Result<Self, RingError> {
        let slot = |index| Slot::new(index).ok_or(RingError::BadCover);
        let (mut arcs, mut start) = (Vec::new(), 0);
        for run in owners.chunk_by(ShardId::eq) {
            arcs.push(SlotArc { first: slot(start)?, last: slot(start + run.len() - 1)?, owner: run[0] });
            start += run.len();
        }
        let owners = std::sync::Arc::<[ShardId]>::from(owners).try_into().map_err(|_| RingError::BadCover)?;
        Ok(Self { weights, arcs, owners })
    }

    #[inline]
    pub fn owner(&self, slot: Slot) -> ShardId {
        self.owners[slot.index()]
    }

    /// Every arc, in slot order. Neighbours have different owners.
    pub fn arcs(&self) -> &[SlotArc] {
        &self.arcs
    }

    pub fn arcs_of(&self, shard: ShardId) -> impl Iterator<Item = &SlotArc> {
        self.arcs.iter().filter(move |arc| arc.owner == shard)
    }

    pub fn slots_of(&self, shard: ShardId) -> impl Iterator<Item = Slot> {
        self.arcs_of(shard).flat_map(SlotArc::slots)
    }

    pub fn slot_count(&self, shard: ShardId) -> usize {
        self.arcs_of(shard).map(SlotArc::slot_count).sum()
    }

    /// Every shard with its weight, in id order.
    pub fn shards(&self) -> impl ExactSizeIterator<Item = (ShardId, u32)> {
        self.weights.iter().map(|(&shard, &weight)| (shard, weight))
    }

    pub fn weight(&self, shard: ShardId) -> Option<u32> {
        self.weights.get(&shard).copied()
    }
}

impl TryFrom<Stored> for Ring {
    type Error = RingError;

    fn try_from(Stored { weights, arcs }: Stored) -> Result<Self, RingError> {
        Share::of_each(&weights)?;
        let mut owners = Vec::with_capacity(SLOT_COUNT);
        for arc in arcs {
            if arc.first.index() != owners.len() || arc.last < arc.first {
                return Err(RingError::BadCover);
            }
            if !weights.contains_key(&arc.owner) {
                return Err(RingError::Unknown(arc.owner));
            }
            owners.resize(arc.last.index() + 1, arc.owner);
        }
        Self::from_owners(weights, owners)
    }
}

impl fmt::Debug for Ring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ring").field("weights", &self.weights).field("arcs", &self.arcs).finish()
    }
}
