//! Finding every slow command without reading the clock for each.
//!
//! A command that may well be slow is timed singly. One that turns out to have had a big request or reply gets the
//! time since the last reading. What is then left unexplained of a batch's time belongs to its other commands.

use std::time::Duration;

use levee_common::command::{Command, Flags, Spec};
use levee_common::monitoring::{Event, SlowCall};
use levee_common::slot::Slot;

use super::Zeal;
use crate::client::Mode;
use crate::context::{Call, Context};
use crate::{ClientId, Engine, Host};

/// Moving this much takes a hundred times as long as reading the clock.
pub(crate) const BULKY_BYTES: usize = 16 << 10;

/// A reading of the clock.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stopwatch {
    at: Duration,
    /// The total of all that has been timed until then.
    explained: Duration,
}

/// The time between two readings.
struct Lap {
    whole: Duration,
    /// Less what was timed within it.
    own: Duration,
}

/// Whom a time is put down to.
#[derive(Clone, Copy)]
pub(crate) struct Suspect<'a> {
    pub client: ClientId,
    pub spec: &'static Spec,
    pub request: &'a [&'a [u8]],
}

impl Engine {
    #[inline]
    pub(crate) fn start_stopwatch(&mut self, now: Duration) -> Stopwatch {
        self.monitoring.stopwatch.at = now;
        self.monitoring.stopwatch
    }

    #[inline]
    fn stop_stopwatch(&mut self, start: Stopwatch, now: Duration) -> Lap {
        let (whole, stopwatch) = (now.saturating_sub(start.at), &mut self.monitoring.stopwatch);
        let own = whole.saturating_sub(stopwatch.explained.saturating_sub(start.explained));
        *stopwatch = Stopwatch { at: now, explained: start.explained + whole };
        Lap { whole, own }
    }

    /// Times something that is not a command.
    pub(crate) fn time<T>(&mut self, host: &dyn Host, work: impl FnOnce(&mut Self) -> T) -> (T, Duration) {
        let start = self.start_stopwatch(host.clock());
        (work(self), self.stop_stopwatch(start, host.clock()).whole)
    }

    /// `ran` lists the commands of the batch.
    #[inline]
    pub(crate) fn end_batch<'a, Ran>(&mut self, start: Stopwatch, host: &dyn Host, ran: Ran)
    where
        Ran: Iterator<Item = Suspect<'a>>,
    {
        if self.monitoring.sampling.zeal == Zeal::Suspects {
            let unexplained = self.stop_stopwatch(start, host.clock()).own;
            if unexplained >= self.monitoring.notable {
                self.note_slow_batch(ran.collect(), unexplained);
            }
        }
    }

    /// The biggest request is the likeliest.
    #[cold]
    fn note_slow_batch(&mut self, mut ran: Vec<Suspect<'_>>, time: Duration) {
        let is_bounded = |suspect: &Suspect<'_>| self.monitoring.sampling.is_bounded(suspect.spec);
        if ran.iter().any(is_bounded) {
            ran.retain(is_bounded);
        }
        let size = |suspect: &&Suspect<'_>| suspect.request.iter().map(|word| word.len()).sum::<usize>();
        if let Some(&suspect) = ran.iter().max_by_key(size) {
            self.note_spike(suspect.spec, time);
            self.log_if_slow(suspect, ran.len() - 1, time);
        }
    }

    fn note_spike(&mut self, spec: &Spec, time: Duration) {
        let event = if spec.is(Flags::FAST) { Event::FastCommand } else { Event::Command };
        self.monitoring.spikes.note(event, time, self.monitoring.stopwatch.at);
    }

    fn log_if_slow(
        &mut self,
        Suspect { client, spec, request }: Suspect<'_>,
        companions: usize,
        time: Duration,
    ) {
        let (config, client) = (&self.config.monitoring, &self.clients[client]);
        if config.slow_threshold().is_some_and(|threshold| time >= threshold) && !client.sets_up_link(spec) {
            let (peer, client_name) = (client.profile.endpoints.peer, &*client.profile.identity.name);
            let ended_at = self.monitoring.stopwatch.at;
            let call = SlowCall { request, companions, ended_at, time, peer, client_name };
            self.monitoring.slowlog.add(call, config.slowlog_len);
            self.stats.slow_commands += 1;
        }
    }
}

impl Context<'_> {
    #[cold]
    pub fn start_timing(&mut self, call: Call<'_>) -> Stopwatch {
        // A script comes before what it runs.
        if !self.engine.monitoring.monitors.is_empty() && call.spec.is(Flags::SKIP_MONITOR) {
            self.show_script(call);
        }
        self.engine.start_stopwatch(self.host.clock())
    }

    #[cold]
    pub fn end_timing(&mut self, call: Call<'_>, database: usize, slot: Slot, start: Stopwatch) {
        // A replay has no clock.
        let (is_live, spec, engine) = (!self.engine.gate.is_replaying(), call.spec, &mut *self.engine);
        let Lap { whole, own } = engine.stop_stopwatch(start, self.host.clock());
        let keeps_histogram = engine.config.monitoring.keeps_histograms && is_live;
        engine.stats.commands[spec].count_time(whole.as_nanos() as u64, keeps_histogram);
        if let Some(calls) = engine.schedule_timing(spec, whole) {
            engine.note_sampled_call(call, database, slot, calls);
        }
        // The run that ends a wait is the one that counts.
        if whole >= engine.monitoring.notable
            && is_live
            && !engine.clients[self.client].mode.contains(Mode::BLOCKED)
        {
            engine.note_spike(spec, whole);
            let suspect = Suspect { client: self.client, spec, request: call.request };
            // A transaction's commands are logged themselves. It answers only for those that were not timed.
            match spec.is(Flags::SKIP_SLOWLOG) || matches!(spec.command, Command::Txn(_)) {
                false => engine.log_if_slow(suspect, 0, whole),
                true if engine.monitoring.sampling.zeal == Zeal::All => {}
                true => engine.log_if_slow(suspect, 0, own),
            }
        }
        if !engine.monitoring.monitors.is_empty() {
            self.show_command(call);
        }
    }

    /// Follows a command whose request or reply was big.
    #[cold]
    pub fn time_bulky(&mut self, spec: &'static Spec, request: &[&[u8]]) {
        let engine = &mut *self.engine;
        if engine.monitoring.sampling.zeal == Zeal::Suspects && !engine.gate.stops_time() {
            let time = engine.stop_stopwatch(engine.monitoring.stopwatch, self.host.clock()).whole;
            engine.note_spike(spec, time);
            engine.log_if_slow(Suspect { client: self.client, spec, request }, 0, time);
        }
    }
}
