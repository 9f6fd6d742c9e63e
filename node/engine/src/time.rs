use std::time::Duration;

/// A moment, in milliseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct UnixMillis(pub i64);

impl UnixMillis {
    pub const NEVER: Self = Self(i64::MAX);

    /// Whether something with this deadline is gone at `now`. It lives through its last millisecond.
    #[inline]
    pub fn has_passed(self, now: Self) -> bool {
        self < now
    }

    /// Whole seconds, and zero if the clock has gone back.
    pub fn seconds_since(self, earlier: Self) -> u64 {
        (self.0 - earlier.0).max(0) as u64 / 1000
    }
}

impl From<Duration> for UnixMillis {
    #[inline]
    fn from(since_epoch: Duration) -> Self {
        Self(since_epoch.as_millis() as i64)
    }
}
