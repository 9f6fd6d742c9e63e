//! The binary log: reading it from a server, and what its events say.
//!
//! `mysql_async` speaks the protocol. Rows are decoded here, as it knows a column's sign only from metadata that
//! servers leave out by default, and cannot read MariaDB's compressed events and columns.

mod bytes;
mod event;
pub(crate) mod reader;
mod rows;
pub(crate) mod server;
mod statement;
mod storage;

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::event::Event;
pub use self::rows::{Cell, Change, Rows, TableMap};
pub use self::statement::Statement;
pub use self::storage::Storage;

/// A place in one server's binlog.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coordinates {
    pub file: String,
    pub offset: u64,
}

/// Changes may be missing from what has been read, so the position is not to be resumed from.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Gap(pub String);

impl Coordinates {
    /// After a change of the binlog's base name, a newer file may not sort later. Places then cannot be compared.
    pub(crate) fn is_in_later_file_than(&self, other: &Self) -> bool {
        self.file != other.file && self > other
    }
}

impl Gap {
    pub fn renamed(older: &Coordinates, newer: &Coordinates) -> Self {
        Self(format!(
            "the binlog at {} is followed by {}, which does not sort after it",
            older.file, newer.file
        ))
    }
}

/// A file's name ends in its number, which grows a digit when it must.
impl Ord for Coordinates {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.file.len(), &self.file, self.offset).cmp(&(other.file.len(), &other.file, other.offset))
    }
}

impl PartialOrd for Coordinates {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Coordinates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.offset)
    }
}
