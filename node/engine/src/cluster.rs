//! Which requests a cluster member may serve.

use std::sync::Arc;

use levee_common::command::{CommandError, Placement};
use levee_common::slot::Slot;
use levee_common::slot_set::SlotSet;
use levee_common::topology::{MemberId, Shard, Topology};

/// A member's view of its cluster. It serves nothing until Raft has given it a topology.
#[derive(Debug)]
pub(crate) struct Cluster {
    pub view: Option<(MemberId, Arc<Topology>)>,
    served: SlotSet,
    /// Of the served slots.
    pub digest: u64,
    /// Those of which it is an in-sync replica.
    mirrored: SlotSet,
}

/// The slot that a request works in, unless it has no keys.
#[inline]
pub(crate) fn slot_of(placement: Placement, database: usize) -> Result<Option<Slot>, CommandError> {
    match placement {
        Placement::Keyless => Ok(None),
        _ if database != 0 => Ok(Some(Slot::of_database(database as u32))),
        Placement::In(slot) => Ok(Some(slot)),
        Placement::AcrossSlots => Err(CommandError::CrossSlot),
    }
}

impl Cluster {
    pub fn unformed() -> Self {
        Self { view: None, digest: 0, served: SlotSet::default(), mirrored: SlotSet::default() }
    }

    pub fn new(me: MemberId, topology: Arc<Topology>) -> Self {
        let slots_if = |has_part: &dyn Fn(&Shard) -> bool| {
            let own = topology.shard_of(me).filter(|(_, shard)| has_part(shard));
            own.map(|(id, _)| topology.ring.slot_set(id)).unwrap_or_default()
        };
        let (served, mirrored) =
            (slots_if(&|shard| shard.master == me), slots_if(&|shard| shard.in_sync.contains(&me)));
        let digest = Slot::digest(Slot::all().filter(|&slot| served.contains(slot)));
        Self { view: Some((me, topology)), digest, served, mirrored }
    }

    #[inline]
    pub fn serves(&self, slot: Slot) -> bool {
        self.served.contains(slot)
    }

    #[inline]
    pub fn mirrors(&self, slot: Slot) -> bool {
        self.mirrored.contains(slot)
    }

    pub fn serves_any(&self) -> bool {
        !self.served.is_empty()
    }

    pub fn serves_more_than(&self, other: &Self) -> bool {
        !self.served.without(&other.served).is_empty()
    }

    /// A replica may see slots go from the log before it hears of their new owner.
    pub fn stop_mirroring(&mut self, slots: &SlotSet) {
        self.mirrored = self.mirrored.without(slots);
    }

    /// The master that this member is a replica of.
    pub fn followed(&self) -> Option<MemberId> {
        let (me, topology) = self.view.as_ref()?;
        Some(topology.shard_of(*me)?.1.master).filter(|master| master != me)
    }

    /// The answer to a request for a slot that cannot be served here.
    #[cold]
    pub fn redirect(&self, slot: Slot) -> CommandError {
        match &self.view {
            Some((_, topology)) if !self.serves(slot) => {
                let (_, master) = topology.master_of(slot);
                CommandError::Moved(slot, format!("{}:{}", master.host, master.port).into())
            }
            _ => CommandError::ClusterDown,
        }
    }
}
