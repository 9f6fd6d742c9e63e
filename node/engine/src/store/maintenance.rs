//! Background work on the keyspace, in steps of some tens of microseconds: freeing, expiry and compaction.

use std::ops::Range;

use super::compaction::Compaction;
use super::field_expiry::DueHashes;
use super::{Entry, Position, Store};
use crate::UnixMillis;
use crate::structures::reclaim;

/// A step ends at the first segment boundary past this many entries.
pub(super) const STEP_ENTRIES: usize = 512;
/// What visiting a segment costs, counted in entries.
pub(super) const SEGMENT_COST: usize = 8;

/// How soon expiry comes back to a key whose slot is held.
pub(super) const HELD_RETRY_MS: i64 = 100;

/// How much background work is left, which tells the node what share of its time to give it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Backlog {
    None,
    Light,
    /// Each step gives much memory back.
    Heavy,
}

#[derive(Default)]
pub(super) struct Maintenance {
    /// The database that expiry looks at next.
    database: usize,
    /// The zone being swept in that database, and what is left of it.
    sweep: Option<(usize, Range<Position>)>,
    pub due_hashes: DueHashes,
    compaction: Compaction,
}

impl Store {
    pub fn maintain(&mut self) -> Backlog {
        if reclaim::step() {
            return Backlog::Heavy;
        }
        let expiry = match self.removes_expired && !self.keeps_expired {
            false => Backlog::None,
            true if self.maintenance.due_hashes.is_full() => self.expire_some_fields(),
            true => self.expire_some().max(self.expire_some_fields()),
        };
        match expiry {
            // Expiry is about to make more holes than compaction could close.
            Backlog::Heavy => Backlog::Heavy,
            // So is a move.
            expiry if self.changes.effects.is_exporting() => expiry,
            expiry => expiry.max(self.maintenance.compaction.step(&mut self.databases, self.now, self.meter)),
        }
    }

    /// Does a step of moving entries out of sparse pages, whether or not that is due.
    pub(crate) fn compact_some(&mut self) {
        self.maintenance.compaction.insist();
        self.maintenance.compaction.step(&mut self.databases, self.now, self.meter);
    }

    /// About how many such steps visit everything.
    pub(crate) fn compaction_steps(&self) -> usize {
        self.maintenance.compaction.steps_per_pass.max(self.key_count() / STEP_ENTRIES + 1)
    }

    /// Must precede any change to which database has which number.
    pub(super) fn abandon_sweep(&mut self) {
        self.maintenance.due_hashes.abandon(&mut self.databases);
        if let Some((zone, _)) = self.maintenance.sweep.take() {
            self.databases[self.maintenance.database].deadlines.schedule(zone, UnixMillis(i64::MIN));
        }
    }

    pub(crate) fn expire_some(&mut self) -> Backlog {
        let (mut cost, mut visited, mut expired) = (0, 0, 0);
        while cost + visited < STEP_ENTRIES {
            let Some((zone, range)) = self.maintenance.sweep.take().or_else(|| self.start_due_zone()) else {
                return Backlog::None;
            };
            let (index, now, mut earliest) = (self.maintenance.database, self.now, UnixMillis::NEVER);
            let covers_fields = self.databases[index].deadlines.covers_fields;
            let is_doomed = |entry: &mut Entry| {
                visited += 1;
                let deadline = entry.deadline().unwrap_or(UnixMillis::NEVER);
                if deadline.has_passed(now) {
                    let is_held = self.held.covers(index, entry.key());
                    if is_held {
                        earliest = earliest.min(UnixMillis(now.0 + HELD_RETRY_MS));
                    }
                    return !is_held;
                }
                earliest = earliest.min(deadline);
                match covers_fields.then(|| entry.earliest_field_deadline()) {
                    Some(fields) if fields.has_passed(now) => {
                        self.maintenance.due_hashes.push(index, entry.key())
                    }
                    Some(fields) => earliest = earliest.min(fields),
                    None => {}
                }
                false
            };
            let next = match self.databases[index].hides_position(range.start) {
                true => range.start.next_table(),
                false => self.databases[index].sweep(range.clone(), is_doomed, |entry| {
                    expired += 1;
                    self.changes.expired(index, entry);
                }),
            };
            self.databases[index].deadlines.schedule(zone, earliest);
            self.maintenance.sweep = (next < range.end).then_some((zone, next..range.end));
            cost += SEGMENT_COST;
        }
        if self.maintenance.sweep.is_none() {
            self.maintenance.database = (self.maintenance.database + 1) % self.databases.len();
        }
        if expired * 16 > visited { Backlog::Heavy } else { Backlog::Light }
    }

    fn start_due_zone(&mut self) -> Option<(usize, Range<Position>)> {
        let first = self.maintenance.database;
        (first..self.databases.len()).chain(0..first).find_map(|index| {
            let database = &mut self.databases[index];
            let zone = database.deadlines.due_zone(self.now)?;
            database.deadlines.reset(zone);
            self.maintenance.database = index;
            Some((zone, database.zone(zone)))
        })
    }
}
