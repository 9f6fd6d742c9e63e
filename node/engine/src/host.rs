use std::time::Duration;

use crate::Engine;

/// What the engine needs from the process around it.
pub trait Host {
    /// The time since 1970.
    fn clock(&self) -> Duration;

    /// Gives the clients that are not part of the current run one turn, without waiting for any.
    fn serve_others(&mut self, engine: &mut Engine);
}
