//! `maxmemory`, past which whatever may take more memory is refused.

use levee_common::command::{Command, CommandError, Flags, Spec, TransactionCommand};

use crate::structures::{heap, reclaim};
use crate::{ClientId, Engine};

/// A limit that no key fits in refuses the first key too.
const SMALLEST_KEY: usize = 8;

impl Engine {
    /// What the log holds was accepted once, so a replay has no limit.
    #[inline]
    pub(crate) fn check_memory(&self) -> Result<(), CommandError> {
        let limit = self.config.max_memory;
        while limit > 0 && heap::usage().used.max(SMALLEST_KEY) > limit && !self.gate.is_replaying() {
            // A client that has just deleted a big value expects to have its room.
            if !reclaim::step() {
                return Err(CommandError::OutOfMemory);
            }
        }
        Ok(())
    }

    /// A transaction is judged before it starts, as it must run whole.
    pub(crate) fn memory_refusal(&self, client: ClientId, spec: &Spec) -> Option<CommandError> {
        let is_exec = spec.command == Command::Transaction(TransactionCommand::Exec);
        let grows =
            spec.is(Flags::DENYOOM) || is_exec && self.clients[client].transaction.has(Flags::DENYOOM);
        if grows { self.check_memory().err() } else { None }
    }
}
