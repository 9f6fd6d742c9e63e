//! Lua scripts and functions: the sandbox that they run in, and the caches that hold them.

mod api;
mod arguments;
mod codecs;
mod flags;
mod from_reply;
mod interpreter;
mod invocation;
mod libraries;
mod permission;
mod run;
mod sandbox;
mod script_log;
mod scripts;
mod stdlib;
mod to_reply;

pub use self::flags::ScriptFlags;
pub use self::invocation::{Failure, Invocation, Kind, Program};
use self::libraries::Libraries;
pub use self::libraries::{Loading, Merge};
pub use self::run::Overrun;
use self::run::{Run, Sandbox};
pub(crate) use self::script_log::verb as script_verb;
use self::scripts::Scripts;
pub use self::scripts::{Digest, Retention};
use self::stdlib::Rand48;
use crate::structures::lua::{self, Anchor, Position, Raise, Value, Verdict};

type Stack<'a> = lua::Stack<'a, Sandbox>;
type Native = lua::Native<Sandbox>;
type Guard = lua::Guard<Sandbox>;
/// How many results a native function has left on the stack.
type Returned = Result<usize, Raise>;

/// No string that Rust code builds for a script, and no reply, may be longer.
const MAX_OUTPUT: usize = levee_common::resp::MAX_BULK_LEN;
/// How deeply values may nest when they are converted, which takes a few frames of the thread's stack a level.
const MAX_DEPTH: usize = 1000;

#[derive(Default)]
pub struct Lua {
    pub scripts: Scripts,
    pub libraries: Libraries,
    /// The script that is serving others from the middle of its run.
    pub overrun: Option<Overrun>,
    random: Rand48,
}
