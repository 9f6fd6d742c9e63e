//! `cmsgpack`: MessagePack, as far as Redis has it, which is without binary and extension types.

use std::mem;

use crate::lua::{MAX_DEPTH, Position, Raise, Returned, Run, Stack, Value};

/// Tables that lie deeper are packed as nil, which is also what ends a cycle.
const MAX_PACKED_DEPTH: usize = 16;
const NIL: u8 = 0xc0;

pub fn open(stack: &mut Stack<'_>, table: Position) -> Result<(), Raise> {
    stack.set_field(table, "_NAME", |stack| stack.push_string("cmsgpack"))?;
    stack.set_field(table, "_VERSION", |stack| stack.push_string("lua-cmsgpack 0.4.0"))?;
    stack.define(
        table,
        &[
            ("pack", pack),
            ("unpack", |stack, run| unpack(stack, run, 0, 0)),
            ("unpack_one", |stack, run| unpack(stack, run, 1, stack.integer_or(2, 0)?)),
            ("unpack_limit", |stack, run| unpack(stack, run, stack.integer(2)?, stack.integer_or(3, 0)?)),
        ],
    )
}

fn pack(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Returned {
    if stack.arguments() == 0 {
        return Err(Raise::argument(0, "MessagePack pack needs input."));
    }
    let mut out = mem::take(&mut run.workspace.text);
    out.clear();
    (1..=stack.arguments()).try_for_each(|at| put_value(stack, run, &mut out, at, 0))?;
    stack.push_string(&out)?;
    run.workspace.text = out;
    Ok(1)
}

fn put_value(
    stack: &mut Stack<'_>,
    run: &mut Run<'_>,
    out: &mut Vec<u8>,
    at: Position,
    depth: usize,
) -> Result<(), Raise> {
    run.spend_on_output(out, 0)?;
    match stack.get(at) {
        Value::Boolean(value) => out.push(0xc2 + u8::from(value)),
        Value::Number(number) => put_number(out, number),
        Value::String(text) => {
            run.spend_on_output(out, text.len())?;
            match text.len() {
                len @ ..32 => out.push(0xa0 | len as u8),
                len @ ..256 => put_marked(out, 0xd9, len as u64, 1),
                len => put_long_header(out, 0xda, len),
            }
            out.extend_from_slice(text);
        }
        Value::Table if depth < MAX_PACKED_DEPTH => put_table(stack, run, out, at, depth + 1)?,
        _ => out.push(NIL),
    }
    Ok(())
}

fn put_marked(out: &mut Vec<u8>, marker: u8, bits: u64, size: usize) {
    out.push(marker);
    out.extend_from_slice(&bits.to_be_bytes()[8 - size..]);
}

/// The marker for a 32-bit length follows the one for 16 bits.
fn put_long_header(out: &mut Vec<u8>, marker: u8, len: usize) {
    if len < 1 << 16 {
        put_marked(out, marker, len as u64, 2)
    } else {
        put_marked(out, marker + 1, len as u64, 4)
    }
}

fn put_number(out: &mut Vec<u8>, number: f64) {
    let integer = number as i64;
    if integer as f64 != number || integer == i64::MAX {
        return match number as f32 {
            short if f64::from(short) == number => put_marked(out, 0xca, short.to_bits().into(), 4),
            _ => put_marked(out, 0xcb, number.to_bits(), 8),
        };
    }
    let (marker, size) = match integer {
        -32..128 => return out.push(integer as u8),
        128..0x100 => (0xcc, 1),
        0x100..0x1_0000 => (0xcd, 2),
        0x1_0000..0x1_0000_0000 => (0xce, 4),
        0x1_0000_0000.. => (0xcf, 8),
        -0x80..-32 => (0xd0, 1),
        -0x8000..-0x80 => (0xd1, 2),
        -0x8000_0000..-0x8000 => (0xd2, 4),
        _ => (0xd3, 8),
    };
    put_marked(out, marker, integer as u64, size);
}

fn put_table(
    stack: &mut Stack<'_>,
    run: &mut Run<'_>,
    out: &mut Vec<u8>,
    table: Position,
    depth: usize,
) -> Result<(), Raise> {
    let (mut len, mut highest) = (0, 0.0);
    stack.for_each(table, |stack, key| {
        len += 1;
        highest = match stack.get(key) {
            Value::Number(index) if index >= 1.0 && index.fract() == 0.0 => index.max(highest),
            _ => f64::INFINITY,
        };
        Ok(true)
    })?;
    let is_array = highest == len as f64;
    match (is_array, len) {
        (true, ..16) => out.push(0x90 | len as u8),
        (false, ..16) => out.push(0x80 | len as u8),
        _ => put_long_header(out, if is_array { 0xdc } else { 0xde }, len),
    }
    if is_array {
        return (1..=len as i32).try_for_each(|index| {
            let element = stack.push_element(table, index)?;
            put_value(stack, run, out, element, depth).map(|()| stack.truncate(element - 1))
        });
    }
    let put_pair = |stack: &mut Stack<'_>, key| {
        put_value(stack, run, out, key, depth)?;
        put_value(stack, run, out, key + 1, depth).map(|()| true)
    };
    stack.for_each(table, put_pair).map(drop)
}

/// Unpacks `limit` values from `offset`, after the offset of the next or -1. If both are 0, unpacks just all.
fn unpack(stack: &mut Stack<'_>, run: &mut Run<'_>, limit: i64, offset: i64) -> Returned {
    let input = stack.string(1)?;
    let len = input.len();
    if offset < 0 || limit < 0 {
        return Err(Raise::message(format!(
            "Invalid request to unpack with offset of {offset} and limit of {len}."
        )));
    }
    let rest = input.get(offset as usize..);
    let rest = rest
        .ok_or_else(|| Raise::message(format!("Start offset {offset} greater than input length {len}.")))?;
    let next_offset = if (limit, offset) == (0, 0) { None } else { Some(stack.push_nil()?) };
    let mut reader = Reader { rest, run };
    for _ in 0..if next_offset.is_some() { limit } else { i64::MAX } {
        if reader.rest.is_empty() {
            break;
        }
        reader.push_value(stack, 0)?;
    }
    if let Some(at) = next_offset {
        stack.push_number(if reader.rest.is_empty() { -1.0 } else { (len - reader.rest.len()) as f64 })?;
        stack.replace(at);
    }
    Ok(stack.top() - stack.arguments())
}

struct Reader<'a, 'r> {
    rest: &'a [u8],
    run: &'a mut Run<'r>,
}

enum Item {
    Pushed(Position),
    Array(usize),
    Map(usize),
}

impl<'a> Reader<'a, '_> {
    fn bytes(&mut self, len: usize) -> Result<&'a [u8], Raise> {
        self.rest.split_off(..len).ok_or_else(|| Raise::message("Missing bytes in input."))
    }

    fn unsigned(&mut self, size: usize) -> Result<u64, Raise> {
        Ok(self.bytes(size)?.iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
    }

    fn push_value(&mut self, stack: &mut Stack<'_>, depth: usize) -> Result<Position, Raise> {
        let (len, is_map) = match self.item(stack, depth)? {
            Item::Pushed(at) => return Ok(at),
            Item::Array(len) => (len, false),
            Item::Map(len) => (len, true),
        };
        // A length is only a claim, so it reserves little.
        let table = stack.push_table(if is_map { 0 } else { len.min(256) }, 0)?;
        for index in 1..=len {
            self.push_value(stack, depth + 1)?;
            if is_map {
                self.push_value(stack, depth + 1)?;
                stack.set(table)?;
            } else {
                stack.set_element(table, index as i32)?;
            }
        }
        Ok(table)
    }

    /// Pushes a scalar, or reads a collection's header.
    fn item(&mut self, stack: &mut Stack<'_>, depth: usize) -> Result<Item, Raise> {
        if depth > MAX_DEPTH {
            return Err(Raise::message("Found too many nested data structures in input."));
        }
        self.run.spend(16)?;
        let marker = self.bytes(1)?[0];
        let pushed = match marker {
            0x00..=0x7f | 0xe0..=0xff => stack.push_number(marker.cast_signed().into()),
            0x80..=0x8f => return Ok(Item::Map(usize::from(marker & 0xf))),
            0x90..=0x9f => return Ok(Item::Array(usize::from(marker & 0xf))),
            0xa0..=0xbf => stack.push_string(self.bytes(usize::from(marker & 0x1f))?),
            NIL => stack.push_nil(),
            0xc2 | 0xc3 => stack.push_boolean(marker == 0xc3),
            0xca => stack.push_number(f32::from_bits(self.unsigned(4)? as u32).into()),
            0xcb => stack.push_number(f64::from_bits(self.unsigned(8)?)),
            // Redis reads 64 bits as signed even where they are not.
            0xcc..=0xcf => stack.push_number(self.unsigned(1 << (marker - 0xcc))?.cast_signed() as f64),
            0xd0..=0xd3 => {
                let size = 1 << (marker - 0xd0);
                let unused = 64 - 8 * size;
                stack.push_number(((self.unsigned(size)? << unused).cast_signed() >> unused) as f64)
            }
            0xd9..=0xdb => {
                let len = self.unsigned(1 << (marker - 0xd9))?;
                stack.push_string(self.bytes(len as usize)?)
            }
            0xdc | 0xdd => return Ok(Item::Array(self.unsigned(2 << (marker - 0xdc))? as usize)),
            0xde | 0xdf => return Ok(Item::Map(self.unsigned(2 << (marker - 0xde))? as usize)),
            _ => Err(Raise::message("Bad data format in input.")),
        };
        pushed.map(Item::Pushed)
    }
}
