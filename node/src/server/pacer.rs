//! When background work gets the data thread, and for how long.

use std::time::{Duration, Instant};

use levee_engine::Backlog;

/// The longest that clients wait for background work, give or take one step.
const SLICE: Duration = Duration::from_micros(300);

pub struct Pacer {
    due: Instant,
    /// Urgent work takes all the time that clients leave.
    is_urgent: bool,
}

impl Pacer {
    pub fn new() -> Self {
        Self { due: Instant::now(), is_urgent: false }
    }

    pub fn time_until_due(&self, now: Instant) -> Duration {
        if self.is_urgent { Duration::ZERO } else { self.due.saturating_duration_since(now) }
    }

    /// Makes a slice due now, for work that has just come up.
    pub fn hurry(&mut self) {
        self.due = Instant::now();
    }

    /// Makes work urgent that has just come up, unless other work is so already and is resting.
    pub fn urge(&mut self) {
        if !std::mem::replace(&mut self.is_urgent, true) {
            self.hurry();
        }
    }

    /// Repeats `step` for one slice, if a slice is due.
    pub fn work_if_due(&mut self, is_idle: bool, mut step: impl FnMut() -> Backlog) {
        let start = Instant::now();
        if start < self.due && !(is_idle && self.is_urgent) {
            return;
        }
        let mut worst = Backlog::None;
        loop {
            let (backlog, now) = (step(), Instant::now());
            worst = worst.max(backlog);
            if backlog == Backlog::None || now - start >= SLICE {
                let left = if backlog == Backlog::None { backlog } else { worst };
                (self.due, self.is_urgent) = (now + rest_after(left), left == Backlog::Heavy);
                return;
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
