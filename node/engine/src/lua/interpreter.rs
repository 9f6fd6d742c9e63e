//! A sandboxed Lua machine. Scripts and functions have one each, made when first needed.

use std::ffi::CStr;
use std::time::Duration;

use levee_common::command::Excerpt;

use super::api::CallBuffers;
use super::libraries::Function;
use super::run::{Run, Sandbox, Task};
use super::sandbox::{self, Anchors};
use super::{Anchor, Position, Raise, Stack, Value, codecs};
use crate::structures::lua::Machine;
use crate::{Engine, Host};

/// Lua collects garbage only as it allocates, so a run that leaves this much more is cleaned up after.
const TOLERATED_GROWTH: usize = 16 << 20;
const KEPT_BUFFER: usize = 64 << 10;
const COMPILE_LIMIT: Duration = Duration::from_secs(5);

pub struct Interpreter {
    pub machine: Machine<Sandbox>,
    pub workspace: Workspace,
    /// The memory in use after the last full collection.
    settled: usize,
}

/// What native functions keep from one run to the next.
#[derive(Default)]
pub struct Workspace {
    pub anchors: Anchors,
    pub call: CallBuffers,
    /// For building one string at a time.
    pub text: Vec<u8>,
    /// A script has told the collector how to work, which must not outlast it.
    pub collector_was_tuned: bool,
    /// Where `os.clock` counts from.
    pub created: Duration,
}

impl Interpreter {
    pub fn new(engine: &mut Engine, host: &mut dyn Host) -> Box<Self> {
        let mut machine = Machine::new();
        let mut workspace = Workspace { created: host.clock(), ..Workspace::default() };
        let task = Task::Prepare { limit: Duration::MAX, registered: None };
        let mut run = Run::new(engine, host, &mut workspace, task);
        workspace.anchors =
            machine.with_stack(|stack| sandbox::build(stack, &mut run)).expect("the sandbox builds");
        machine.collect_garbage();
        Box::new(Self { settled: machine.memory_used(), machine, workspace })
    }

    pub fn compile(
        &mut self,
        engine: &mut Engine,
        host: &mut dyn Host,
        code: &[u8],
        name: &CStr,
    ) -> Result<Anchor, Excerpt> {
        let task = Task::Prepare { limit: COMPILE_LIMIT, registered: None };
        let mut run = Run::new(engine, host, &mut self.workspace, task);
        let compiled = self.machine.with_stack(|stack| {
            let anchor = stack.compile(&mut run, code, name).and_then(|_| stack.anchor());
            anchor.map_err(|raise| {
                let text = error_text(stack, &raise);
                Excerpt::whole(text.strip_prefix(b"ERR ").unwrap_or(&text))
            })
        });
        self.tidy();
        compiled
    }

    /// Runs a library's top level, which sees only what it needs to register functions, and returns those.
    pub fn register(
        &mut self,
        engine: &mut Engine,
        host: &mut dyn Host,
        top_level: Anchor,
        limit: Duration,
    ) -> Result<Vec<Function>, Excerpt> {
        let (task, anchors) = (Task::Prepare { limit, registered: Some(Vec::new()) }, self.workspace.anchors);
        let mut run = Run::new(engine, host, &mut self.workspace, task);
        let outcome = self.machine.with_stack(|stack| {
            let mut load = || {
                anchors.set_environment(stack, anchors.loading_metatable)?;
                let function = stack.push_anchored(top_level)?;
                stack.call(&mut run, function, None)
            };
            let outcome = load().map_err(|raise| error_text(stack, &raise));
            stack.truncate(0);
            anchors.set_environment(stack, anchors.running_metatable).expect("an empty stack has room");
            outcome
        });
        let Task::Prepare { registered: Some(functions), .. } = run.task else {
            unreachable!("a task stays")
        };
        let outcome = if run.is_stopped { Err(b"ERR FUNCTION LOAD timeout".into()) } else { outcome };
        if outcome.is_err() {
            self.release(functions.iter().map(|function| function.program.code));
        }
        self.release([top_level]);
        self.tidy();
        outcome.map(|()| functions).map_err(|text| Excerpt::whole(&text))
    }

    pub fn release(&mut self, anchors: impl IntoIterator<Item = Anchor>) {
        self.machine.with_stack(|stack| anchors.into_iter().for_each(|anchor| stack.release(anchor)));
    }

    /// Functions can hoard memory between calls. Once they are gone it is garbage, though nothing has grown.
    pub fn forget_settled_size(&mut self) {
        self.settled = 0;
        self.tidy();
    }

    /// Gives back what an unusually hungry run has left behind.
    #[inline]
    pub fn tidy(&mut self) {
        let workspace = &mut self.workspace;
        for buffer in [&mut workspace.text, &mut workspace.call.reply.bytes] {
            if buffer.capacity() > KEPT_BUFFER {
                *buffer = Vec::new();
            }
        }
        // Lua 5.1 fails at the limit without first collecting, so garbage must not be left to fill the room.
        let room = self.machine.memory_limit().saturating_sub(self.settled);
        let has_grown = self.machine.memory_used() > self.settled + TOLERATED_GROWTH.min(room / 4);
        if std::mem::take(&mut workspace.collector_was_tuned) || has_grown {
            self.machine.collect_garbage();
            self.settled = self.machine.memory_used();
        }
    }
}

/// An error as a reply would give it, starting with its code.
#[cold]
pub fn error_text(stack: &mut Stack<'_>, raise: &Raise) -> Vec<u8> {
    let error = stack.top();
    if let Some(text) = raise.text() {
        return [b"ERR ", text.as_bytes()].concat();
    }
    if stack.get(error) != Value::Table {
        return [&b"ERR "[..], &describe(stack, error)].concat();
    }
    match stack.field(error, "err") {
        Ok(Value::String(_) | Value::Number(_)) => describe(stack, error + 1),
        _ => b"ERR unknown error".into(),
    }
}

fn describe(stack: &Stack<'_>, at: Position) -> Vec<u8> {
    let mut text = Vec::new();
    match stack.get(at) {
        Value::String(bytes) => text.extend_from_slice(bytes),
        Value::Number(number) => codecs::put_lua_number(&mut text, number),
        Value::Boolean(value) => text = value.to_string().into(),
        other => text = super::arguments::type_name(other).into(),
    }
    text
}
