use std::ops::Deref;

/// An entry's place in its stream: a time, and a number among the entries of that millisecond.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamId {
    pub millis: u64,
    pub sequence: u64,
}

/// An id as clients see it, such as `1700000000000-0`.
pub struct IdText {
    bytes: [u8; 41],
    len: usize,
}

impl StreamId {
    /// No entry has this id.
    pub const ZERO: Self = Self { millis: 0, sequence: 0 };
    pub const MAX: Self = Self { millis: u64::MAX, sequence: u64::MAX };

    #[inline]
    fn number(self) -> u128 {
        u128::from(self.millis) << 64 | u128::from(self.sequence)
    }

    #[inline]
    pub fn numbered(number: u128) -> Self {
        Self { millis: (number >> 64) as u64, sequence: number as u64 }
    }

    #[inline]
    pub fn next(self) -> Option<Self> {
        self.number().checked_add(1).map(Self::numbered)
    }

    #[inline]
    pub fn previous(self) -> Option<Self> {
        self.number().checked_sub(1).map(Self::numbered)
    }

    #[inline]
    pub fn text(self) -> IdText {
        let (mut bytes, mut digits) = ([b'-'; 41], itoa::Buffer::new());
        let millis = digits.format(self.millis).as_bytes();
        bytes[..millis.len()].copy_from_slice(millis);
        let start = millis.len() + 1;
        let sequence = digits.format(self.sequence).as_bytes();
        bytes[start..][..sequence.len()].copy_from_slice(sequence);
        IdText { bytes, len: start + sequence.len() }
    }
}

impl Deref for IdText {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}
