//! Watching commands: their times, the slow log, latency spikes and monitors.

mod monitors;
mod sampling;
mod timing;

use std::time::Duration;

use levee_common::command::{Group, Spec};
use levee_common::monitoring::{Calls, Event, SlowLog, Spikes};

use self::monitors::Monitors;
use self::sampling::{Sampling, Zeal};
use self::timing::Stopwatch;
pub(crate) use self::timing::{BULKY_BYTES, Suspect};
use crate::Engine;
use crate::client::{Client, Mode};

/// Under this threshold, a batch of quick commands could pass for one slow command.
const LOWEST_LAX_THRESHOLD: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(crate) struct Monitoring {
    pub slowlog: SlowLog,
    pub spikes: Spikes,
    monitors: Monitors,
    sampling: Sampling,
    /// The lower of the two thresholds that are on.
    notable: Duration,
    /// As of the latest reading of the clock.
    stopwatch: Stopwatch,
}

impl Client {
    /// Whether a command only sets up a connection of the cluster's own, and so is no user's.
    fn sets_up_link(&self, spec: &Spec) -> bool {
        spec.group == Group::Connection && (self.mode.contains(Mode::ROUTED) || self.login.is_cluster())
    }
}

impl Engine {
    /// Follows a change of the settings or of the monitors.
    pub(crate) fn choose_timing(&mut self) {
        let (config, monitoring) = (&self.config.monitoring, &mut self.monitoring);
        monitoring.spikes.threshold = config.spike_threshold;
        let thresholds =
            [config.slow_threshold(), monitoring.spikes.is_on().then_some(config.spike_threshold)];
        monitoring.notable = thresholds.into_iter().flatten().min().unwrap_or(Duration::MAX);
        monitoring.sampling.zeal = match monitoring.notable {
            notable if notable < LOWEST_LAX_THRESHOLD || !monitoring.monitors.is_empty() => Zeal::All,
            Duration::MAX => Zeal::Sample,
            _ => Zeal::Suspects,
        };
        self.stats.commands.0.iter_mut().for_each(|stats| stats.next_timed_call = 0);
    }

    pub(crate) fn forget_calls(&mut self) {
        self.stats.commands = Default::default();
        self.monitoring.sampling = Sampling::default();
        self.choose_timing();
    }

    pub(crate) fn calls(&self) -> Calls {
        let config = &self.config.monitoring;
        Calls::of(&*self.stats.commands.0, if config.keeps_histograms { &config.percentiles } else { &[] })
    }

    /// Whether it is worth timing an event.
    #[inline]
    pub fn keeps_spikes(&self) -> bool {
        self.monitoring.spikes.is_on()
    }

    #[inline]
    pub fn note_event(&mut self, event: Event, time: Duration) {
        if self.keeps_spikes() {
            self.monitoring.spikes.note(event, time, self.present());
        }
    }

    /// The time since 1970, as of the latest batch or background step.
    fn present(&self) -> Duration {
        Duration::from_millis(self.store.present().0 as u64)
    }
}
