//! `LATENCY`: for each kind of event, the worst time in each second in which it passed the threshold.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Record;
use crate::command::{Args, CommandError, Excerpt, MonitoringCommand, MonitoringError};
use crate::resp::Reply;

const KEPT_SAMPLES: usize = 160;
const GRAPH_COLUMNS: usize = 80;
const GRAPH_ROWS: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Event {
    Command,
    FastCommand,
    LogWrite,
    LogSync,
    Expiry,
    Eviction,
    Upkeep,
    SnapshotStep,
    Turn,
}

impl Event {
    fn name(self) -> &'static str {
        self.wording().0
    }

    /// With what the doctor says of it.
    fn wording(self) -> (&'static str, &'static str) {
        match self {
            Self::Command => {
                ("command", "Every other client waits for a slow command. SLOWLOG GET names it.")
            }
            Self::FastCommand => (
                "fast-command",
                "Commands that do little were slow. Look for huge values, swapping, or a busy machine.",
            ),
            Self::LogWrite => (
                "aof-write",
                "Appending to the log was slow, and replies wait for that. Give the log a disk of its own.",
            ),
            Self::LogSync => (
                "aof-fsync",
                "The disk was slow to sync. Only `appendfsync always` and WAITAOF make replies wait for that.",
            ),
            Self::Expiry => ("expire-cycle", "Expiry works in short steps, so look for a busy machine."),
            Self::Eviction => ("eviction-cycle", "Writers waited for room. Consider a higher maxmemory."),
            Self::Upkeep => ("memory-upkeep", "Freeing or compacting was slow. Look for swapping."),
            Self::SnapshotStep => (
                "snapshot-step",
                "A step of a save, a rewrite or a full sync was slow. Look for huge strings.",
            ),
            Self::Turn => (
                "event-loop",
                "Requests waited for a turn of the event loop. If no other event explains it, the node is \
                 overloaded or its machine is.",
            ),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Spikes {
    /// Zero if none are kept.
    pub threshold: Duration,
    events: BTreeMap<Event, Series>,
}

/// In milliseconds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Series {
    /// By seconds since 1970.
    samples: BTreeMap<u32, u32>,
    worst_ever: u32,
}

impl Series {
    fn add(&mut self, second: u32, millis: u32) {
        let sample = self.samples.entry(second).or_default();
        (*sample, self.worst_ever) = (millis.max(*sample), millis.max(self.worst_ever));
        if self.samples.len() > KEPT_SAMPLES {
            self.samples.pop_first();
        }
    }

    fn graph(&self, name: &str, now: u32) -> String {
        let samples =
            Vec::from_iter(self.samples.iter().skip(self.samples.len().saturating_sub(GRAPH_COLUMNS)));
        let heights = || samples.iter().map(|&(_, &millis)| u64::from(millis));
        let (high, low) = (heights().max().unwrap_or(0), heights().min().unwrap_or(0));
        let mut text =
            format!("{name} - high {high} ms, low {low} ms (all time high {} ms)\n", self.worst_ever);
        for row in (0..GRAPH_ROWS).rev() {
            text.extend(heights().map(|millis| if millis * GRAPH_ROWS > row * high { '#' } else { ' ' }));
            text.push('\n');
        }
        let age =
            |sample: Option<&(&u32, &u32)>| sample.map_or(0, |(second, _)| now.saturating_sub(**second));
        let (first, last) = (age(samples.first()), age(samples.last()));
        text + &format!("A column for each second with a spike, from {first} to {last} seconds ago.\n")
    }
}

impl Record for Spikes {
    fn absorb(&mut self, other: Self) {
        self.threshold = self.threshold.max(other.threshold);
        for (event, theirs) in other.events {
            let series = self.events.entry(event).or_default();
            theirs.samples.into_iter().for_each(|(second, millis)| series.add(second, millis));
            series.worst_ever = series.worst_ever.max(theirs.worst_ever);
        }
    }
}

impl Spikes {
    #[inline]
    pub fn is_on(&self) -> bool {
        !self.threshold.is_zero()
    }

    /// `now` is the time since 1970, here and below.
    #[inline]
    pub fn note(&mut self, event: Event, time: Duration, now: Duration) {
        if self.is_on() && time >= self.threshold {
            self.events.entry(event).or_default().add(now.as_secs() as u32, time.as_millis() as u32);
        }
    }

    /// Answers `LATENCY DOCTOR`, `GRAPH`, `HISTORY`, `RESET`, or else `LATEST`.
    pub fn answer(
        &mut self,
        command: MonitoringCommand,
        args: Args<'_>,
        now: Duration,
        reply: &mut Reply,
    ) -> Result<(), CommandError> {
        let is_named =
            |event: &Event| args.rest().iter().any(|name| name.eq_ignore_ascii_case(event.name().as_bytes()));
        let named = self.events.iter().find(|(event, _)| is_named(event));
        match command {
            MonitoringCommand::LatencyDoctor => reply.text(self.diagnosis()),
            MonitoringCommand::LatencyGraph => {
                let (event, series) =
                    named.ok_or(MonitoringError::NoSamples(Excerpt::new(args.rest()[0])))?;
                reply.text(series.graph(event.name(), now.as_secs() as u32));
            }
            MonitoringCommand::LatencyHistory => {
                let samples = Vec::from_iter(named.into_iter().flat_map(|(_, series)| &series.samples));
                reply.array(samples.len());
                for (&second, &millis) in samples {
                    reply.array(2);
                    [second, millis].into_iter().for_each(|figure| reply.integer(figure.into()));
                }
            }
            MonitoringCommand::LatencyReset => {
                reply.count(self.events.extract_if(.., |event, _| args.is_empty() || is_named(event)).count())
            }
            _ => {
                reply.array(self.events.len());
                for (event, series) in &self.events {
                    let (&second, &millis) = series.samples.last_key_value().unwrap_or((&0, &0));
                    reply.array(4);
                    reply.bulk(event.name());
                    [second, millis, series.worst_ever]
                        .into_iter()
                        .for_each(|figure| reply.integer(figure.into()));
                }
            }
        }
        Ok(())
    }

    fn diagnosis(&self) -> String {
        let mut text = match (self.threshold.as_millis(), self.events.len()) {
            (0, _) => {
                "The latency monitor is off. `CONFIG SET latency-monitor-threshold 10` turns it on.\n".into()
            }
            (millis, 0) => format!("Nothing has taken {millis} ms or longer.\n"),
            (millis, _) => format!("These have taken {millis} ms or longer.\n"),
        };
        for (event, Series { samples, worst_ever }) in &self.events {
            let ((name, advice), count) = (event.wording(), samples.len() as u64);
            let mean = samples.values().map(|&millis| u64::from(millis)).sum::<u64>() / count.max(1);
            text += &format!(
                "\n{name}: {count} spikes, of {mean} ms on average and {worst_ever} ms at worst.\n{advice}\n"
            );
        }
        text
    }
}
