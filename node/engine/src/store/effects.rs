//! The effect log: every change to the keyspace, as commands that give the same result whenever they run.
//!
//! Deadlines in it are absolute, random choices are spelled out, and expiry appears as deletion. It is
//! encoded once, here, for all its readers.

use levee_common::resp::encode_request;

#[derive(Debug, Default)]
pub struct EffectLog {
    /// Nothing is encoded while nobody reads.
    pub enabled: bool,
    bytes: Vec<u8>,
    /// The database that a reader is in, if known.
    database: Option<usize>,
}

impl EffectLog {
    #[inline]
    pub(super) fn append(&mut self, database: usize, command: &[&[u8]]) {
        if self.enabled {
            self.encode(database, command);
        }
    }

    fn encode(&mut self, database: usize, command: &[&[u8]]) {
        if self.database.replace(database) != Some(database) {
            encode_request(&mut self.bytes, &["SELECT", itoa::Buffer::new().format(database)]);
        }
        encode_request(&mut self.bytes, command);
    }

    /// Moves what was logged since the last call to the end of `into`.
    pub fn drain_into(&mut self, into: &mut Vec<u8>) {
        into.append(&mut self.bytes);
    }
}
