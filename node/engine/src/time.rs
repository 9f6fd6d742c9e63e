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
}

impl From<Duration> for UnixMillis {
    #[inline]
    fn from(since_epoch: Duration) -> Self {
        Self(since_epoch.as_millis() as i64)
    }
}
