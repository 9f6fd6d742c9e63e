//! Changing a hash, and its form as it grows.
//!
//! Nothing here hides a field: a write must act on the same fields when its log is replayed at another time.

use super::small::{self, SmallMut};
use super::{BigHash, Field, Form, Hash};
use crate::UnixMillis;
use crate::store::{Entry, ValueMut};
use crate::structures::table::{self, Place};
use crate::value::distinct::are_distinct;
use crate::value::rows::RowsMut;
use crate::value::{Object, PackedLimit, Type, WrongType};

pub struct HashMut<'a>(&'a mut Entry);

enum FormMut<'a> {
    Small(SmallMut<'a>),
    Big(&'a mut BigHash),
}

/// A field that was looked up once, and may or may not exist.
pub struct FieldMut<'a> {
    hash: HashMut<'a>,
    name: &'a [u8],
    spot: Spot,
}

#[derive(Clone, Copy)]
enum Spot {
    Row(Option<usize>),
    Slot(Result<Place, table::Hash>),
}

impl Entry {
    /// `None` if a name comes twice.
    pub fn of_fields<'a>(
        key: &[u8],
        fields: impl ExactSizeIterator<Item = Field<'a>> + Clone,
        limit: PackedLimit,
    ) -> Option<Self> {
        if limit.admits(fields.len(), 0) {
            // Packing takes several passes, which are much quicker over a slice.
            let fields: Vec<_> = fields.clone().collect();
            if fields.iter().all(|field| limit.admits(0, field.name.len().max(field.value.len()))) {
                let packed = || Self::packed(key, Type::Hash, &small::encode(&fields), None);
                return are_distinct(&fields, |field| field.name).then(packed);
            }
        }
        Some(Self::boxed(key, Object::Hash(BigHash::of_distinct(fields)?), None))
    }

    #[inline]
    pub fn hash_mut(&mut self) -> Result<HashMut<'_>, WrongType> {
        if self.value_type() == Type::Hash { Ok(HashMut(self)) } else { Err(WrongType) }
    }
}

impl HashMut<'_> {
    #[inline(always)]
    pub fn view(&self) -> Hash<'_> {
        self.0.hash(Hash::BEFORE_EXPIRY).expect("the entry holds a hash")
    }

    #[inline(always)]
    fn form(&mut self) -> FormMut<'_> {
        match self.0.value_mut() {
            ValueMut::Packed(_, bytes) => FormMut::Small(SmallMut(RowsMut(bytes))),
            ValueMut::Object(Object::Hash(big)) => FormMut::Big(big),
            ValueMut::Object(_) => unreachable!("the entry holds a hash"),
        }
    }

    #[inline(always)]
    pub fn field<'f>(&'f mut self, name: &'f [u8]) -> FieldMut<'f> {
        let spot = match self.view().form {
            Form::Small(small) => Spot::Row(small.0.find(name)),
            Form::Big(big) => Spot::Slot(big.fields.search(name)),
        };
        FieldMut { hash: HashMut(self.0), name, spot }
    }

    /// Removes the expired among a few hundred fields, hands over their names, and says how many it looked at.
    pub fn expire_some(&mut self, now: UnixMillis, take: impl FnMut(&[u8])) -> usize {
        match self.form() {
            FormMut::Small(mut small) => small.expire(now, take),
            FormMut::Big(big) => big.expire_some(now, take),
        }
    }
}

impl FieldMut<'_> {
    #[inline]
    pub fn exists(&self) -> bool {
        matches!(self.spot, Spot::Row(Some(_)) | Spot::Slot(Ok(_)))
    }

    #[inline]
    pub fn get(&self) -> Option<Field<'_>> {
        match (self.hash.view().form, self.spot) {
            (Form::Small(small), Spot::Row(Some(row))) => Some(small.field(row, self.name)),
            (Form::Big(big), Spot::Slot(Ok(place))) => Some(big.fields.at(place).field()),
            _ => None,
        }
    }

    /// Whoever gives a deadline must then call [`schedule_fields`](crate::store::OpenKey::schedule_fields).
    #[inline]
    pub fn set(mut self, value: &[u8], deadline: Option<UnixMillis>, limit: PackedLimit) {
        let field = Field { name: self.name, value, deadline };
        match (self.hash.form(), self.spot) {
            (FormMut::Small(mut small), Spot::Row(Some(row))) if limit.admits(0, value.len()) => {
                small.set_value(row, value);
                small.set_deadline(row, deadline);
            }
            (FormMut::Small(mut small), Spot::Row(None))
                if limit.admits(small.view().0.len() + 1, value.len().max(field.name.len())) =>
            {
                small.push(field);
            }
            (FormMut::Big(big), Spot::Slot(Ok(place))) => {
                big.fields.at_mut(place).set_value(value);
                big.set_deadline(place, deadline);
            }
            (FormMut::Big(big), Spot::Slot(Err(hash))) => big.insert(hash, field),
            _ => self.enlarge_with(field),
        }
    }

    #[inline(never)]
    fn enlarge_with(self, field: Field<'_>) {
        let others = self.hash.view().iter().filter(|held| held.name != field.name);
        let big = BigHash::of(0, others.chain([field]));
        self.hash.0.set_object(Object::Hash(big));
    }

    /// Does nothing to a field that does not exist. See also [`set`](Self::set).
    #[inline]
    pub fn set_deadline(mut self, deadline: Option<UnixMillis>) {
        match (self.hash.form(), self.spot) {
            (FormMut::Small(mut small), Spot::Row(Some(row))) => small.set_deadline(row, deadline),
            (FormMut::Big(big), Spot::Slot(Ok(place))) => big.set_deadline(place, deadline),
            _ => {}
        }
    }

    /// Returns whether the field existed.
    #[inline]
    pub fn remove(mut self) -> bool {
        match (self.hash.form(), self.spot) {
            (FormMut::Small(mut small), Spot::Row(Some(row))) => small.0.remove(row),
            (FormMut::Big(big), Spot::Slot(Ok(place))) => drop(big.fields.remove_at(place)),
            _ => return false,
        }
        true
    }
}
