//! Whether a script may write. Nothing else decides that.

use levee_common::command::{Command, CommandError, Flags, ScriptingCommand, ScriptingError, Spec};

use super::invocation::Session;
use super::{Invocation, ScriptFlags};
use crate::Engine;
use crate::context::Call;

impl Invocation<'_> {
    /// A script that declares itself a writer is refused whole, before it starts.
    #[inline]
    pub(super) fn check_declared_writes(&self, engine: &Engine) -> Result<(), CommandError> {
        match &engine.gate.write_refusal {
            _ if self.program.flags.intersects(ScriptFlags::NO_WRITES | ScriptFlags::UNDECLARED) => Ok(()),
            _ if self.is_read_only => Err(ScriptingError::MayWrite.into()),
            Some(refusal) => Err(refusal.clone()),
            None if self.program.flags.contains(ScriptFlags::ALLOW_OOM) => Ok(()),
            None => engine.check_memory(),
        }
    }
}

impl Session<'_> {
    /// A script that has begun to write is let finish, as its change must be whole.
    #[inline]
    pub(super) fn check_write(&self, engine: &Engine, spec: &Spec) -> Result<(), CommandError> {
        let Invocation { is_read_only, program, .. } = self.invocation;
        match &engine.gate.write_refusal {
            Some(refusal @ CommandError::ReadOnly) if spec.is(Flags::MASTER_ONLY) => Err(refusal.clone()),
            _ if !spec.is(Flags::WRITE | Flags::MAY_REPLICATE) => Ok(()),
            _ if *is_read_only || program.flags.contains(ScriptFlags::NO_WRITES) => {
                Err(ScriptingError::CallWrites.into())
            }
            Some(refusal) if spec.is(Flags::WRITE) && !self.has_written => Err(refusal.clone()),
            // One with a shebang was judged before it started.
            _ if spec.is(Flags::DENYOOM) && !self.has_written && program.flags == ScriptFlags::UNDECLARED => {
                engine.check_memory()
            }
            _ => Ok(()),
        }
    }
}

impl Engine {
    /// Whether a request runs a script that has declared `no-writes`, and so need not wait as writes do.
    pub(crate) fn runs_reading_script(&self, call: Call<'_>) -> bool {
        let Command::Scripting(command) = call.spec.command else { return false };
        let flags = match command {
            ScriptingCommand::Eval => ScriptFlags::of_script(call.request[1]).ok().map(|(flags, _)| flags),
            ScriptingCommand::EvalSha => self.lua.scripts.flags_of(call.request[1]),
            ScriptingCommand::FCall => self.lua.libraries.flags_of(call.request[1]),
            _ => None,
        };
        flags.is_some_and(|flags| flags.contains(ScriptFlags::NO_WRITES))
    }
}
