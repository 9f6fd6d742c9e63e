//! Turning a command's reply into a Lua value.

use levee_common::number::{parse_double_loosely, parse_integer};

use super::{Position, Raise, Run, Stack};

/// Pushes the first reply in `bytes`, which the engine wrote, and moves past it.
pub fn push_reply(stack: &mut Stack<'_>, run: &mut Run<'_>, bytes: &mut &[u8]) -> Result<Position, Raise> {
    let end = bytes.iter().position(|&byte| byte == b'\r').expect("a reply has a line");
    let (marker, line) = (bytes[0], &bytes[1..end]);
    *bytes = &bytes[end + 2..];
    run.spend(16)?;
    let length = || parse_integer(line).and_then(|length| usize::try_from(length).ok());
    let mut blob = |len: usize| &bytes.split_off(..len + 2).expect("a reply is whole")[..len];
    let names = &run.workspace.anchors.names;
    match marker {
        b'$' => match length() {
            Some(len) => stack.push_string(blob(len)),
            None => stack.push_boolean(false),
        },
        b':' => stack.push_number(parse_integer(line).map_or_else(|| double(line), |integer| integer as f64)),
        b'*' | b'>' => match length() {
            Some(len) => push_array(stack, run, bytes, len),
            None => stack.push_boolean(false),
        },
        b'+' => stack.push_tagged(names.ok, |stack| stack.push_string(line)),
        b'-' => stack.push_tagged(names.err, |stack| stack.push_string(line)),
        b'_' => stack.push_nil(),
        b'#' => stack.push_boolean(line == b"t"),
        b',' => stack.push_tagged(names.double, |stack| stack.push_number(double(line))),
        b'(' => stack.push_tagged(names.big_number, |stack| stack.push_string(line)),
        b'=' => stack.push_tagged(names.verbatim_string, |stack| {
            let (text, table) = (blob(length().unwrap_or(0)), stack.push_table(0, 0)?);
            stack.set_field(table, "string", |stack| stack.push_string(&text[4..]))?;
            stack.set_field(table, "format", |stack| stack.push_string(&text[..3]))?;
            Ok(table)
        }),
        b'%' | b'~' => stack.push_tagged(if marker == b'%' { names.map } else { names.set }, |stack| {
            let table = stack.push_table(0, 0)?;
            for _ in 0..length().unwrap_or(0) {
                push_reply(stack, run, bytes)?;
                if marker == b'%' { push_reply(stack, run, bytes) } else { stack.push_boolean(true) }?;
                stack.set(table)?;
            }
            Ok(table)
        }),
        _ => unreachable!("no reply starts with {marker}"),
    }
}

fn double(text: &[u8]) -> f64 {
    parse_double_loosely(text).unwrap_or(f64::NAN)
}

fn push_array(
    stack: &mut Stack<'_>,
    run: &mut Run<'_>,
    bytes: &mut &[u8],
    len: usize,
) -> Result<Position, Raise> {
    let table = stack.push_table(len, 0)?;
    for index in (1..).take(len) {
        push_reply(stack, run, bytes)?;
        stack.set_element(table, index)?;
    }
    Ok(table)
}
