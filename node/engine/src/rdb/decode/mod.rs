//! Reading a snapshot. Nothing in it is trusted: memory is taken only for bytes that have arrived, and a value is
//! built only once it is known to keep its type's rules.

mod gathered;
mod lzf;
mod module;
mod packing;
mod source;
mod stream;
mod value;

use std::io::BufRead;
use std::time::Duration;

use levee_common::number::parse_integer;

pub(super) use self::source::Source;
pub(super) use self::value::ValueReader;
use super::format::{FENCE_NOTE, opcode};
use super::{DecodeError, Flaw, Memo, Missing, Version};
use crate::UnixMillis;
use crate::store::{AccessHint, Entry};
use crate::value::Limits;
use crate::value::lock::FencingToken;

pub enum Item {
    /// It may have expired.
    Key {
        database: usize,
        entry: Entry,
    },
    /// How many keys a database is said to have.
    Sizes {
        database: usize,
        keys: u64,
    },
    /// A library's source.
    Function(Vec<u8>),
    Memo(Memo, Vec<u8>),
}

/// Reads no further than the snapshot's end, so that other data may follow.
pub struct Decoder<R> {
    source: Source<R>,
    values: ValueReader,
    key: Vec<u8>,
    database: usize,
    taken_at: Option<Duration>,
    last_fence: FencingToken,
    hint: Option<AccessHint>,
    has_ended: bool,
}

impl<R: BufRead> Decoder<R> {
    /// Values take the forms that `limits` call for.
    pub fn new(reader: R, limits: Limits) -> Result<Self, DecodeError> {
        let mut source = Source::new(reader);
        let values = ValueReader::new(Version::of_header(&source.array()?)?, limits);
        Ok(Self {
            source,
            values,
            key: Vec::new(),
            database: 0,
            taken_at: None,
            last_fence: FencingToken::default(),
            hint: None,
            has_ended: false,
        })
    }

    pub fn version(&self) -> Version {
        self.values.version
    }

    /// The time since 1970 at which the snapshot says it began, which it does before its first item.
    pub fn taken_at(&self) -> Option<Duration> {
        self.taken_at
    }

    /// No lock in the snapshot has had a higher token. This too is known before the first item.
    pub fn last_fence(&self) -> FencingToken {
        self.last_fence
    }

    /// What the snapshot says about the use of the last key.
    pub fn hint(&self) -> Option<AccessHint> {
        self.hint
    }

    /// How many bytes have been read.
    pub fn position(&self) -> u64 {
        self.source.position()
    }

    /// `None` at the end, and only then has the checksum been verified.
    #[inline]
    pub fn next_item(&mut self) -> Result<Option<Item>, DecodeError> {
        let mut deadline = None;
        self.hint = None;
        while !self.has_ended {
            match self.source.byte()? {
                code @ ..opcode::FORK_SPECIFIC => {
                    let entry = self.entry(code, deadline)?;
                    return Ok(Some(Item::Key { database: self.database, entry }));
                }
                opcode::DEADLINE_MILLIS => deadline = key_deadline(i64::from_le_bytes(self.source.array()?)),
                opcode::DEADLINE_SECONDS => {
                    deadline = key_deadline(i64::from(i32::from_le_bytes(self.source.array()?)) * 1000);
                }
                opcode => {
                    if let Some(item) = self.follow(opcode)? {
                        return Ok(Some(item));
                    }
                }
            }
        }
        Ok(None)
    }

    #[inline(always)]
    fn entry(&mut self, code: u8, deadline: Option<UnixMillis>) -> Result<Entry, DecodeError> {
        self.key.clear();
        self.key.extend_from_slice(self.source.string()?);
        let entry = self.values.read(&mut self.source, code, &self.key, deadline);
        entry.map_err(|cause| DecodeError::AtKey { key: self.key[..].into(), cause: cause.into() })
    }

    fn follow(&mut self, opcode: u8) -> Result<Option<Item>, DecodeError> {
        let source = &mut self.source;
        match opcode {
            opcode::SELECT => self.database = source.count()?,
            opcode::SIZES => {
                let (keys, _volatile) = (source.number()?, source.number()?);
                return Ok(Some(Item::Sizes { database: self.database, keys }));
            }
            opcode::LIBRARY => return Ok(Some(Item::Function(source.string()?.into()))),
            opcode::NOTE => {
                let name = source.string()?.to_vec();
                if let Some(memo) = Memo::named(&name) {
                    return Ok(Some(Item::Memo(memo, source.string()?.into())));
                }
                let number = parse_integer(source.string()?).and_then(|number| number.try_into().ok());
                if name == b"ctime" {
                    self.taken_at = number.map(Duration::from_secs);
                } else if name == FENCE_NOTE.as_bytes() {
                    self.last_fence = number.map(FencingToken).ok_or(Flaw::Range)?;
                }
            }
            opcode::IDLE_TIME => {
                self.hint = Some(AccessHint::IdleSeconds(source.number()?.try_into().unwrap_or(u32::MAX)))
            }
            opcode::FREQUENCY => self.hint = Some(AccessHint::Frequency(source.byte()?)),
            opcode::SLOT_SIZES => source.skip_numbers(3)?,
            opcode::MODULE_STATE => module::skip_state(source)?,
            opcode::END => self.end()?,
            opcode::DRAFT_LIBRARY => return Err(Missing::DraftLibrary.into()),
            _ if self.values.version == Version::VALKEY => return Err(Missing::SlotImport.into()),
            _ => return Err(Missing::KeyMetadata.into()),
        }
        Ok(None)
    }

    fn end(&mut self) -> Result<(), DecodeError> {
        let computed = self.source.settle()?;
        if self.version() >= Version::FIRST_WITH_CHECKSUM {
            let stored = u64::from_le_bytes(self.source.array()?);
            self.source.settle()?;
            // Zero says that the writer computed none.
            if stored != 0 && stored != computed {
                return Err(DecodeError::Checksum);
            }
        }
        self.has_ended = true;
        Ok(())
    }
}

/// Any time before 1970 has passed just as well, and stays clear of overflow.
#[inline]
fn key_deadline(millis: i64) -> Option<UnixMillis> {
    (millis != -1).then_some(UnixMillis(millis.max(1)))
}
