//! What holds back the commands of all clients: `CLIENT PAUSE`, or a script that runs long.

use std::mem;

use levee_common::command::{Command, CommandError, Flags, Spec, TransactionCommand};

use super::{Client, Mode};
use crate::{ClientId, Engine, UnixMillis};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Paused {
    Writes,
    All,
}

#[derive(Debug, Default)]
pub struct Gate {
    pause: Option<(Paused, UnixMillis)>,
    /// These may have disconnected since.
    held: Vec<super::Serial>,
    /// The answer to most commands while a script is serving them from the middle of its run.
    pub busy: Option<Box<CommandError>>,
}

impl Gate {
    #[inline]
    pub fn is_open(&self) -> bool {
        self.pause.is_none() && self.busy.is_none()
    }

    pub fn holds_writes(&self) -> bool {
        !self.is_open()
    }

    pub fn pause_end(&self) -> UnixMillis {
        self.pause.map_or(UnixMillis::NEVER, |(_, end)| end)
    }

    fn holds(&self, client: &Client, spec: &Spec) -> bool {
        const WRITES: Flags = Flags::WRITE.union(Flags::MAY_REPLICATE);
        match self.pause {
            None => false,
            Some((Paused::All, _)) => true,
            Some(_) if spec.command == Command::Transaction(TransactionCommand::Exec) => {
                client.transaction.has(WRITES)
            }
            Some(_) => spec.is(WRITES),
        }
    }
}

impl Engine {
    /// A pause that is already on can only become stricter and longer.
    pub(crate) fn pause(&mut self, paused: Paused, end: UnixMillis) {
        let (old_paused, old_end) = self.gate.pause.unwrap_or((paused, end));
        self.gate.pause = Some((paused.max(old_paused), end.max(old_end)));
        self.store.removes_expired = false;
    }

    pub(crate) fn unpause(&mut self) {
        self.gate.pause = None;
        self.store.removes_expired = true;
        for serial in mem::take(&mut self.gate.held) {
            if let Some(client) = self.clients.find(serial) {
                self.clients.attend(client).mode.remove(Mode::PAUSED);
            }
        }
    }

    /// Suspends a client if a pause applies to its next command. Returns whether one does.
    pub(crate) fn hold_if_paused(&mut self, id: ClientId, spec: &Spec) -> bool {
        let client = &mut self.clients[id];
        let is_held = self.gate.holds(client, spec);
        if is_held {
            client.mode.insert(Mode::PAUSED);
            self.gate.held.push(client.serial);
        }
        is_held
    }
}
