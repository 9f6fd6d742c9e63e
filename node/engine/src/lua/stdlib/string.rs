//! The `string` functions whose work is not bounded by the size of their arguments.

use std::mem;
use std::ops::Range;

use super::pattern::{Capture, Matcher};
use crate::lua::arguments::{is_true, type_name, until_nul};
use crate::lua::{Position, Raise, Returned, Run, Stack, Value, codecs};

pub fn open(stack: &mut Stack<'_>, string: Position) -> Result<(), Raise> {
    stack.define(
        string,
        &[
            ("find", find),
            ("gfind", each_match),
            ("gmatch", each_match),
            ("gsub", substitute),
            ("match", first_match),
            ("rep", repeat),
        ],
    )
}

fn repeat(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Returned {
    let (text, times) = (stack.string(1)?, usize::try_from(stack.integer(2)?).unwrap_or(0));
    let len = text.len().saturating_mul(times);
    run.spend_on_output(&[], len).and_then(|()| stack.afford(len))?;
    stack.return_string(text.repeat(if text.is_empty() { 0 } else { times }))
}

/// Where a search starts, from an optional third argument that may count from the end.
fn start_of_search(stack: &Stack<'_>, subject: &[u8]) -> Result<usize, Raise> {
    let (start, len) = (stack.integer_or(3, 1)?, subject.len() as i64);
    Ok((if start < 0 { len + start } else { start - 1 }).clamp(0, len) as usize)
}

/// A matcher, and whether it may match only where it starts.
fn anchored<'a>(subject: &'a [u8], pattern: &'a [u8]) -> (Matcher<'a>, bool) {
    let unanchored = pattern.strip_prefix(b"^");
    (Matcher::new(subject, until_nul(unanchored.unwrap_or(pattern))), unanchored.is_some())
}

fn find(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Returned {
    let (subject, pattern) = (stack.string(1)?, stack.string(2)?);
    let start = start_of_search(stack, subject)?;
    let (mut matcher, is_anchored) = anchored(subject, pattern);
    let found = if is_true(stack.argument(4))
        || !until_nul(pattern).iter().any(|byte| b"^$*+?.([%-".contains(byte))
    {
        run.spend((subject.len() + pattern.len()) / 16)?;
        memchr::memmem::find(&subject[start..], pattern).map(|at| start + at..start + at + pattern.len())
    } else {
        matcher.find(run, start, is_anchored)?
    };
    let Some(found) = found else { return stack.push_nil().map(|_| 1) };
    stack.push_number(found.start as f64 + 1.0)?;
    stack.push_number(found.end as f64)?;
    Ok(2 + if matcher.captures().is_empty() { 0 } else { push_captures(stack, &matcher, found)? })
}

fn first_match(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Returned {
    let (mut matcher, is_anchored) = anchored(stack.string(1)?, stack.string(2)?);
    match matcher.find(run, start_of_search(stack, matcher.subject)?, is_anchored)? {
        Some(found) => push_captures(stack, &matcher, found),
        None => stack.push_nil().map(|_| 1),
    }
}

/// The value of a capture. A pattern without any captures its whole match.
fn capture<'a>(matcher: &Matcher<'a>, index: usize, whole: Range<usize>) -> Result<Value<'a>, Raise> {
    match matcher.captures().get(index) {
        Some(&Capture::Closed(start, end)) => {
            Ok(Value::String(&matcher.subject[start as usize..end as usize]))
        }
        Some(&Capture::Position(at)) => Ok(Value::Number(f64::from(at) + 1.0)),
        Some(Capture::Open(_)) => Err(Raise::message("unfinished capture")),
        None if index == 0 => Ok(Value::String(&matcher.subject[whole])),
        None => Err(Raise::message("invalid capture index")),
    }
}

fn push_capture(stack: &mut Stack<'_>, capture: Value<'_>) -> Result<Position, Raise> {
    match capture {
        Value::String(text) => stack.push_string(text),
        Value::Number(position) => stack.push_number(position),
        _ => stack.push_nil(),
    }
}

fn push_captures(stack: &mut Stack<'_>, matcher: &Matcher<'_>, whole: Range<usize>) -> Returned {
    let count = matcher.captures().len().max(1);
    for index in 0..count {
        push_capture(stack, capture(matcher, index, whole.clone())?)?;
    }
    Ok(count)
}

/// The iterator's companion is the list of its subject, its pattern, and where it goes on.
fn each_match(stack: &mut Stack<'_>, _: &mut Run<'_>) -> Returned {
    stack.string(1).and(stack.string(2))?;
    let state = stack.push_table(3, 0)?;
    for at in [1, 2] {
        stack.push_copy(at)?;
        stack.set_element(state, at as i32)?;
    }
    stack.push_closure(next_match).map(|_| 1)
}

fn next_match(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Returned {
    let state = stack.push_companion()?;
    (1..=3).try_for_each(|index| stack.push_element(state, index).map(drop))?;
    let start = stack.as_number(state + 3).unwrap_or(0.0) as usize;
    stack.hold();
    let (Value::String(subject), Value::String(pattern)) = (stack.held(state + 1), stack.held(state + 2))
    else {
        unreachable!("the state holds two strings")
    };
    let mut matcher = Matcher::new(subject, until_nul(pattern));
    let Some(found) = matcher.find(run, start, false)? else { return Ok(0) };
    stack.push_number(found.end.max(found.start + 1) as f64)?;
    stack.set_element(state, 3)?;
    push_captures(stack, &matcher, found)
}

fn substitute(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Returned {
    let (mut matcher, is_anchored) = anchored(stack.string(1)?, stack.string(2)?);
    let (subject, template) = (matcher.subject, stack.argument_as_string(3));
    let limit = stack.integer_or(4, i64::MAX)?;
    if template.is_none() && !matches!(stack.argument(3), Value::Table | Value::Function) {
        return Err(Raise::argument(3, "string/function/table expected"));
    }
    let mut output = mem::take(&mut run.workspace.text);
    output.clear();
    let (mut copied, mut start, mut count) = (0, 0, 0);
    while count < limit
        && let Some(found) = matcher.find(run, start, is_anchored)?
    {
        append(run, &mut output, Value::String(&subject[copied..found.start]))?;
        match template {
            Some(template) => expand(run, &mut output, template, &matcher, found.clone())?,
            None => append_computed(stack, run, &mut output, &matcher, found.clone())?,
        }
        (copied, start, count) = (found.end, found.end.max(found.start + 1), count + 1);
        if is_anchored {
            break;
        }
    }
    append(run, &mut output, Value::String(&subject[copied..]))?;
    stack.push_string(&output)?;
    run.workspace.text = output;
    stack.push_number(count as f64).map(|_| 2)
}

fn append(run: &mut Run<'_>, output: &mut Vec<u8>, value: Value<'_>) -> Result<(), Raise> {
    match value {
        Value::String(text) => {
            run.spend_on_output(output, text.len()).map(|()| output.extend_from_slice(text))
        }
        Value::Number(number) => {
            run.spend_on_output(output, 0).map(|()| codecs::put_lua_number(output, number))
        }
        other => Err(Raise::message(format!("invalid replacement value (a {})", type_name(other)))),
    }
}

fn expand(
    run: &mut Run<'_>,
    output: &mut Vec<u8>,
    mut template: &[u8],
    matcher: &Matcher<'_>,
    found: Range<usize>,
) -> Result<(), Raise> {
    while let Some(escape) = memchr::memchr(b'%', template) {
        append(run, output, Value::String(&template[..escape]))?;
        let escaped = [template.get(escape + 1).copied().unwrap_or(0)];
        let value = match escaped[0] {
            b'0' => Value::String(&matcher.subject[found.clone()]),
            digit @ b'1'..=b'9' => capture(matcher, usize::from(digit - b'1'), found.clone())?,
            _ => Value::String(&escaped),
        };
        append(run, output, value)?;
        template = template.get(escape + 2..).unwrap_or_default();
    }
    append(run, output, Value::String(template))
}

/// Asks the function or table that is the third argument for a replacement.
fn append_computed(
    stack: &mut Stack<'_>,
    run: &mut Run<'_>,
    output: &mut Vec<u8>,
    matcher: &Matcher<'_>,
    found: Range<usize>,
) -> Result<(), Raise> {
    let result = stack.top() + 1;
    if stack.argument(3) == Value::Table {
        stack.push_anchored(run.workspace.anchors.index)?;
        stack.push_copy(3)?;
        push_capture(stack, capture(matcher, 0, found.clone())?)?;
    } else {
        stack.push_copy(3)?;
        push_captures(stack, matcher, found.clone())?;
    }
    // Calls can nest, each with an output of its own, so together they count against Lua's memory.
    stack.charging(output.capacity(), |stack| stack.call(run, result, None))?;
    let value = stack.get(result);
    append(run, output, if is_true(value) { value } else { Value::String(&matcher.subject[found]) })?;
    stack.truncate(result - 1);
    Ok(())
}
