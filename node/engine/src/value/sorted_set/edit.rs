//! Making and changing sorted sets, which move out of their entries when they outgrow them.

use std::ops::Range;

use super::packed::{self, Packed};
use super::{BigSortedSet, Form, Scored, SortedSet};
use crate::store::{Entry, PackedMut, ValueMut};
use crate::value::distinct::are_distinct;
use crate::value::{Object, PackedLimit, Type, WrongType};

/// A sorted set in either form, for writing.
pub struct SortedSetMut<'a>(&'a mut Entry);

fn fits(limit: PackedLimit, len: usize, member: &[u8]) -> bool {
    len <= limit.entries.min(packed::MAX_LEN) && member.len() <= limit.value.min(packed::MAX_MEMBER_LEN)
}

impl Entry {
    /// A set that must gain an element before its command ends.
    pub fn empty_sorted_set(key: &[u8]) -> Self {
        Self::packed(key, Type::SortedSet, packed::EMPTY, None)
    }

    /// The elements must be in [`order`](Scored::order), with no member twice.
    pub fn of_sorted_set<'a>(
        key: &[u8],
        elements: impl ExactSizeIterator<Item = Scored<'a>> + Clone,
        limit: PackedLimit,
    ) -> Self {
        if elements.clone().all(|element| fits(limit, elements.len(), element.member)) {
            Self::packed(key, Type::SortedSet, &packed::encode(elements), None)
        } else {
            Self::boxed(key, Object::SortedSet(BigSortedSet::from_sorted(elements)), None)
        }
    }

    /// The elements must be in [`order`](Scored::order). `None` if a member comes twice.
    pub fn of_scored<'a>(
        key: &[u8],
        elements: impl ExactSizeIterator<Item = Scored<'a>> + Clone,
        limit: PackedLimit,
    ) -> Option<Self> {
        if fits(limit, elements.len(), b"") {
            let elements: Vec<_> = elements.clone().collect();
            if elements.iter().all(|element| fits(limit, 0, element.member)) {
                let packed =
                    || Self::packed(key, Type::SortedSet, &packed::encode(elements.iter().copied()), None);
                return are_distinct(&elements, |element| element.member).then(packed);
            }
        }
        Some(Self::boxed(key, Object::SortedSet(BigSortedSet::of_distinct(elements)?), None))
    }

    #[inline]
    pub fn sorted_set_mut(&mut self) -> Result<SortedSetMut<'_>, WrongType> {
        self.sorted_set()?;
        Ok(SortedSetMut(self))
    }
}

impl SortedSetMut<'_> {
    #[inline]
    pub fn read(&self) -> SortedSet<'_> {
        self.0.sorted_set().expect("the type was checked")
    }

    #[inline(always)]
    fn form(&mut self) -> Form<PackedMut<'_>, &mut BigSortedSet> {
        match self.0.value_mut() {
            ValueMut::Packed(_, bytes) => Form::Packed(bytes),
            ValueMut::Object(Object::SortedSet(set)) => Form::Big(set),
            ValueMut::Object(_) => unreachable!("the type was checked"),
        }
    }

    /// Shows `decide` a member's score, if it has one, and gives it the score that `decide` returns, if any.
    #[inline]
    pub fn update(
        &mut self,
        member: &[u8],
        limit: PackedLimit,
        decide: impl FnOnce(Option<f64>) -> Option<f64>,
    ) {
        let mut bytes = match self.form() {
            Form::Packed(bytes) => bytes,
            Form::Big(set) => return set.update(member, decide),
        };
        let set = Packed::new(&bytes);
        let rank = set.rank(member);
        let Some(score) = decide(rank.map(|rank| set.score_at(rank))) else { return };
        match rank {
            Some(rank) => packed::rescore(&mut bytes, rank, Scored { member, score }),
            None if fits(limit, set.len() + 1, member) => {
                packed::insert(&mut bytes, Scored { member, score })
            }
            None => self.outgrow(Scored { member, score }),
        }
    }

    #[cold]
    fn outgrow(&mut self, added: Scored<'_>) {
        let mut set = BigSortedSet::from_sorted(self.read().iter());
        set.update(added.member, |_| Some(added.score));
        self.0.set_object(Object::SortedSet(set));
    }

    #[inline]
    pub fn remove(&mut self, member: &[u8]) -> bool {
        match self.form() {
            Form::Packed(mut bytes) => Packed::new(&bytes)
                .rank(member)
                .map(|rank| packed::remove(&mut bytes, rank..rank + 1))
                .is_some(),
            Form::Big(set) => set.remove(member),
        }
    }

    /// The ranks must exist.
    #[inline]
    pub fn remove_range(&mut self, ranks: Range<usize>) {
        match self.form() {
            Form::Packed(mut bytes) => packed::remove(&mut bytes, ranks),
            // Dropped whole, a big set is freed in the background.
            Form::Big(set) if ranks.len() == set.len() => self.0.set_packed(Type::SortedSet, packed::EMPTY),
            Form::Big(set) => set.remove_range(ranks),
        }
    }
}
