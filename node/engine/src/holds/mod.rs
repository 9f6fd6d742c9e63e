//! Holding slots still, for a transaction across shards or for their handoff to another shard.
//!
//! Nothing reads or changes a held slot: commands wait, blocked clients sleep on, and keys outlive their
//! deadlines. While no slot is held the gate is open, and none of this is reached.

mod line;
mod reach;

use std::collections::BTreeMap;

use levee_common::slot::Slot;

use self::line::Line;
pub(crate) use self::line::{ROUTED_PATIENCE_MS, Turn};
pub(crate) use self::reach::Reach;
use crate::{Engine, UnixMillis};

/// Later holds have higher ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct HoldId(u64);

#[derive(Debug)]
struct Hold {
    reach: Reach,
    since: UnixMillis,
    /// Otherwise it is an intent's.
    is_handoff: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Holds {
    current: BTreeMap<HoldId, Hold>,
    last_id: HoldId,
    pub line: Line,
    /// What the running part of a committed transaction has been promised.
    pub committing: Option<Reach>,
}

impl Holds {
    pub fn is_idle(&self) -> bool {
        self.current.is_empty() && self.line.is_empty()
    }
}

impl Engine {
    /// Holds the slots from now on. An earlier holder may still change them: see [`Self::holds_alone`].
    pub fn hold_slots(&mut self, slots: impl IntoIterator<Item = Slot>) -> HoldId {
        self.add_hold(Reach::of(slots), true)
    }

    pub(crate) fn hold(&mut self, reach: Reach) -> HoldId {
        self.add_hold(reach, false)
    }

    fn add_hold(&mut self, reach: Reach, is_handoff: bool) -> HoldId {
        self.store.held.add(reach.slots());
        self.holds.last_id.0 += 1;
        self.holds
            .current
            .insert(self.holds.last_id, Hold { reach, since: self.store.present(), is_handoff });
        self.heed_holds();
        self.holds.last_id
    }

    /// Whether all earlier holds on these slots have ended. From then on, the slots stay exactly as they are.
    pub fn holds_alone(&self, id: HoldId) -> bool {
        let holds = &self.holds.current;
        holds.get(&id).is_some_and(|own| holds.range(..id).all(|(_, other)| !other.reach.meets(&own.reach)))
    }

    pub(crate) fn is_being_handed_off(&self, slot: Slot) -> bool {
        let covers = |hold: &Hold| hold.is_handoff && hold.reach.meets(&Reach::One(slot));
        self.store.held.contains(slot)
            && self.holds.current.iter().any(|(&id, hold)| covers(hold) && self.holds_alone(id))
    }

    pub(crate) fn reach_of_hold(&self, id: HoldId) -> Reach {
        self.holds.current.get(&id).map(|hold| hold.reach.clone()).unwrap_or_default()
    }

    /// Ends a hold, unless it has ended already.
    pub fn release_slots(&mut self, id: HoldId) {
        if let Some(hold) = self.holds.current.remove(&id) {
            self.store.held.remove(hold.reach.slots());
            if !self.holds.line.is_empty() || self.waiters.has_deferred_keys() {
                self.holds.line.stir();
            }
            self.heed_holds();
        }
    }

    /// A replay has a gate of its own. The real one is adjusted before the node serves again.
    fn heed_holds(&mut self) {
        if !self.gate.is_replaying() {
            self.adjust_gate(|_| {});
        }
    }
}
