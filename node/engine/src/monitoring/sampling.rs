//! Which calls are timed singly. Reading the clock twice costs a third of a `GET`, so most are not.

use std::time::Duration;

use levee_common::command::{Command, Flags, Spec};

use crate::Engine;
use crate::stats::ByCommand;

/// The busier a node is, the fewer calls are sampled: all of the first so many in a second, and at last one in so many.
const CALLS_PER_SAMPLE: u64 = 512;
/// A command is timed again after a call that took this long, next to which the clock costs little.
const COSTLY: Duration = Duration::from_micros(5);

/// Flagged as fast, though their work can grow with something that neither the request nor the reply shows.
const NOT_SO_FAST: &str = "bf.reserve cf.reserve swapdb xautoclaim";
/// Not flagged as fast, though their work follows the sizes of the request and the reply.
const PROPORTIONAL: &str = "bf.madd bf.mexists bitfield cache.set cf.mexists del dump geoadd geodist geohash geopos \
    getrange hgetall hkeys hrandfield hvals lindex lmove lrange lset mset msetex msetnx psetex rename rpoplpush set \
    setbit setex smembers srandmember xrange xrevrange zrandmember zrange zrangebylex zrangebyscore zrevrange \
    zrevrangebylex zrevrangebyscore";

/// Which calls are timed, beside the sample.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Zeal {
    #[default]
    Sample,
    /// Those that may well be slow. The rest are timed together, a batch at a time.
    Suspects,
    All,
}

pub(super) struct Sampling {
    pub zeal: Zeal,
    commands: ByCommand<Schedule>,
    /// Halved each second.
    recent_samples: u64,
}

#[derive(Default)]
struct Schedule {
    /// Whether a call is quick unless its request or its reply is big.
    is_bounded: bool,
    /// The counts of calls at the last sample, and before the next.
    sampled_calls: u64,
    next_sampled_call: u64,
}

impl Default for Sampling {
    fn default() -> Self {
        let mut commands = ByCommand::<Schedule>::default();
        for spec in Command::specs() {
            let is_in = |list: &str| list.split(' ').any(|name| name == spec.name);
            commands[spec].is_bounded = spec.is(Flags::FAST) && !is_in(NOT_SO_FAST) || is_in(PROPORTIONAL);
        }
        Self { zeal: Zeal::default(), commands, recent_samples: 0 }
    }
}

impl Sampling {
    pub fn is_bounded(&self, spec: &Spec) -> bool {
        self.commands[spec].is_bounded
    }
}

impl Engine {
    /// Follows a timed call that is about to be counted. Returns how many calls it stands for, if it is a sample.
    #[inline]
    pub(super) fn schedule_timing(&mut self, spec: &Spec, time: Duration) -> Option<u64> {
        let Sampling { zeal, commands, recent_samples } = &mut self.monitoring.sampling;
        let (stats, schedule) = (&mut self.stats.commands[spec], &mut commands[spec]);
        let calls = stats.calls.wrapping_add(1);
        let weight = (calls > schedule.next_sampled_call).then(|| {
            let longest_gap = (recent_samples.saturating_sub(CALLS_PER_SAMPLE) / 2).min(2 * CALLS_PER_SAMPLE);
            // At random, or a client that goes round its keys could always be caught at the same one.
            schedule.next_sampled_call = calls + fastrand::u64(..=longest_gap);
            *recent_samples += 1;
            calls - std::mem::replace(&mut schedule.sampled_calls, calls)
        });
        stats.next_timed_call = match zeal {
            Zeal::All => 0,
            Zeal::Suspects if !schedule.is_bounded || time >= COSTLY => 0,
            _ => schedule.next_sampled_call,
        };
        weight
    }

    /// To be called once a second.
    pub(crate) fn age_samples(&mut self) {
        self.monitoring.sampling.recent_samples /= 2;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lists_name_commands_whose_flag_they_overrule() {
        for (list, is_fast) in [(NOT_SO_FAST, true), (PROPORTIONAL, false)] {
            for name in list.split(' ') {
                let spec = levee_common::command::find(name.as_bytes());
                assert_eq!(spec.map(|spec| spec.is(Flags::FAST)), Some(is_fast), "{name}");
            }
        }
    }
}
