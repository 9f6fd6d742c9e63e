//! Counters for `INFO`.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use levee_common::command::{Command, CommandError, Spec};

use crate::UnixMillis;
use crate::structures::heap;

/// Reading the clock twice costs as much as a `GET`. So the busier a node is, the fewer calls are timed, down to one in
/// so many.
const CALLS_PER_TIMED_CALL: u64 = 512;
/// Scripts can make up error codes without end.
const MAX_ERROR_CODES: usize = 128;
const MAX_ERROR_CODE_LEN: usize = 32;

#[derive(Clone, Copy, Debug, Default)]
pub struct CommandStats {
    pub calls: u64,
    /// Refused before they ran.
    pub rejected: u64,
    pub failed: u64,
    /// The calls up to the last that was timed, which each stand for those before them.
    timed_calls: u64,
    timed_nanos: u64,
    next_timed_call: u64,
}

impl CommandStats {
    /// An estimate, from the calls that were timed.
    pub fn micros_per_call(&self) -> f64 {
        self.timed_nanos as f64 / 1e3 / self.timed_calls.max(1) as f64
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    pub commands: u64,
    pub input_bytes: u64,
    pub output_bytes: u64,
}

#[derive(Debug)]
pub struct Stats {
    pub commands: Box<[CommandStats; Command::COUNT]>,
    pub error_replies: u64,
    pub errors_by_code: BTreeMap<String, u64>,
    pub evicted_scripts: u64,
    pub fill_tokens: u64,
    /// Fills that were refused for their tokens.
    pub void_fills: u64,
    pub connections_received: u64,
    pub connections_rejected: u64,
    pub input_bytes: u64,
    pub output_bytes: u64,
    pub per_second: Traffic,
    last_sample: (UnixMillis, Traffic),
    timed_lately: u64,
    pub peak_memory: usize,
    pub turns: u64,
    pub turn_time: Duration,
    /// The longest that the event loop went without looking for new requests.
    pub longest_turn: Duration,
}

impl Default for Stats {
    fn default() -> Self {
        Self {
            commands: Box::new([CommandStats::default(); Command::COUNT]),
            error_replies: 0,
            errors_by_code: BTreeMap::new(),
            evicted_scripts: 0,
            fill_tokens: 0,
            void_fills: 0,
            connections_received: 0,
            connections_rejected: 0,
            input_bytes: 0,
            output_bytes: 0,
            per_second: Traffic::default(),
            last_sample: Default::default(),
            timed_lately: 0,
            peak_memory: 0,
            turns: 0,
            turn_time: Duration::ZERO,
            longest_turn: Duration::ZERO,
        }
    }
}

impl Stats {
    #[inline(always)]
    pub(crate) fn should_time(&self, spec: &Spec) -> bool {
        let stats = &self.commands[spec.command.index()];
        stats.calls >= stats.next_timed_call
    }

    /// Returns how many calls this one stands for.
    #[cold]
    pub(crate) fn count_time(&mut self, spec: &Spec, time: Duration) -> u64 {
        let stats = &mut self.commands[spec.command.index()];
        // A call that blocks has been taken off the count again.
        let calls = stats.calls.wrapping_add(1).saturating_sub(stats.timed_calls);
        stats.timed_calls += calls;
        stats.timed_nanos = stats.timed_nanos.saturating_add((time.as_nanos() as u64).saturating_mul(calls));
        // At random, or a client that goes round its keys could always be caught at the same one.
        stats.next_timed_call =
            stats.timed_calls + fastrand::u64(..=(self.timed_lately / 2).min(2 * CALLS_PER_TIMED_CALL));
        self.timed_lately += 1;
        calls
    }

    #[inline(always)]
    pub(crate) fn count_call(&mut self, spec: &Spec, error: Option<&CommandError>) {
        let stats = &mut self.commands[spec.command.index()];
        stats.calls = stats.calls.wrapping_add(1);
        if let Some(error) = error {
            stats.failed += 1;
            self.count_error(error);
        }
    }

    pub(crate) fn count_rejection(&mut self, spec: Option<&Spec>, error: &CommandError) {
        if let Some(spec) = spec {
            self.commands[spec.command.index()].rejected += 1;
        }
        self.count_error(error);
    }

    /// Counts an error reply, under its first word.
    #[cold]
    pub(crate) fn count_error(&mut self, error: &dyn Display) {
        self.error_replies += 1;
        let text = error.to_string();
        let code = text.split_once(' ').map(|(code, _)| code).filter(|code| code.len() <= MAX_ERROR_CODE_LEN);
        let code =
            code.unwrap_or("ERR").replace(|letter: char| !letter.is_ascii_graphic() || letter == ':', "_");
        if self.errors_by_code.len() < MAX_ERROR_CODES || self.errors_by_code.contains_key(&code) {
            *self.errors_by_code.entry(code).or_default() += 1;
        }
    }

    #[inline]
    pub fn count_turn(&mut self, time: Duration) {
        self.turns += 1;
        self.turn_time += time;
        self.longest_turn = self.longest_turn.max(time);
    }

    pub fn traffic(&self) -> Traffic {
        let commands = self.commands.iter().fold(0, |sum: u64, stats| sum.wrapping_add(stats.calls));
        Traffic { commands, input_bytes: self.input_bytes, output_bytes: self.output_bytes }
    }

    /// Works out the rates since the last sample.
    pub(crate) fn take_sample(&mut self, now: UnixMillis) {
        let total = self.traffic();
        self.timed_lately /= 2;
        let (then, before) = std::mem::replace(&mut self.last_sample, (now, total));
        let rate = |total: u64, before| total.saturating_sub(before) * 1000 / now.0.abs_diff(then.0).max(1);
        self.per_second = Traffic {
            commands: rate(total.commands, before.commands),
            input_bytes: rate(total.input_bytes, before.input_bytes),
            output_bytes: rate(total.output_bytes, before.output_bytes),
        };
    }

    pub(crate) fn note_memory(&mut self) {
        self.peak_memory = self.peak_memory.max(heap::usage().used);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn made_up_error_codes_take_bounded_room() {
        let mut stats = Stats::default();
        (0..1000).chain([0]).for_each(|code| stats.count_error(&format!("E{code} text")));
        assert_eq!((stats.error_replies, stats.errors_by_code.len()), (1001, MAX_ERROR_CODES));
        assert_eq!(stats.errors_by_code["E0"], 2);
    }
}
