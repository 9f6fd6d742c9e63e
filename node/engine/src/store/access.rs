//! What an entry remembers of its use. The policy decides how its bits are read, so no policy costs a byte.

use super::reuse::{self, Reuse};
use super::{Entry, OpenKey, Store};
use crate::UnixMillis;
use crate::config::{MemoryConfig, Ranking};
use crate::structures::table::Hash;

/// A last access this far back is really ahead: the clock has gone back, or a snapshot's meter stands still.
const FUTURE_SECONDS: u32 = 23 * 43_200;
const FUTURE_MINUTES: u32 = 3500;
/// Longer idle times read as this. A daily pass keeps them from wrapping around.
const MAX_IDLE_SECONDS: u32 = 10 * 86_400;
/// A new key starts above the keys that have gone cold.
const FIRST_FREQUENCY: u8 = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Access(pub(super) u32);

impl Access {
    pub(super) const BITS: u32 = 20;
    pub(super) const MASK: u32 = (1 << Self::BITS) - 1;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Scale {
    /// The second of the last access, modulo about twelve days.
    #[default]
    Recency,
    /// The minute of the last access, above a logarithmic counter of eight bits.
    Frequency,
    /// See [`Reuse`].
    Reuse,
}

/// A key's use, as `RESTORE` and snapshots state it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessHint {
    IdleSeconds(u32),
    Frequency(u8),
}

/// Reads and writes an [`Access`] at one moment.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Meter {
    pub scale: Scale,
    second: u32,
    minute: u32,
    log_factor: u32,
    decay_minutes: u32,
}

impl Meter {
    pub fn configure(&mut self, config: &MemoryConfig) {
        self.scale = match config.policy.ranking() {
            Some(Ranking::Frequency) => Scale::Frequency,
            Some(Ranking::Auto) => Scale::Reuse,
            _ => Scale::Recency,
        };
        (self.log_factor, self.decay_minutes) = (config.lfu_log_factor, config.lfu_decay_minutes);
    }

    #[inline]
    pub fn set_time(&mut self, now: UnixMillis) {
        (self.second, self.minute) = ((now.0 / 1000) as u32 & Access::MASK, (now.0 / 60_000) as u32);
    }

    #[inline(always)]
    pub fn just_now(self) -> Access {
        Access(self.second)
    }

    pub fn idle_for(self, seconds: u32) -> Access {
        Access(self.second.wrapping_sub(seconds.min(MAX_IDLE_SECONDS)) & Access::MASK)
    }

    #[inline]
    pub fn idle_seconds(self, access: Access) -> u32 {
        match self.second.wrapping_sub(access.0) & Access::MASK {
            FUTURE_SECONDS.. => 0,
            seconds => seconds.min(MAX_IDLE_SECONDS),
        }
    }

    #[inline]
    pub fn with_frequency(self, frequency: u8) -> Access {
        Self::counted_at(self.minute, frequency)
    }

    #[inline]
    fn counted_at(minute: u32, frequency: u8) -> Access {
        Access((minute << 8 | u32::from(frequency)) & Access::MASK)
    }

    #[inline]
    fn idle_minutes(self, access: Access) -> u32 {
        Some(self.minute.wrapping_sub(access.0 >> 8) & Access::MASK >> 8)
            .filter(|&minutes| minutes < FUTURE_MINUTES)
            .unwrap_or(0)
    }

    /// The counter, less one for each whole `lfu-decay-time` since the last access.
    #[inline]
    pub fn frequency(self, access: Access) -> u8 {
        let periods = self.idle_minutes(access).checked_div(self.decay_minutes).unwrap_or(0);
        (access.0 & 0xff).saturating_sub(periods) as u8
    }

    /// Each step of the counter takes `lfu-log-factor` more accesses, on average, than the one before.
    #[inline]
    pub fn count_use(self, access: Access, random: &mut fastrand::Rng) -> Access {
        let frequency = self.frequency(access);
        let odds = u64::from(frequency.saturating_sub(FIRST_FREQUENCY)) * u64::from(self.log_factor) + 1;
        let is_counted = u64::from(random.u32(..)).saturating_mul(odds) <= u32::MAX.into();
        self.with_frequency(frequency.saturating_add(is_counted.into()))
    }

    /// The same reading, stated so that it cannot wrap around within a day.
    pub fn restated(self, access: Access) -> Access {
        match self.scale {
            Scale::Recency => self.idle_for(self.idle_seconds(access)),
            Scale::Frequency => {
                let into_period = self.idle_minutes(access).checked_rem(self.decay_minutes).unwrap_or(0);
                Self::counted_at(self.minute.wrapping_sub(into_period), self.frequency(access))
            }
            Scale::Reuse => access,
        }
    }

    pub fn hint(self, access: Access) -> AccessHint {
        match self.scale {
            Scale::Recency => AccessHint::IdleSeconds(self.idle_seconds(access)),
            Scale::Frequency => AccessHint::Frequency(self.frequency(access)),
            Scale::Reuse => AccessHint::Frequency(reuse::uses(access)),
        }
    }
}

/// Apart from the lookup, which it would otherwise swell for those who count nothing.
#[inline(never)]
pub(super) fn count_use(
    access: Access,
    meter: &Meter,
    reuse: &mut Reuse,
    random: &mut fastrand::Rng,
) -> Access {
    if meter.scale == Scale::Reuse { reuse.count_use(access) } else { meter.count_use(access, random) }
}

impl Store {
    /// Whichever of the two the policy keeps track of.
    pub fn access_of(&self, entry: &Entry) -> AccessHint {
        self.meter.hint(entry.access())
    }

    #[inline(always)]
    pub(super) fn admit(&mut self, hash: Hash) -> Access {
        if self.meter.scale != Scale::Reuse {
            return self.unhinted_access();
        }
        if self.reuse.is_tick_over() {
            self.start_tick();
        }
        self.reuse.admit(hash)
    }

    #[inline(always)]
    pub(super) fn unhinted_access(&self) -> Access {
        match self.meter.scale {
            Scale::Recency => self.meter.just_now(),
            Scale::Frequency => self.meter.with_frequency(FIRST_FREQUENCY),
            Scale::Reuse => self.reuse.with_uses(0),
        }
    }

    /// As in Redis, a hint counts only under a policy of its kind.
    #[inline]
    pub(super) fn hinted_access(&self, hint: Option<AccessHint>) -> Option<Access> {
        match (hint?, self.meter.scale) {
            (AccessHint::IdleSeconds(seconds), Scale::Recency) => Some(self.meter.idle_for(seconds)),
            (AccessHint::Frequency(frequency), Scale::Frequency) => {
                Some(self.meter.with_frequency(frequency))
            }
            (AccessHint::Frequency(uses), Scale::Reuse) => Some(self.reuse.with_uses(uses)),
            _ => None,
        }
    }
}

impl OpenKey<'_> {
    pub fn take_hint(&mut self, hint: Option<AccessHint>) {
        if let Some((access, entry)) = self.store.hinted_access(hint).zip(self.entry_mut()) {
            entry.set_access(access);
        }
    }
}
