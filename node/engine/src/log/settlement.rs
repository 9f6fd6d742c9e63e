//! How much of the log must be safe before a reply may leave: all that the reply could have seen.

use levee_common::command::{Command, Flags, Group, ScriptingCommand, Spec};
use levee_common::slot::{SLOT_COUNT, Slot};

use super::LogOffset;

/// What a client's output rests on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dependency {
    pub offset: LogOffset,
    /// Whether it acknowledges a write, rather than just reflecting one.
    pub acknowledges: bool,
}

#[derive(Debug)]
pub(crate) struct Settlement {
    /// Up to here the log is safe.
    pub settled: LogOffset,
    last_write_by_slot: Box<[LogOffset; SLOT_COUNT]>,
    last_keyless_write: LogOffset,
}

impl Default for Settlement {
    fn default() -> Self {
        let last_write_by_slot =
            vec![LogOffset::default(); SLOT_COUNT].try_into().expect("one for each slot");
        Self { settled: LogOffset::default(), last_write_by_slot, last_keyless_write: LogOffset::default() }
    }
}

impl Settlement {
    /// Has every read wait for the log up to `head`.
    pub fn note_keyless(&mut self, head: LogOffset) {
        self.last_keyless_write = head;
    }

    /// Has reads of a slot wait for the log up to `head`.
    #[inline]
    pub fn note_write(&mut self, slot: Slot, head: LogOffset) {
        self.last_write_by_slot[slot.index()] = head;
    }

    /// Accounts for a command that took the log from `before` to `head`.
    #[inline]
    pub fn note(
        &mut self,
        spec: &Spec,
        slot: Slot,
        before: LogOffset,
        head: LogOffset,
        output: &mut Dependency,
    ) {
        let seen = match (spec.keys.is_empty(), head > before) {
            // A part's commands have been noted one by one, and its records concern no reader.
            (true, _) if matches!(spec.command, Command::Txn(_)) => {
                output.acknowledges |= spec.is(Flags::WRITE);
                head
            }
            (is_keyless, true) => {
                let last = &mut self.last_write_by_slot[slot.index()];
                // A script or transaction has had its commands noted one by one.
                *(if is_keyless && spec.is(Flags::WRITE) { &mut self.last_keyless_write } else { last }) =
                    head;
                output.acknowledges |= !spec.is(Flags::READONLY);
                head
            }
            (false, false) => self.last_write_by_slot[slot.index()].max(self.last_keyless_write),
            (true, false) if spec.is(Flags::READONLY | Flags::WRITE) || spec.group == Group::Transactions => {
                head
            }
            (true, false) if spec.command == Command::Scripting(ScriptingCommand::FunctionList) => {
                self.last_keyless_write
            }
            (true, false) if spec.command == Command::Scripting(ScriptingCommand::ScriptLoad) => head,
            (true, false) => return,
        };
        output.offset = output.offset.max(seen);
    }
}
