//! What clients have been told of each key, and whether a single copy could have told them that.

use std::collections::BTreeMap;

use levee_common::slot::Slot;

/// A key is a list that is only appended to, so its value is its history. No two writes are alike.
pub type History = Vec<u32>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Violation {
    LostWrite,
    StaleRead,
    Unmet(&'static str),
}

/// One that has yet to leave.
pub struct Reply {
    slot: Slot,
    saw: History,
    /// Whether it lacks something that a client had been told before its command ran.
    is_stale: bool,
}

#[derive(Default)]
pub struct Ledger {
    told: BTreeMap<Slot, History>,
}

impl Ledger {
    pub fn is_kept_by(&self, slot: Slot, history: &History) -> bool {
        self.told.get(&slot).is_none_or(|told| history.starts_with(told))
    }

    pub fn prepare(&self, slot: Slot, saw: History) -> Reply {
        Reply { slot, is_stale: !self.is_kept_by(slot, &saw), saw }
    }

    pub fn release(&mut self, Reply { slot, saw, is_stale }: Reply) -> Result<(), Violation> {
        let told = self.told.entry(slot).or_default();
        match (saw.starts_with(told), told.starts_with(&saw)) {
            (false, false) => return Err(Violation::LostWrite),
            _ if is_stale => return Err(Violation::StaleRead),
            (true, _) => *told = saw,
            (false, true) => {}
        }
        Ok(())
    }
}
