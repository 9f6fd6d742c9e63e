//! What an engine keeps at its memory limit, under each policy.

mod cache;
#[allow(dead_code)]
#[path = "../snapshots/harness.rs"]
mod harness;
mod limit;
mod policies;
