//! The format's versions, codes and checksum.

use crc_fast::{CrcAlgorithm, Digest};

use super::DecodeError;

pub const CRC: CrcAlgorithm = CrcAlgorithm::Crc64Redis;

pub const FENCE_NOTE: &str = "levee-fence";

/// What stands between keys.
pub mod opcode {
    /// A module's notes on a key in Redis, and a slot migration under way in Valkey.
    pub const FORK_SPECIFIC: u8 = 243;
    pub const SLOT_SIZES: u8 = 244;
    pub const LIBRARY: u8 = 245;
    pub const DRAFT_LIBRARY: u8 = 246;
    pub const MODULE_STATE: u8 = 247;
    pub const IDLE_TIME: u8 = 248;
    pub const FREQUENCY: u8 = 249;
    pub const NOTE: u8 = 250;
    pub const SIZES: u8 = 251;
    pub const DEADLINE_MILLIS: u8 = 252;
    pub const DEADLINE_SECONDS: u8 = 253;
    pub const SELECT: u8 = 254;
    pub const END: u8 = 255;
}

/// What stands before a key: its value's type and encoding.
pub mod code {
    pub const STRING: u8 = 0;
    pub const LIST: u8 = 1;
    pub const SET: u8 = 2;
    pub const SORTED_SET_TEXT_SCORES: u8 = 3;
    pub const HASH: u8 = 4;
    pub const SORTED_SET: u8 = 5;
    pub const DRAFT_MODULE: u8 = 6;
    pub const MODULE: u8 = 7;
    pub const HASH_ZIPMAP: u8 = 9;
    pub const LIST_ZIPLIST: u8 = 10;
    pub const SET_INTSET: u8 = 11;
    pub const SORTED_SET_ZIPLIST: u8 = 12;
    pub const HASH_ZIPLIST: u8 = 13;
    pub const LIST_OF_ZIPLISTS: u8 = 14;
    pub const STREAM: u8 = 15;
    pub const HASH_LISTPACK: u8 = 16;
    pub const SORTED_SET_LISTPACK: u8 = 17;
    pub const LIST_OF_LISTPACKS: u8 = 18;
    /// Each stream code from here on adds to the one before.
    pub const STREAM_WITH_COUNTERS: u8 = 19;
    pub const SET_LISTPACK: u8 = 20;
    pub const STREAM_WITH_ACTIVE_TIMES: u8 = 21;
    /// Valkey's only code of its own. The rest are Redis's.
    pub const VALKEY_EXPIRING_HASH: u8 = 22;
    pub const DRAFT_EXPIRING_HASH: u8 = 22;
    pub const DRAFT_EXPIRING_HASH_LISTPACK: u8 = 23;
    pub const EXPIRING_HASH: u8 = 24;
    pub const EXPIRING_HASH_LISTPACK: u8 = 25;
    pub const STREAM_WITH_PRODUCERS: u8 = 26;
    pub const STREAM_WITH_RELEASES: u8 = 27;
    pub const ARRAY: u8 = 28;
}

/// What stands before each field of a module's data.
pub mod field_tag {
    pub const END: u64 = 0;
    pub const SIGNED: u64 = 1;
    pub const UNSIGNED: u64 = 2;
    pub const FLOAT: u64 = 3;
    pub const DOUBLE: u64 = 4;
    pub const STRING: u64 = 5;
}

/// A module type's name, as nine characters of six bits, and then the version of its encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ModuleId(pub u64);

impl ModuleId {
    const ALPHABET: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

    pub const fn new(name: &[u8; 9], version: u16) -> Self {
        let (mut id, mut place) = (0, 0);
        while place < name.len() {
            let mut digit = 0;
            while Self::ALPHABET[digit] != name[place] {
                digit += 1;
            }
            (id, place) = (id << 6 | digit as u64, place + 1);
        }
        Self(id << 10 | version as u64)
    }

    pub fn name(self) -> String {
        (1..=9).map(|place| char::from(Self::ALPHABET[(self.0 >> (64 - 6 * place) & 63) as usize])).collect()
    }

    pub fn version(self) -> u16 {
        (self.0 & 1023) as u16
    }
}

/// The flags of a stream's entry.
pub mod entry_flag {
    pub const DELETED: i64 = 1;
    pub const SHARES_NAMES: i64 = 2;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub(super) u16);

/// The last that Redis and Valkey share.
impl Default for Version {
    fn default() -> Self {
        Self(11)
    }
}

impl Version {
    pub(super) const FIRST_WITH_CHECKSUM: Self = Self(5);
    pub(super) const FIRST_WITH_FIELD_DEADLINES: Self = Self(12);
    const LAST_OF_REDIS: Self = Self(14);
    pub(super) const VALKEY: Self = Self(80);

    pub fn header(self) -> [u8; 9] {
        let Self(number) = self;
        let text =
            if self == Self::VALKEY { format!("VALKEY{number:03}") } else { format!("REDIS{number:04}") };
        text.into_bytes().try_into().expect("a version has few digits")
    }

    pub fn of_header(header: &[u8; 9]) -> Result<Self, DecodeError> {
        let digits = header.strip_prefix(b"REDIS").or(header.strip_prefix(b"VALKEY"));
        let number = digits.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
        let number = number.ok_or(DecodeError::NotRdb)?;
        Self::known(number).filter(|version| version.header() == *header).ok_or(DecodeError::Version(number))
    }

    pub(super) fn known(number: u16) -> Option<Self> {
        Some(Self(number)).filter(|&it| (Self(1)..=Self::LAST_OF_REDIS).contains(&it) || it == Self::VALKEY)
    }
}

/// The checksum of a snapshot whose header is not yet known.
pub struct Checksum(Digest);

impl Default for Checksum {
    fn default() -> Self {
        Self(Digest::new(CRC))
    }
}

impl Checksum {
    /// Takes the next bytes after the header.
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    /// The snapshot's last bytes.
    pub fn finish(self, version: Version) -> [u8; 8] {
        let of_header = crc_fast::checksum(CRC, &version.header());
        crc_fast::checksum_combine(CRC, of_header, self.0.finalize(), self.0.get_amount()).to_le_bytes()
    }
}

/// What a snapshot holds as a note, which Redis and Valkey skip.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memo {
    /// The source of a script from `SCRIPT LOAD`.
    LoadedScript,
    /// That of one from `EVAL`.
    RecentScript,
    /// The records of unfinished transactions across shards.
    Transactions,
    /// How far each import has got.
    Imports,
    /// Redis's own: the database in which the replication stream after the snapshot starts.
    StreamDatabase,
}

impl Memo {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::LoadedScript => "levee-script",
            Self::RecentScript => "levee-eval",
            Self::Transactions => "levee-txn",
            Self::Imports => "levee-imports",
            Self::StreamDatabase => "repl-stream-db",
        }
    }

    pub(super) fn named(name: &[u8]) -> Option<Self> {
        let all =
            [Self::LoadedScript, Self::RecentScript, Self::Transactions, Self::Imports, Self::StreamDatabase];
        all.into_iter().find(|memo| memo.name().as_bytes() == name)
    }
}
