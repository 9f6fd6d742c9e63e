//! When a member that has been told to stop does so.

use std::time::{Duration, Instant};

use levee_engine::Engine;
use levee_engine::persistence::{Asker, Shutdown};

/// The longest that it waits for its shard to do without it.
const HANDOVER_LIMIT: Duration = Duration::from_secs(2);
/// It then stays for as long as clients keep being redirected, up to this: a closed connection would fail their writes.
const LINGER_LIMIT: Duration = Duration::from_secs(1);
const QUIET: Duration = Duration::from_millis(100);

pub struct Departure {
    pub how: Shutdown,
    pub askers: Vec<Asker>,
    began: Instant,
    needed_at: Option<Instant>,
    /// The count of error replies, and when that last rose.
    errors: (u64, Instant),
}

impl Departure {
    /// A later request replaces the terms of an earlier one.
    pub fn begin(current: &mut Option<Self>, how: Shutdown) -> &mut Self {
        let now = Instant::now();
        let departure = current.get_or_insert(Self {
            how,
            askers: Vec::new(),
            began: now,
            needed_at: None,
            errors: (0, now),
        });
        departure.how = how;
        departure
    }

    pub fn is_due(&mut self, is_needed: bool, engine: &Engine) -> bool {
        let now = Instant::now();
        if is_needed || self.errors.0 != engine.stats.errors.total {
            self.errors = (engine.stats.errors.total, now);
        }
        self.needed_at = is_needed.then_some(now).or(self.needed_at);
        match self.needed_at {
            _ if self.how.is_hasty => true,
            None => true,
            Some(_) if is_needed => now - self.began >= HANDOVER_LIMIT,
            Some(needed_at) => now - needed_at >= LINGER_LIMIT || now - self.errors.1 >= QUIET,
        }
    }
}
