//! Counters for `INFO`.

use std::fmt::Display;
use std::ops::{Index, IndexMut};
use std::time::Duration;

use levee_common::acl::Reason;
use levee_common::command::{Command, CommandError, Spec};
use levee_common::monitoring::{CommandStats, ErrorCounts};

use crate::UnixMillis;
use crate::structures::heap;

/// A row for each command.
#[derive(Debug)]
pub struct ByCommand<T>(pub Box<[T; Command::COUNT]>);

impl<T: Default> Default for ByCommand<T> {
    fn default() -> Self {
        Self(Box::new(std::array::from_fn(|_| T::default())))
    }
}

impl<T> Index<&Spec> for ByCommand<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, spec: &Spec) -> &T {
        &self.0[spec.command.index()]
    }
}

impl<T> IndexMut<&Spec> for ByCommand<T> {
    #[inline(always)]
    fn index_mut(&mut self, spec: &Spec) -> &mut T {
        &mut self.0[spec.command.index()]
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    pub commands: u64,
    pub input_bytes: u64,
    pub output_bytes: u64,
    pub turns: u64,
    pub turn_micros: u64,
}

#[derive(Debug, Default)]
pub struct Stats {
    pub commands: ByCommand<CommandStats>,
    pub errors: ErrorCounts,
    pub slow_commands: u64,
    /// What the background has spent on it.
    pub expiry_time: Duration,
    pub evicted_scripts: u64,
    pub fill_tokens: u64,
    /// Fills that were refused for their tokens.
    pub void_fills: u64,
    pub connections_received: u64,
    pub connections_rejected: u64,
    /// By [`Reason`].
    pub denials: [u64; Reason::ALL.len()],
    pub input_bytes: u64,
    pub output_bytes: u64,
    pub reads: u64,
    pub writes: u64,
    pub per_second: Traffic,
    last_sample: (UnixMillis, Traffic),
    pub peak_memory: usize,
    pub turns: u64,
    pub turn_time: Duration,
    /// The longest that the event loop went without looking for new requests.
    pub longest_turn: Duration,
}

impl Stats {
    #[inline(always)]
    pub(crate) fn count_call(&mut self, spec: &Spec, error: Option<&CommandError>) {
        let stats = &mut self.commands[spec];
        stats.calls = stats.calls.wrapping_add(1);
        if let Some(error) = error {
            stats.failed += 1;
            self.count_error(error);
        }
    }

    pub(crate) fn count_rejection(&mut self, spec: Option<&Spec>, error: &CommandError) {
        if let Some(spec) = spec {
            self.commands[spec].rejected += 1;
        }
        self.count_error(error);
    }

    /// Counts an error reply, under its first word.
    #[cold]
    pub(crate) fn count_error(&mut self, error: &dyn Display) {
        self.errors.count(&error.to_string());
    }

    #[inline]
    pub fn count_turn(&mut self, time: Duration) {
        self.turns += 1;
        self.turn_time += time;
        self.longest_turn = self.longest_turn.max(time);
    }

    pub fn traffic(&self) -> Traffic {
        let commands = self.commands.0.iter().fold(0, |sum: u64, stats| sum.wrapping_add(stats.calls));
        let Self { input_bytes, output_bytes, turns, turn_time, .. } = *self;
        Traffic { commands, input_bytes, output_bytes, turns, turn_micros: turn_time.as_micros() as u64 }
    }

    /// Works out the rates since the last sample.
    pub(crate) fn take_sample(&mut self, now: UnixMillis) {
        let total = self.traffic();
        let (then, before) = std::mem::replace(&mut self.last_sample, (now, total));
        let rate = |total: u64, before| total.saturating_sub(before) * 1000 / now.0.abs_diff(then.0).max(1);
        self.per_second = Traffic {
            commands: rate(total.commands, before.commands),
            input_bytes: rate(total.input_bytes, before.input_bytes),
            output_bytes: rate(total.output_bytes, before.output_bytes),
            turns: rate(total.turns, before.turns),
            turn_micros: rate(total.turn_micros, before.turn_micros),
        };
    }

    pub(crate) fn note_memory(&mut self) {
        self.peak_memory = self.peak_memory.max(heap::usage().used);
    }
}
