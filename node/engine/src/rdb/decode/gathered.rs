//! A collection's elements, held until all have arrived so that it can be built at once and at its final size.

use crate::UnixMillis;
use crate::rdb::Flaw;
use crate::store::Entry;
use crate::value::Limits;
use crate::value::hash::Field;
use crate::value::sorted_set::Scored;

/// Room beyond this is given back after each value.
const KEPT_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Gathered {
    bytes: Vec<u8>,
    /// Where each string starts, and where the last one ends.
    bounds: Vec<usize>,
    /// One for each member of a sorted set.
    pub scores: Vec<f64>,
    /// One for each field of a hash, or none at all.
    pub deadlines: Vec<Option<UnixMillis>>,
}

impl Gathered {
    /// Must precede each value.
    #[inline]
    pub fn reset(&mut self) {
        if self.bytes.capacity().max(self.bounds.capacity()) > KEPT_BYTES {
            *self = Self::default();
        }
        self.bytes.clear();
        self.bounds.clear();
        self.bounds.push(0);
        self.scores.clear();
        self.deadlines.clear();
    }

    /// How many strings it has.
    #[inline]
    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    #[inline(always)]
    pub fn push(&mut self, string: &[u8]) {
        self.bytes.extend_from_slice(string);
        self.bounds.push(self.bytes.len());
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> &[u8] {
        &self.bytes[self.bounds[index]..self.bounds[index + 1]]
    }

    fn element_count(&self, strings_each: usize) -> Result<usize, Flaw> {
        match self.len() {
            0 => Err(Flaw::Empty),
            len if !len.is_multiple_of(strings_each) => Err(Flaw::Packing),
            len => Ok(len / strings_each),
        }
    }

    pub fn to_set(&self, key: &[u8], limits: &Limits) -> Result<Entry, Flaw> {
        Entry::of_members(key, (0..self.element_count(1)?).map(|index| self.get(index)), limits)
            .ok_or(Flaw::Duplicate)
    }

    pub fn to_hash(&self, key: &[u8], limits: &Limits) -> Result<Entry, Flaw> {
        let fields = (0..self.element_count(2)?).map(|index| Field {
            name: self.get(2 * index),
            value: self.get(2 * index + 1),
            deadline: self.deadlines.get(index).copied().flatten(),
        });
        Entry::of_fields(key, fields, limits.hash).ok_or(Flaw::Duplicate)
    }

    pub fn to_sorted_set(&self, key: &[u8], limits: &Limits, must_ascend: bool) -> Result<Entry, Flaw> {
        let indexes = 0..self.element_count(1)?;
        if self.scores.len() != self.len() || self.scores.iter().any(|score| score.is_nan()) {
            return Err(Flaw::Score);
        }
        let element = |index| Scored { member: self.get(index), score: self.scores[index] };
        let ascends = |a: &Scored<'_>, b: &Scored<'_>| a.order(b).is_le();
        let (forwards, backwards) = (indexes.clone().map(element), indexes.rev().map(element));
        let entry = if forwards.clone().is_sorted_by(ascends) {
            Entry::of_scored(key, forwards, limits.sorted_set)
        } else if must_ascend {
            return Err(Flaw::Order);
        } else if backwards.clone().is_sorted_by(ascends) {
            Entry::of_scored(key, backwards, limits.sorted_set)
        } else {
            let mut elements: Vec<_> = forwards.collect();
            elements.sort_unstable_by(Scored::order);
            Entry::of_scored(key, elements.iter().copied(), limits.sorted_set)
        };
        entry.ok_or(Flaw::Duplicate)
    }
}
