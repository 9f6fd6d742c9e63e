//! Levee's cluster metadata, agreed through Raft.
//!
//! [`founding`], [`metadata`] and `liveness` are pure: they decide. `raft` adapts openraft, whose types
//! go no further than this crate. Sockets are the caller's, behind [`Transport`].

pub mod founding;
mod liveness;
pub mod metadata;
mod raft;

pub use raft::{Consensus, Identity, RaftStopped, Store, StoreError, Transport, Unavailable};
