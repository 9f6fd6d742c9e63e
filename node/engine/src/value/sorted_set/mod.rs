//! Sorted sets. Every kind of range is first turned into ranks, and then read or removed as those.

mod edit;
mod packed;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use self::edit::SortedSetMut;
use self::packed::Packed;
use super::{Collection, Object, Population, Type, WrongType};
use crate::store::{Entry, Value};
use crate::structures::ranking;
pub use crate::structures::ranking::{Ranking as BigSortedSet, Scored};

const _: () = assert!(size_of::<BigSortedSet>() <= 64);

/// A sorted set in either form, for reading.
#[derive(Clone, Copy)]
pub struct SortedSet<'a>(Form<Packed<'a>, &'a BigSortedSet>);

#[derive(Clone, Copy)]
enum Form<P, B> {
    Packed(P),
    Big(B),
}

/// Evaluates one expression for whichever form it is.
macro_rules! either {
    ($form:expr, $inner:ident => $body:expr) => {
        match $form {
            Form::Packed($inner) => $body,
            Form::Big($inner) => $body,
        }
    };
}

impl Entry {
    #[inline]
    pub fn sorted_set(&self) -> Result<SortedSet<'_>, WrongType> {
        match self.value() {
            Value::Packed(Type::SortedSet, bytes) => Ok(SortedSet(Form::Packed(Packed::new(bytes)))),
            Value::Object(Object::SortedSet(set)) => Ok(SortedSet(Form::Big(set))),
            _ => Err(WrongType),
        }
    }
}

impl<'a> SortedSet<'a> {
    /// What a key holds. A missing key reads as an empty set.
    #[inline]
    pub fn of(entry: Option<&'a Entry>) -> Result<Self, WrongType> {
        entry.map_or(Ok(Self(Form::Packed(Packed::new(packed::EMPTY)))), Entry::sorted_set)
    }

    #[inline]
    pub fn len(self) -> usize {
        either!(self.0, set => set.len())
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn score(self, member: &[u8]) -> Option<f64> {
        match self.0 {
            Form::Packed(set) => set.rank(member).map(|rank| set.score_at(rank)),
            Form::Big(set) => set.score(member),
        }
    }

    /// A member's rank and score.
    #[inline]
    pub fn rank(self, member: &[u8]) -> Option<(usize, f64)> {
        match self.0 {
            Form::Packed(set) => set.rank(member).map(|rank| (rank, set.score_at(rank))),
            Form::Big(set) => set.rank(member),
        }
    }

    /// How many elements have a lower score or, if `inclusive`, this one.
    #[inline]
    pub fn count_up_to_score(self, score: f64, inclusive: bool) -> usize {
        either!(self.0, set => set.count_before(score, |_| inclusive))
    }

    /// How many members sort before this one or, if `inclusive`, equal it. If scores have put the members out of
    /// order the answer means nothing, but is still the same on every copy of the set, whatever its shape.
    pub fn count_up_to_member(self, member: &[u8], inclusive: bool) -> usize {
        let follows = |other: &[u8]| if inclusive { other <= member } else { other < member };
        match self.0 {
            Form::Big(set) if !set.is_empty() && self.at(0).score == self.at(set.len() - 1).score => {
                set.count_before(self.at(0).score, follows)
            }
            _ => bisect(self.len(), |rank| follows(self.at(rank).member)),
        }
    }

    /// The rank must exist.
    #[inline]
    pub fn at(self, rank: usize) -> Scored<'a> {
        self.range(rank..rank + 1).next().expect("the rank exists")
    }

    /// The ranks must exist.
    #[inline]
    pub fn range(self, ranks: Range<usize>) -> Elements<'a> {
        Elements(match self.0 {
            Form::Packed(set) => Form::Packed(set.range(ranks)),
            Form::Big(set) => Form::Big(set.range(ranks)),
        })
    }

    pub fn iter(self) -> Elements<'a> {
        self.range(0..self.len())
    }

    /// How many elements come before one that need not be in the set.
    pub fn count_before(self, element: &Scored<'_>) -> usize {
        bisect(self.len(), |rank| self.at(rank).order(element).is_lt())
    }

    /// Visits about `count` elements, or all of a small set. Cursor 0 is both the start and the end.
    pub fn scan(self, cursor: u64, count: usize, visit: impl FnMut(Scored<'a>)) -> u64 {
        if let Form::Big(set) = self.0 {
            return set.page(cursor, count, visit);
        }
        self.iter().for_each(visit);
        0
    }

    /// Makes the cache misses of a handful of coming lookups overlap.
    #[inline]
    pub fn prefetch<'m>(self, members: impl Iterator<Item = &'m [u8]> + Clone) {
        if let Form::Big(set) = self.0 {
            members.clone().for_each(|member| set.prefetch_slots_of(member));
            members.for_each(|member| set.prefetch_element_of(member));
        }
    }
}

impl<'a> Population for SortedSet<'a> {
    type Element = Scored<'a>;

    fn size(self) -> usize {
        self.len()
    }

    /// Highest first, as Redis lists a whole set.
    fn elements(self) -> impl Iterator<Item = Scored<'a>> {
        self.iter().rev()
    }

    #[inline]
    fn draw(self, random: &mut fastrand::Rng) -> Option<(usize, Scored<'a>)> {
        random.choice(0..self.len()).map(|rank| (rank, self.at(rank)))
    }
}

/// The first rank below `len` that fails the test, or else `len`.
#[inline(always)]
fn bisect(len: usize, is_before: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut size) = (0, len);
    while size > 1 {
        let half = size / 2;
        low = std::hint::select_unpredictable(is_before(low + half), low + half, low);
        size -= half;
    }
    low + usize::from(len > 0 && is_before(low))
}

/// Elements in order of score, then of member.
#[derive(Clone)]
pub struct Elements<'a>(Form<packed::Elements<'a>, ranking::Elements<'a>>);

impl<'a> Iterator for Elements<'a> {
    type Item = Scored<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Scored<'a>> {
        either!(&mut self.0, elements => elements.next())
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        either!(&self.0, elements => elements.size_hint())
    }
}

impl DoubleEndedIterator for Elements<'_> {
    #[inline(always)]
    fn next_back(&mut self) -> Option<Self::Item> {
        either!(&mut self.0, elements => elements.next_back())
    }
}

impl ExactSizeIterator for Elements<'_> {}

impl Collection for BigSortedSet {
    fn encoding(&self) -> &'static str {
        "skiplist"
    }

    fn footprint(&self, samples: usize) -> usize {
        self.estimate_footprint(samples)
    }

    fn prefetch_slots(&self, member: &[u8]) {
        self.prefetch_slots_of(member);
    }

    fn prefetch_member(&self, member: &[u8]) {
        self.prefetch_element_of(member);
    }
}
