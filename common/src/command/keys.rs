//! Where a command's keys are, in the terms of Redis's key specifications.

use std::iter::StepBy;
use std::ops::Range;

use super::Spec;
use crate::number::parse_integer;
use crate::slot::Slot;

/// One run of keys among a request's words.
#[derive(Clone, Copy, Debug)]
pub struct KeySpec {
    pub begin: Begin,
    pub find: Find,
    pub flags: KeyFlags,
}

#[derive(Clone, Copy, Debug)]
pub enum Begin {
    Index(u8),
}

#[derive(Clone, Copy, Debug)]
pub enum Find {
    /// `last` counts from the first key or, if negative, from the end of the request.
    Range { last: i8, step: u8 },
    /// A number, then that many keys.
    Counted,
}

bitflags::bitflags! {
    /// What a command does to a key, under the names that `COMMAND` reports.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct KeyFlags: u16 {
        const RO = 1 << 0;
        const RW = 1 << 1;
        const OW = 1 << 2;
        const RM = 1 << 3;
        const ACCESS = 1 << 4;
        const UPDATE = 1 << 5;
        const INSERT = 1 << 6;
        const DELETE = 1 << 7;
        /// Placed on the ring like a key, but not one.
        const NOT_KEY = 1 << 8;
        const INCOMPLETE = 1 << 9;
        const VARIABLE_FLAGS = 1 << 10;
    }
}

/// Which slots a request's keys are in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    Keyless,
    In(Slot),
    AcrossSlots,
}

impl KeySpec {
    const fn new(index: u8, find: Find) -> Self {
        Self { begin: Begin::Index(index), find, flags: KeyFlags::empty() }
    }

    /// One key.
    pub const fn at(index: u8) -> Self {
        Self::range(index, 0, 1)
    }

    /// Every word from `index` on.
    pub const fn all_from(index: u8) -> Self {
        Self::range(index, -1, 1)
    }

    pub const fn range(index: u8, last: i8, step: u8) -> Self {
        Self::new(index, Find::Range { last, step })
    }

    /// The word at `index` says how many keys follow it.
    pub const fn counted(index: u8) -> Self {
        Self::new(index, Find::Counted)
    }

    pub(super) const fn with(self, flags: KeyFlags) -> Self {
        Self { flags, ..self }
    }

    pub(super) const fn is_first_argument_alone(&self) -> bool {
        matches!((self.begin, self.find), (Begin::Index(1), Find::Range { last: 0, .. }))
    }

    /// The indexes of the keys. A malformed request has none, and its command names the fault.
    pub fn positions(&self, request: &[&[u8]]) -> StepBy<Range<usize>> {
        let Begin::Index(start) = self.begin;
        let start = usize::from(start);
        let (range, step) = match self.find {
            Find::Range { last: last @ 0.., step } => (start..start + last as usize + 1, step),
            Find::Range { last, step } => {
                (start..(request.len() + 1).saturating_add_signed(last.into()), step)
            }
            Find::Counted => {
                let count = request.get(start).and_then(|count| usize::try_from(parse_integer(count)?).ok());
                (start + 1..start + 1 + count.unwrap_or(0), 1)
            }
        };
        if range.end <= request.len() { range } else { 0..0 }.step_by(step.into())
    }
}

impl Spec {
    /// The key of a command that has exactly one, as its first argument.
    #[inline]
    pub fn sole_key<'a>(&self, request: &[&'a [u8]]) -> Option<&'a [u8]> {
        request.get(1).copied().filter(|_| self.has_sole_key)
    }

    /// The index in `request` of each key, with what the command does to it.
    pub fn key_positions(&self, request: &[&[u8]]) -> impl Iterator<Item = (usize, KeyFlags)> {
        self.keys.iter().flat_map(move |run| run.positions(request).map(|index| (index, run.flags)))
    }

    pub fn keys_of<'a>(&self, request: &[&'a [u8]]) -> impl Iterator<Item = &'a [u8]> {
        self.key_positions(request).map(|(index, _)| request[index])
    }

    /// Where the request belongs, in database 0.
    #[inline]
    pub fn placement(&self, request: &[&[u8]]) -> Placement {
        match self.sole_key(request) {
            Some(key) => Placement::In(Slot::of_key(key)),
            None => self.placement_of_several(request),
        }
    }

    fn placement_of_several(&self, request: &[&[u8]]) -> Placement {
        let mut slots = self.keys_of(request).map(Slot::of_key);
        match slots.next() {
            None => Placement::Keyless,
            Some(first) if slots.all(|slot| slot == first) => Placement::In(first),
            Some(_) => Placement::AcrossSlots,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::resolve;

    fn words(line: &str) -> Vec<&[u8]> {
        line.split(' ').map(str::as_bytes).collect()
    }

    #[test]
    fn keys_are_found_by_the_table() {
        for (line, keys) in
            [("get a", "a"), ("mset a 1 b 2", "a b"), ("lcs a b len", "a b"), ("rename a b", "a b")]
        {
            let request = words(line);
            assert_eq!(resolve(&request).unwrap().keys_of(&request).collect::<Vec<_>>(), words(keys));
        }
    }

    #[test]
    fn a_count_past_the_end_names_no_key() {
        let positions = |line| KeySpec::counted(1).positions(&words(line)).collect::<Vec<_>>();
        assert_eq!(positions("x 2 a b c"), [2, 3]);
        for malformed in ["x 4 a b c", "x -1 a", "x two a b", "x 9223372036854775807 a", "x"] {
            assert!(positions(malformed).is_empty(), "{malformed}");
        }
    }

    #[test]
    fn placement_goes_by_slot() {
        let placement = |line| resolve(&words(line)).unwrap().placement(&words(line));
        assert_eq!(placement("ping"), Placement::Keyless);
        assert_eq!(placement("mget {a}1 {a}2"), Placement::In(Slot::of_key(b"a")));
        assert_eq!(placement("mget a b"), Placement::AcrossSlots);
    }
}
