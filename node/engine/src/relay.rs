//! How a router's connection differs from a client's. [`levee_common::relay`] has what it is told.

use std::fmt::Display;
use std::mem;

use foldhash::HashSet;
use levee_common::command::{CommandError, Flags, Group, Spec};
use levee_common::relay;
use levee_common::resp::Reply;
use levee_common::slot::Slot;

use crate::client::{Client, Mode};
use crate::context::{Context, Nesting};

const GENERATION_SECONDS: u32 = 30;
const GENERATION_SIZE: usize = 28 << 10;

/// Whether a request that is refused with this error may succeed later, or on another node.
pub(crate) fn is_passing(error: &CommandError) -> bool {
    use CommandError::*;
    matches!(error, Moved(..) | ClusterDown | TryAgain | Loading | ReadOnly)
}

impl Client {
    /// Refuses a router's request and all that follow it, so that none can overtake it.
    pub(crate) fn stop(&mut self, error: impl Display, reply: &mut Reply) {
        self.mode.insert(Mode::STOPPED);
        relay::write_refusal(error, reply);
    }
}

impl Context<'_> {
    /// What follows a failed `SELECT` or its like would run in a state that the router does not expect.
    pub fn stops_router(&mut self, spec: Option<&Spec>, error: &CommandError) -> bool {
        let sets_up = |spec: &Spec| spec.group == Group::Connection || spec.suits_subscribers();
        self.client().mode.contains(Mode::ROUTED)
            && self.nesting != Nesting::Inner
            && (is_passing(error) || spec.is_some_and(|spec| sets_up(spec) && !spec.is(Flags::BLOCKING)))
    }

    #[cold]
    pub fn answer_error(&mut self, spec: Option<&Spec>, error: CommandError, reply: &mut Reply) {
        if self.stops_router(spec, &error) { self.client().stop(error, reply) } else { reply.error(error) }
    }

    /// A command without keys reaches what this node has. For a router, that must be what it takes it to be.
    #[inline(always)]
    pub fn check_coverage(&mut self, spec: &Spec) -> Result<(), CommandError> {
        if spec.keys.is_empty() && spec.is(Flags::READONLY | Flags::WRITE) { self.covers() } else { Ok(()) }
    }

    #[inline(never)]
    fn covers(&mut self) -> Result<(), CommandError> {
        let client = &mut self.engine.clients[self.client];
        let Some(cluster) = self.engine.cluster.as_ref().filter(|_| client.mode.contains(Mode::ROUTED))
        else {
            return Ok(());
        };
        let slot = Slot::of_database(client.database as u32);
        match client.profile.expected_slots.take() {
            Some(digest) if digest != cluster.digest => Err(CommandError::TryAgain),
            None if client.database != 0 && !cluster.serves(slot) => Err(cluster.redirect(slot)),
            _ => Ok(()),
        }
    }
}

/// The receipts of routers' waits that have lately ended by taking something.
///
/// They are logged with what was taken. So a new master can tell a wait that may simply be repeated, from one
/// whose reply was lost with the old master.
#[derive(Default)]
pub(crate) struct Wakings {
    newer: Generation,
    older: Generation,
    has_forgotten: bool,
    is_active: bool,
}

#[derive(Default)]
struct Generation {
    receipts: HashSet<i64>,
    /// Only those in which a receipt was added, so nothing ages while the shard has no master.
    seconds: u32,
}

impl Wakings {
    pub fn add(&mut self, receipt: i64) {
        if self.newer.receipts.len() == GENERATION_SIZE || self.newer.seconds == GENERATION_SECONDS {
            self.has_forgotten = !self.older.receipts.is_empty();
            self.older = mem::take(&mut self.newer);
        }
        self.newer.receipts.insert(receipt);
        self.is_active = true;
    }

    /// Whether a wait may have ended within the last `seconds`.
    pub fn may_hold(&self, receipt: i64, seconds: i64) -> bool {
        let is_beyond_memory =
            self.has_forgotten && seconds >= (self.newer.seconds + self.older.seconds).into();
        is_beyond_memory || [&self.newer, &self.older].iter().any(|it| it.receipts.contains(&receipt))
    }

    /// To be called once a second.
    pub fn age(&mut self) {
        self.newer.seconds += u32::from(mem::take(&mut self.is_active));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_on_the_whole_keyspace_are_in_the_families_whose_coverage_is_checked() {
        use levee_common::command::Command::{self, *};
        for spec in
            Command::specs().filter(|spec| spec.keys.is_empty() && spec.is(Flags::READONLY | Flags::WRITE))
        {
            let is_checked =
                matches!(spec.command, Cache(_) | Import(_) | Keys(_) | Scripting(_) | Server(_) | Txn(_));
            assert!(is_checked, "{}", spec.name);
        }
    }

    #[test]
    fn a_wait_is_cleared_only_if_the_whole_time_in_doubt_is_remembered() {
        let mut wakings = Wakings::default();
        for receipt in 0..100 {
            wakings.add(receipt);
            (0..5).for_each(|_| wakings.age());
        }
        let verdicts =
            [(99, 1), (-1, 30), (-1, 90)].map(|(receipt, seconds)| wakings.may_hold(receipt, seconds));
        assert_eq!(verdicts, [true, false, true]);
    }
}
