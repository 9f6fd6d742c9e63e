//! The time of day.

use std::time::{Duration, SystemTime};

/// The time since 1970, or zero on a machine whose clock is set before that.
#[inline]
pub fn wall_clock() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
