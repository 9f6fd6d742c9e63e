//! Snapshots and payloads: that they hold what they should, and that damaged ones do no harm.

#[path = "../clock/mod.rs"]
mod clock;
mod contents;
mod damage;
mod encodings;
mod export;
mod harness;
#[path = "../commit/layout.rs"]
mod layout;
mod round_trip;
mod walk;
mod workload;
