//! When background work gets the data thread, and for how long.

use std::time::{Duration, Instant};

use levee_engine::Backlog;

/// The longest that clients wait for background work, give or take one step.
const SLICE: Duration = Duration::from_micros(300);

pub struct Pacer {
    due: Instant,
}

impl Pacer {
    pub fn new() -> Self {
        Self { due: Instant::now() }
    }

    pub fn time_until_due(&self, now: Instant) -> Duration {
        self.due.saturating_duration_since(now)
    }

    /// Repeats `step` for one slice, if a slice is due. Returns the time afterwards.
    pub fn work_if_due(&mut self, mut step: impl FnMut() -> Backlog) -> Instant {
        let start = Instant::now();
        if start < self.due {
            return start;
        }
        let mut worst = Backlog::None;
        loop {
            let (backlog, now) = (step(), Instant::now());
            worst = worst.max(backlog);
            if backlog == Backlog::None || now - start >= SLICE {
                self.due = now + rest_after(if backlog == Backlog::None { backlog } else { worst });
                return now;
            }
        }
    }
}

/// Background work gets up to half of a busy thread's time when it is urgent, and 3% when it is not.
fn rest_after(backlog: Backlog) -> Duration {
    match backlog {
        Backlog::None => Duration::from_millis(50),
        Backlog::Light => Duration::from_millis(10),
        Backlog::Heavy => SLICE,
    }
}
