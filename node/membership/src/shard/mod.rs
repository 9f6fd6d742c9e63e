//! How the copies of a shard keep one master, and lose nothing that it acknowledged.
//!
//! Each member's control thread has a [`Steward`]. It hears from Raft, from the other copies and from its data
//! thread, and says what to propose, what that thread's [`Duty`] is, and until when replies may leave. On a
//! master's data thread a [`Feed`] says how much of the log the replicas have. Three facts carry the promises:
//!
//! 1. A master waits for every replica that Raft lists as in sync, or might still come to list.
//! 2. Only those may succeed it, and a successor first waits out the last lease that it granted.
//! 3. A copy that may have lost writes grants nothing, and wins only against one that cannot have, or against all.

mod election;
mod feed;
mod messages;
mod steward;
mod term;
pub mod timing;

pub use self::feed::{Feed, Integrity, Start};
pub use self::messages::{Answer, Beacon, Condition, Duty, Fitness, Orders, Progress, Role, Service, Stance};
pub use self::steward::{Assignment, Event, Steward};
pub use self::timing::Moment;
