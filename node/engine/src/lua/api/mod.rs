//! The `redis` table, also known as `server`.

mod call;
mod register;

use levee_common::command::{self, CommandError, Flags, ScriptingError};
use levee_common::resp::Protocol;

pub use self::call::CallBuffers;
use super::arguments::until_nul;
use super::invocation::Session;
use super::run::Task;
use super::scripts::digest;
use super::{Position, Raise, Returned, Run, Stack, Value};

/// The release of Redis whose commands Levee has.
const VERSION: [u8; 3] = [7, 4, 0];

pub fn open(stack: &mut Stack<'_>, table: Position) -> Result<(), Raise> {
    open_common(stack, table)?;
    stack.define(
        table,
        &[
            ("call", call::call),
            ("pcall", call::protected_call),
            ("acl_check_cmd", check_command),
            ("error_reply", error_reply),
            ("status_reply", status_reply),
            ("sha1hex", sha1_hex),
            ("setresp", set_protocol),
            ("set_repl", set_replication),
            // Effects are always what is logged.
            ("replicate_commands", |stack, _| stack.push_boolean(true).map(|_| 1)),
            // What these two do in Redis while no debugger is attached.
            ("breakpoint", |stack, _| stack.push_boolean(false).map(|_| 1)),
            ("debug", |_, _| Ok(0)),
        ],
    )?;
    let modes = [("REPL_NONE", 0), ("REPL_AOF", 1), ("REPL_SLAVE", 2), ("REPL_REPLICA", 2), ("REPL_ALL", 3)];
    set_constants(stack, table, &modes)
}

/// What a library's top level sees in place of the whole table.
pub fn open_for_loading(stack: &mut Stack<'_>, table: Position) -> Result<(), Raise> {
    open_common(stack, table)?;
    stack.define(table, &[("register_function", register::register_function)])
}

fn open_common(stack: &mut Stack<'_>, table: Position) -> Result<(), Raise> {
    let [major, minor, patch] = VERSION;
    stack.define(table, &[("log", log)])?;
    stack.set_field(table, "REDIS_VERSION", |stack| stack.push_string(format!("{major}.{minor}.{patch}")))?;
    set_constants(stack, table, &[("REDIS_VERSION_NUM", u32::from_be_bytes([0, major, minor, patch]))])?;
    set_constants(
        stack,
        table,
        &[("LOG_DEBUG", 0), ("LOG_VERBOSE", 1), ("LOG_NOTICE", 2), ("LOG_WARNING", 3)],
    )
}

fn set_constants(stack: &mut Stack<'_>, table: Position, constants: &[(&str, u32)]) -> Result<(), Raise> {
    constants
        .iter()
        .try_for_each(|&(name, value)| stack.set_field(table, name, |stack| stack.push_number(value.into())))
}

fn push_error(stack: &mut Stack<'_>, run: &Run<'_>, text: impl AsRef<[u8]>) -> Result<Position, Raise> {
    stack.push_tagged(run.workspace.anchors.names.err, |stack| stack.push_string(text))
}

/// These functions raise error replies, which unlike Lua's messages have no line in front.
#[cold]
fn refuse(stack: &mut Stack<'_>, run: &Run<'_>, text: impl AsRef<[u8]>) -> Raise {
    push_error(stack, run, text).err().unwrap_or_else(Raise::top)
}

#[inline]
fn session<'t, 'r>(task: &'t mut Task<'r>) -> Result<&'t mut Session<'r>, Raise> {
    match task {
        Task::Serve(session) => Ok(session),
        Task::Prepare { .. } => Err(Raise::message("this can only be called inside a script invocation")),
    }
}

const WRONG_ARGUMENTS: &str = "ERR wrong number or type of arguments";

fn error_reply(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Returned {
    let text = match (stack.arguments(), stack.argument(1)) {
        (1, Value::String(text)) => until_nul(text.strip_prefix(b"-").unwrap_or(text)),
        _ => WRONG_ARGUMENTS.as_bytes(),
    };
    // A single word is a message without a code.
    let (code, mut message) = match memchr::memchr(b' ', text) {
        Some(space) => text.split_at(space + 1),
        None => (&b"ERR "[..], text),
    };
    while let [b'\r' | b'\n', rest @ ..] | [rest @ .., b'\r' | b'\n'] = message {
        message = rest;
    }
    push_error(stack, run, [code, message].concat()).map(|_| 1)
}

fn status_reply(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Returned {
    match (stack.arguments(), stack.argument(1)) {
        (1, Value::String(_)) => {
            stack.push_tagged(run.workspace.anchors.names.ok, |stack| stack.push_copy(1))?
        }
        _ => push_error(stack, run, WRONG_ARGUMENTS)?,
    };
    Ok(1)
}

fn sha1_hex(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Returned {
    if stack.arguments() != 1 {
        return Err(refuse(stack, run, "ERR wrong number of arguments"));
    }
    let bytes = stack.argument_as_string(1).unwrap_or_default();
    run.spend(bytes.len())?;
    stack.return_string(digest(bytes))
}

fn set_protocol(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Returned {
    session(&mut run.task)?.protocol = match (stack.arguments(), stack.integer(1)) {
        (1, Ok(2)) => Protocol::Resp2,
        (1, Ok(3)) => Protocol::Resp3,
        (1, _) => return Err(refuse(stack, run, "ERR RESP version must be 2 or 3.")),
        _ => return Err(refuse(stack, run, "ERR redis.setresp() requires one argument.")),
    };
    Ok(0)
}

/// Every write is logged whatever the script asks for: later commands would not replay without it.
fn set_replication(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Returned {
    const INVALID: &str = "ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.";
    session(&mut run.task)?;
    match (stack.arguments(), stack.integer(1)) {
        (1, Ok(0..=3)) => Ok(0),
        (1, _) => Err(refuse(stack, run, INVALID)),
        _ => Err(refuse(stack, run, "ERR redis.set_repl() requires one argument.")),
    }
}

fn log(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Returned {
    let level = match (stack.arguments(), stack.integer(1)) {
        (0 | 1, _) => return Err(refuse(stack, run, "ERR redis.log() requires two arguments or more.")),
        (_, Err(_)) => return Err(refuse(stack, run, "ERR First argument must be a number (log level).")),
        (_, Ok(level @ 0..=3)) => level,
        _ => return Err(refuse(stack, run, "ERR Invalid log level.")),
    };
    const MAX_LINE: usize = 1024;
    let mut line = Vec::new();
    for word in (2..=stack.arguments()).filter_map(|at| stack.argument_as_string(at)) {
        line.extend(b" ".iter().chain(word).take(MAX_LINE - line.len()));
    }
    let line = String::from_utf8_lossy(&line).replace(char::is_control, " ");
    match level {
        0 => tracing::trace!("script:{line}"),
        1 => tracing::debug!("script:{line}"),
        2 => tracing::info!("script:{line}"),
        _ => tracing::warn!("script:{line}"),
    }
    Ok(0)
}

/// Says whether the client may run a command.
fn check_command(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Returned {
    let user = session(&mut run.task)?.context(run.engine, run.host).client().login.user().clone();
    let resolved = run.workspace.call.with_request(stack, |request, _| {
        command::resolve(request).map(|spec| !spec.is(Flags::INTERNAL) && user.permits(spec, request))
    });
    let complaint = match resolved {
        Ok(Ok(is_allowed)) => return stack.push_boolean(is_allowed).map(|_| 1),
        Ok(Err(CommandError::Arity(_))) => "ERR Wrong number of args for redis.acl_check_cmd()".into(),
        Ok(Err(_)) => "ERR Invalid command passed to redis.acl_check_cmd()".into(),
        Err(error) => ScriptingError::to_string(&error),
    };
    Err(refuse(stack, run, complaint))
}
