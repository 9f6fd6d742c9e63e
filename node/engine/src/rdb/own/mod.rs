//! The values that Redis lacks, in the form that it gives a module's: an id, tagged fields, and an end.
//!
//! So any reader of RDB can skip one, or name its type. The id holds the version of the fields.

mod cached;
mod fields;
mod filter;
mod lock;

use std::io::BufRead;

use self::fields::{FieldReader, FieldWriter};
use super::decode::Source;
use super::encode::Put;
use super::format::ModuleId;
use super::{DecodeError, Missing};
use crate::UnixMillis;
use crate::store::Entry;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OwnType {
    /// A string with its [`Freshness`](crate::value::cached::Freshness).
    Cached,
    Absent,
    Lock,
    Filter,
}

impl OwnType {
    const ALL: &[Self] = &[Self::Cached, Self::Absent, Self::Lock, Self::Filter];

    fn id(self) -> ModuleId {
        match self {
            Self::Cached => const { ModuleId::new(b"levee-val", 1) },
            Self::Absent => const { ModuleId::new(b"levee-nil", 1) },
            Self::Lock => const { ModuleId::new(b"levee-lck", 1) },
            Self::Filter => const { ModuleId::new(b"levee-flt", 1) },
        }
    }

    pub fn open(self, out: &mut Vec<u8>) {
        out.put_number(self.id().0);
    }

    /// Writes the fields at `cursor`, which starts at zero: some tens of kilobytes at most. Returns the next
    /// cursor, unless they were the last.
    pub fn write_some(self, out: &mut Vec<u8>, entry: &Entry, cursor: u64) -> Option<u64> {
        let mut fields = FieldWriter(out);
        let next = match self {
            Self::Cached => cached::write_some(&mut fields, entry, cursor),
            Self::Filter => filter::write_some(&mut fields, entry, cursor),
            Self::Absent => None,
            Self::Lock => lock::write(&mut fields, entry),
        };
        if next.is_none() {
            fields.end();
        }
        next
    }
}

/// Reads a module's value, if it is one of Levee's own.
#[inline(never)]
pub fn read(
    source: &mut Source<impl BufRead>,
    key: &[u8],
    deadline: Option<UnixMillis>,
) -> Result<Entry, DecodeError> {
    let id = ModuleId(source.number()?);
    let own_type = match OwnType::ALL.iter().find(|own| own.id().name() == id.name()) {
        Some(own) if own.id() == id => own,
        Some(_) => return Err(Missing::OwnVersion(id.name(), id.version()).into()),
        None => return Err(Missing::ModuleType(id.name()).into()),
    };
    let mut fields = FieldReader(source);
    let entry = match own_type {
        OwnType::Cached => cached::read(&mut fields, key, deadline)?,
        OwnType::Absent => cached::read_marker(key, deadline)?,
        OwnType::Filter => filter::read(&mut fields, key)?.with_deadline(deadline),
        OwnType::Lock => lock::read(&mut fields, key)?.with_deadline(deadline),
    };
    fields.end()?;
    Ok(entry)
}
