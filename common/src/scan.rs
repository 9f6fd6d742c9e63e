//! The cursor of `SCAN` as a router's clients see it, which stays valid when its slot changes nodes.

use crate::command::{Args, CommandError, FromArg};
use crate::slot::{SLOT_COUNT, Slot};

/// A cursor as any of the scans takes it.
pub struct ScanCursor(pub u64);

impl FromArg<'_> for ScanCursor {
    fn take(args: &mut Args<'_>) -> Result<Self, CommandError> {
        let cursor = str::from_utf8(args.bytes()?.trim_ascii_start()).ok().and_then(|text| text.parse().ok());
        cursor.map(Self).ok_or(CommandError::Cursor)
    }
}

/// Slots are scanned in order. Within one, each master has an order of its own, so an offset counts only in the
/// epoch that made it. Any other master starts the slot again. It takes 53 bits, for clients that use doubles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClusterCursor {
    /// Always the first in a numbered database.
    pub slot: Slot,
    pub offset: u64,
    epoch: u64,
}

impl ClusterCursor {
    pub const OFFSET_BITS: u32 = 27;
    const EPOCHS: u64 = 1 << 12;

    pub fn new(slot: Slot, offset: u64, epoch: u64) -> Self {
        Self { slot, offset, epoch: epoch % Self::EPOCHS }
    }

    pub fn offset_in(self, epoch: u64) -> u64 {
        if self.epoch == epoch % Self::EPOCHS { self.offset } else { 0 }
    }
}

impl From<ScanCursor> for ClusterCursor {
    fn from(ScanCursor(cursor): ScanCursor) -> Self {
        let (offset, rest) = (cursor % (1 << Self::OFFSET_BITS), cursor >> Self::OFFSET_BITS);
        let slot = Slot::new(rest as usize % SLOT_COUNT).unwrap_or_default();
        Self::new(slot, offset, rest / SLOT_COUNT as u64)
    }
}

impl From<ClusterCursor> for u64 {
    fn from(ClusterCursor { slot, offset, epoch }: ClusterCursor) -> Self {
        (epoch * SLOT_COUNT as u64 + slot.index() as u64) << ClusterCursor::OFFSET_BITS | offset
    }
}
