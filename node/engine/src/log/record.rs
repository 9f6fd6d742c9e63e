//! How a record of the log is framed.
//!
//! ```text
//! payload length: u64 | payload's CRC-32C: u32 | header's CRC-32C: u32 | payload: RESP requests
//! ```
//!
//! A payload of `#` and a u64 holds no requests, and marks the start of that epoch. Other first bytes are a [`Kind`].
//!
//! Numbers are little-endian. The header's checksum also covers the record's offset, so a record is valid
//! in its own place alone, and never as part of a value that happens to hold a log.

use levee_common::slot::Slot;
use levee_common::slot_set::SlotSet;

use super::{Epoch, LogOffset};

pub const HEADER_LEN: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub payload_len: u64,
    payload_checksum: u32,
}

/// The records that moving slots leaves in a log, besides requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    /// Keys that have arrived, as a small RDB snapshot.
    Keys = b'K',
    /// The same, of streams whose groups are to be added to those of their namesakes.
    Groups = b'G',
    /// The first and last slots of runs, as u16s. All their keys go.
    Dropped = b'D',
}

impl Kind {
    /// With the rest of the payload.
    pub fn of(payload: &[u8]) -> Option<(Self, &[u8])> {
        let (first, rest) = payload.split_first()?;
        [Self::Keys, Self::Groups, Self::Dropped]
            .into_iter()
            .find(|kind| *kind as u8 == *first)
            .zip(Some(rest))
    }
}

#[inline]
pub fn checksum(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes)
}

impl Header {
    /// `None` unless these bytes are the header of a record at `offset`.
    pub fn parse(bytes: &[u8; HEADER_LEN], offset: LogOffset) -> Option<Self> {
        let fields = u128::from_le_bytes(*bytes);
        let header = Self { payload_len: fields as u64, payload_checksum: (fields >> 64) as u32 };
        (header.payload_len > 0 && header.encode(offset) == *bytes).then_some(header)
    }

    /// For a header that has been parsed before.
    pub fn payload_len_of(bytes: &[u8; HEADER_LEN]) -> usize {
        u128::from_le_bytes(*bytes) as u64 as usize
    }

    pub fn vouches_for(self, payload: &[u8]) -> bool {
        checksum(payload) == self.payload_checksum
    }

    fn encode(self, offset: LogOffset) -> [u8; HEADER_LEN] {
        let fields = u128::from(self.payload_len) | u128::from(self.payload_checksum) << 64;
        let mut covered = [0; 24];
        covered[..16].copy_from_slice(&fields.to_le_bytes());
        covered[16..].copy_from_slice(&offset.0.to_le_bytes());
        (fields | u128::from(checksum(&covered)) << 96).to_le_bytes()
    }
}

/// Fills in the header, for which `record` has left room.
pub fn seal(record: &mut [u8], offset: LogOffset) {
    let (header, payload) = record.split_first_chunk_mut().expect("a record starts with its header");
    *header =
        Header { payload_len: payload.len() as u64, payload_checksum: checksum(payload) }.encode(offset);
}

pub(super) fn epoch_mark(epoch: Epoch) -> Vec<u8> {
    [&b"#"[..], &epoch.0.to_le_bytes()].concat()
}

pub(crate) fn dropping(slots: &SlotSet) -> Vec<u8> {
    let ends = slots.runs().into_iter().flat_map(<[Slot; 2]>::from);
    [Kind::Dropped as u8].into_iter().chain(ends.flat_map(|slot| u16::from(slot).to_le_bytes())).collect()
}

pub(crate) fn dropped_slots(runs: &[u8]) -> Option<SlotSet> {
    let slot = |bytes| Slot::try_from(u16::from_le_bytes(bytes)).ok();
    let (runs, []) = runs.as_chunks() else { return None };
    let runs = runs.iter().map(|&[a, b, c, d]| slot([a, b]).zip(slot([c, d])));
    runs.collect::<Option<Vec<_>>>().map(SlotSet::from)
}

pub fn marked_epoch(payload: &[u8]) -> Option<Epoch> {
    Some(Epoch(u64::from_le_bytes(payload.strip_prefix(b"#")?.try_into().ok()?)))
}
