//! Where a command's keys are, in the terms of Redis's key specifications.

use std::iter::StepBy;
use std::ops::Range;

use super::{BitmapCommand, Command, Keyword, Spec, StringCommand};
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
    /// After the first `keyword`, in any case, at or after the word `start_from`.
    Keyword {
        keyword: &'static str,
        start_from: u8,
    },
    /// Among `SORT`'s options, which a specification has no words for.
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub enum Find {
    /// `last` counts from the first key or, if negative, from the end of the request.
    Range { last: i8, step: u8 },
    /// The first of `limit` equal parts of the remaining words: to Redis, a range to -1 with this limit.
    Share { limit: u8 },
    /// A number, then that many keys, each the first of `step` words.
    Counted { step: u8 },
    /// Made from patterns as the command runs, so the request names none.
    Patterns,
    /// The word after `SORT`'s last `STORE`.
    SortTarget,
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

impl Placement {
    #[inline]
    pub fn slot(self) -> Option<Slot> {
        if let Self::In(slot) = self { Some(slot) } else { None }
    }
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
        Self::new(index, Find::Counted { step: 1 })
    }

    /// The word at `index` says how many keys follow it, each with a value.
    pub const fn counted_pairs(index: u8) -> Self {
        Self::new(index, Find::Counted { step: 2 })
    }

    /// One key, after an option's name. A request without the option has none.
    pub const fn after(keyword: &'static str, start_from: u8) -> Self {
        Self { begin: Begin::Keyword { keyword, start_from }, ..Self::at(0) }
    }

    /// The first half of the words after `keyword`.
    pub const fn half_after(keyword: &'static str, start_from: u8) -> Self {
        Self { find: Find::Share { limit: 2 }, ..Self::after(keyword, start_from) }
    }

    pub const fn patterns() -> Self {
        Self { begin: Begin::Unknown, ..Self::new(0, Find::Patterns) }
    }

    pub const fn sort_target() -> Self {
        Self { find: Find::SortTarget, ..Self::patterns() }
    }

    pub(super) const fn with(self, flags: KeyFlags) -> Self {
        Self { flags, ..self }
    }

    pub(super) const fn is_first_argument_alone(&self) -> bool {
        matches!((self.begin, self.find), (Begin::Index(1), Find::Range { last: 0, .. }))
    }

    /// The indexes of the keys. A malformed request has none, and its command names the fault.
    pub fn positions(&self, request: &[&[u8]]) -> StepBy<Range<usize>> {
        let start = match self.begin {
            Begin::Index(index) => index.into(),
            Begin::Unknown => 2,
            Begin::Keyword { keyword, start_from } => {
                let Some(start) = after_each(keyword, start_from, request).next() else {
                    return (0..0).step_by(1);
                };
                start
            }
        };
        let (range, step) = match self.find {
            Find::Range { last: last @ 0.., step } => (start..start + last as usize + 1, step),
            Find::Range { last, step } => {
                (start..(request.len() + 1).saturating_add_signed(last.into()), step)
            }
            Find::Share { limit } => (start..start + (request.len() - start) / usize::from(limit), 1),
            Find::Counted { step } => {
                let count = request.get(start).and_then(|count| usize::try_from(parse_integer(count)?).ok());
                (start + 1..(start + 1).saturating_add(count.unwrap_or(0).saturating_mul(step.into())), step)
            }
            Find::Patterns => (0..0, 1),
            Find::SortTarget => (sort_target(start, request), 1),
        };
        if range.end <= request.len() { range } else { 0..0 }.step_by(step.into())
    }

    /// The keys of an option that is given again. `COMMAND GETKEYS` omits them, but the last one is the one used.
    fn repeats(&self, request: &[&[u8]]) -> impl Iterator<Item = usize> {
        let option = match (self.begin, self.find) {
            (Begin::Keyword { keyword, start_from }, Find::Range { last: 0, .. }) => {
                Some((keyword, start_from))
            }
            _ => None,
        };
        option.into_iter().flat_map(|(keyword, start_from)| after_each(keyword, start_from, request).skip(1))
    }
}

/// Steps over the values of options, any of which may be the word "store".
fn sort_target(mut next: usize, request: &[&[u8]]) -> Range<usize> {
    let mut target = 0..0;
    while next + 1 < request.len() {
        next += match &*Keyword::new(request[next]) {
            b"STORE" => {
                target = next + 1..next + 2;
                2
            }
            b"BY" | b"GET" => 2,
            b"LIMIT" => 3,
            _ => 1,
        };
    }
    target
}

/// The index of the word that follows each use of `keyword`.
fn after_each(keyword: &str, start_from: u8, request: &[&[u8]]) -> impl Iterator<Item = usize> {
    // XREADGROUP takes its options in any order, so `start_from` alone does not pass a group named "streams".
    let has_group = keyword == "STREAMS" && start_from > 1;
    let mut next = if has_group { 1 } else { usize::from(start_from) };
    std::iter::from_fn(move || {
        while next + 1 < request.len() {
            let word = request[next];
            if next >= start_from.into() && word.eq_ignore_ascii_case(keyword.as_bytes()) {
                next += 2;
                return Some(next - 1);
            }
            // The value of another option may spell the keyword.
            next += match &*Keyword::new(word) {
                b"GROUP" if has_group => 3,
                b"STORE" | b"STOREDIST" if keyword.starts_with("STORE") => 2,
                _ => 1,
            };
        }
        None
    })
}

impl Spec {
    /// The key of a command that has exactly one, as its first argument.
    #[inline]
    pub fn sole_key<'a>(&self, request: &[&'a [u8]]) -> Option<&'a [u8]> {
        request.get(1).copied().filter(|_| self.has_sole_key)
    }

    pub fn has_sole_key(&self) -> bool {
        self.has_sole_key
    }

    /// Every key that a request may use, with just what this request does to it.
    pub fn key_uses(&self, request: &[&[u8]]) -> impl Iterator<Item = (usize, KeyFlags)> {
        self.keys.iter().flat_map(move |run| {
            let flags = self.narrowed(run.flags, request);
            run.positions(request).chain(run.repeats(request)).map(move |index| (index, flags))
        })
    }

    /// What one request does to a key, where the table gives the most that its command can do.
    pub(super) fn narrowed(&self, flags: KeyFlags, request: &[&[u8]]) -> KeyFlags {
        let has_option =
            |option: &[u8], from| request.iter().skip(from).any(|word| word.eq_ignore_ascii_case(option));
        match self.command {
            Command::String(StringCommand::Set) if !has_option(b"GET", 3) => KeyFlags::OW | KeyFlags::UPDATE,
            Command::String(StringCommand::DelEx) if request.len() == 2 => KeyFlags::RM | KeyFlags::DELETE,
            Command::Bitmap(BitmapCommand::BitField)
                if !has_option(b"SET", 2) && !has_option(b"INCRBY", 2) =>
            {
                KeyFlags::RO | KeyFlags::ACCESS
            }
            _ => flags - KeyFlags::VARIABLE_FLAGS,
        }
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
        let repeats = self.keys.iter().flat_map(|run| run.repeats(request)).map(|index| request[index]);
        let mut slots = self.keys_of(request).chain(repeats).map(Slot::of_key);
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
    fn sort_names_its_last_target_and_no_pattern() {
        for (line, keys) in [
            ("sort a by store get store alpha", "a"),
            ("sort store limit 0 1 store b desc Store c", "store c"),
            ("sort a store by store get alpha", "a get"),
            ("sort a store store alpha", "a store"),
            ("sort a store", "a"),
            ("sort_ro a store b", "a"),
        ] {
            let request = words(line);
            assert_eq!(
                resolve(&request).unwrap().keys_of(&request).collect::<Vec<_>>(),
                words(keys),
                "{line}"
            );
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
    fn streams_are_the_first_half_after_the_keyword() {
        let positions = |line| KeySpec::half_after("STREAMS", 4).positions(&words(line)).collect::<Vec<_>>();
        assert_eq!(positions("x group g c streams a b > >"), [5, 6]);
        assert_eq!(positions("x group streams streams STREAMS streams >"), [5]);
        assert_eq!(positions("x count 1 group streams streams streams a >"), [7]);
        assert_eq!(positions("x group g c streams a b >"), [5]);
        assert!(positions("x noack streams a b > >").is_empty());
        for malformed in ["x group g c streams", "x group g c streams a", "x group g streams a >", "x"] {
            assert!(positions(malformed).is_empty(), "{malformed}");
        }
    }

    #[test]
    fn an_option_names_one_key_each_time() {
        let store = KeySpec::after("STORE", 2);
        let positions = |line| store.positions(&words(line)).collect::<Vec<_>>();
        assert_eq!(positions("x store asc Store a store b"), [4]);
        assert!(positions("x store a store").is_empty());
        assert_eq!(store.repeats(&words("x k store store asc store b")).collect::<Vec<_>>(), [6]);
    }

    #[test]
    fn placement_goes_by_slot() {
        let placement = |line| resolve(&words(line)).unwrap().placement(&words(line));
        assert_eq!(placement("ping"), Placement::Keyless);
        assert_eq!(placement("mget {a}1 {a}2"), Placement::In(Slot::of_key(b"a")));
        assert_eq!(placement("mget a b"), Placement::AcrossSlots);
    }
}
