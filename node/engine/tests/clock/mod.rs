//! A host that is only a clock, which the test moves.

use std::time::Duration;

use levee_engine::{Engine, Host};

pub struct Clock(pub Duration);

impl Host for Clock {
    fn clock(&self) -> Duration {
        self.0
    }

    /// Tests go one request at a time, so nobody else has sent anything.
    fn serve_others(&mut self, _: &mut Engine) {}
}
