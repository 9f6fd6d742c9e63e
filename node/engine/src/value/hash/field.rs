//! A field as readers see it, and as a big hash stores it.

use std::ops::Range;

use crate::UnixMillis;
use crate::structures::Blob;
use crate::structures::table::Item;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field<'a> {
    pub name: &'a [u8],
    pub value: &'a [u8],
    pub deadline: Option<UnixMillis>,
}

impl Field<'_> {
    /// Redis's limit, in the year 4199.
    pub const LAST_DEADLINE: UnixMillis = UnixMillis((1 << 46) - 1);

    #[inline]
    pub fn is_expired(&self, now: UnixMillis) -> bool {
        self.deadline.is_some_and(|deadline| deadline.has_passed(now))
    }
}

/// A deadline in six bytes, or the lack of one in none.
pub(super) struct Stamp([u8; 8], usize);

impl Stamp {
    pub const SIZE: usize = 6;

    #[inline]
    pub fn new(deadline: Option<UnixMillis>) -> Self {
        deadline.map_or(Self([0; 8], 0), |deadline| Self(deadline.0.to_le_bytes(), Self::SIZE))
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.0[..self.1]
    }

    #[inline]
    pub fn read(bytes: &[u8]) -> Option<UnixMillis> {
        let &[a, b, c, d, e, f] = bytes else { return None };
        Some(UnixMillis(i64::from_le_bytes([a, b, c, d, e, f, 0, 0])))
    }
}

/// `name's length: 7 bits, has a deadline: 1 | name's length: u32, if 127 or more | name | value | stamp`
pub(super) struct Stored(pub Blob);

impl Stored {
    const LONG_NAME: u8 = 127;
    const HAS_DEADLINE: u8 = 128;

    #[inline]
    pub fn new(Field { name, value, deadline }: Field<'_>) -> Self {
        let short_len = name.len().min(Self::LONG_NAME.into()) as u8;
        let head = [short_len | if deadline.is_some() { Self::HAS_DEADLINE } else { 0 }];
        if short_len < Self::LONG_NAME && deadline.is_none() {
            return Self(Blob::new(&[&head, name, value]));
        }
        let long_len = (name.len() as u32).to_le_bytes();
        let long_len = if short_len == Self::LONG_NAME { &long_len[..] } else { &[] };
        Self(Blob::new(&[&head, long_len, name, value, Stamp::new(deadline).bytes()]))
    }

    #[inline(always)]
    fn name_range(&self) -> Range<usize> {
        match self.0[0] & Self::LONG_NAME {
            Self::LONG_NAME => {
                5..5 + u32::from_le_bytes(*self.0[1..].first_chunk().expect("a long name has a length"))
                    as usize
            }
            len => 1..1 + usize::from(len),
        }
    }

    #[inline(always)]
    fn stamp_start(&self) -> usize {
        self.0.len() - if self.0[0] & Self::HAS_DEADLINE == 0 { 0 } else { Stamp::SIZE }
    }

    #[inline(always)]
    pub fn field(&self) -> Field<'_> {
        let (name, (rest, stamp)) = (self.name_range(), self.0.split_at(self.stamp_start()));
        Field { value: &rest[name.end..], name: &rest[name], deadline: Stamp::read(stamp) }
    }

    #[inline]
    pub fn set_value(&mut self, value: &[u8]) {
        self.overwrite(self.name_range().end..self.stamp_start(), value);
    }

    #[inline]
    pub fn set_deadline(&mut self, deadline: Option<UnixMillis>) {
        self.overwrite(self.stamp_start()..self.0.len(), Stamp::new(deadline).bytes());
        self.0[0] = self.0[0] & Self::LONG_NAME | if deadline.is_some() { Self::HAS_DEADLINE } else { 0 };
    }

    #[inline(always)]
    fn overwrite(&mut self, range: Range<usize>, bytes: &[u8]) {
        if range.len() != bytes.len() {
            self.0.splice(range, &[bytes]);
        } else if !bytes.is_empty() {
            self.0[range].copy_from_slice(bytes);
        }
    }
}

impl Item for Stored {
    #[inline(always)]
    fn key(&self) -> &[u8] {
        &self.0[self.name_range()]
    }

    #[inline(always)]
    fn prefetch(&self) {
        self.0.prefetch();
    }
}
