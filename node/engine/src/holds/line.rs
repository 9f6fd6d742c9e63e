//! The clients that wait for held slots, in the order in which they came.
//!
//! A request keeps its place until it has run, and no new hold is taken ahead of it, so a stream of
//! transactions starves nobody.

use std::collections::VecDeque;
use std::mem;

use levee_common::command::Command;

use super::Reach;
use crate::client::Mode;
use crate::context::Call;
use crate::replication::Serving;
use crate::store::HeldSlots;
use crate::{ClientId, Engine, UnixMillis};

/// How long a request waits, and how old a hold may be for it to wait at all. A failover takes less.
const PATIENCE_MS: i64 = 5000;
/// The latter, on a connection that many clients share.
pub const ROUTED_PATIENCE_MS: i64 = 50;
/// Who waits for a hold this old lets others pass, or one stuck slot would stop transactions on the rest.
const STUCK_MS: i64 = 250;
const REVIEW_INTERVAL_MS: i64 = 10;

/// What becomes of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    Now,
    /// Its client is suspended meanwhile.
    Later,
    TryAgain,
}

#[derive(Debug)]
struct Waiter {
    client: ClientId,
    reach: Reach,
    since: UnixMillis,
    /// Whether it is about to hold what it reaches.
    takes: bool,
    /// Whether those who take must stay behind it.
    has_claim: bool,
}

#[derive(Debug, Default)]
pub struct Line {
    waiters: VecDeque<Waiter>,
    review_at: Option<UnixMillis>,
}

impl Line {
    pub fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    #[inline]
    pub fn next_review(&self) -> UnixMillis {
        self.review_at.unwrap_or(UnixMillis::NEVER)
    }

    /// Has the line reviewed at the end of this turn.
    pub(super) fn stir(&mut self) {
        self.review_at = Some(UnixMillis::default());
    }
}

impl Engine {
    /// Decides whether a request may run, and puts its client in line if it must wait.
    #[inline]
    pub(crate) fn await_slots(&mut self, id: ClientId, call: Call<'_>) -> Turn {
        if self.holds.is_idle() {
            return Turn::Now;
        }
        let (reach, takes) = match call.spec.command {
            Command::Txn(step) => self.reach_of_step(id, step, call),
            _ => (self.reach(id, call), false),
        };
        self.await_reach(id, reach, takes)
    }

    fn await_reach(&mut self, id: ClientId, reach: Reach, takes: bool) -> Turn {
        // Otherwise it is refused, or is a read from a replica, which may be behind in any case.
        let is_serving =
            self.gate.serving != Serving::Standby && !self.gate.is_loading && !self.gate.stops_time();
        if !is_serving || self.is_free(id, &reach, takes) {
            self.leave_line(id);
            return Turn::Now;
        }
        let (now, age) = (self.store.now(), self.age_of_hold_on(&reach));
        let since = self.place_in_line(id).map(|place| self.holds.line.waiters[place].since);
        if self.is_out_of_patience(id, since.unwrap_or(now), age) {
            self.leave_line(id);
            return Turn::TryAgain;
        }
        self.clients[id].mode.insert(Mode::PAUSED | Mode::IN_LINE);
        let line = &mut self.holds.line;
        if since.is_none() {
            line.waiters.push_back(Waiter {
                client: id,
                reach,
                since: now,
                takes,
                has_claim: age < STUCK_MS,
            });
        }
        line.review_at.get_or_insert(UnixMillis(now.0 + REVIEW_INTERVAL_MS));
        Turn::Later
    }

    /// Whether nobody holds these slots, nor, for a client that would, has waited longer for them.
    #[inline]
    pub(crate) fn is_free(&self, id: ClientId, reach: &Reach, takes: bool) -> bool {
        let mut ahead = self.holds.line.waiters.iter().take_while(|waiter| waiter.client != id);
        !(self.store.held.meets(reach.slots())
            || takes && ahead.any(|waiter| waiter.has_claim && waiter.reach.meets(reach)))
    }

    /// That of the oldest, in milliseconds. Holds too young to matter are not searched, and count as new.
    fn age_of_hold_on(&self, reach: &Reach) -> i64 {
        let ages = self.holds.current.values().map(|hold| (self.store.now().0 - hold.since.0, &hold.reach));
        let mut old = ages.take_while(|&(age, _)| age > ROUTED_PATIENCE_MS);
        old.find(|(_, held)| held.meets(reach)).map_or(0, |(age, _)| age)
    }

    fn is_out_of_patience(&self, id: ClientId, since: UnixMillis, age_of_hold: i64) -> bool {
        let is_routed = self.clients[id].mode.contains(Mode::ROUTED);
        age_of_hold > if is_routed { ROUTED_PATIENCE_MS } else { PATIENCE_MS }
            || self.store.now().0 - since.0 > PATIENCE_MS
    }

    #[inline]
    fn place_in_line(&self, id: ClientId) -> Option<usize> {
        let is_in_line = self.clients[id].mode.contains(Mode::IN_LINE);
        is_in_line.then(|| self.holds.line.waiters.iter().position(|waiter| waiter.client == id)).flatten()
    }

    #[inline]
    pub(crate) fn leave_line(&mut self, id: ClientId) {
        if let Some(place) = self.place_in_line(id) {
            self.clients[id].mode.remove(Mode::IN_LINE);
            self.holds.line.waiters.remove(place);
            self.holds.line.stir();
            self.heed_holds();
        }
    }

    /// Lets those try again who may now run, or be refused.
    pub(crate) fn review_line(&mut self, now: UnixMillis) {
        if self.holds.line.review_at.take().is_none() {
            return;
        }
        self.waiters.recall_deferred_keys();
        let (mut waiters, mut claimed) = (mem::take(&mut self.holds.line.waiters), HeldSlots::default());
        for waiter in &mut waiters {
            let (slots, age) = (waiter.reach.slots(), self.age_of_hold_on(&waiter.reach));
            let is_barred = self.store.held.meets(slots) || waiter.takes && claimed.meets(slots);
            let gives_up = self.is_out_of_patience(waiter.client, waiter.since, age);
            waiter.has_claim = age < STUCK_MS && !gives_up;
            if waiter.has_claim {
                claimed.add(slots);
            }
            let may_go = !is_barred || gives_up || self.gate.serving == Serving::Standby;
            if may_go && self.clients[waiter.client].mode.contains(Mode::PAUSED) {
                self.clients.attend(waiter.client).mode.remove(Mode::PAUSED);
            }
        }
        let review_at = (!waiters.is_empty()).then_some(UnixMillis(now.0 + REVIEW_INTERVAL_MS));
        self.holds.line = Line { waiters, review_at };
    }
}
