//! Hash slots: the 16384 positions on the ring.

use std::sync::LazyLock;
use std::{array, fmt};

use crc16::{State, XMODEM};
use serde::{Deserialize, Serialize};

/// How many slots there are, as cluster clients assume.
pub const SLOT_COUNT: usize = 16384;

/// A position on the ring, always below [`SLOT_COUNT`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "u16", into = "u16")]
pub struct Slot(u16);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("slot {0} is out of range")]
pub struct SlotOutOfRange(u16);

impl Slot {
    pub fn new(index: usize) -> Option<Self> {
        (index < SLOT_COUNT).then_some(Self(index as u16))
    }

    /// The slot of a key in database 0.
    #[inline]
    pub fn of_key(key: &[u8]) -> Self {
        Self(checksum(hash_tag(key).unwrap_or(key)) % SLOT_COUNT as u16)
    }

    /// The one slot that holds the whole of a numbered database.
    pub fn of_database(database: u32) -> Self {
        Self::of_key(itoa::Buffer::new().format(database).as_bytes())
    }

    #[inline]
    pub fn index(self) -> usize {
        // The remainder is free, and spares callers a bounds check on per-slot arrays.
        usize::from(self.0) % SLOT_COUNT
    }

    /// Tells sets of slots apart, in whatever order they are listed.
    pub fn digest(slots: impl IntoIterator<Item = Self>) -> u64 {
        let scramble = |slot: Self| {
            let spread = (u64::from(slot.0) + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
            (spread ^ spread >> 29).wrapping_mul(spread | 1)
        };
        slots.into_iter().map(scramble).fold(0, u64::wrapping_add)
    }

    pub fn all() -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator {
        (0..SLOT_COUNT as u16).map(Self)
    }
}

impl TryFrom<u16> for Slot {
    type Error = SlotOutOfRange;

    fn try_from(index: u16) -> Result<Self, Self::Error> {
        Self::new(index.into()).ok_or(SlotOutOfRange(index))
    }
}

impl From<Slot> for u16 {
    fn from(slot: Slot) -> Self {
        slot.0
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The text between the first `{` and the next `}`, unless that is empty.
#[inline]
pub fn hash_tag(key: &[u8]) -> Option<&[u8]> {
    let rest = &key[memchr::memchr(b'{', key)? + 1..];
    let end = memchr::memchr(b'}', rest)?;
    (end > 0).then(|| &rest[..end])
}

/// `TABLES[n][byte]` is the checksum of that byte with `n` zeros after it.
static TABLES: LazyLock<[[u16; 256]; 8]> = LazyLock::new(|| {
    array::from_fn(|zeros| {
        array::from_fn(|byte| State::<XMODEM>::calculate(&[byte as u8, 0, 0, 0, 0, 0, 0, 0][..=zeros]))
    })
});

/// CRC16, eight bytes at a time: byte by byte it would be a tenth of a pipelined request's cost.
#[inline]
fn checksum(bytes: &[u8]) -> u16 {
    let (tables, (words, tail)) = (&*TABLES, bytes.as_chunks());
    let crc = words.iter().fold(0, |crc, word| {
        let word = (u64::from_be_bytes(*word) ^ u64::from(crc) << 48).to_le_bytes();
        word.iter().zip(tables).fold(0u16, |crc, (&byte, table)| crc ^ table[usize::from(byte)])
    });
    tail.iter().fold(crc, |crc, &byte| crc << 8 ^ tables[0][usize::from((crc >> 8) as u8 ^ byte)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_land_where_cluster_clients_expect() {
        assert_eq!(Slot::of_key(b"123456789").index(), 0x31c3);
        assert_eq!(Slot::of_key(b"foo").index(), 12182);
        assert_eq!(Slot::of_key(b"").index(), 0);
    }

    proptest::proptest! {
        #[test]
        fn the_checksum_is_the_librarys(bytes: Vec<u8>) {
            proptest::prop_assert_eq!(checksum(&bytes), State::<XMODEM>::calculate(&bytes));
        }
    }

    #[test]
    fn only_the_first_non_empty_tag_counts() {
        assert_eq!(hash_tag(b"{user}.a"), Some(&b"user"[..]));
        assert_eq!(hash_tag(b"a{{b}}c"), Some(&b"{b"[..]));
        assert_eq!(hash_tag(b"a{b}{c}"), Some(&b"b"[..]));
        assert_eq!(hash_tag(b"a{}{c}"), None);
        assert_eq!(hash_tag(b"a}b{"), None);
    }
}
