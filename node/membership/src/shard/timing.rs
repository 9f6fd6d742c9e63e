//! The clock, and how long each wait is. Only [`LEASE`] and [`GRANT`] bear on safety.

use std::ops::{Add, Sub};
use std::time::Duration;

const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// How long a master may answer after asking for a lease that was then granted.
pub const LEASE: Duration = millis(150);
/// How long the grantor keeps its word, which allows for clocks whose rates differ by a tenth.
pub const GRANT: Duration = millis(165);
/// How often a master asks.
pub const RENEWAL: Duration = millis(50);
/// A replica that has not been asked for this long starts to ask around.
pub const OVERDUE: Duration = millis(80);
/// How often it does so.
pub const CANVASS: Duration = millis(20);
/// How long it waits to hear whether another replica has more of the log.
pub const ROUND: Duration = millis(40);
/// A copy that is silent for this long is done without.
pub const SILENCE: Duration = millis(500);
/// So is a replica that needs this long to get to where the master was.
pub const LAG_LIMIT: Duration = millis(1000);
/// One that needs less than this is worth waiting for.
pub const NEAR: Duration = millis(100);
/// A call that takes longer has failed.
pub const CALL_LIMIT: Duration = millis(400);
/// How often a replica that is down and out of sync is called.
pub const REDIAL: Duration = millis(250);
/// How long a copy that has just started waits for the others, which may be starting too.
pub const GATHERING: Duration = millis(2000);
/// How long commands wait for a shard to recover, before they are refused.
pub const PATIENCE: Duration = millis(2000);
/// How long commands wait for a planned failover, before it is called off.
pub const HANDOVER_LIMIT: Duration = millis(1000);
/// A thread that has not run for this long was stopped, so the silence it finds proves nothing.
pub const BLACKOUT: Duration = millis(300);
/// A data thread or disk that makes no progress for this long has failed.
pub const STALL_LIMIT: Duration = millis(10_000);

/// A reading of one machine's monotonic clock, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(pub u64);

impl Moment {
    pub const PAST: Self = Self(0);
    pub const NEVER: Self = Self(u64::MAX);
}

impl Add<Duration> for Moment {
    type Output = Self;

    #[inline]
    fn add(self, later: Duration) -> Self {
        Self(self.0.saturating_add(later.as_nanos() as u64))
    }
}

impl Sub for Moment {
    type Output = Duration;

    /// Zero unless `earlier` is earlier.
    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}
