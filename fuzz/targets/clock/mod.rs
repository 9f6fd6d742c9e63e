//! A host for the targets that run an engine. Its time passes only when the target moves it.

use std::time::Duration;

use levee_engine::{Engine, Host};

pub struct Clock(pub Duration);

impl Default for Clock {
    fn default() -> Self {
        Self(Duration::from_secs(1_800_000_000))
    }
}

impl Host for Clock {
    fn clock(&self) -> Duration {
        self.0
    }

    fn serve_others(&mut self, _: &mut Engine) {}
}
