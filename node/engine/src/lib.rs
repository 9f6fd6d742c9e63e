//! Levee's keyspace and commands, free of sockets, files and clocks.
//!
//! The node gives an [`Engine`] the bytes that clients sent, and sends on the bytes that it gets back.

mod access;
mod batch;
mod client;
mod cluster;
mod commands;
mod commit;
pub mod config;
mod context;
mod engine;
mod fills;
mod holds;
mod host;
mod imports;
pub mod log;
mod lua;
mod memory_limit;
pub mod migration;
mod monitoring;
mod observers;
mod outliers;
pub mod persistence;
mod pubsub;
pub mod rdb;
mod relay;
pub mod replication;
pub mod restore;
mod stats;
pub mod store;
pub mod structures;
mod time;
mod tracking;
pub mod value;
mod warm_ups;

pub use access::{Proposal, Proposer};
pub use batch::{Input, Pause};
pub use client::{ClientId, ClientState, Endpoints};
pub use engine::Engine;
pub use holds::HoldId;
pub use host::{Host, Socket};
pub use pubsub::peers::{BrokenLink, Link};
pub use store::Backlog;
pub use time::UnixMillis;
