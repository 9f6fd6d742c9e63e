use std::io;

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not an RDB file")]
    NotRdb,
    #[error("it has RDB version {0}, and Levee reads Redis's up to 14 and Valkey's 80")]
    Version(u16),
    #[error("it ends too soon")]
    Truncated,
    #[error("its checksum does not match")]
    Checksum,
    #[error("it is corrupt: {0}")]
    Corrupt(#[from] Flaw),
    #[error("it holds {0}, which Levee does not support")]
    Unsupported(#[from] Missing),
    #[error("at the key '{}', {cause}", key[..key.len().min(200)].escape_ascii())]
    AtKey { key: Box<[u8]>, cause: Box<Self> },
}

/// What no sound writer would have written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("a length is malformed or too great")]
    Length,
    #[error("a compressed string is malformed")]
    Compression,
    #[error("a packed collection is malformed")]
    Packing,
    #[error("a collection is empty")]
    Empty,
    #[error("a member is there twice")]
    Duplicate,
    #[error("members are out of order")]
    Order,
    #[error("a score is not a number")]
    Score,
    #[error("a time or a counter is out of range")]
    Range,
    #[error("a stream's entries disagree with its counters")]
    StreamCounters,
    #[error("a group's pending entries disagree with its consumers'")]
    PendingEntries,
    #[error("a module's data is malformed")]
    ModuleData,
    #[error("bytes follow the value")]
    Surplus,
}

/// What another server may rightly have written, and Levee cannot keep.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Missing {
    #[error("a value of the module type '{0}'")]
    ModuleType(String),
    #[error("a value of the type '{0}' in version {1} of its encoding")]
    OwnVersion(String, u16),
    #[error("a value of the type 'array'")]
    Array,
    #[error("a value of RDB type {0}")]
    Type(u8),
    #[error("a stream with pending entries that XNACK released")]
    ReleasedEntries,
    #[error("a module's metadata for a key")]
    KeyMetadata,
    #[error("part of an unfinished slot migration")]
    SlotImport,
    #[error("functions from a release candidate of Redis 7.0")]
    DraftLibrary,
}
