//! Reading a value in any of its type's encodings.

use std::io::BufRead;

use levee_common::number::parse_double;

use super::gathered::Gathered;
use super::packing::Packing::{self, Intset, Listpack, Ziplist, Zipmap};
use super::{Source, stream};
use crate::UnixMillis;
use crate::rdb::format::ModuleId;
use crate::rdb::format::code::*;
use crate::rdb::listpack::Element;
use crate::rdb::{DecodeError, Flaw, Missing, Version, own};
use crate::store::Entry;
use crate::value::Limits;
use crate::value::hash::Field;
use crate::value::list::{ChunkLimit, ListBuilder};

/// The kinds of a list's nodes.
const ONE_ELEMENT: u64 = 1;
const PACKED_ELEMENTS: u64 = 2;

pub struct ValueReader {
    pub(super) version: Version,
    limits: Limits,
    gathered: Gathered,
    list: ListBuilder,
}

impl ValueReader {
    pub fn new(version: Version, limits: Limits) -> Self {
        Self {
            version,
            limits,
            gathered: Gathered::default(),
            list: ListBuilder::new(ChunkLimit::of(&limits)),
        }
    }

    #[inline(always)]
    pub fn read(
        &mut self,
        source: &mut Source<impl BufRead>,
        code: u8,
        key: &[u8],
        deadline: Option<UnixMillis>,
    ) -> Result<Entry, DecodeError> {
        match code {
            STRING => Ok(Entry::of_string(key, source.string()?, deadline)),
            MODULE => own::read(source, key, deadline),
            _ => Ok(self.collection(source, code, key)?.with_deadline(deadline)),
        }
    }

    #[inline(never)]
    fn collection(
        &mut self,
        source: &mut Source<impl BufRead>,
        code: u8,
        key: &[u8],
    ) -> Result<Entry, DecodeError> {
        let (is_valkey, Self { limits, gathered, list, .. }) = (self.version == Version::VALKEY, self);
        gathered.reset();
        Ok(match code {
            _ if is_valkey && code > VALKEY_EXPIRING_HASH => return Err(Missing::Type(code).into()),
            LIST | LIST_ZIPLIST | LIST_OF_ZIPLISTS | LIST_OF_LISTPACKS => {
                read_list(source, code, list)?;
                list.finish(key).ok_or(Flaw::Empty)?
            }
            SET | SET_INTSET | SET_LISTPACK => {
                match code {
                    SET => read_strings(source, 1, gathered)?,
                    SET_INTSET => unpack_strings(Intset, source.string()?, gathered)?,
                    _ => unpack_strings(Listpack, source.string()?, gathered)?,
                }
                gathered.to_set(key, limits)?
            }
            SORTED_SET | SORTED_SET_TEXT_SCORES => {
                read_scored(source, code, gathered)?;
                gathered.to_sorted_set(key, limits, false)?
            }
            SORTED_SET_ZIPLIST | SORTED_SET_LISTPACK => {
                unpack_scored(
                    if code == SORTED_SET_ZIPLIST { Ziplist } else { Listpack },
                    source.string()?,
                    gathered,
                )?;
                gathered.to_sorted_set(key, limits, true)?
            }
            HASH
            | HASH_ZIPMAP
            | HASH_ZIPLIST
            | HASH_LISTPACK
            | DRAFT_EXPIRING_HASH..=EXPIRING_HASH_LISTPACK => {
                match code {
                    HASH => read_strings(source, 2, gathered)?,
                    HASH_ZIPMAP => unpack_strings(Zipmap, source.string()?, gathered)?,
                    HASH_ZIPLIST => unpack_strings(Ziplist, source.string()?, gathered)?,
                    HASH_LISTPACK => unpack_strings(Listpack, source.string()?, gathered)?,
                    VALKEY_EXPIRING_HASH if is_valkey => read_valkey_fields(source, gathered)?,
                    _ => read_expiring_fields(source, code, gathered)?,
                }
                gathered.to_hash(key, limits)?
            }
            STREAM
            | STREAM_WITH_COUNTERS
            | STREAM_WITH_ACTIVE_TIMES
            | STREAM_WITH_PRODUCERS
            | STREAM_WITH_RELEASES => Entry::of_stream(key, stream::read(source, code, key, gathered)?),
            DRAFT_MODULE => return Err(Missing::ModuleType(ModuleId(source.number()?).name()).into()),
            ARRAY => return Err(Missing::Array.into()),
            _ => return Err(Missing::Type(code).into()),
        })
    }
}

fn read_list(source: &mut Source<impl BufRead>, code: u8, list: &mut ListBuilder) -> Result<(), DecodeError> {
    let nodes = if code == LIST_ZIPLIST { 1 } else { source.count()? };
    for _ in 0..nodes {
        let packing = match code {
            LIST => None,
            LIST_OF_LISTPACKS => match source.number()? {
                ONE_ELEMENT => None,
                PACKED_ELEMENTS => Some(Listpack),
                _ => return Err(Flaw::Packing.into()),
            },
            _ => Some(Ziplist),
        };
        match (packing, source.string()?) {
            (None, element) => list.push(element),
            (Some(packing), node) => unpack_list(packing, node, list)?,
        }
    }
    Ok(())
}

fn unpack_list(packing: Packing, node: &[u8], list: &mut ListBuilder) -> Result<(), Flaw> {
    packing.for_each(node, |element| {
        element.spelled(|element| list.push(element));
        Ok(())
    })
}

fn read_strings(
    source: &mut Source<impl BufRead>,
    per_element: usize,
    gathered: &mut Gathered,
) -> Result<(), DecodeError> {
    for _ in 0..source.count()?.saturating_mul(per_element) {
        gathered.push(source.string()?);
    }
    Ok(())
}

fn unpack_strings(packing: Packing, bytes: &[u8], gathered: &mut Gathered) -> Result<(), Flaw> {
    packing.for_each(bytes, |element| {
        element.spelled(|string| gathered.push(string));
        Ok(())
    })
}

fn read_scored(
    source: &mut Source<impl BufRead>,
    code: u8,
    gathered: &mut Gathered,
) -> Result<(), DecodeError> {
    for _ in 0..source.count()? {
        gathered.push(source.string()?);
        gathered.scores.push(match code {
            SORTED_SET => f64::from_le_bytes(source.array()?),
            _ => match source.byte()? {
                253 => f64::NAN,
                254 => f64::INFINITY,
                255 => f64::NEG_INFINITY,
                len => parse_double(source.take(len.into())?).ok_or(Flaw::Score)?,
            },
        });
    }
    Ok(())
}

fn unpack_scored(packing: Packing, bytes: &[u8], gathered: &mut Gathered) -> Result<(), Flaw> {
    packing.for_each(bytes, |element| {
        match element {
            _ if gathered.len() == gathered.scores.len() => element.spelled(|member| gathered.push(member)),
            Element::Integer(score) => gathered.scores.push(score as f64),
            Element::Bytes(score) => gathered.scores.push(parse_double(score).ok_or(Flaw::Score)?),
        }
        Ok(())
    })
}

/// Valkey allows later deadlines than Levee can hold, and the year 4199 serves as well.
fn field_deadline(millis: i64, none: i64) -> Result<Option<UnixMillis>, Flaw> {
    match millis {
        _ if millis == none => Ok(None),
        0.. => Ok(Some(UnixMillis(millis.clamp(1, Field::LAST_DEADLINE.0)))),
        _ => Err(Flaw::Range),
    }
}

fn read_valkey_fields(source: &mut Source<impl BufRead>, gathered: &mut Gathered) -> Result<(), DecodeError> {
    for _ in 0..source.count()? {
        gathered.push(source.string()?);
        gathered.push(source.string()?);
        gathered.deadlines.push(field_deadline(i64::from_le_bytes(source.array()?), -1)?);
    }
    Ok(())
}

fn read_expiring_fields(
    source: &mut Source<impl BufRead>,
    code: u8,
    gathered: &mut Gathered,
) -> Result<(), DecodeError> {
    let earliest = if code >= EXPIRING_HASH { i64::from_le_bytes(source.array()?) } else { 1 };
    if let DRAFT_EXPIRING_HASH_LISTPACK | EXPIRING_HASH_LISTPACK = code {
        return Ok(unpack_expiring_fields(source.string()?, gathered)?);
    }
    for _ in 0..source.count()? {
        let millis = match source.number()?.checked_sub(1) {
            Some(distance) => earliest.checked_add_unsigned(distance).ok_or(Flaw::Range)?,
            None => 0,
        };
        gathered.deadlines.push(field_deadline(millis, 0)?);
        gathered.push(source.string()?);
        gathered.push(source.string()?);
    }
    Ok(())
}

fn unpack_expiring_fields(bytes: &[u8], gathered: &mut Gathered) -> Result<(), Flaw> {
    Listpack.for_each(bytes, |element| {
        match gathered.len() - 2 * gathered.deadlines.len() {
            2 => gathered.deadlines.push(field_deadline(element.integer()?, 0)?),
            _ => element.spelled(|string| gathered.push(string)),
        }
        Ok(())
    })?;
    if gathered.len() == 2 * gathered.deadlines.len() { Ok(()) } else { Err(Flaw::Packing) }
}
