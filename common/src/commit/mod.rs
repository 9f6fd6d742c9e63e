//! Transactions across shards: a two-phase commit with presumed abort, as pure state machines.
//!
//! Each shard but the last is sent `TXN PREPARE`. It checks its part, holds its slots, and logs the commands as
//! an intent. The last is the decider: `TXN DECIDE` runs its part and logs the decision in the same record.
//! `TXN COMMIT` then runs the other parts, and `TXN FORGET` drops the decision. Shards are addressed by slot.
//!
//! The router drives a [`Coordinator`]. A node that is left with an intent or a decision drives a [`Recovery`].
//!
//! An abort leaves no record. Asked about a transaction that it has not decided, the decider raises its *fence*
//! to that transaction's [`Stamp`], and it never commits one whose stamp is not above the fence.

mod coordinator;
mod recovery;
mod wire;

pub use self::coordinator::{Coordinator, Outcome, Part, Request};
pub use self::recovery::{Addressee, Recovery};
pub use self::wire::{Answer, SlotList, Stamp, TxnId};
