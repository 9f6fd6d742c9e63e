//! What one shard's clients have been told, and whether any of it was untrue.

use levee_common::history::Epoch;

use crate::disk::Record;
use crate::environment::Micros;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Violation {
    /// A write that was acknowledged, or read, is gone.
    LostWrite,
    StaleRead,
    TwoMasters,
    Unmet(&'static str),
    Outage(Micros),
}

pub type Verdict = Result<(), Violation>;

pub fn ensure(holds: bool, expectation: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(Violation::Unmet(expectation)) }
}

/// A reply that has yet to leave.
pub struct Reply {
    /// How much of the log it rests on.
    pub saw: usize,
    pub is_write: bool,
    /// Whether its command ran on data that lacked something that a client had been told by then.
    pub is_stale: bool,
}

#[derive(Default)]
pub struct Ledger {
    /// With asynchronous durability, a fault may take back what was told.
    pub is_lenient: bool,
    /// Whether the clients only read, for now.
    pub is_idle: bool,
    /// The longest history that a reply has rested on.
    pub told: Vec<Record>,
    epoch: Epoch,
    pub violation: Option<Violation>,
    pub last_write_at: Micros,
    /// The longest time between two acknowledged writes.
    pub longest_gap: Micros,
    pub closed_connections: usize,
}

impl Ledger {
    pub fn is_kept_by(&self, log: &[Record]) -> bool {
        self.told.last().is_none_or(|last| log.get(self.told.len() - 1) == Some(last))
    }

    pub fn release(&mut self, reply: &Reply, epoch: Epoch, log: &[Record], now: Micros) {
        if reply.is_write {
            self.longest_gap = self.longest_gap.max(now - self.last_write_at);
            self.last_write_at = now;
        }
        match (epoch < self.epoch, reply.is_stale || !self.is_kept_by(log)) {
            _ if self.is_lenient => {}
            (true, true) if !reply.is_write => self.violation = Some(Violation::StaleRead),
            (true, _) => self.violation = Some(Violation::TwoMasters),
            (false, true) => self.violation = Some(Violation::LostWrite),
            (false, false) => {
                self.epoch = epoch;
                self.told.extend(log.get(self.told.len()..reply.saw).unwrap_or_default());
            }
        }
    }

    /// Forgives the loss of whatever `synced` lacks.
    pub fn forgive_beyond(&mut self, synced: &[Record]) {
        self.told.truncate(self.told.iter().zip(synced).take_while(|(told, kept)| told == kept).count());
    }
}
