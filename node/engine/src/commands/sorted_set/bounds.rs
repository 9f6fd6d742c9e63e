//! The three ways to name a range, and the ranks that each comes to.

use std::ops::Range;

use levee_common::command::{CommandError, SortedSetError};
use levee_common::number::{parse_double_loosely, parse_integer};

use crate::value::sorted_set::SortedSet;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum By {
    Rank,
    Score,
    Member,
}

/// A place between a set's elements.
#[derive(Clone, Copy)]
enum Cut<'a> {
    Start,
    End,
    /// Just after it if the flag is set, and otherwise just before. A negative rank counts from the end.
    Rank(i64, bool),
    Score(f64, bool),
    Member(&'a [u8], bool),
}

impl<'a> Cut<'a> {
    #[inline]
    fn parse(by: By, text: &'a [u8], is_upper: bool) -> Result<Self, CommandError> {
        let score = |text| parse_double_loosely(text).ok_or(SortedSetError::ScoreBound);
        Ok(match (by, text) {
            (By::Rank, _) => match parse_integer(text) {
                Some(rank) => Self::Rank(rank, is_upper),
                None => return Err(CommandError::NotInteger),
            },
            (By::Score, [b'(', text @ ..]) => Self::Score(score(text)?, !is_upper),
            (By::Score, _) => Self::Score(score(text)?, is_upper),
            (By::Member, [b'(', member @ ..]) => Self::Member(member, !is_upper),
            (By::Member, [b'[', member @ ..]) => Self::Member(member, is_upper),
            (By::Member, b"-" | [b'-', 0, ..]) => Self::Start,
            (By::Member, b"+" | [b'+', 0, ..]) => Self::End,
            (By::Member, _) => return Err(SortedSetError::MemberBound.into()),
        })
    }

    /// How many elements come before it.
    #[inline]
    fn position(self, set: SortedSet<'_>) -> usize {
        match self {
            Self::Start | Self::Score(f64::NEG_INFINITY, false) => 0,
            Self::End | Self::Score(f64::INFINITY, true) => set.len(),
            Self::Rank(rank, is_after) => {
                let len = set.len() as i64;
                if rank < 0 { rank + len } else { rank }.saturating_add(is_after.into()).clamp(0, len)
                    as usize
            }
            Self::Score(score, is_after) => set.count_up_to_score(score, is_after),
            Self::Member(member, is_after) => set.count_up_to_member(member, is_after),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Bounds<'a>(Cut<'a>, Cut<'a>);

impl<'a> Bounds<'a> {
    #[inline]
    pub fn parse(by: By, min: &'a [u8], max: &'a [u8]) -> Result<Self, CommandError> {
        Ok(Self(Cut::parse(by, min, false)?, Cut::parse(by, max, true)?))
    }

    #[inline]
    pub fn ranks(self, set: SortedSet<'_>) -> Range<usize> {
        let start = self.0.position(set);
        start..self.1.position(set).max(start)
    }
}
