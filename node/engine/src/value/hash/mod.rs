//! Hashes: packed rows while small, and a table beyond. [`Hash`] reads both alike, and hides expired fields.

mod big;
mod edit;
mod field;
mod small;
#[cfg(test)]
mod tests;
mod zones;

use std::ptr;

pub use self::big::BigHash;
pub use self::edit::{FieldMut, HashMut};
pub use self::field::Field;
use self::field::Stored;
use self::small::Small;
use super::rows::Rows;
use super::{Object, Population, Type, WrongType};
use crate::UnixMillis;
use crate::store::{Entry, Value};

/// A hash as it is at one moment.
#[derive(Clone, Copy)]
pub struct Hash<'a> {
    form: Form<'a>,
    now: UnixMillis,
}

#[derive(Clone, Copy)]
enum Form<'a> {
    Small(Small<'a>),
    Big(&'a BigHash),
}

pub(super) fn encoding(packed: &[u8]) -> &'static str {
    if Small(Rows::new(packed)).has_stamps() { "listpackex" } else { "listpack" }
}

impl Entry {
    /// It must get a field before the command ends.
    pub fn empty_hash(key: &[u8]) -> Self {
        Self::packed(key, Type::Hash, &small::EMPTY, None)
    }

    #[inline(always)]
    pub fn hash(&self, now: UnixMillis) -> Result<Hash<'_>, WrongType> {
        let form = match self.value() {
            Value::Packed(Type::Hash, bytes) => Form::Small(Small(Rows::new(bytes))),
            Value::Object(Object::Hash(big)) => Form::Big(big),
            _ => return Err(WrongType),
        };
        Ok(Hash { form, now })
    }

    /// No field of the value expires before this.
    #[inline(always)]
    pub fn earliest_field_deadline(&self) -> UnixMillis {
        self.hash(Hash::BEFORE_EXPIRY).map_or(UnixMillis::NEVER, Hash::earliest_deadline)
    }
}

impl<'a> Hash<'a> {
    /// The moment at which every stored field shows.
    pub const BEFORE_EXPIRY: UnixMillis = UnixMillis(i64::MIN);
    /// What a missing key reads as.
    pub const EMPTY: Self = Self { form: Form::Small(Small(Rows::EMPTY)), now: Self::BEFORE_EXPIRY };

    #[inline(always)]
    fn earliest_deadline(self) -> UnixMillis {
        match self.form {
            Form::Small(small) => small.earliest_deadline(),
            Form::Big(big) => big.earliest_deadline(),
        }
    }

    /// Whether some stored fields may have expired.
    #[inline(always)]
    pub fn may_hide_fields(self) -> bool {
        self.earliest_deadline().has_passed(self.now)
    }

    /// Whether one call of [`HashMut::expire_some`] leaves nothing expired.
    pub fn expires_in_one_step(self) -> bool {
        match self.form {
            Form::Small(_) => true,
            Form::Big(big) => big.expires_in_one_step(),
        }
    }

    #[inline]
    fn stored_len(self) -> usize {
        match self.form {
            Form::Small(small) => small.0.len(),
            Form::Big(big) => big.fields.len(),
        }
    }

    /// Exact, unless expired fields await removal all over a hash of many thousands. Some of those then count.
    #[inline]
    pub fn len(self) -> usize {
        match self.form {
            _ if !self.may_hide_fields() => self.stored_len(),
            Form::Small(_) => self.iter().count(),
            Form::Big(big) => big.fields.len() - big.count_expired(self.now),
        }
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// A field's value.
    #[inline(always)]
    pub fn get(self, name: &[u8]) -> Option<&'a [u8]> {
        self.find(name).map(|(value, _)| value)
    }

    /// A field's value and deadline.
    #[inline(always)]
    pub fn find(self, name: &[u8]) -> Option<(&'a [u8], Option<UnixMillis>)> {
        let field = match self.form {
            Form::Small(small) => small.field(small.0.find(name)?, &[]),
            Form::Big(big) => big.fields.get(name)?.field(),
        };
        (!field.is_expired(self.now)).then_some((field.value, field.deadline))
    }

    /// Makes the cache misses of a handful of coming searches overlap.
    #[inline]
    pub fn prefetch<'n>(self, names: impl Iterator<Item = &'n [u8]> + Clone) {
        if let Form::Big(big) = self.form {
            big.fields.prefetch_all(names);
        }
    }

    /// A small hash lists its fields in the order of arrival.
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Field<'a>> {
        let (small, big) = match self.form {
            Form::Small(small) => (Some(small.iter()), None),
            Form::Big(big) => (None, Some(big.fields.iter().map(Stored::field))),
        };
        let fields = small.into_iter().flatten().chain(big.into_iter().flatten());
        fields.filter(move |field| !field.is_expired(self.now))
    }

    /// Visits about `count` fields, or all of a small hash. Cursor 0 is both the start and the end.
    pub fn scan(self, cursor: u64, count: usize, mut visit: impl FnMut(Field<'a>)) -> u64 {
        if let Form::Big(big) = self.form {
            return big.fields.page(cursor, count, |stored| {
                if !stored.field().is_expired(self.now) {
                    visit(stored.field());
                }
            });
        }
        self.iter().for_each(visit);
        0
    }
}

impl<'a> Population for Hash<'a> {
    type Element = Field<'a>;

    #[inline]
    fn size(self) -> usize {
        self.stored_len()
    }

    fn exact_size(self) -> usize {
        if self.may_hide_fields() { self.iter().count() } else { self.stored_len() }
    }

    fn elements(self) -> impl Iterator<Item = Field<'a>> {
        self.iter()
    }

    #[inline]
    fn draw(self, random: &mut fastrand::Rng) -> Option<(usize, Field<'a>)> {
        let (number, field) = match self.form {
            Form::Small(small) => {
                random.choice(0..small.0.len()).map(|row| (row, small.field(row, small.name(row))))?
            }
            Form::Big(big) => {
                let stored = big.fields.at(big.fields.random(random)?);
                (ptr::from_ref(stored).addr(), stored.field())
            }
        };
        (!field.is_expired(self.now)).then_some((number, field))
    }
}
