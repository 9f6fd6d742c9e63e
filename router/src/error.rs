//! The errors that the router itself gives to clients.

use levee_common::command::CommandError;
use levee_common::resp::{Protocol, Reply};
use levee_common::slot::Slot;

const REMEDY: &str = "use a cluster client, connected to the nodes";

/// `CLUSTERDOWN` and `TRYAGAIN` promise that nothing was applied. `UNCERTAIN` and `PARTIAL` do not.
#[derive(Debug, thiserror::Error)]
pub enum Failure<'a> {
    #[error(transparent)]
    Command(#[from] CommandError),
    #[error("ERR the router does not support '{0}'; {REMEDY}")]
    Unsupported(&'static str),
    #[error("ERR the router does not support '{0}' with BLOCK; {REMEDY}")]
    Blocks(&'static str),
    #[error("ERR the router needs a key to choose a shard for '{0}'; declare one, or {REMEDY}")]
    Keyless(&'static str),
    #[error("ERR the router does not support transactions; {REMEDY}")]
    Transaction,
    #[error("EXECABORT Transaction discarded because of: the router does not support transactions; {REMEDY}")]
    Aborted,
    #[error("CLUSTERDOWN node {node} is unavailable: {reason}")]
    Unavailable { node: &'a str, reason: &'a str },
    #[error("CLUSTERDOWN no node accepts slot {0}")]
    Unserved(Slot),
    #[error("TRYAGAIN slot {0} moved, and a later request for it was served first")]
    Overtaken(Slot),
    #[error("UNCERTAIN the write may or may not have been applied: no reply from node {node}: {reason}")]
    Uncertain { node: &'a str, reason: &'a str },
    #[error("PARTIAL the write was applied to only some of its keys or shards: {0}")]
    Partial(&'a str),
    #[error("ERR the shards' replies cannot be combined")]
    Unmergeable,
}

impl Failure<'_> {
    /// The reply, which is the same in both protocols.
    pub fn encode(&self) -> Vec<u8> {
        let mut reply = Reply::new(Protocol::Resp2);
        reply.error(self);
        reply.bytes
    }

    pub fn is_uncertain(reply: &[u8]) -> bool {
        reply.starts_with(b"-UNCERTAIN ")
    }
}
