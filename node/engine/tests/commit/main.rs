//! Held slots, and the transactions across shards that rest on them.

mod holds;
mod layout;
mod node;
mod simulation;
mod steps;
