//! How a node finishes a transaction whose coordinator has gone quiet.

use super::wire::step;
use super::{Answer, TxnId};
use crate::slot::Slot;

/// A coordinator may yet want the replies, and a recovery never does.
const QUIET: &[&[u8]] = &[b"QUIET"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addressee {
    MasterOf(Slot),
    /// The node that is recovering.
    Home,
}

/// Requests to send one at a time. After any failure it is dropped, and the node begins another.
#[derive(Clone, Debug)]
pub struct Recovery {
    id: TxnId,
    /// That of the node's own part.
    slot: Slot,
    stage: Stage,
}

#[derive(Clone, Debug)]
enum Stage {
    Ask(Slot),
    Commit,
    Abort,
    /// These parts may still have their intents. After them, the decision is forgotten.
    Finish(Vec<Slot>),
}

impl Recovery {
    pub fn of_intent(id: TxnId, slot: Slot, decider: Slot) -> Self {
        Self { id, slot, stage: Stage::Ask(decider) }
    }

    pub fn of_decision(id: TxnId, slot: Slot, others: Vec<Slot>) -> Self {
        Self { id, slot, stage: Stage::Finish(others) }
    }

    /// Two recoveries with the same subject do the same work.
    pub fn subject(&self) -> (TxnId, Slot) {
        (self.id, self.slot)
    }

    pub fn request(&self) -> (Addressee, Vec<u8>) {
        let away = |verb, slot| (Addressee::MasterOf(slot), step(verb, self.id, slot, QUIET));
        let home = |verb, rest| (Addressee::Home, step(verb, self.id, self.slot, rest));
        match &self.stage {
            Stage::Ask(decider) => away("QUERY", *decider),
            Stage::Commit => home("COMMIT", QUIET),
            Stage::Abort => home("ABORT", &[]),
            Stage::Finish(others) => match others.last() {
                Some(&other) => away("COMMIT", other),
                None => home("FORGET", &[b"UNHEARD"]),
            },
        }
    }

    /// Returns what is left to do.
    pub fn on_reply(self, reply: &[u8]) -> Option<Self> {
        let stage = match (self.stage, Answer::parse(reply)?) {
            (Stage::Ask(_), Answer::Committed(_)) => Stage::Commit,
            (Stage::Ask(_), Answer::Aborted(_) | Answer::Forgotten) => Stage::Abort,
            (Stage::Finish(mut others), Answer::Committed(_)) => {
                others.pop().map(|_| Stage::Finish(others))?
            }
            _ => return None,
        };
        Some(Self { stage, ..self })
    }
}
