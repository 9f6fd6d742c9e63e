//! The protocol on a member's peer port, spoken by members, routers and the CLI.
//!
//! Each side opens with a fixed preamble that holds its protocol version and a nonce. After it come postcard
//! messages, each behind a 4-byte length: the caller's [`Hello`] and the member's [`Greeting`] or [`Rejection`],
//! each with proof of the cluster secret, then one [`Response`] for each [`Request`].

mod client;
mod connection;
mod message;
mod operation;
mod seed;

pub use client::{Backoff, follow_topology, status};
pub use connection::{Connection, PROTOCOL_VERSION, PeerError};
pub use message::{Greeting, Hello, KEEPALIVE_INTERVAL, MemberStatus, Rejection, Request, Response};
pub use operation::Operation;
pub use seed::{InvalidSeed, Seed};
