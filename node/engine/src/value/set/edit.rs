//! Changing a set, and its form as it grows. It never goes back to a smaller form.

use levee_common::number::parse_integer;

use super::integers::{self, Integers};
use super::{BigSet, Form, Member, Set};
use crate::store::{Entry, PackedMut, ValueMut};
use crate::structures::{Blob, Members};
use crate::value::distinct::are_distinct;
use crate::value::rows::{self, RowsMut};
use crate::value::{Limits, Object, Type, WrongType};

pub struct SetMut<'a>(&'a mut Entry);

enum FormMut<'a> {
    Integers(PackedMut<'a>),
    Rows(RowsMut<'a>),
    Big(&'a mut BigSet),
}

impl Entry {
    /// `None` if a member comes twice.
    pub fn of_members<'a>(
        key: &[u8],
        members: impl ExactSizeIterator<Item = &'a [u8]> + Clone,
        limits: &Limits,
    ) -> Option<Self> {
        let (len, packed) = (members.len(), |bytes: Vec<u8>| Self::packed(key, Type::Set, &bytes, None));
        if len <= limits.set_integers
            && let Some(mut numbers) = members.clone().map(parse_integer).collect::<Option<Vec<_>>>()
        {
            numbers.sort_unstable();
            return numbers.is_sorted_by(|a, b| a < b).then(|| packed(integers::encode(&numbers)));
        }
        if limits.set.admits(len, 0) {
            let members: Vec<_> = members.clone().collect();
            if members.iter().all(|member| limits.set.admits(0, member.len())) {
                return are_distinct(&members, |member| member)
                    .then(|| packed(rows::encode(&members, |&member| [member])));
            }
        }
        Some(Self::boxed(key, Object::Set(BigSet::of_distinct(members)?), None))
    }

    /// An empty set that is to get all the members of `sets`.
    pub fn with_room_for(key: &[u8], sets: &[Set<'_>], limits: &Limits) -> Self {
        match sets.iter().max_by_key(|set| set.len()) {
            Some(Set(Form::Big(BigSet(largest)))) if !limits.set.admits(largest.len(), 0) => {
                // However they overlap, it then ends no emptier than removals may leave a table.
                let room = sets.iter().map(|set| set.len()).sum::<usize>().min(2 * largest.len());
                Self::boxed(key, Object::Set(BigSet(Members::with_room(room))), None)
            }
            _ => Self::empty_set(key),
        }
    }

    #[inline]
    pub fn set_mut(&mut self) -> Result<SetMut<'_>, WrongType> {
        if self.value_type() == Type::Set { Ok(SetMut(self)) } else { Err(WrongType) }
    }
}

impl SetMut<'_> {
    #[inline(always)]
    pub fn view(&self) -> Set<'_> {
        self.0.set().expect("the entry holds a set")
    }

    #[inline(always)]
    fn form(&mut self) -> FormMut<'_> {
        match self.0.value_mut() {
            ValueMut::Packed(_, bytes) if rows::are_rows(&bytes) => FormMut::Rows(RowsMut(bytes)),
            ValueMut::Packed(_, bytes) => FormMut::Integers(bytes),
            ValueMut::Object(Object::Set(big)) => FormMut::Big(big),
            ValueMut::Object(_) => unreachable!("the entry holds a set"),
        }
    }

    /// Returns whether the member is new.
    #[inline]
    pub fn insert(&mut self, member: &[u8], limits: &Limits) -> bool {
        match self.form() {
            FormMut::Big(big) => return big.insert(member),
            FormMut::Rows(rows) if rows.view().find(member).is_some() => return false,
            FormMut::Rows(mut rows) if limits.set.admits(rows.view().len() + 1, member.len()) => {
                rows.push(&[member]);
            }
            FormMut::Rows(_) => self.enlarge_with(member),
            FormMut::Integers(mut bytes) => {
                let held = Integers::new(&bytes);
                match parse_integer(member).map(|number| (number, held.search(number))) {
                    Some((_, Ok(_))) => return false,
                    Some((number, Err(index))) if held.len() < limits.set_integers => {
                        integers::insert(&mut bytes, index, number);
                    }
                    Some(_) if held.len() > 0 => self.enlarge_with(member),
                    _ => self.spell_out_with(member, limits),
                }
            }
        }
        true
    }

    /// Turns integers into rows, if the limits allow.
    fn spell_out_with(&mut self, member: &[u8], limits: &Limits) {
        let FormMut::Integers(bytes) = self.form() else { unreachable!("the set holds integers") };
        let spelled: Vec<_> = Integers::new(&bytes).iter().map(Member::spelled).collect();
        let members = spelled.iter().map(|digits| &**digits).chain([member]);
        if !members.clone().all(|member| limits.set.admits(spelled.len() + 1, member.len())) {
            return self.enlarge_with(member);
        }
        let mut rows = RowsMut(bytes);
        rows.0.splice(0..rows.0.len(), &[&rows::trailer(0, 1)]);
        members.for_each(|member| rows.push(&[member]));
    }

    #[inline(never)]
    fn enlarge_with(&mut self, member: &[u8]) {
        let mut big = BigSet::default();
        for member in self.view().iter().chain([Member::stored(member)]) {
            big.insert(&member);
        }
        self.0.set_object(Object::Set(big));
    }

    /// Returns whether the member was there.
    #[inline]
    pub fn remove(&mut self, member: &[u8]) -> bool {
        match self.form() {
            FormMut::Integers(mut bytes) => parse_integer(member)
                .and_then(|number| Integers::new(&bytes).search(number).ok())
                .map(|index| integers::remove(&mut bytes, index)),
            FormMut::Rows(mut rows) => rows.view().find(member).map(|row| rows.remove(row)),
            FormMut::Big(big) => big.0.remove(member).map(drop),
        }
        .is_some()
    }

    /// Takes a random member out.
    #[inline]
    pub fn pop(&mut self, random: &mut fastrand::Rng) -> Option<Blob> {
        Some(match self.form() {
            FormMut::Integers(mut bytes) => {
                let index = random.choice(0..Integers::new(&bytes).len())?;
                let member = Blob::new(&[&Member::spelled(Integers::new(&bytes).get(index))]);
                integers::remove(&mut bytes, index);
                member
            }
            FormMut::Rows(mut rows) => {
                let row = random.choice(0..rows.view().len())?;
                let member = Blob::new(&[rows.view().cell(row, 0)]);
                rows.remove(row);
                member
            }
            FormMut::Big(big) => big.0.remove_at(big.0.random(random)?).0,
        })
    }
}
