//! Signs of life from the threads that serve clients. One that is stuck cannot say so itself.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use crate::clock::wall_clock;

static PULSES: Mutex<Vec<Weak<AtomicU64>>> = Mutex::new(Vec::new());

/// The second in which one thread last read the clock. It counts towards [`longest_silence`] until it is dropped.
pub struct Pulse(Arc<AtomicU64>);

impl Pulse {
    pub fn start() -> Self {
        let second = Arc::new(AtomicU64::new(wall_clock().as_secs()));
        PULSES.lock().expect("a panic ends the process").push(Arc::downgrade(&second));
        Self(second)
    }

    /// Returns the time since 1970.
    #[inline]
    pub fn beat(&self) -> Duration {
        let now = wall_clock();
        self.0.store(now.as_secs(), Relaxed);
        now
    }
}

/// Of all this process's pulses, to the second.
pub fn longest_silence() -> Duration {
    let pulses = PULSES.lock().expect("a panic ends the process");
    let earliest = pulses.iter().filter_map(Weak::upgrade).map(|second| second.load(Relaxed)).min();
    Duration::from_secs(earliest.map_or(0, |second| wall_clock().as_secs().saturating_sub(second)))
}
