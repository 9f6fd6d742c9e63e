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

/// A router that has lost a connection asks about its wait well within this many seconds.
const GENERATION_SECONDS: u32 = 20;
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
    newer: HashSet<i64>,
    older: HashSet<i64>,
    seconds: u32,
    /// Whether receipts were dropped for want of room, that a router may still ask about.
    has_gap: bool,
}

impl Wakings {
    pub fn add(&mut self, receipt: i64) {
        if self.newer.len() == GENERATION_SIZE {
            self.turn_over();
        }
        self.newer.insert(receipt);
    }

    pub fn may_hold(&self, receipt: i64) -> bool {
        self.has_gap || self.newer.contains(&receipt) || self.older.contains(&receipt)
    }

    /// To be called once a second.
    pub fn age(&mut self) {
        self.seconds += 1;
        if self.seconds >= GENERATION_SECONDS {
            self.turn_over();
        }
    }

    fn turn_over(&mut self) {
        self.has_gap = mem::take(&mut self.seconds) < GENERATION_SECONDS && !self.older.is_empty();
        self.older = mem::take(&mut self.newer);
    }
}
