//! What unions and their kin read: a sorted set, or a plain one whose members all score one.

use std::hash::{Hash, Hasher};
use std::ops::Deref;

use crate::store::Entry;
use crate::value::WrongType;
use crate::value::set::{Member, Set};
use crate::value::sorted_set::SortedSet;

#[derive(Clone, Copy)]
pub enum Input<'a> {
    Sorted(SortedSet<'a>),
    Plain(Set<'a>),
}

/// A member of either kind of set.
pub enum Name<'a> {
    Sorted(&'a [u8]),
    Plain(Member<'a>),
}

/// A member that may end up in the result, with its score so far.
pub type Candidate<'a> = (Name<'a>, f64);

impl<'a> Input<'a> {
    pub fn of(entry: Option<&'a Entry>) -> Result<Self, WrongType> {
        match entry.map(Entry::set) {
            Some(Ok(set)) => Ok(Self::Plain(set)),
            _ => SortedSet::of(entry).map(Self::Sorted),
        }
    }

    pub fn len(self) -> usize {
        match self {
            Self::Sorted(set) => set.len(),
            Self::Plain(set) => set.len(),
        }
    }

    #[inline]
    pub fn score(self, member: &[u8]) -> Option<f64> {
        match self {
            Self::Sorted(set) => set.score(member),
            Self::Plain(set) => set.contains(member).then_some(1.0),
        }
    }

    #[inline]
    pub fn prefetch<'m>(self, members: impl Iterator<Item = &'m [u8]> + Clone) {
        match self {
            Self::Sorted(set) => set.prefetch(members),
            Self::Plain(set) => set.prefetch(members),
        }
    }

    pub fn iter(self) -> Box<dyn Iterator<Item = Candidate<'a>> + 'a> {
        match self {
            Self::Sorted(set) => {
                Box::new(set.iter().map(|element| (Name::Sorted(element.member), element.score)))
            }
            Self::Plain(set) => Box::new(set.iter().map(|member| (Name::Plain(member), 1.0))),
        }
    }
}

impl Deref for Name<'_> {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Sorted(member) => member,
            Self::Plain(member) => member,
        }
    }
}

impl PartialEq for Name<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Name<'_> {}

impl Hash for Name<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(self);
    }
}
