//! The settings for what is kept on disk.

use std::time::Duration;

use super::formats::{Format, Integer, ValueError};

#[derive(Clone, Debug)]
pub struct PersistenceConfig {
    pub keeps_log: bool,
    pub sync: SyncPolicy,
    /// The growth since the last rewrite, in percent, that starts the next; 0 for never.
    pub rewrite_growth: u64,
    pub rewrite_min_bytes: usize,
    /// `None` until it is set; see [`save_rules`](Self::save_rules).
    pub save: Option<Vec<SaveRule>>,
    pub failed_save_stops_writes: bool,
    pub snapshot_name: String,
    /// Where Redis would have kept its own log, which is read if Levee has none.
    pub redis_log_name: String,
    pub redis_log_folder: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyncPolicy {
    Always,
    EverySecond,
    Never,
}

/// Save once so long has passed, if there have been so many changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SaveRule {
    pub after: Duration,
    pub changes: u64,
}

const fn rule(seconds: u64, changes: u64) -> SaveRule {
    SaveRule { after: Duration::from_secs(seconds), changes }
}

const USUAL_RULES: &[SaveRule] = &[rule(3600, 1), rule(300, 100), rule(60, 10_000)];

impl Default for PersistenceConfig {
    fn default() -> Self {
        Self {
            keeps_log: true,
            sync: SyncPolicy::EverySecond,
            rewrite_growth: 100,
            // A busy node logs Redis's 64 MB several times a second, and replays this much in two.
            rewrite_min_bytes: 512 << 20,
            save: None,
            failed_save_stops_writes: true,
            snapshot_name: "dump.rdb".into(),
            redis_log_name: "appendonly.aof".into(),
            redis_log_folder: "appendonlydir".into(),
        }
    }
}

impl PersistenceConfig {
    /// Unless they are set, there are none beside the log, and Redis's own without it.
    pub fn save_rules(&self) -> &[SaveRule] {
        self.save.as_deref().unwrap_or(if self.keeps_log { &[] } else { USUAL_RULES })
    }
}

/// Pairs of seconds and changes.
pub(super) struct SaveRules;

impl Format<Vec<SaveRule>> for SaveRules {
    fn parse(&self, text: &str) -> Result<Vec<SaveRule>, ValueError> {
        let numbers: Result<Vec<u64>, _> =
            text.split_whitespace().map(|word| Integer(0, i64::MAX).parse(word)).collect();
        match numbers.as_deref().map(<[_]>::as_chunks) {
            Ok((pairs, [])) => Ok(pairs.iter().map(|&[seconds, changes]| rule(seconds, changes)).collect()),
            _ => Err(ValueError::SaveRules),
        }
    }

    fn show(&self, rules: &Vec<SaveRule>) -> String {
        rules
            .iter()
            .map(|rule| format!("{} {}", rule.after.as_secs(), rule.changes))
            .collect::<Vec<_>>()
            .join(" ")
    }
}

/// A name in the data folder.
pub(super) struct FileName;

impl Format<String> for FileName {
    fn parse(&self, text: &str) -> Result<String, ValueError> {
        if matches!(text, "" | "." | "..") || text.contains('/') {
            Err(ValueError::NotFileName)
        } else {
            Ok(text.into())
        }
    }

    fn show(&self, name: &String) -> String {
        name.clone()
    }
}
