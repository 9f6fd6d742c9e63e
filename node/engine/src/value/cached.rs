//! What `CACHE.SET` and `CACHE.ABSENT` leave: a string that goes stale before it expires, and a marker.

use super::Type;
use crate::UnixMillis;
use crate::store::Entry;

/// When a string needs loading again, counted back from its deadline. Another deadline ends it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Freshness {
    pub stale_millis: u32,
    /// How long before it goes stale a refresh may be offered.
    pub lead_millis: u16,
}

impl Freshness {
    pub const SIZE: usize = 6;

    pub fn to_bytes(self) -> [u8; Self::SIZE] {
        let ([a, b, c, d], [e, f]) = (self.stale_millis.to_le_bytes(), self.lead_millis.to_le_bytes());
        [a, b, c, d, e, f]
    }

    #[inline]
    pub fn from_bytes([a, b, c, d, e, f]: [u8; Self::SIZE]) -> Self {
        Self { stale_millis: u32::from_le_bytes([a, b, c, d]), lead_millis: u16::from_le_bytes([e, f]) }
    }
}

impl Entry {
    /// Says that the database has no row for the key. To all but `CACHE.GET`, the key is missing.
    pub fn absent_marker(key: &[u8], deadline: UnixMillis) -> Self {
        Self::packed(key, Type::Absent, &[], Some(deadline))
    }
}
