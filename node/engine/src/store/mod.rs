//! The keyspace, as commands see it.
//!
//! Reads go through [`Store::get`] and writes through [`Store::open`], so expiry, statistics, the effect log
//! and those who watch keys are each handled in one place. A command that reports a change is logged as it
//! was sent, unless it logs something else instead.

mod access;
mod arrival;
mod changes;
mod compaction;
mod database;
mod deadlines;
mod entry;
mod eviction;
mod field_expiry;
mod foreign;
mod held;
mod jitter;
mod lookahead;
mod lookup;
mod maintenance;
mod open_key;
mod reuse;
mod snapshot;
#[cfg(test)]
mod tests;

use levee_common::slot::Slot;

use self::access::Meter;
pub use self::access::{Access, AccessHint};
pub(crate) use self::arrival::Arrival;
pub use self::changes::{Changes, Event, EventClass, Journal, KeyspaceStats};
pub use self::database::{Database, KeyOrder, Position};
pub use self::entry::{Entry, Loan, PackedMut, Value, ValueMut};
use self::eviction::Eviction;
pub(crate) use self::eviction::Warden;
pub use self::held::HeldSlots;
pub use self::jitter::JitterRule;
pub(crate) use self::lookahead::{HANDFUL, Lookahead, MemberWords, Reach};
pub use self::maintenance::Backlog;
use self::maintenance::Maintenance;
pub use self::open_key::OpenKey;
use self::reuse::Reuse;
pub use self::snapshot::WalkStep;
use crate::UnixMillis;
use crate::structures::table::Place;
use crate::value::Limits;
use crate::value::lock::FencingToken;

/// What the running command has left for the effect log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Effect {
    None,
    AsSent,
    Logged,
}

pub struct Store {
    databases: Vec<Database>,
    selected: usize,
    /// The slot of all the running command's keys, where keys are filed by slot.
    slot: Slot,
    /// Where the running command's first key was a moment ago, which nearly always saves a search.
    likely_place: Option<Place>,
    now: UnixMillis,
    /// The same as `now`, except in a replay.
    present: UnixMillis,
    meter: Meter,
    reuse: Reuse,
    eviction: Eviction,
    effect: Effect,
    maintenance: Maintenance,
    /// Whether reads and writes count as use of a key.
    pub touches: bool,
    /// Whether expired keys are removed, or only hidden because nothing may be written at present.
    pub removes_expired: bool,
    /// Whether only a write removes them, as an import is under way.
    pub(crate) keeps_expired: bool,
    pub held: HeldSlots,
    pub limits: Limits,
    pub jitter: Vec<JitterRule>,
    /// The highest that any lock here has had. It outlives them all, and a flush too.
    pub last_fence: FencingToken,
    pub changes: Changes,
    pub random: fastrand::Rng,
}

impl Store {
    pub fn new(databases: usize, by_slot: bool) -> Self {
        Self {
            databases: (0..databases).map(|index| Database::new(by_slot && index == 0)).collect(),
            selected: 0,
            slot: Slot::default(),
            likely_place: None,
            now: UnixMillis::default(),
            present: UnixMillis::default(),
            meter: Meter::default(),
            reuse: Reuse::default(),
            eviction: Eviction::default(),
            effect: Effect::None,
            maintenance: Maintenance::default(),
            touches: true,
            removes_expired: true,
            keeps_expired: false,
            held: HeldSlots::default(),
            limits: Limits::default(),
            jitter: Vec::new(),
            last_fence: FencingToken::default(),
            changes: Changes::default(),
            random: fastrand::Rng::new(),
        }
    }

    /// Time stands still between calls, so no key expires in the middle of a command.
    #[inline]
    pub fn set_time(&mut self, now: UnixMillis) {
        (self.now, self.present) = (now, now);
        self.meter.set_time(now);
    }

    /// Nothing expires, and yet keys count as used at `now`.
    pub(crate) fn set_replay_time(&mut self, now: UnixMillis) {
        self.set_time(now);
        self.now = UnixMillis::default();
    }

    #[inline]
    pub fn now(&self) -> UnixMillis {
        self.now
    }

    /// What a time to live counts from. Only the logs of old versions of Redis have any to replay.
    #[inline]
    pub fn present(&self) -> UnixMillis {
        self.present
    }

    #[inline]
    pub fn begin_command(&mut self, database: usize, slot: Slot) {
        (self.selected, self.slot) = (database, slot);
    }

    #[inline]
    pub fn end_command(&mut self, request: &[&[u8]]) {
        if std::mem::replace(&mut self.effect, Effect::None) == Effect::AsSent {
            self.changes.effects.append(self.selected, request);
        }
    }

    /// Ends a command without logging it.
    pub fn forget_effect(&mut self) {
        self.effect = Effect::None;
    }

    /// Has the running command logged, for a change that no key's watchers hear of.
    #[inline]
    pub fn changed(&mut self) {
        self.changes.stats.changes += 1;
        self.effect = self.effect.max(Effect::AsSent);
    }

    /// Logs `command` in place of the running one, whose result depends on the time or on chance.
    #[inline]
    pub fn log_instead(&mut self, command: &[&[u8]]) {
        self.effect = Effect::Logged;
        self.changes.effects.append(self.selected, command);
    }

    pub fn note_fence(&mut self, token: FencingToken) {
        self.last_fence = self.last_fence.max(token);
    }

    pub fn databases(&self) -> &[Database] {
        &self.databases
    }

    pub fn selected(&self) -> usize {
        self.selected
    }

    pub fn slot(&self) -> Slot {
        self.slot
    }

    #[inline(always)]
    pub fn database(&self) -> &Database {
        &self.databases[self.selected]
    }

    /// Runs `action` with another database selected.
    pub fn in_database<R>(&mut self, database: usize, action: impl FnOnce(&mut Self) -> R) -> R {
        let own = std::mem::replace(&mut self.selected, database);
        let result = action(self);
        self.selected = own;
        result
    }

    pub fn flush(&mut self, database: usize) {
        self.abandon_sweep();
        self.databases[database].flushes += 1;
        if let Some(old) = self.databases[database].take() {
            self.changes.snapshots.inherit(database, old);
        }
        self.changed();
    }

    pub fn swap(&mut self, first: usize, second: usize) {
        self.abandon_sweep();
        self.databases.swap(first, second);
        self.changes.snapshots.swap(first, second);
        self.changed();
    }
}
