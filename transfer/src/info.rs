//! What a server says of itself in `INFO`.

use std::time::Duration;

use crate::{Link, LinkError};

pub struct Info(pub(crate) String);

impl Info {
    pub fn fetch(address: &str, patience: Duration) -> Result<Self, LinkError> {
        Self::ask(&mut Link::open(address, patience)?, "default")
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
        let count = |line: &str| {
            line.strip_prefix("db")?.split_once(":keys=")?.1.split(',').next()?.parse::<u64>().ok()
        };
        self.0.lines().filter_map(count).sum()
    }
}
