//! Writing a snapshot's body: everything between its header and its checksum.

mod put;
mod stream;
mod value;

use std::mem;

pub(super) use self::put::Put;
use self::value::{Form, Progress};
use super::Version;
use super::format::{FENCE_NOTE, code, opcode};
use crate::UnixMillis;
use crate::store::{AccessHint, Entry, Value};
use crate::value::Type;
use crate::value::hash::Hash;
use crate::value::lock::FencingToken;

/// About how much of a big value is written at a time.
pub(super) const PIECE_BYTES: usize = 32 << 10;
/// How many fields are searched for a deadline at a time.
const SURVEY_FIELDS: usize = 1024;

/// Whether an entry is written in some tens of microseconds. Any other should be written in [`Pieces`].
#[inline]
pub fn is_quick(entry: &Entry) -> bool {
    matches!(entry.value(), Value::Packed(..)) || entry.memory_usage(4) <= PIECE_BYTES
}

/// Whether Redis and Valkey have its type.
pub fn is_portable(entry: &Entry) -> bool {
    !matches!(Form::presumed(entry), Form::Own(_))
}

#[derive(Default)]
pub struct Encoder {
    bytes: Vec<u8>,
    /// The database that a reader of the bytes so far has selected.
    selected: Option<usize>,
    version: Version,
    /// Written with the next key.
    pub hint: Option<AccessHint>,
}

/// How far a big value has got.
pub struct Pieces(Stage);

enum Stage {
    /// A hash's first byte depends on whether any of its fields still has a deadline.
    Surveying {
        database: usize,
        cursor: u64,
    },
    Writing(Form, Progress),
}

impl Encoder {
    pub fn after(bytes: Vec<u8>) -> Self {
        Self { bytes, ..Self::default() }
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// The bytes that have not been taken.
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// The oldest version that can hold what has been written.
    pub fn version(&self) -> Version {
        self.version
    }

    pub fn take_bytes(&mut self) -> Vec<u8> {
        // The next lot is likely to be much the same, and growing into it would copy it.
        let room = (self.len() + self.len() / 4).min(1 << 20);
        mem::replace(&mut self.bytes, Vec::with_capacity(room))
    }

    /// A fact about the snapshot, which readers may ignore.
    pub fn note(&mut self, name: &str, value: impl AsRef<[u8]>) {
        self.bytes.push(opcode::NOTE);
        self.bytes.put_string(name.as_bytes());
        self.bytes.put_string(value.as_ref());
    }

    pub fn memo(&mut self, memo: super::Memo, value: &[u8]) {
        self.note(memo.name(), value);
    }

    /// Notes the highest fencing token, which no lock may hold any longer.
    pub fn last_fence(&mut self, FencingToken(token): FencingToken) {
        if token > 0 {
            self.note(FENCE_NOTE, token.to_string());
        }
    }

    /// Announces how many keys a database has, and how many of them have deadlines.
    pub fn sizes(&mut self, database: usize, keys: usize, volatile_keys: usize) {
        self.select(database);
        self.bytes.push(opcode::SIZES);
        self.bytes.put_count(keys);
        self.bytes.put_count(volatile_keys);
    }

    pub fn function(&mut self, source: &[u8]) {
        self.bytes.put_library(source);
    }

    #[inline]
    pub fn entry(&mut self, database: usize, entry: &Entry) {
        if let (Value::Packed(Type::String, string), None) = (entry.value(), entry.freshness()) {
            self.head(database, entry, code::STRING);
            return self.bytes.put_string(string);
        }
        let form = Form::of(entry);
        self.head_of_form(database, entry, form);
        form.write_whole(&mut self.bytes, entry);
    }

    /// The same, but with Valkey's form for the deadlines of a hash's fields.
    pub fn entry_for_valkey(&mut self, database: usize, entry: &Entry) {
        let (Form::ExpiringHash(_), Ok(hash)) = (Form::of(entry), entry.hash(Hash::BEFORE_EXPIRY)) else {
            return self.entry(database, entry);
        };
        self.version = Version::VALKEY;
        self.head(database, entry, code::VALKEY_EXPIRING_HASH);
        self.bytes.put_count(hash.len());
        for field in hash.iter() {
            self.bytes.put_string(field.name);
            self.bytes.put_string(field.value);
            self.bytes.put_time(field.deadline.unwrap_or(UnixMillis(-1)));
        }
    }

    /// Starts an entry. Until [`resume`](Self::resume) has finished it, nothing else may be written, and its value
    /// must stay as it is.
    pub fn begin(&mut self, database: usize, entry: &Entry) -> Pieces {
        Pieces(match Form::presumed(entry) {
            Form::ExpiringHash(_) => Stage::Surveying { database, cursor: 0 },
            form => self.open(database, entry, form),
        })
    }

    /// Writes a piece, which cuts no element of a collection. Returns whether the entry is finished.
    pub fn resume(&mut self, entry: &Entry, Pieces(stage): &mut Pieces) -> bool {
        match stage {
            Stage::Writing(form, progress) => return form.write_piece(&mut self.bytes, entry, progress),
            Stage::Surveying { database, cursor } => {
                let (hash, mut is_found) = (entry.hash(Hash::BEFORE_EXPIRY).unwrap_or(Hash::EMPTY), false);
                *cursor = hash.scan(*cursor, SURVEY_FIELDS, |field| is_found |= field.deadline.is_some());
                if is_found || *cursor == 0 {
                    let form = if is_found { Form::presumed(entry) } else { Form::Hash };
                    *stage = self.open(*database, entry, form);
                }
            }
        }
        false
    }

    /// Adds all that another encoder has written.
    pub fn append(&mut self, other: Self) {
        self.bytes.extend(other.bytes);
        self.selected = other.selected.or(self.selected);
        self.version = self.version.max(other.version);
    }

    pub fn end(&mut self) {
        self.bytes.push(opcode::END);
    }

    fn open(&mut self, database: usize, entry: &Entry, form: Form) -> Stage {
        self.head_of_form(database, entry, form);
        Stage::Writing(form, form.open(&mut self.bytes, entry))
    }

    fn head_of_form(&mut self, database: usize, entry: &Entry, form: Form) {
        self.version = self.version.max(form.version());
        self.head(database, entry, form.code());
    }

    #[inline(always)]
    fn head(&mut self, database: usize, entry: &Entry, code: u8) {
        self.select(database);
        if let Some(deadline) = entry.deadline() {
            self.bytes.push(opcode::DEADLINE_MILLIS);
            self.bytes.put_time(deadline);
        }
        match self.hint.take() {
            Some(AccessHint::IdleSeconds(seconds)) => {
                self.bytes.push(opcode::IDLE_TIME);
                self.bytes.put_number(seconds.into());
            }
            Some(AccessHint::Frequency(frequency)) => self.bytes.extend([opcode::FREQUENCY, frequency]),
            None => {}
        }
        self.bytes.push(code);
        self.bytes.put_string(entry.key());
    }

    #[inline(always)]
    fn select(&mut self, database: usize) {
        if self.selected != Some(database) {
            self.selected = Some(database);
            self.bytes.push(opcode::SELECT);
            self.bytes.put_count(database);
        }
    }
}

/// Writes a value without its key, and returns the version that it needs.
pub(super) fn keyless(bytes: &mut Vec<u8>, entry: &Entry) -> Version {
    let form = Form::of(entry);
    bytes.push(form.code());
    form.write_whole(bytes, entry);
    form.version()
}
