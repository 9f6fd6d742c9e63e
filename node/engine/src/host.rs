use std::time::Duration;

/// What the engine needs from the process around it.
pub trait Host {
    /// The time since 1970.
    fn clock(&self) -> Duration;
}
