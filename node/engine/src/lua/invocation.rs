//! Running one script or function for a client.

use std::time::Duration;

use levee_common::command::{CommandError, Excerpt, ScriptingError};
use levee_common::resp::{Protocol, Reply};
use levee_common::slot::Slot;

use super::interpreter::{Interpreter, error_text};
use super::run::{Run, Task};
use super::to_reply::Converter;
use super::{Anchor, Lua, Position, Raise, ScriptFlags, Stack};
use crate::context::{Context, Nesting};
use crate::{ClientId, Engine, Host};

/// After a longer run, the time that the batch began with is too old for the commands that follow.
const STALE_AFTER: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Script,
    Function,
}

/// A compiled script or function.
#[derive(Clone, Copy, Debug)]
pub struct Program {
    pub kind: Kind,
    pub flags: ScriptFlags,
    pub(super) code: Anchor,
}

pub struct Invocation<'a> {
    pub program: Program,
    /// A function's name, or a script's digest.
    pub name: &'a [u8],
    pub request: &'a [&'a [u8]],
    pub keys: &'a [&'a [u8]],
    pub arguments: &'a [&'a [u8]],
    /// It was called by one of the `_RO` commands.
    pub is_read_only: bool,
}

pub enum Failure {
    Own(CommandError),
    /// The error of a command that the script called, which statistics have counted already.
    Relayed(ScriptingError),
}

/// What a script has chosen and done so far.
pub struct Session<'r> {
    pub invocation: &'r Invocation<'r>,
    client: ClientId,
    /// The slot of its keys, once it has named any in a cluster.
    pub slot: Option<Slot>,
    /// The protocol in which it sees the replies to its commands.
    pub protocol: Protocol,
    pub has_written: bool,
    pub last_command_error: Option<Box<[u8]>>,
}

impl Session<'_> {
    #[inline]
    pub(super) fn context<'c>(&self, engine: &'c mut Engine, host: &'c mut dyn Host) -> Context<'c> {
        Context { engine, host, client: self.client, nesting: Nesting::Inner }
    }
}

impl Lua {
    fn interpreter(&mut self, kind: Kind) -> &mut Option<Box<Interpreter>> {
        match kind {
            Kind::Script => &mut self.scripts.interpreter,
            Kind::Function => &mut self.libraries.interpreter,
        }
    }
}

impl Engine {
    /// Takes an interpreter out of the engine for `action`, so that Lua code can use the engine.
    #[inline]
    pub(super) fn with_interpreter<R>(
        &mut self,
        kind: Kind,
        host: &mut dyn Host,
        action: impl FnOnce(&mut Interpreter, &mut Self, &mut dyn Host) -> R,
    ) -> R {
        let mut interpreter =
            self.lua.interpreter(kind).take().unwrap_or_else(|| Interpreter::new(self, host));
        interpreter.machine.set_memory_limit(self.config.script_memory_limit);
        let result = action(&mut interpreter, self, host);
        *self.lua.interpreter(kind) = Some(interpreter);
        result
    }
}

impl Invocation<'_> {
    pub(crate) fn run(&self, cx: &mut Context<'_>, reply: &mut Reply) -> Result<(), Failure> {
        let flags = self.program.flags;
        // A numbered database is whole, as on a lone server.
        if flags.contains(ScriptFlags::NO_CLUSTER) && cx.engine.cluster.is_some() && cx.client().database == 0
        {
            return Err(Failure::Own(ScriptingError::NoCluster.into()));
        }
        self.check_declared_writes(cx.engine).map_err(Failure::Own)?;
        let session = Session {
            invocation: self,
            client: cx.client,
            slot: (!self.keys.is_empty()).then(|| cx.engine.store.slot()),
            protocol: Protocol::Resp2,
            has_written: false,
            last_command_error: None,
        };
        let database = cx.client().database;
        let (outcome, elapsed) =
            cx.engine.with_interpreter(self.program.kind, cx.host, |interpreter, engine, host| {
                let mut run = Run::new(engine, host, &mut interpreter.workspace, Task::Serve(session));
                let outcome = interpreter.machine.with_stack(|stack| self.run_on(stack, &mut run, reply));
                let elapsed = run.elapsed();
                interpreter.tidy();
                (outcome, elapsed)
            });
        cx.client().database = database;
        // Time stands still in a transaction too, unless others have already seen it pass.
        let was_busy = cx.engine.lua.overrun.take().is_some();
        if was_busy || (elapsed > STALE_AFTER && cx.nesting == Nesting::Outer) {
            cx.engine.store.set_time(cx.host.clock().into());
        }
        outcome
    }

    #[inline]
    fn run_on(&self, stack: &mut Stack<'_>, run: &mut Run<'_>, reply: &mut Reply) -> Result<(), Failure> {
        let start = reply.bytes.len();
        let converted =
            self.call(stack, run).and_then(|result| Converter::new(run, reply).convert(stack, result));
        let outcome = match converted {
            // A script can return just after its coroutine was killed.
            _ if run.is_stopped => Err(b"ERR Script killed by user with SCRIPT KILL...".into()),
            Ok(None) => Ok(()),
            Ok(Some(error)) => Err(error),
            Err(raise) => Err(error_text(stack, &raise)),
        };
        if self.program.kind == Kind::Script && stack.memory_used() > 1 << 20 {
            stack.truncate(0);
            // Big arguments should not stay alive until the next script. Failing to drop them is harmless.
            let _ = Self::set_globals(stack, run, &[], &[]);
        }
        outcome.map_err(|text| {
            reply.bytes.truncate(start);
            self.failure(run, text)
        })
    }

    /// Returns the position of the result.
    #[inline]
    fn call(&self, stack: &mut Stack<'_>, run: &mut Run<'_>) -> Result<Position, Raise> {
        if self.program.kind == Kind::Script {
            Self::set_globals(stack, run, self.keys, self.arguments)?;
        }
        let handler = stack.push_anchored(run.workspace.anchors.error_handler)?;
        let function = stack.push_anchored(self.program.code)?;
        if self.program.kind == Kind::Function {
            stack.push_strings(self.keys)?;
            stack.push_strings(self.arguments)?;
        }
        stack.call(run, function, Some(handler))?;
        if stack.top() > function {
            stack.truncate(function);
        }
        Ok(function)
    }

    #[inline]
    fn set_globals(
        stack: &mut Stack<'_>,
        run: &Run<'_>,
        keys: &[&[u8]],
        arguments: &[&[u8]],
    ) -> Result<(), Raise> {
        let anchors = &run.workspace.anchors;
        let globals = stack.push_anchored(anchors.globals)?;
        for (name, strings) in [(anchors.names.keys, keys), (anchors.names.arguments, arguments)] {
            stack.push_anchored(name)?;
            stack.push_strings(strings)?;
            stack.set(globals)?;
        }
        Ok(())
    }

    #[cold]
    fn failure(&self, run: &Run<'_>, mut text: Vec<u8>) -> Failure {
        let is_relayed =
            matches!(&run.task, Task::Serve(session) if session.last_command_error.as_deref() == Some(&text));
        text.truncate(memchr::memchr(0, &text).unwrap_or(text.len()));
        if let Some((source, line)) = &run.error_location {
            text.extend(format!(" script: {}, on {source}:{line}.", self.name.escape_ascii()).bytes());
        }
        let error = ScriptingError::Raised(Excerpt::whole(&text));
        if is_relayed { Failure::Relayed(error) } else { Failure::Own(error.into()) }
    }
}
