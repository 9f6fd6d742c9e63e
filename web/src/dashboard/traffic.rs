//! Rates, from the difference between two readings.

use std::collections::BTreeMap;
use std::time::Duration;

use levee_common::command::{self, Flags};
use serde::Serialize;

use crate::reading::{Buckets, Reading};

/// What looking at a node sends it, and would be all that an idle one seems to do.
const OWN_COMMANDS: [&str; 6] =
    ["info", "auth", "latency|histogram", "memory|hotkeys", "acl|dryrun", "acl|getuser"];
const COMMANDS_SHOWN: usize = 8;

/// All by the second.
#[derive(Default)]
pub struct Traffic {
    commands: BTreeMap<String, Work>,
    durations: Buckets,
    errors: f64,
    hits: f64,
    misses: f64,
    evictions: f64,
}

#[derive(Clone, Copy, Default)]
struct Work {
    calls: f64,
    micros: f64,
}

#[derive(Serialize)]
pub struct Rates {
    rate: f64,
    errors: f64,
    evictions: f64,
    mean_micros: Option<f64>,
    p99_micros: Option<u64>,
    hit_ratio: Option<f64>,
}

#[derive(Serialize)]
pub struct CommandRow {
    name: String,
    rate: f64,
    mean_micros: f64,
}

impl Traffic {
    pub fn between(earlier: &Reading, later: &Reading, time: Duration) -> Self {
        // A counter falls when it is reset.
        let rate = |from: Option<f64>, to: Option<f64>| {
            (to.unwrap_or(0.0) - from.unwrap_or(0.0)).max(0.0) / time.as_secs_f64()
        };
        let of = |field| rate(earlier.number(field), later.number(field));
        let mut traffic = Self {
            errors: of("total_error_replies"),
            hits: of("keyspace_hits"),
            misses: of("keyspace_misses"),
            evictions: of("evicted_keys"),
            ..Self::default()
        };
        // A replica also counts the writes that it replays, which its master has counted.
        let is_replica = later.is("role", "slave");
        let is_read =
            |name: &str| command::find(name.as_bytes()).is_some_and(|spec| spec.is(Flags::READONLY));
        let is_counted = |name| !OWN_COMMANDS.contains(&name) && (!is_replica || is_read(name));
        for (name, now) in later.lists("cmdstat_").filter(|(name, _)| is_counted(name)) {
            let then = earlier.list(&format!("cmdstat_{name}"));
            let [calls, micros] = ["calls", "usec"].map(|field| rate(then.number(field), now.number(field)));
            if calls > 0.0 {
                traffic.commands.insert(name.into(), Work { calls, micros });
            }
            for (index, total) in traffic.durations.iter_mut().enumerate() {
                let [then, now] =
                    [earlier, later].map(|it| it.durations.get(name).map(|buckets| buckets[index]));
                *total += rate(then, now);
            }
        }
        traffic
    }

    pub fn add(&mut self, other: &Self) {
        for (name, work) in &other.commands {
            let total = self.commands.entry(name.clone()).or_default();
            (total.calls, total.micros) = (total.calls + work.calls, total.micros + work.micros);
        }
        self.durations.iter_mut().zip(other.durations).for_each(|(total, calls)| *total += calls);
        self.errors += other.errors;
        self.hits += other.hits;
        self.misses += other.misses;
        self.evictions += other.evictions;
    }

    pub fn calls(&self) -> f64 {
        self.commands.values().fold(0.0, |sum, work| sum + work.calls)
    }

    pub fn rates(&self) -> Rates {
        let ratio = |part: f64, whole: f64| (whole > 0.0).then(|| rounded(part / whole));
        let (timed, mut so_far) = (self.durations.iter().sum::<f64>(), 0.0);
        let p99 = self.durations.iter().position(|calls| {
            so_far += calls;
            so_far > 0.99 * timed
        });
        Rates {
            rate: rounded(self.calls()),
            errors: rounded(self.errors),
            evictions: rounded(self.evictions),
            mean_micros: ratio(self.commands.values().map(|work| work.micros).sum(), self.calls()),
            p99_micros: p99.map(|bucket| 1 << bucket),
            hit_ratio: ratio(self.hits, self.hits + self.misses),
        }
    }

    pub fn busiest(self) -> Vec<CommandRow> {
        let row = |(name, Work { calls, micros })| CommandRow {
            name,
            rate: rounded(calls),
            mean_micros: rounded(micros / calls),
        };
        let mut rows = Vec::from_iter(self.commands.into_iter().map(row));
        rows.sort_by(|one, other| other.rate.total_cmp(&one.rate));
        rows.truncate(COMMANDS_SHOWN);
        rows
    }
}

/// Keeps the JSON short.
fn rounded(figure: f64) -> f64 {
    (figure * 1e4).round() / 1e4
}
