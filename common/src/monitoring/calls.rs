//! Each command's calls and times, and the errors: `INFO commandstats`, `errorstats`, `latencystats`, and
//! `LATENCY HISTOGRAM`.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::histogram::Histogram;
use super::{Record, Report};
use crate::command::{self, Command};
use crate::resp::Reply;

/// Scripts can make up error codes without end. Past this many, only the server's own get a line.
const MAX_ERROR_CODES: usize = 128;
const MAX_ERROR_CODE_LEN: usize = 32;
const OVERFLOW: &str = "ERRORSTATS_OVERFLOW";
const OWN_CODES: &str = "BUSY BUSYGROUP BUSYKEY CLUSTERDOWN CROSSSLOT ERR EXECABORT LOADING MISCONF MOVED NOAUTH \
    NOGROUP NOPERM NOPROTO NOSCRIPT OOM PARTIAL READONLY TRYAGAIN UNBLOCKED UNCERTAIN WRONGPASS WRONGTYPE";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[repr(C, align(16))]
pub struct CommandStats {
    pub calls: u64,
    /// A call is timed if `calls` has reached this. Every call reads both, so they share a cache line.
    #[serde(skip)]
    pub next_timed_call: u64,
    /// Refused before they ran.
    pub rejected: u64,
    pub failed: u64,
    /// The calls up to the last that was timed, which each stand for those before them.
    timed_calls: u64,
    timed_nanos: u64,
    histogram: Histogram,
}

impl CommandStats {
    #[inline(always)]
    pub fn should_time(&self) -> bool {
        self.calls >= self.next_timed_call
    }

    /// Takes the time of a call that is about to be counted for that of all since the last such.
    #[inline]
    pub fn count_time(&mut self, nanos: u64, keeps_histogram: bool) {
        // A call that blocks has been taken off the count again.
        let calls = self.calls.wrapping_add(1).saturating_sub(self.timed_calls);
        self.timed_calls += calls;
        self.timed_nanos = self.timed_nanos.saturating_add(nanos.saturating_mul(calls));
        if keeps_histogram {
            self.histogram.record(nanos, calls);
        }
    }

    /// An estimate, from the calls that were timed.
    pub fn micros(&self) -> f64 {
        self.timed_nanos as f64 / 1e3 * self.calls as f64 / self.timed_calls.max(1) as f64
    }

    fn is_used(&self) -> bool {
        self.calls > 0 || self.rejected > 0 || self.failed > 0
    }

    fn absorb(&mut self, other: &Self) {
        let add = |total: &mut u64, more| *total = total.saturating_add(more);
        add(&mut self.calls, other.calls);
        add(&mut self.rejected, other.rejected);
        add(&mut self.failed, other.failed);
        add(&mut self.timed_calls, other.timed_calls);
        add(&mut self.timed_nanos, other.timed_nanos);
        self.histogram.absorb(&other.histogram);
    }
}

/// Error replies, by their first word.
#[derive(Clone, Debug, Default)]
pub struct ErrorCounts {
    pub total: u64,
    by_code: BTreeMap<String, u64>,
}

impl ErrorCounts {
    pub fn count(&mut self, error: &str) {
        let code = error.split_once(' ').map(|(code, _)| code);
        let code = code.filter(|code| (1..=MAX_ERROR_CODE_LEN).contains(&code.len())).unwrap_or("ERR");
        // Nothing in a name may mean anything to a reader of `INFO`.
        let code = code.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_");
        let is_listed = self.by_code.len() < MAX_ERROR_CODES
            || self.by_code.contains_key(&code)
            || OWN_CODES.split(' ').any(|own| own == code);
        *self.by_code.entry(if is_listed { code } else { OVERFLOW.into() }).or_default() += 1;
        self.total += 1;
    }

    pub fn write(&self, report: &mut Report) {
        for (code, count) in &self.by_code {
            report.add(format_args!("errorstat_{code}"), format_args!("count={count}"));
        }
    }
}

/// The commands that have been used, by name.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Calls {
    pub commands: BTreeMap<String, CommandStats>,
    /// Those that `INFO` shows.
    pub percentiles: Vec<f64>,
}

impl Record for Calls {
    fn absorb(&mut self, other: Self) {
        for (name, stats) in other.commands {
            self.commands.entry(name).or_default().absorb(&stats);
        }
        if self.percentiles.is_empty() {
            self.percentiles = other.percentiles;
        }
    }
}

impl Calls {
    /// `table` has a row for each command.
    pub fn of(table: &[CommandStats], percentiles: &[f64]) -> Self {
        let used = Command::specs().zip(table).filter(|(_, stats)| stats.is_used());
        let commands = used.map(|(spec, stats)| (spec.name.into(), stats.clone())).collect();
        Self { commands, percentiles: percentiles.into() }
    }

    pub fn write_counts(&self, report: &mut Report) {
        for (name, stats @ CommandStats { calls, rejected, failed, .. }) in &self.commands {
            let (micros, each) = (stats.micros(), stats.micros() / (*calls).max(1) as f64);
            let time = format_args!("usec={micros:.0},usec_per_call={each:.2}");
            let line = format_args!("calls={calls},{time},rejected_calls={rejected},failed_calls={failed}");
            report.add(format_args!("cmdstat_{name}"), line);
        }
    }

    pub fn write_percentiles(&self, report: &mut Report) {
        for (name, histogram) in self.histograms().filter(|_| !self.percentiles.is_empty()) {
            let show = |&percent| format!("p{percent}={:.3}", histogram.percentile(percent) as f64 / 1e3);
            let line = Vec::from_iter(self.percentiles.iter().map(show)).join(",");
            report.add(format_args!("latency_percentiles_usec_{name}"), line);
        }
    }

    /// Of the named commands and their subcommands, or of all. The buckets end at powers of two.
    pub fn answer_histogram(&self, names: &[&[u8]], reply: &mut Reply) {
        let wanted = BTreeSet::from_iter(names.iter().filter_map(|name| Some(command::find(name)?.name)));
        let is_wanted = |name: &str| {
            let container = name.split_once('|').map_or(name, |(container, _)| container);
            names.is_empty() || wanted.contains(name) || wanted.contains(container)
        };
        let histograms = Vec::from_iter(self.histograms().filter(|(name, _)| is_wanted(name)));
        reply.map(histograms.len());
        for (name, histogram) in histograms {
            let coarsen = |(nanos, total): (u64, u64)| (nanos.div_ceil(1000).next_power_of_two(), total);
            let buckets = BTreeMap::from_iter(histogram.cumulative().map(coarsen));
            reply.bulk(name);
            reply.map(2);
            reply.bulk("calls");
            reply.integer(histogram.count() as i64);
            reply.bulk("histogram_usec");
            reply.map(buckets.len());
            buckets.into_iter().flat_map(<[u64; 2]>::from).for_each(|figure| reply.integer(figure as i64));
        }
    }

    fn histograms(&self) -> impl Iterator<Item = (&str, &Histogram)> {
        let all = self.commands.iter().map(|(name, stats)| (&**name, &stats.histogram));
        all.filter(|(_, histogram)| histogram.count() > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn made_up_error_codes_take_bounded_room_and_stay_names() {
        let mut errors = ErrorCounts::default();
        errors.count("a\r\n#b:c=d text");
        (0..1000).chain([0]).for_each(|code| errors.count(&format!("E{code} text")));
        errors.count("OOM text");
        assert_eq!((errors.total, errors.by_code.len()), (1003, MAX_ERROR_CODES + 2));
        assert_eq!(["a___b_c_d", "E0", "OOM", OVERFLOW].map(|code| errors.by_code[code]), [1, 2, 1, 873]);
    }
}
