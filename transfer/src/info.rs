//! What a server says of itself in `INFO`.

use crate::{Link, LinkError};

pub struct Info(pub(crate) String);

impl Info {
    pub fn new(text: String) -> Self {
        Self(text)
    }

    pub(crate) fn ask(link: &mut Link, section: &str) -> Result<Self, LinkError> {
        link.call(&["INFO", section]).map(Self)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        self.text(name)?.parse().ok()
    }

    /// In all databases.
    pub fn keys(&self) -> u64 {
        self.keyspace().map(|(_, keys)| keys).sum()
    }

    /// Each database that has keys, and how many.
    pub(crate) fn keyspace(&self) -> impl Iterator<Item = (u32, u64)> {
        self.0.lines().filter_map(|line| {
            let (database, counts) = line.strip_prefix("db")?.split_once(":keys=")?;
            Some((database.parse().ok()?, counts.split(',').next()?.parse().ok()?))
        })
    }
}
