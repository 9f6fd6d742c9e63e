//! The rings that a cluster passes through while its slots move, and the way back to balance from any of them.

use super::share::Share;
use super::{Ring, RingError, ShardId, trade};
use crate::slot::Slot;
use crate::slot_set::SlotSet;

impl Ring {
    /// The same arcs under other weights, which must name every shard that owns a slot.
    pub fn with_weights(&self, weights: impl IntoIterator<Item = (ShardId, u32)>) -> Result<Self, RingError> {
        let ring = Self { weights: weights.into_iter().collect(), ..self.clone() };
        Share::of_each(&ring.weights)?;
        let stray = ring.arcs.iter().map(|arc| arc.owner).find(|&owner| ring.weight(owner).is_none());
        stray.map_or(Ok(ring), |owner| Err(RingError::Unknown(owner)))
    }

    pub fn with_owner(&self, slots: impl Iterator<Item = Slot>, owner: ShardId) -> Result<Self, RingError> {
        self.weight(owner).ok_or(RingError::Unknown(owner))?;
        let mut owners = self.owners.to_vec();
        slots.for_each(|slot| owners[slot.index()] = owner);
        Self::from_owners(self.weights.clone(), owners)
    }

    pub fn slot_set(&self, shard: ShardId) -> SlotSet {
        Vec::from_iter(self.arcs_of(shard).map(|arc| (arc.first, arc.last))).into()
    }

    /// The ring on which every shard is within the tolerance of its share. It is this one, if they are already.
    pub fn rebalance(&self) -> Result<Self, RingError> {
        let (shares, mut ring) = (Share::of_each(&self.weights)?, self.clone());
        // Each round brings the shard that is furthest off to its exact share, at the expense of the next furthest.
        for _ in 0..2 * shares.len() {
            let held = self.weights.keys().zip(&shares).map(|(&id, share)| (id, share, ring.slot_count(id)));
            let off = held.filter(|&(_, share, slots)| !share.is_met_by(slots));
            let gaps = off.map(|(id, share, slots)| (share.rounded().abs_diff(slots), id));
            let Some((_, pivot)) = gaps.max() else { break };
            ring = trade::trade(&ring, self.weights.clone(), pivot)?;
        }
        Ok(ring)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::slot::SLOT_COUNT;

    #[test]
    fn a_change_that_stops_anywhere_can_be_rebalanced() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..40 {
            let count = random.u16(2..10);
            let shards = Vec::from_iter((1..=count).map(|id| (ShardId(id), random.u32(1..4))));
            let ring = Ring::new(&shards, 16).unwrap();
            assert_eq!(ring.rebalance().unwrap(), ring);
            let newcomer = ShardId(count + 1);
            let goal = ring.join(newcomer, random.u32(1..4)).unwrap();
            let moved = goal.slots_of(newcomer).take(random.usize(..goal.slot_count(newcomer)));
            let stopped = ring.with_weights(goal.shards()).unwrap().with_owner(moved, newcomer).unwrap();
            let balanced = stopped.rebalance().unwrap();
            let shares = Share::of_each(&balanced.weights).unwrap();
            let counts = balanced.shards().map(|(id, _)| balanced.slot_count(id));
            assert!(counts.zip(shares).all(|(slots, share)| share.is_met_by(slots)), "{balanced:?}");
            let changed = Slot::all().filter(|&slot| balanced.owner(slot) != stopped.owner(slot)).count();
            assert!(changed <= goal.slot_count(newcomer) - stopped.slot_count(newcomer) + SLOT_COUNT / 100);
        }
    }
}
