//! Held slots, and the transactions across shards that rest on them.

#[path = "../clock/mod.rs"]
mod clock;
mod holds;
mod layout;
mod node;
mod simulation;
mod steps;
