//! The effect log: every change to the keyspace, as commands that give the same result whenever they run.
//!
//! Deadlines in it are absolute, random choices are spelled out, and expiry appears as deletion. It is
//! encoded once, here, for all its readers. It is cut into records only between commands, and a record counts
//! whole or not at all, which is what keeps a transaction or a script atomic.

pub mod record;
mod replay;
mod settlement;

use std::fmt;

use levee_common::resp::encode_request;

pub use self::replay::{ReplayError, Replayer};
pub use self::settlement::Dependency;
pub(crate) use self::settlement::Settlement;

/// More than a usual record needs is given back.
const KEPT_BYTES: usize = 1 << 20;

/// A place in the log: the bytes before it, record headers included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogOffset(pub u64);

impl LogOffset {
    #[inline]
    pub fn plus(self, bytes: usize) -> Self {
        Self(self.0 + bytes as u64)
    }
}

impl fmt::Display for LogOffset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Debug, Default)]
pub struct EffectLog {
    /// Nothing is encoded while nobody reads.
    pub enabled: bool,
    /// The open record, with room for its header.
    record: Vec<u8>,
    start: LogOffset,
    /// Each record starts in database 0.
    database: usize,
}

impl EffectLog {
    #[inline]
    pub(crate) fn append(&mut self, database: usize, command: &[&[u8]]) {
        if self.enabled {
            self.encode(database, command);
        }
    }

    fn encode(&mut self, database: usize, command: &[&[u8]]) {
        if self.record.is_empty() {
            self.record.extend_from_slice(&[0; record::HEADER_LEN]);
        }
        if std::mem::replace(&mut self.database, database) != database {
            encode_request(&mut self.record, &["SELECT", itoa::Buffer::new().format(database)]);
        }
        encode_request(&mut self.record, command);
    }

    /// The end of all that has been logged.
    #[inline]
    pub fn head(&self) -> LogOffset {
        self.start.plus(self.record.len())
    }

    /// The bytes logged since the last cut.
    #[inline]
    pub fn open_len(&self) -> usize {
        self.record.len()
    }

    /// Continues a log that ends at `head`.
    pub fn resume_at(&mut self, head: LogOffset) {
        assert!(self.record.is_empty(), "the open record would move");
        self.start = head;
    }

    /// Ends the open record, if it holds anything, and shows it to `read`.
    #[inline]
    pub fn cut(&mut self, read: impl FnOnce(&[u8])) {
        if !self.record.is_empty() {
            record::seal(&mut self.record, self.start);
            read(&self.record);
            (self.start, self.database) = (self.head(), 0);
            self.record.clear();
            self.record.shrink_to(KEPT_BYTES);
        }
    }
}
