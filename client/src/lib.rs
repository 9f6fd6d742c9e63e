//! An ordinary client of a node, a cluster or a router, for requests that are safe to repeat.

mod batch;
mod hold;
mod servers;
mod shards;

use levee_common::number::parse_integer;

pub use self::batch::Batch;
pub use self::hold::Hold;
pub use self::servers::{Refusal, Servers};
pub use self::shards::{PATIENCE, Shards};

/// The number in an encoded reply.
#[inline]
pub fn integer(reply: &[u8]) -> Option<i64> {
    parse_integer(reply.strip_prefix(b":")?.trim_ascii_end())
}
