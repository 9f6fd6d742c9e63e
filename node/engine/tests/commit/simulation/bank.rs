//! Accounts, the transfers between them, and what must hold of all that anyone is told.

use std::collections::{BTreeMap, BTreeSet};

use levee_common::slot::Slot;

pub const ACCOUNTS: usize = 9;

pub type Account = usize;
pub type TransferId = usize;
pub type Verdict = Result<(), Violation>;

#[derive(Debug, PartialEq, Eq)]
pub enum Violation {
    /// The balances, which start at zero, add up to this.
    Total(i64),
    /// It was acknowledged or seen, and a later read of one of its accounts lacks it.
    Missing(TransferId),
    Twice(TransferId),
    /// Its client was told that nothing was applied.
    Undead(TransferId),
    Leftover(String),
    /// Too few transfers were made for the run to show anything.
    Stalled,
}

pub fn balance(account: Account) -> String {
    format!("{{{account}}}balance")
}

/// The numbers of the transfers that an account has had.
pub fn journal(account: Account) -> String {
    format!("{{{account}}}journal")
}

pub fn slot(account: Account) -> Slot {
    Slot::of_key(balance(account).as_bytes())
}

#[derive(Default)]
pub struct Bank {
    accounts_of: Vec<Vec<Account>>,
    /// Whether each is applied, once anyone has been told.
    fates: BTreeMap<TransferId, bool>,
}

impl Bank {
    pub fn begin(&mut self, accounts: Vec<Account>) -> TransferId {
        self.accounts_of.push(accounts);
        self.accounts_of.len() - 1
    }

    pub fn told(&mut self, transfer: TransferId, is_applied: bool) -> Verdict {
        let agrees = *self.fates.entry(transfer).or_insert(is_applied) == is_applied;
        if agrees { Ok(()) } else { Err(Violation::Undead(transfer)) }
    }

    /// What a read that begins now must find.
    pub fn known_in(&self, account: Account) -> Vec<TransferId> {
        let applied = self.fates.iter().filter(|(_, is_applied)| **is_applied).map(|(&id, _)| id);
        applied.filter(|&id| self.accounts_of[id].contains(&account)).collect()
    }

    pub fn read(&mut self, journal: &str, expected: &[TransferId]) -> Verdict {
        let mut found = BTreeSet::new();
        for id in journal.split_terminator(',').map(|id| id.parse().unwrap()) {
            self.told(id, true)?;
            found.insert(id).then_some(()).ok_or(Violation::Twice(id))?;
        }
        expected.iter().find(|id| !found.contains(id)).map_or(Ok(()), |&id| Err(Violation::Missing(id)))
    }

    pub fn audit(total: i64) -> Verdict {
        if total == 0 { Ok(()) } else { Err(Violation::Total(total)) }
    }

    pub fn has_progressed(&self) -> bool {
        self.fates.values().filter(|is_applied| **is_applied).count() >= 10
    }
}
