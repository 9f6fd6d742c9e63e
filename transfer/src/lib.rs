//! Moves data into and out of a cluster.

mod info;
mod link;

pub use self::info::Info;
pub use self::link::{Link, LinkError};
