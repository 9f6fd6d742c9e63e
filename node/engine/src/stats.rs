//! Counters for `INFO`.

use std::time::Duration;

use levee_common::command::Command;

#[derive(Clone, Copy, Debug, Default)]
pub struct CommandStats {
    pub calls: u64,
    /// Refused before they ran.
    pub rejected: u64,
    pub failed: u64,
}

#[derive(Debug)]
pub struct Stats {
    pub commands: Box<[CommandStats; Command::COUNT]>,
    pub error_replies: u64,
    pub connections_received: u64,
    pub connections_rejected: u64,
    pub input_bytes: u64,
    pub output_bytes: u64,
    /// The longest that the event loop went without looking for new requests.
    pub longest_turn: Duration,
}

impl Default for Stats {
    fn default() -> Self {
        Self {
            commands: Box::new([CommandStats::default(); Command::COUNT]),
            error_replies: 0,
            connections_received: 0,
            connections_rejected: 0,
            input_bytes: 0,
            output_bytes: 0,
            longest_turn: Duration::ZERO,
        }
    }
}
