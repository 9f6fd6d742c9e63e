//! The global functions.

use std::ffi::CString;

use levee_common::number::parse_integer;

use crate::lua::arguments::until_nul;
use crate::lua::{Position, Raise, Returned, Run, Stack, Value, Verdict, codecs};

pub fn open(stack: &mut Stack<'_>, globals: Position) -> Result<(), Raise> {
    // Loops over ordinary tables get the stock `next`, which is faster than the guarded one.
    stack.set_field(globals, "pairs", |stack| {
        stack.field(globals, "next")?;
        stack.push_closure(pairs)
    })?;
    stack.define(
        globals,
        &[
            ("load", load),
            ("loadstring", load_string),
            ("pcall", pcall),
            ("unpack", unpack),
            ("xpcall", xpcall),
        ],
    )?;
    stack.guard(
        globals,
        &[
            ("collectgarbage", note_tuning),
            ("next", see_through),
            ("rawget", see_through),
            ("rawset", expect_writable),
            ("setmetatable", expect_writable),
            ("tonumber", integer_from_string),
            ("tostring", string_from_number),
        ],
    )
}

/// Each coroutine counts its own instructions, so a swarm of short ones would never meet the hook.
pub fn open_coroutines(stack: &mut Stack<'_>, table: Position) -> Result<(), Raise> {
    fn check(_: &mut Stack<'_>, run: &mut Run<'_>) -> Result<Verdict, Raise> {
        run.check().map(|()| Verdict::Proceed)
    }
    stack.guard(table, &[("create", check), ("wrap", check)])
}

fn note_tuning(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Result<Verdict, Raise> {
    run.workspace.collector_was_tuned |=
        matches!(stack.argument(1), Value::String([b's', b'e', ..] | [b's', b't', b'o', ..]));
    run.check().map(|()| Verdict::Proceed)
}

fn see_through(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Result<Verdict, Raise> {
    if run.workspace.anchors.push_contents(stack, 1)?.is_some() && stack.arguments() > 1 {
        stack.push_copy(2)?;
    }
    Ok(Verdict::Proceed)
}

fn expect_writable(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Result<Verdict, Raise> {
    run.workspace.anchors.expect_writable(stack, 1).map(|()| Verdict::Proceed)
}

/// Lua's own conversions go through `strtod` and `sprintf`, which take longer than a command does.
fn integer_from_string(stack: &mut Stack<'_>, _: &mut Run<'_>) -> Result<Verdict, Raise> {
    match (stack.arguments(), stack.argument(1)) {
        (1, Value::String(text)) if let Some(integer) = parse_integer(text) => {
            stack.return_number(integer as f64).map(Verdict::Return)
        }
        _ => Ok(Verdict::Proceed),
    }
}

fn string_from_number(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Result<Verdict, Raise> {
    let Value::Number(number) = stack.argument(1) else { return Ok(Verdict::Proceed) };
    let text = &mut run.workspace.text;
    text.clear();
    codecs::put_lua_number(text, number);
    stack.return_string(text).map(Verdict::Return)
}

fn pairs(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Returned {
    stack.expect_table(1)?;
    let anchors = &run.workspace.anchors;
    match anchors.push_contents(stack, 1)? {
        None => drop(stack.push_companion()?),
        Some(_) => {
            let globals = stack.push_anchored(anchors.globals)?;
            stack.field(globals, "next")?;
        }
    }
    stack.push_copy(1)?;
    stack.push_nil().map(|_| 3)
}

fn unpack(stack: &mut Stack<'_>, _: &mut Run<'_>) -> Returned {
    stack.expect_table(1)?;
    let (first, last) = (stack.integer_or(2, 1)? as i32, stack.integer_or(3, stack.length(1) as i64)? as i32);
    let count = usize::try_from(i64::from(last) - i64::from(first) + 1).unwrap_or(0);
    stack.reserve(count).map_err(|_| Raise::message("too many results to unpack"))?;
    (first..=last).try_for_each(|index| stack.push_element(1, index).map(drop))?;
    Ok(count)
}

/// Calls the first argument with the next `count`, leaving `true` and its results or `false` and its error.
/// Returns whether it succeeded. The error that stops a script is passed on.
fn attempt(stack: &mut Stack<'_>, run: &mut Run<'_>, count: usize) -> Result<bool, Raise> {
    let status = stack.push_boolean(true)?;
    (1..=count + 1).try_for_each(|at| stack.push_copy(at).map(drop))?;
    match stack.call(run, status + 1, None) {
        Ok(()) => Ok(true),
        Err(raise) if run.is_stopped => Err(raise),
        Err(_) => {
            stack.push_boolean(false)?;
            stack.replace(status);
            Ok(false)
        }
    }
}

fn pcall(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Returned {
    let count = stack.arguments().checked_sub(1).ok_or_else(|| Raise::argument(1, "value expected"))?;
    if !attempt(stack, run, count)? && stack.get(stack.top()) == Value::Table {
        // Scripts older than error tables expect a command's error as a string.
        let error = stack.top();
        match stack.field(error, "err")? {
            Value::String(_) | Value::Number(_) => stack.replace(error),
            _ => stack.truncate(error),
        }
    }
    Ok(stack.top() - stack.arguments())
}

/// The handler runs after the stack has unwound. Lua's own runs it on the spot, where hooks may be off.
fn xpcall(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Returned {
    if stack.arguments() < 2 {
        return Err(Raise::argument(2, "value expected"));
    }
    if !attempt(stack, run, 0)? {
        let (error, handler) = (stack.top(), stack.push_copy(2)?);
        stack.push_copy(error)?;
        match stack.call(run, handler, None) {
            Ok(()) => stack.push_nil().map(|_| stack.truncate(handler))?,
            Err(raise) if run.is_stopped => return Err(raise),
            Err(_) => drop(stack.push_string("error in error handling")?),
        }
        stack.replace(error);
        stack.truncate(error);
    }
    Ok(stack.top() - stack.arguments())
}

fn load_string(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Returned {
    let source = stack.string(1)?;
    compile(stack, run, source, source)
}

fn load(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Returned {
    if stack.argument(1) != Value::Function {
        return Err(stack.wrong_type(1, "function"));
    }
    let mut source = Vec::new();
    loop {
        let piece = stack.push_copy(1)?;
        if let Err(raise) = stack.charging(source.capacity(), |stack| stack.call(run, piece, None)) {
            return nil_and_error(stack, run, raise);
        }
        match stack.get(piece) {
            Value::Absent | Value::Nil | Value::String([]) => {
                return compile(stack, run, &source, b"=(load)");
            }
            Value::String(text) => {
                run.spend_on_output(&source, text.len())?;
                source.extend_from_slice(text);
            }
            _ => return Err(Raise::message("reader function must return a string")),
        }
        stack.truncate(piece - 1);
    }
}

fn compile(stack: &mut Stack<'_>, run: &mut Run<'_>, source: &[u8], default_name: &[u8]) -> Returned {
    const LONGEST_NAME: usize = 256;
    let name = if stack.is_omitted(2) { default_name } else { stack.string(2)? };
    let name = CString::new(until_nul(&name[..name.len().min(LONGEST_NAME)])).unwrap_or_default();
    stack.compile(run, source, &name).map(|_| 1).or_else(|raise| nil_and_error(stack, run, raise))
}

fn nil_and_error(stack: &mut Stack<'_>, run: &Run<'_>, raise: Raise) -> Returned {
    if run.is_stopped || raise.text().is_some() {
        return Err(raise);
    }
    let nil = stack.push_nil()?;
    stack.push_copy(nil - 1).map(|_| 2)
}
