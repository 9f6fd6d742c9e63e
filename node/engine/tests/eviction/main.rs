//! What an engine keeps at its memory limit, under each policy, and what it notices about its keys.

mod cache;
#[path = "../clock/mod.rs"]
mod clock;
#[allow(dead_code)]
#[path = "../snapshots/harness.rs"]
mod harness;
mod jitter;
#[path = "../commit/layout.rs"]
mod layout;
mod limit;
mod outliers;
mod policies;
