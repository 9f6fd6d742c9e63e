//! What one thread counts. Calls that reach a node are counted there.

use std::time::Duration;

use levee_common::command::{Command, Group, Spec, TransactionCommand};
use levee_common::monitoring::{CommandStats, ErrorCounts};

use crate::error::Failure;

/// After its first calls, a command that the router answers at once is timed once in so many.
const CALLS_PER_TIMED_CALL: u64 = 64;

pub struct Stats {
    pub requests: u64,
    pub requests_per_second: u64,
    requests_a_second_ago: u64,
    /// Those that found their shard without a route.
    pub held: u64,
    /// Sendings after the first, or after being held.
    pub retries: u64,
    /// A row for each command.
    pub commands: Vec<CommandStats>,
    pub errors: ErrorCounts,
}

/// Whether only the router can count a command, as what the nodes get of it is the router's own doing.
pub fn is_counted_here(spec: &Spec) -> bool {
    use TransactionCommand::{Discard, Multi, Unwatch};
    matches!(spec.group, Group::Connection | Group::Cluster)
        || matches!(
            spec.command,
            Command::Monitoring(_) | Command::Txn(_) | Command::Transaction(Discard | Multi | Unwatch)
        )
}

impl Stats {
    pub fn new() -> Self {
        let (requests, requests_per_second, requests_a_second_ago, held, retries, errors) =
            Default::default();
        let commands = vec![CommandStats::default(); Command::COUNT];
        Self { requests, requests_per_second, requests_a_second_ago, held, retries, commands, errors }
    }

    /// To be called once a second.
    pub fn take_sample(&mut self) {
        self.requests_per_second =
            self.requests - std::mem::replace(&mut self.requests_a_second_ago, self.requests);
    }

    pub fn should_time(&self, spec: &Spec) -> bool {
        self.commands[spec.command.index()].should_time()
    }

    pub fn count_call(&mut self, spec: &Spec, time: Option<Duration>, has_failed: bool) {
        let stats = &mut self.commands[spec.command.index()];
        if let Some(time) = time {
            stats.count_time(time.as_nanos() as u64, true);
            stats.next_timed_call =
                stats.calls + (stats.calls / CALLS_PER_TIMED_CALL).min(CALLS_PER_TIMED_CALL);
        }
        (stats.calls, stats.failed) = (stats.calls + 1, stats.failed + u64::from(has_failed));
    }

    pub fn count_rejection(&mut self, spec: Option<&Spec>, failure: &Failure) {
        spec.inspect(|spec| self.commands[spec.command.index()].rejected += 1);
        self.count_error(failure);
    }

    #[cold]
    pub fn count_error(&mut self, failure: &Failure) {
        if !matches!(failure, Failure::Relayed(_) | Failure::Gone) {
            self.errors.count(&failure.to_string());
        }
    }

    /// Counts an error, and returns its reply.
    pub fn fail(&mut self, failure: &Failure) -> Vec<u8> {
        self.count_error(failure);
        failure.encode()
    }
}
