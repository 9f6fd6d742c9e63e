//! Writing a value, whole or in pieces: its length, and then its elements from any cursor on.

use super::{PIECE_BYTES, Put, stream};
use crate::UnixMillis;
use crate::rdb::Version;
use crate::rdb::format::code;
use crate::rdb::own::OwnType;
use crate::store::Entry;
use crate::value::hash::Hash;
use crate::value::list::End;
use crate::value::{Type, WrongType};

/// The most elements that are written before the piece's size is looked at again.
const MAX_BATCH: usize = 128;
/// What an element counts for in a piece, beyond its bytes: reaching it may be a cache miss.
const ELEMENT_COST: usize = 16;

/// How a value is written.
#[derive(Clone, Copy)]
pub enum Form {
    String,
    List,
    Set,
    SortedSet,
    Hash,
    /// Deadlines are counted from this, which is no later than any.
    ExpiringHash(UnixMillis),
    Stream,
    Own(OwnType),
}

pub enum Progress {
    Elements { cursor: u64, batch: usize },
    Stream(stream::Place),
    Own(OwnType, u64),
}

impl Form {
    pub fn of(entry: &Entry) -> Self {
        let has_deadline = |hash: Hash<'_>| hash.iter().any(|field| field.deadline.is_some());
        match Self::presumed(entry) {
            Self::ExpiringHash(_) if !entry.hash(Hash::BEFORE_EXPIRY).is_ok_and(has_deadline) => Self::Hash,
            form => form,
        }
    }

    /// Reads no fields, so it takes a hash that has lost its deadlines for one that has some.
    pub fn presumed(entry: &Entry) -> Self {
        match entry.value_type() {
            Type::String if entry.freshness().is_some() => Self::Own(OwnType::Cached),
            Type::String => Self::String,
            Type::List => Self::List,
            Type::Set => Self::Set,
            Type::SortedSet => Self::SortedSet,
            Type::Hash => match entry.earliest_field_deadline() {
                UnixMillis::NEVER => Self::Hash,
                earliest => Self::ExpiringHash(earliest),
            },
            Type::Stream => Self::Stream,
            Type::Absent => Self::Own(OwnType::Absent),
            Type::Bloom | Type::Cuckoo => Self::Own(OwnType::Filter),
            Type::Lock => Self::Own(OwnType::Lock),
        }
    }

    pub fn code(self) -> u8 {
        match self {
            Self::String => code::STRING,
            Self::List => code::LIST,
            Self::Set => code::SET,
            Self::SortedSet => code::SORTED_SET,
            Self::Hash => code::HASH,
            Self::ExpiringHash(_) => code::EXPIRING_HASH,
            Self::Stream => code::STREAM_WITH_ACTIVE_TIMES,
            Self::Own(_) => code::MODULE,
        }
    }

    pub fn version(self) -> Version {
        if let Self::ExpiringHash(_) = self {
            Version::FIRST_WITH_FIELD_DEADLINES
        } else {
            Version::default()
        }
    }

    /// Writes what comes before the elements.
    pub fn open(self, out: &mut Vec<u8>, entry: &Entry) -> Progress {
        if let Self::ExpiringHash(earliest) = self {
            out.put_time(earliest);
        }
        let len = typed(match self {
            Self::String => entry.string().map(<[u8]>::len),
            Self::List => entry.list().map(|list| list.len()),
            Self::Set => entry.set().map(|set| set.len()),
            Self::SortedSet => entry.sorted_set().map(|set| set.len()),
            Self::Hash | Self::ExpiringHash(_) => entry.hash(Hash::BEFORE_EXPIRY).map(Hash::len),
            Self::Stream => return Progress::Stream(stream::open(out, typed(entry.stream()))),
            Self::Own(own) => {
                own.open(out);
                return Progress::Own(own, 0);
            }
        });
        out.put_count(len);
        Progress::Elements { cursor: 0, batch: 1 }
    }

    pub fn write_whole(self, out: &mut Vec<u8>, entry: &Entry) {
        match self.open(out, entry) {
            Progress::Elements { .. } => _ = self.write_elements(out, entry, 0, usize::MAX),
            mut progress => while !self.write_piece(out, entry, &mut progress) {},
        }
    }

    /// Returns whether the value is finished.
    pub fn write_piece(self, out: &mut Vec<u8>, entry: &Entry, progress: &mut Progress) -> bool {
        let mut cost = 0;
        while cost < PIECE_BYTES {
            let start = out.len();
            match progress {
                Progress::Stream(place) => {
                    let Some(next) = stream::write_some(out, typed(entry.stream()), place) else {
                        return true;
                    };
                    *place = next;
                    cost += ELEMENT_COST;
                }
                Progress::Own(own, cursor) => {
                    let Some(next) = own.write_some(out, entry, *cursor) else { return true };
                    *cursor = next;
                }
                Progress::Elements { cursor, batch } => {
                    let count = if let Self::String = self { PIECE_BYTES } else { *batch };
                    let Some(next) = self.write_elements(out, entry, *cursor, count) else { return true };
                    cost += ELEMENT_COST * count;
                    // Elements tend to be alike, so a batch grows only while they prove small.
                    let fitting = count * PIECE_BYTES / (out.len() - start).max(1);
                    (*cursor, *batch) = (next, fitting.clamp(1, MAX_BATCH.min(4 * count)));
                }
            }
            cost += out.len() - start;
        }
        false
    }

    /// Writes about `count` elements, or bytes of a string. Returns the next cursor, unless they were the last.
    fn write_elements(self, out: &mut Vec<u8>, entry: &Entry, cursor: u64, count: usize) -> Option<u64> {
        let start = cursor as usize;
        let end_within = |len: usize| start.saturating_add(count).min(len);
        let next_within = |len: usize| if end_within(len) < len { end_within(len) as u64 } else { 0 };
        let next = match self {
            Self::String => {
                let string = typed(entry.string());
                out.extend_from_slice(&string[start..end_within(string.len())]);
                next_within(string.len())
            }
            Self::List => {
                let list = typed(entry.list());
                list.walk(End::Front, start).take(count).for_each(|element| out.put_string(element));
                next_within(list.len())
            }
            // Highest first, which is the order that Redis loads fastest.
            Self::SortedSet => {
                let set = typed(entry.sorted_set());
                for element in set.range(set.len() - end_within(set.len())..set.len() - start).rev() {
                    out.put_string(element.member);
                    out.extend_from_slice(&element.score.to_le_bytes());
                }
                next_within(set.len())
            }
            Self::Set => typed(entry.set()).scan(cursor, count, |member| out.put_string(&member)),
            Self::Hash | Self::ExpiringHash(_) => {
                typed(entry.hash(Hash::BEFORE_EXPIRY)).scan(cursor, count, |field| {
                    if let Self::ExpiringHash(earliest) = self {
                        out.put_number(
                            field.deadline.map_or(0, |deadline| deadline.0 - earliest.0 + 1) as u64
                        );
                    }
                    out.put_string(field.name);
                    out.put_string(field.value);
                })
            }
            Self::Stream | Self::Own(_) => unreachable!("these have their own kinds of progress"),
        };
        (next != 0).then_some(next)
    }
}

#[inline(always)]
fn typed<T>(view: Result<T, WrongType>) -> T {
    view.expect("the form is the entry's")
}
