//! The errors that the router itself gives to clients.

use levee_common::command::{
    AclError, ClientError, CommandError, ConnectionError, PubSubError, ServerError, TransactionError,
};
use levee_common::resp::{Protocol, Reply};

/// `CLUSTERDOWN` and `TRYAGAIN` promise that nothing was applied. `UNCERTAIN` and `PARTIAL` do not.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Command(#[from] CommandError),
    /// A node's error, with its code.
    #[error("{0}")]
    Relayed(String),
    #[error(
        "CROSSSLOT Keys in request don't hash to the same slot; give them the same {{hash tag}}, or use a \
         numbered database, where any keys can be combined"
    )]
    CrossSlot,
    #[error("ERR '{0}' is not available through a router; {1}")]
    Unavailable(&'static str, &'static str),
    #[error("CLUSTERDOWN node {node} is unavailable: {reason}")]
    Down { node: String, reason: String },
    #[error("TRYAGAIN the request was not applied, as its shard kept refusing it: {0}")]
    Refused(String),
    #[error("UNCERTAIN the write may or may not have been applied: no reply from node {node}: {reason}")]
    Uncertain { node: String, reason: String },
    #[error(
        "UNCERTAIN the transaction was applied either on all shards or on none: its deciding shard was lost"
    )]
    Undecided,
    #[error("ERR the transaction was applied, but this command's reply was lost with its master")]
    ReplyLost,
    #[error("PARTIAL the write was applied to only some of its keys or shards: {0}")]
    Partial(String),
    #[error("ERR the shards' replies cannot be combined")]
    Unmergeable,
    #[error("ERR the users were changed, but this router has yet to hear of that")]
    UsersUnheard,
    /// Never seen by the client.
    #[error("ERR the client has gone")]
    Gone,
}

macro_rules! from_command_errors {
    ($($error:ty),*) => {$(
        impl From<$error> for Failure {
            fn from(error: $error) -> Self {
                Self::Command(error.into())
            }
        }
    )*};
}

from_command_errors!(AclError, ClientError, ConnectionError, PubSubError, ServerError, TransactionError);

impl Failure {
    /// The reply, which is the same in both protocols.
    pub fn encode(&self) -> Vec<u8> {
        let mut reply = Reply::new(Protocol::Resp2);
        reply.error(self);
        reply.bytes
    }

    pub fn is_uncertain(reply: &[u8]) -> bool {
        reply.starts_with(b"-UNCERTAIN ")
    }

    /// Turns an error reply into a failure, and lets any other pass.
    pub fn check(reply: Vec<u8>) -> Result<Vec<u8>, Self> {
        if is_error(&reply) { Err(Self::Relayed(text_of(&reply))) } else { Ok(reply) }
    }
}

pub fn is_error(reply: &[u8]) -> bool {
    reply.starts_with(b"-")
}

pub fn text_of(error: &[u8]) -> String {
    String::from_utf8_lossy(&error[1..]).trim_end().into()
}
