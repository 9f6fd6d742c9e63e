//! Placement: the slot circle as a consistent-hash ring, whose arcs are the virtual nodes.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::slot::{SLOT_COUNT, Slot};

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
    #[error("shard {0} has weight 0")]
    ZeroWeight(ShardId),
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
    pub fn new(shards: &[(ShardId, u32)], virtual_nodes: u32) -> Result<Self, RingError> {
        let mut weights = BTreeMap::new();
        for &(shard, weight) in shards {
            if weights.insert(shard, weight).is_some() {
                return Err(RingError::Duplicate(shard));
            }
        }
        check_weights(&weights)?;
        let laps = u64::from(virtual_nodes.max(1));
        let total = weights.values().map(|&weight| u64::from(weight)).sum::<u64>() * laps;
        let (mut owners, mut laid) = (Vec::new(), 0);
        for (&shard, &weight) in (0..laps).flat_map(|_| &weights) {
            laid += u64::from(weight);
            owners.resize((laid * SLOT_COUNT as u64 / total) as usize, shard);
        }
        Self::from_owners(weights, owners)
    }

    fn from_owners(weights: BTreeMap<ShardId, u32>, owners: Vec<ShardId>) -> Result<Self, RingError> {
        let mut arcs = Vec::<SlotArc>::new();
        for (slot, &owner) in Slot::all().zip(&owners) {
            match arcs.last_mut() {
                Some(arc) if arc.owner == owner => arc.last = slot,
                _ => arcs.push(SlotArc { first: slot, last: slot, owner }),
            }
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

fn check_weights(weights: &BTreeMap<ShardId, u32>) -> Result<(), RingError> {
    match weights.iter().find(|(_, weight)| **weight == 0) {
        Some((&shard, _)) => Err(RingError::ZeroWeight(shard)),
        None if weights.is_empty() => Err(RingError::NoShards),
        None => Ok(()),
    }
}

impl TryFrom<Stored> for Ring {
    type Error = RingError;

    fn try_from(Stored { weights, arcs }: Stored) -> Result<Self, RingError> {
        check_weights(&weights)?;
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
