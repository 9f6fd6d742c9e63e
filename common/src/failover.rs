//! The record of a shard's change of master.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::history::Epoch;
use crate::topology::Topology;

/// How many the topology keeps.
const KEPT: usize = 16;

/// It holds names rather than ids, as it outlasts the members.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failover {
    pub shard: String,
    /// The one that it began.
    pub epoch: Epoch,
    pub from: String,
    pub to: String,
    pub cause: Cause,
    /// When the new master began to serve, in milliseconds since 1970 by its own clock.
    pub at_ms: u64,
    /// Since the old master was last known to serve. `None` if the new one never heard from it.
    pub outage_ms: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    Crash,
    Wiped,
    Restart,
    Silence,
    Stuck,
    Resigned,
    Planned,
    Forced,
    Recovery,
}

impl Cause {
    pub fn name(self) -> &'static str {
        self.wording().0
    }

    pub fn explanation(self) -> &'static str {
        self.wording().1
    }

    fn wording(self) -> (&'static str, &'static str) {
        match self {
            Self::Crash => ("crash", "the master's port was closed"),
            Self::Wiped => ("wiped", "the master came back without its data"),
            Self::Restart => ("restart", "the master had restarted"),
            Self::Silence => ("silence", "the master did not answer"),
            Self::Stuck => ("stuck", "the master answered, but could not serve"),
            Self::Resigned => ("resigned", "the master was stopping, or its disk was failing"),
            Self::Planned => ("planned", "an operator asked for it"),
            Self::Forced => ("forced", "an operator would not wait for the master"),
            Self::Recovery => ("recovery", "the copies that were in sync were given up"),
        }
    }
}

impl fmt::Display for Failover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { shard, from, to, cause, .. } = self;
        write!(f, "failover of {shard} from {from} to {to} ({}: {}); ", cause.name(), cause.explanation())?;
        match self.outage_ms {
            Some(millis) => write!(f, "the shard did not serve for {millis} ms"),
            None => write!(f, "it is not known how long the shard did not serve"),
        }
    }
}

impl Topology {
    /// Doing it again, however late, changes nothing.
    pub fn note_failover(&mut self, failover: Failover) {
        if let Err(at) = self.failovers.binary_search_by_key(&failover.epoch, |noted| noted.epoch) {
            self.failovers.insert(at, failover);
            self.failovers.drain(..self.failovers.len().saturating_sub(KEPT));
        }
    }
}
