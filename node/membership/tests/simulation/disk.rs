//! A copy's log, and what survives of it.

use levee_common::history::{Epoch, LogOffset, LogPosition};
use levee_membership::shard::Integrity;

/// Each is one offset long. No two are alike, so one stands for the whole history up to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    pub epoch: Epoch,
    digest: u64,
}

pub struct Disk {
    pub records: Vec<Record>,
    /// This many outlive the process.
    pub written: usize,
    /// This many outlive the machine.
    pub synced: usize,
    pub integrity: Integrity,
}

pub fn offset(count: usize) -> LogOffset {
    LogOffset(count as u64)
}

impl Disk {
    pub fn holding(records: Vec<Record>) -> Self {
        Self { written: records.len(), synced: records.len(), records, integrity: Integrity::Doubtful }
    }

    pub fn head(&self) -> LogOffset {
        offset(self.records.len())
    }

    pub fn position(&self) -> LogPosition {
        LogPosition { epoch: self.records.last().map_or(Epoch::NONE, |last| last.epoch), offset: self.head() }
    }

    pub fn is_whole(&self) -> bool {
        self.integrity == Integrity::Whole
    }

    /// The digest takes in the last one, so that a write applied to the wrong history shows.
    pub fn append(&mut self, epoch: Epoch, write: u64) {
        let last = self.records.last().map_or(0, |last| last.digest);
        self.records.push(Record { epoch, digest: last.rotate_left(7) ^ write });
    }

    /// The epochs and writes that made the records from `start` on.
    pub fn writes_from(&self, start: usize) -> Vec<(Epoch, u64)> {
        let before = |index: usize| index.checked_sub(1).map_or(0, |last| self.records[last].digest);
        let records = self.records.iter().enumerate().skip(start);
        records.map(|(index, record)| (record.epoch, record.digest ^ before(index).rotate_left(7))).collect()
    }

    pub fn write(&mut self, rng: &mut fastrand::Rng) {
        self.written = self.records.len();
        if rng.u8(..30) == 0 {
            self.synced = self.written;
        }
    }

    pub fn epoch_starts(&self) -> Vec<LogPosition> {
        let records = self.records.iter().enumerate();
        let mut starts = Vec::from_iter(
            records.map(|(index, record)| LogPosition { epoch: record.epoch, offset: offset(index) }),
        );
        starts.dedup_by_key(|start| start.epoch);
        starts
    }

    pub fn lose_process(&mut self) {
        self.records.truncate(self.written);
        if !self.is_whole() {
            self.integrity = Integrity::Doubtful;
        }
    }

    pub fn lose_power(&mut self, rng: &mut fastrand::Rng) {
        self.records.truncate(rng.usize(self.synced..=self.written));
        *self = Self::holding(std::mem::take(&mut self.records));
    }
}
