//! Sets: ascending integers or packed rows while small, and a table beyond. [`Set`] reads all three alike.

mod big;
mod edit;
mod integers;
#[cfg(test)]
mod tests;

use std::ops::Deref;
use std::ptr;

use levee_common::number::parse_integer;

pub use self::big::BigSet;
pub use self::edit::SetMut;
use self::integers::Integers;
use super::rows::{self, Rows};
use super::{Object, Population, Type, WrongType};
use crate::store::{Entry, Value};

/// A member's bytes, which are spelled out on the spot if the set holds it as a number.
#[derive(Clone, Copy)]
pub struct Member<'a>(Spelling<'a>);

#[derive(Clone, Copy)]
enum Spelling<'a> {
    Stored(&'a [u8]),
    Digits([u8; 20], u8),
}

impl<'a> Member<'a> {
    #[inline]
    fn stored(bytes: &'a [u8]) -> Self {
        Self(Spelling::Stored(bytes))
    }

    #[inline]
    fn spelled(number: i64) -> Self {
        let (mut buffer, mut digits) = (itoa::Buffer::new(), [0; 20]);
        let text = buffer.format(number).as_bytes();
        digits[..text.len()].copy_from_slice(text);
        Self(Spelling::Digits(digits, text.len() as u8))
    }
}

impl Deref for Member<'_> {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Spelling::Stored(bytes) => bytes,
            Spelling::Digits(digits, len) => &digits[..usize::from(*len)],
        }
    }
}

impl AsRef<[u8]> for Member<'_> {
    #[inline(always)]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

#[derive(Clone, Copy)]
pub struct Set<'a>(Form<'a>);

#[derive(Clone, Copy)]
enum Form<'a> {
    Integers(Integers<'a>),
    Rows(Rows<'a>),
    Big(&'a BigSet),
}

pub(super) fn encoding(packed: &[u8]) -> &'static str {
    if rows::are_rows(packed) { "listpack" } else { "intset" }
}

impl Entry {
    /// It must get a member before the command ends.
    pub fn empty_set(key: &[u8]) -> Self {
        Self::packed(key, Type::Set, &integers::EMPTY, None)
    }

    #[inline(always)]
    pub fn set(&self) -> Result<Set<'_>, WrongType> {
        Ok(Set(match self.value() {
            Value::Packed(Type::Set, bytes) if rows::are_rows(bytes) => Form::Rows(Rows::new(bytes)),
            Value::Packed(Type::Set, bytes) => Form::Integers(Integers::new(bytes)),
            Value::Object(Object::Set(big)) => Form::Big(big),
            _ => return Err(WrongType),
        }))
    }
}

impl<'a> Set<'a> {
    /// What a missing key reads as.
    pub const EMPTY: Self = Self(Form::Integers(Integers::EMPTY));

    #[inline]
    pub fn len(self) -> usize {
        match self.0 {
            Form::Integers(integers) => integers.len(),
            Form::Rows(rows) => rows.len(),
            Form::Big(big) => big.0.len(),
        }
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn contains(self, member: &[u8]) -> bool {
        match self.0 {
            Form::Integers(integers) => parse_integer(member).is_some_and(|n| integers.search(n).is_ok()),
            Form::Rows(rows) => rows.find(member).is_some(),
            Form::Big(big) => big.0.get(member).is_some(),
        }
    }

    /// Makes the cache misses of a handful of coming searches overlap.
    #[inline]
    pub fn prefetch<'m>(self, members: impl Iterator<Item = &'m [u8]> + Clone) {
        if let Form::Big(big) = self.0 {
            big.0.prefetch_all(members);
        }
    }

    /// Small sets list integers in ascending order, and anything else in the order of arrival.
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Member<'a>> {
        let (mut integers, mut rows, mut big) = (None, None, None);
        match self.0 {
            Form::Integers(form) => integers = Some(form.iter().map(Member::spelled)),
            Form::Rows(form) => rows = Some(form.column(0).map(Member::stored)),
            Form::Big(form) => big = Some(form.0.iter().map(|member| Member::stored(&member.0))),
        }
        integers.into_iter().flatten().chain(rows.into_iter().flatten()).chain(big.into_iter().flatten())
    }

    /// Visits about `count` members, or all of a small set. Cursor 0 is both the start and the end.
    pub fn scan(self, cursor: u64, count: usize, mut visit: impl FnMut(Member<'a>)) -> u64 {
        if let Form::Big(big) = self.0 {
            return big.0.page(cursor, count, |member| visit(Member::stored(&member.0)));
        }
        self.iter().for_each(visit);
        0
    }
}

impl<'a> Population for Set<'a> {
    type Element = Member<'a>;

    #[inline]
    fn size(self) -> usize {
        self.len()
    }

    fn elements(self) -> impl Iterator<Item = Member<'a>> {
        self.iter()
    }

    #[inline]
    fn draw(self, random: &mut fastrand::Rng) -> Option<(usize, Member<'a>)> {
        match self.0 {
            Form::Integers(integers) => {
                random.choice(0..integers.len()).map(|at| (at, Member::spelled(integers.get(at))))
            }
            Form::Rows(rows) => random.choice(0..rows.len()).map(|at| (at, Member::stored(rows.cell(at, 0)))),
            Form::Big(big) => {
                let member = big.0.at(big.0.random(random)?);
                Some((ptr::from_ref(member).addr(), Member::stored(&member.0)))
            }
        }
    }
}
