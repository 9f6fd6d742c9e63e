//! Which requests a cluster member may serve.

use std::sync::Arc;

use levee_common::command::{CommandError, Placement};
use levee_common::slot::{SLOT_COUNT, Slot};
use levee_common::topology::{MemberId, Topology};

/// A member's view of its cluster. It serves nothing until Raft has given it a topology.
#[derive(Debug)]
pub(crate) struct Cluster {
    pub view: Option<(MemberId, Arc<Topology>)>,
    served: [u64; SLOT_COUNT / 64],
}

impl Cluster {
    pub fn unformed() -> Self {
        Self { view: None, served: [0; SLOT_COUNT / 64] }
    }

    pub fn new(me: MemberId, topology: Arc<Topology>) -> Self {
        let mut served = [0; SLOT_COUNT / 64];
        let mastered = topology.shards.iter().filter(|(_, shard)| shard.master == me);
        for slot in mastered.flat_map(|(id, _)| topology.ring.slots_of(*id)) {
            served[slot.index() / 64] |= 1 << (slot.index() % 64);
        }
        Self { view: Some((me, topology)), served }
    }

    /// The slot that a request works in, if this member serves it.
    #[inline]
    pub fn admit(&self, placement: Placement, database: usize) -> Result<Slot, CommandError> {
        let slot = match placement {
            Placement::Keyless => return Ok(Slot::default()),
            _ if database != 0 => Slot::of_database(database as u32),
            Placement::In(slot) => slot,
            Placement::AcrossSlots => return Err(CommandError::CrossSlot),
        };
        if self.serves(slot) { Ok(slot) } else { Err(self.redirect(slot)) }
    }

    #[inline]
    pub fn serves(&self, slot: Slot) -> bool {
        self.served[slot.index() / 64] >> (slot.index() % 64) & 1 == 1
    }

    #[cold]
    fn redirect(&self, slot: Slot) -> CommandError {
        let Some((_, topology)) = &self.view else { return CommandError::ClusterDown };
        let (_, master) = topology.master_of(slot);
        CommandError::Moved(slot, format!("{}:{}", master.host, master.port).into())
    }
}
