//! What is recorded about commands, and how the log is written.

use std::time::Duration;

use super::formats::{Format, ValueError};

const MAX_PERCENTILES: usize = 32;

#[derive(Clone, Debug)]
pub struct MonitoringConfig {
    /// Negative for never.
    pub slow_micros: i64,
    pub slowlog_len: usize,
    /// Zero for never.
    pub spike_threshold: Duration,
    pub keeps_histograms: bool,
    pub percentiles: Vec<f64>,
    pub log_format: LogFormat,
}

impl Default for MonitoringConfig {
    fn default() -> Self {
        Self {
            slow_micros: 10_000,
            slowlog_len: 128,
            spike_threshold: Duration::ZERO,
            keeps_histograms: true,
            percentiles: vec![50.0, 99.0, 99.9],
            log_format: LogFormat::Text,
        }
    }
}

impl MonitoringConfig {
    pub fn slow_threshold(&self) -> Option<Duration> {
        self.slow_micros.try_into().ok().map(Duration::from_micros)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Text,
    Json,
}

pub struct Percentiles;

impl Format<Vec<f64>> for Percentiles {
    fn parse(&self, text: &str) -> Result<Vec<f64>, ValueError> {
        let parse = |word: &str| word.parse().ok().filter(|percent| (0.0..=100.0).contains(percent));
        let all: Option<Vec<_>> = text.split_whitespace().map(parse).collect();
        all.filter(|all| all.len() <= MAX_PERCENTILES).ok_or(ValueError::Percentiles(MAX_PERCENTILES))
    }

    fn show(&self, value: &Vec<f64>) -> String {
        Vec::from_iter(value.iter().map(f64::to_string)).join(" ")
    }
}
