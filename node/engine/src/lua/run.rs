//! What native functions can reach while Lua runs, and the watch that is kept on its time.

use std::time::Duration;

use levee_common::command::ScriptingError;

use super::interpreter::Workspace;
use super::invocation::{Kind, Session};
use super::libraries::Function;
use super::{MAX_OUTPUT, Raise};
use crate::structures::lua::Embedder;
use crate::{Engine, Host};

/// Native code looks at the clock after this many steps of a few nanoseconds each.
const STEPS_PER_CHECK: usize = 1 << 14;
const SERVICE_INTERVAL: Duration = Duration::from_millis(1);

pub struct Sandbox;

impl Embedder for Sandbox {
    type Run<'r> = Run<'r>;

    fn may_continue(run: &mut Run<'_>) -> bool {
        run.may_continue()
    }
}

pub enum Task<'r> {
    /// Compiling, or running a library's top level. Nobody is served meanwhile, so it has a time limit.
    Prepare {
        limit: Duration,
        registered: Option<Vec<Function>>,
    },
    Serve(Session<'r>),
}

pub struct Run<'r> {
    pub engine: &'r mut Engine,
    pub host: &'r mut dyn Host,
    pub workspace: &'r mut Workspace,
    pub task: Task<'r>,
    /// It was killed or ran out of time, and nothing may catch the error.
    pub is_stopped: bool,
    /// The source and line of an error that nothing caught.
    pub error_location: Option<(String, i32)>,
    /// When the clock was first looked at, which most runs end without doing.
    started: Option<Duration>,
    last_service: Duration,
    steps_left: usize,
}

/// What other clients can learn of, and do to, a script that has run past `busy-reply-threshold`.
pub struct Overrun {
    pub kind: Kind,
    pub name: Vec<u8>,
    pub request: Vec<Vec<u8>>,
    pub started: Duration,
    has_written: bool,
    is_killed: bool,
}

impl Overrun {
    pub fn refusal(&self) -> ScriptingError {
        match self.kind {
            Kind::Script => ScriptingError::BusyWithScript,
            Kind::Function => ScriptingError::BusyWithFunction,
        }
    }

    /// Stopping a script after a write would leave half of an atomic change.
    pub fn kill(&mut self, kind: Kind) -> Result<(), ScriptingError> {
        if self.has_written {
            return Err(ScriptingError::Unkillable);
        }
        if kind != self.kind {
            return Err(self.refusal());
        }
        self.is_killed = true;
        Ok(())
    }
}

impl<'r> Run<'r> {
    #[inline]
    pub fn new(
        engine: &'r mut Engine,
        host: &'r mut dyn Host,
        workspace: &'r mut Workspace,
        task: Task<'r>,
    ) -> Self {
        Self {
            engine,
            host,
            workspace,
            task,
            is_stopped: false,
            error_location: None,
            started: None,
            last_service: Duration::ZERO,
            steps_left: STEPS_PER_CHECK,
        }
    }

    /// Accounts for work done in native code, where Lua's own hook cannot interrupt.
    #[inline]
    pub fn spend(&mut self, steps: usize) -> Result<(), Raise> {
        match self.steps_left.checked_sub(steps) {
            Some(left) => {
                self.steps_left = left;
                Ok(())
            }
            None => self.check(),
        }
    }

    /// Accounts for adding an item to `output`, which must have room for `more` bytes.
    #[inline]
    pub fn spend_on_output(&mut self, output: &[u8], more: usize) -> Result<(), Raise> {
        if output.len().saturating_add(more) > MAX_OUTPUT {
            return Err(Raise::message("the result is larger than 512 MB"));
        }
        self.spend(8 + more / 8)
    }

    #[cold]
    pub fn check(&mut self) -> Result<(), Raise> {
        if self.may_continue() { Ok(()) } else { Err(Raise::message("the script was stopped")) }
    }

    /// How long the run has taken, give or take its first microseconds.
    #[inline]
    pub fn elapsed(&self) -> Duration {
        self.started.map_or(Duration::ZERO, |started| self.host.clock().saturating_sub(started))
    }

    fn may_continue(&mut self) -> bool {
        if self.is_stopped {
            return false;
        }
        self.steps_left = STEPS_PER_CHECK;
        let now = self.host.clock();
        let elapsed = now.saturating_sub(*self.started.get_or_insert(now));
        let threshold = self.engine.config.busy_reply_threshold;
        match self.task {
            Task::Prepare { limit, .. } => self.is_stopped = elapsed > limit,
            Task::Serve(_) if elapsed < threshold || threshold.is_zero() => {}
            Task::Serve(_) if now.abs_diff(self.last_service) < SERVICE_INTERVAL => {}
            Task::Serve(_) => self.serve_others(now - elapsed),
        }
        !self.is_stopped
    }

    #[cold]
    fn serve_others(&mut self, started: Duration) {
        let Task::Serve(session) = &self.task else { return };
        let invocation = session.invocation;
        let overrun = self.engine.lua.overrun.get_or_insert_with(|| {
            let (kind, name) = (invocation.program.kind, invocation.name);
            tracing::warn!("{} is running long, and other clients now get BUSY", name.escape_ascii());
            let request = invocation.request.iter().map(|word| word.to_vec()).collect();
            Overrun { kind, name: name.into(), request, started, has_written: false, is_killed: false }
        });
        overrun.has_written = session.has_written;
        let refusal = overrun.refusal();
        session.context(self.engine, self.host).serve_others(refusal.into());
        self.is_stopped = self.engine.lua.overrun.as_ref().is_some_and(|overrun| overrun.is_killed);
        self.last_service = self.host.clock();
    }
}
