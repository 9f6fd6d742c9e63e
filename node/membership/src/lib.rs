//! Levee's cluster metadata, agreed through Raft, and the rules by which a shard's copies use it.
//!
//! All but `raft` is pure: it takes events and the time, and decides. `raft` adapts openraft, whose types
//! go no further than this crate. Sockets are the caller's, behind [`Transport`].

pub mod founding;
pub mod healing;
mod liveness;
pub mod metadata;
mod raft;
pub mod refounding;
pub mod reshard;
pub mod shard;

pub use raft::{
    Consensus, Identity, RaftStopped, Store, StoreError, Transport, Unavailable, reencode_request,
};
