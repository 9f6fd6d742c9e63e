//! What a run counted, and how it is shown.

use std::fmt;
use std::time::Duration;

use anyhow::Result;
use hdrhistogram::Histogram;
use serde::Serialize;

const SIGNIFICANT_DIGITS: u8 = 3;
/// Above this share of a core, the generator may be what limits the figures.
const BUSY_CPU_SHARE: f64 = 0.95;

pub struct Tally {
    /// Bulk strings in reply.
    pub hits: u64,
    /// Nulls in reply.
    pub misses: u64,
    pub redirections: u64,
    errors: u64,
    first_error: Option<String>,
    nanoseconds: Histogram<u64>,
}

impl Tally {
    pub fn new() -> Result<Self> {
        let nanoseconds = Histogram::new(SIGNIFICANT_DIGITS)?;
        Ok(Self { hits: 0, misses: 0, redirections: 0, errors: 0, first_error: None, nanoseconds })
    }

    pub fn record(&mut self, latency: Duration, requests: u64) -> Result<()> {
        Ok(self.nanoseconds.record_n(latency.as_nanos() as u64, requests)?)
    }

    pub fn record_error(&mut self, error: String) {
        self.errors += 1;
        self.first_error.get_or_insert(error);
    }

    pub fn report(self, elapsed: Duration, cpu_time: Duration) -> Report {
        let Self { hits, misses, redirections, errors, first_error, nanoseconds } = self;
        let at = |quantile| nanoseconds.value_at_quantile(quantile) as f64 / 1e3;
        Report {
            requests: nanoseconds.len(),
            seconds: elapsed.as_secs_f64(),
            requests_per_second: nanoseconds.len() as f64 / elapsed.as_secs_f64(),
            latency_us: Latency { p50: at(0.5), p90: at(0.9), p99: at(0.99), p999: at(0.999), max: at(1.0) },
            hits,
            misses,
            hit_ratio: (hits + misses > 0).then(|| hits as f64 / (hits + misses) as f64),
            redirections,
            errors,
            first_error,
            cpu_share: cpu_time.div_duration_f64(elapsed),
        }
    }
}

#[derive(Serialize)]
pub struct Report {
    pub requests: u64,
    seconds: f64,
    requests_per_second: f64,
    latency_us: Latency,
    hits: u64,
    misses: u64,
    hit_ratio: Option<f64>,
    redirections: u64,
    pub errors: u64,
    pub first_error: Option<String>,
    /// The generator's own use of one core.
    cpu_share: f64,
}

/// From the start of a request's batch to its reply.
#[derive(Serialize)]
struct Latency {
    p50: f64,
    p90: f64,
    p99: f64,
    p999: f64,
    max: f64,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Latency { p50, p90, p99, p999, max } = self.latency_us;
        writeln!(f, "requests      {} in {:.2} s", self.requests, self.seconds)?;
        writeln!(f, "throughput    {:.0} a second", self.requests_per_second)?;
        writeln!(f, "latency, µs   p50 {p50:.0}, p90 {p90:.0}, p99 {p99:.0}, p99.9 {p999:.0}, max {max:.0}")?;
        if let Some(ratio) = self.hit_ratio {
            writeln!(f, "hit ratio     {:.2}% ({} hits, {} misses)", ratio * 100.0, self.hits, self.misses)?;
        }
        if self.redirections > 0 {
            writeln!(f, "redirections  {}", self.redirections)?;
        }
        writeln!(f, "errors        {}", self.errors)?;
        let caveat =
            if self.cpu_share > BUSY_CPU_SHARE { ", so the server may be able to do more" } else { "" };
        writeln!(f, "own CPU       {:.0}% of a core{caveat}", self.cpu_share * 100.0)
    }
}
