//! What nodes and routers record of their work, and how they show it.
//!
//! A router gets its masters' records as values, adds them up, and shows the sum with the code that a node uses.

mod calls;
mod histogram;
mod info;
mod process;
mod shown;
mod slowlog;
mod spikes;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::calls::{Calls, CommandStats, ErrorCounts};
pub use self::info::{Report, Wanted};
pub use self::process::{CpuTime, Process};
pub use self::shown::{Source, is_shown_to_monitors, write_monitor_line};
pub use self::slowlog::{SlowCall, SlowLog};
pub use self::spikes::{Event, Spikes};

/// A record that a node sends to a router, in answer to `RELAY REPORT`.
pub trait Record: Default + Serialize + DeserializeOwned {
    /// Adds another node's.
    fn absorb(&mut self, other: Self);

    fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("a record is plain data")
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}
