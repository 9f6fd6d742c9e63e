//! Counters for `INFO`.

use std::time::Duration;

use levee_common::command::{Command, CommandError, Spec};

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

impl Stats {
    #[inline(always)]
    pub(crate) fn count_call(&mut self, spec: &Spec, error: Option<&CommandError>) {
        let stats = &mut self.commands[spec.command.index()];
        stats.calls = stats.calls.wrapping_add(1);
        if error.is_some() {
            stats.failed += 1;
            self.error_replies += 1;
        }
    }

    pub(crate) fn count_rejection(&mut self, spec: Option<&Spec>, _error: &CommandError) {
        if let Some(spec) = spec {
            self.commands[spec.command.index()].rejected += 1;
        }
        self.error_replies += 1;
    }
}
