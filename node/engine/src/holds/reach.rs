//! Which slots a command needs.

use levee_common::command::{
    Command, ConnectionCommand, Flags, KeysCommand, Placement, Spec, TransactionCommand,
};
use levee_common::number::parse_integer;
use levee_common::slot::Slot;

use crate::client::Mode;
use crate::client::saved::SavedCalls;
use crate::client::transaction::Watch;
use crate::context::Call;
use crate::replication::Serving;
use crate::{ClientId, Engine};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Reach {
    #[default]
    Nothing,
    One(Slot),
    /// Ascending.
    Several(Vec<Slot>),
    Everything,
}

impl Reach {
    pub fn of(slots: impl IntoIterator<Item = Slot>) -> Self {
        let mut slots = Vec::from_iter(slots);
        slots.sort_unstable();
        slots.dedup();
        match slots[..] {
            [] => Self::Nothing,
            [slot] => Self::One(slot),
            _ => Self::Several(slots),
        }
    }

    #[inline]
    pub fn of_call(spec: &Spec, placement: Placement, database: usize) -> Self {
        match placement {
            Placement::Keyless if !roams(spec) => Self::Nothing,
            Placement::Keyless if database == 0 || spec.is(Flags::WRITE) => Self::Everything,
            _ if database != 0 => Self::One(Slot::of_database(database as u32)),
            Placement::In(slot) => Self::One(slot),
            // It will be refused.
            _ => Self::Nothing,
        }
    }

    /// That of a transaction which starts in `database`, and of `others` besides.
    pub fn of_calls(calls: &SavedCalls, database: usize, others: impl Iterator<Item = Slot>) -> Self {
        let (mut slots, mut is_everything) = (Vec::from_iter(others), false);
        calls.for_each(|call| {
            if call.spec.command == Command::Connection(ConnectionCommand::Select) {
                // Whether it will succeed, and so where the later ones belong, is not known here.
                is_everything |= parse_integer(call.request[1]) != Some(database as i64);
            }
            match Self::of_call(call.spec, call.placement, database).slots() {
                Some(own) => slots.extend(own),
                None => is_everything = true,
            }
        });
        if is_everything { Self::Everything } else { Self::of(slots) }
    }

    /// `None` stands for all.
    #[inline]
    pub fn slots(&self) -> Option<&[Slot]> {
        match self {
            Self::Nothing => Some(&[]),
            Self::One(slot) => Some(std::slice::from_ref(slot)),
            Self::Several(slots) => Some(slots),
            Self::Everything => None,
        }
    }

    pub fn meets(&self, other: &Self) -> bool {
        match (self.slots(), other.slots()) {
            (Some(own), Some(others)) => {
                let (few, many) = if own.len() < others.len() { (own, others) } else { (others, own) };
                few.iter().any(|slot| many.binary_search(slot).is_ok())
            }
            _ => *self != Self::Nothing && *other != Self::Nothing,
        }
    }
}

/// Whether a request that names no key may use any. `SCAN` promises nothing about keys that come or go.
fn roams(spec: &Spec) -> bool {
    let is_script = matches!(spec.command, Command::Scripting(_)) && !spec.keys.is_empty();
    is_script || (spec.is(Flags::READONLY | Flags::WRITE) && spec.command != Command::Keys(KeysCommand::Scan))
}

impl Engine {
    /// What a request from the client itself would touch now.
    #[inline]
    pub(super) fn reach(&self, id: ClientId, call: Call<'_>) -> Reach {
        let client = &self.clients[id];
        match client.mode.contains(Mode::QUEUING) {
            false => Reach::of_call(call.spec, call.placement, client.database),
            true if call.spec.command == Command::Transaction(TransactionCommand::Exec) => {
                let watched = client.transaction.watches.iter().map(Watch::slot);
                Reach::of_calls(&client.transaction.queue, client.database, watched)
            }
            true => Reach::Nothing,
        }
    }

    /// Whether a script, which cannot wait, must be kept from a command on keys that it has not declared.
    #[inline]
    pub(crate) fn strays_into_hold(&self, id: ClientId, call: Call<'_>) -> bool {
        if self.store.held.is_empty() || self.gate.serving == Serving::Standby {
            return false;
        }
        let reach = Reach::of_call(call.spec, call.placement, self.clients[id].database);
        // A handoff that waits for an intent holds its slots too.
        let is_promised = self.holds.committing.as_ref().is_some_and(|own| match reach {
            Reach::Everything => *own == Reach::Everything,
            _ => own.meets(&reach),
        });
        let only_lists = reach == Reach::Everything && !call.spec.is(Flags::WRITE);
        self.store.held.meets(reach.slots()) && !is_promised && !only_lists
    }
}
