//! Turning what a script returns into its reply.
//!
//! Nothing here makes a Lua value, so the collector cannot empty a weak table whose length is already written.

use levee_common::resp::{Protocol, Reply};

use super::arguments::until_nul;
use super::run::Task;
use super::{Anchor, MAX_DEPTH, Position, Raise, Run, Stack, Value};

pub struct Converter<'c, 'r> {
    run: &'c mut Run<'r>,
    reply: &'c mut Reply,
    start: usize,
    /// A script that has asked for RESP3 means its booleans as booleans.
    has_booleans: bool,
}

impl<'c, 'r> Converter<'c, 'r> {
    #[inline]
    pub fn new(run: &'c mut Run<'r>, reply: &'c mut Reply) -> Self {
        let has_booleans = matches!(&run.task, Task::Serve(session) if session.protocol == Protocol::Resp3);
        Self { start: reply.bytes.len(), run, reply, has_booleans }
    }

    /// Writes the reply. If that is an error, returns its text too.
    #[inline]
    pub fn convert(mut self, stack: &mut Stack<'_>, result: Position) -> Result<Option<Vec<u8>>, Raise> {
        self.value(stack, result, 0)?;
        Ok(match &self.reply.bytes[self.start..] {
            [b'-', text @ .., _, _] => Some(text.into()),
            _ => None,
        })
    }

    #[inline]
    fn value(&mut self, stack: &mut Stack<'_>, at: Position, depth: usize) -> Result<(), Raise> {
        let value = stack.get(at);
        self.spend(if let Value::String(bytes) = value { bytes.len() } else { 0 })?;
        match value {
            Value::String(bytes) => self.reply.bulk(bytes),
            Value::Number(number) => self.reply.integer(truncate(number)),
            Value::Boolean(value) if self.has_booleans && self.reply.is_resp3() => {
                self.line(b'#', if value { b"t" } else { b"f" });
            }
            Value::Boolean(value) if value || self.has_booleans => self.reply.flag(value),
            Value::Table if depth == MAX_DEPTH => self.line(b'-', b"ERR reached lua stack limit"),
            Value::Table => {
                if !self.tagged(stack, at, depth)? {
                    self.array(stack, at, depth)?;
                }
            }
            _ => self.reply.null(),
        }
        Ok(())
    }

    #[inline]
    fn spend(&mut self, bytes: usize) -> Result<(), Raise> {
        if self.reply.bytes.len() - self.start + bytes > self.reply.limit {
            return Err(Raise::message("the result is larger than the limits on clients' memory allow"));
        }
        self.run.spend_on_output(&self.reply.bytes[self.start..], bytes)
    }

    /// The elements up to the first `nil`.
    fn array(&mut self, stack: &mut Stack<'_>, table: Position, depth: usize) -> Result<(), Raise> {
        // Holes are rare, so the header is written on trust, and moved only if it was wrong.
        let (start, header, expected) = (self.reply.bytes.len(), self.reply.defer(), stack.length(table));
        self.reply.array(expected);
        let (header_end, mut len) = (self.reply.bytes.len(), 0);
        loop {
            let element = stack.push_element(table, len as i32 + 1)?;
            let is_end = stack.get(element) == Value::Nil;
            if !is_end {
                self.value(stack, element, depth + 1)?;
            }
            stack.truncate(element - 1);
            if is_end {
                break;
            }
            len += 1;
        }
        if len != expected {
            self.reply.bytes.drain(start..header_end);
            self.reply.finish_array(header, len);
        }
        Ok(())
    }

    /// Writes a table that stands for a kind of reply that Lua has no type for. Returns whether it is one.
    fn tagged(&mut self, stack: &mut Stack<'_>, table: Position, depth: usize) -> Result<bool, Raise> {
        let (names, top) = (&self.run.workspace.anchors.names, stack.top());
        let (map, set) = (names.map, names.set);
        let is_tagged = self.tagged_scalar(stack, table)? || {
            let is_map = tag(stack, table, top, map)? == Value::Table;
            let is_collection = is_map || tag(stack, table, top, set)? == Value::Table;
            if is_collection {
                self.collection(stack, top + 1, is_map, depth)?;
            }
            is_collection
        };
        stack.truncate(top);
        Ok(is_tagged)
    }

    #[inline(never)]
    fn tagged_scalar(&mut self, stack: &mut Stack<'_>, table: Position) -> Result<bool, Raise> {
        let (names, top) = (self.run.workspace.anchors.names, stack.top());
        for (name, marker) in [(names.err, b'-'), (names.ok, b'+')] {
            if let Value::String(text) = tag(stack, table, top, name)? {
                self.spend(text.len())?;
                let mut text = until_nul(text);
                while let (b'-', [rest @ .., b'\r' | b'\n']) = (marker, text) {
                    text = rest;
                }
                self.line(marker, text);
                return Ok(true);
            }
        }
        if let Value::Number(number) = tag(stack, table, top, names.double)? {
            self.reply.double(number);
            return Ok(true);
        }
        if let Value::String(digits) = tag(stack, table, top, names.big_number)? {
            self.spend(digits.len())?;
            match self.reply.protocol {
                Protocol::Resp2 => self.reply.bulk(on_one_line(digits).collect::<Vec<_>>()),
                Protocol::Resp3 => self.line(b'(', digits),
            }
            return Ok(true);
        }
        if tag(stack, table, top, names.verbatim_string)? != Value::Table {
            return Ok(false);
        }
        for name in [names.format, names.string] {
            stack.push_anchored(name)?;
            stack.look_up(top + 1);
        }
        let (Value::String(format), Value::String(text)) = (stack.get(top + 2), stack.get(top + 3)) else {
            return Ok(false);
        };
        self.spend(text.len())?;
        self.reply.text(text);
        if self.reply.is_resp3() {
            let written = self.reply.bytes.len() - text.len() - b"txt:\r\n".len();
            let format = until_nul(format).iter().chain(b"   ");
            self.reply.bytes[written..][..3].iter_mut().zip(format).for_each(|(byte, own)| *byte = *own);
        }
        Ok(true)
    }

    fn collection(
        &mut self,
        stack: &mut Stack<'_>,
        table: Position,
        is_map: bool,
        depth: usize,
    ) -> Result<(), Raise> {
        let mut len = 0;
        stack.for_each(table, |_, _| {
            len += 1;
            Ok(true)
        })?;
        self.run.spend(len)?;
        if is_map {
            self.reply.map(len)
        } else {
            self.reply.set(len)
        }
        stack.for_each(table, |stack, key| {
            self.value(stack, key, depth + 1)?;
            if is_map {
                self.value(stack, key + 1, depth + 1)?;
            }
            Ok(true)
        })?;
        Ok(())
    }

    fn line(&mut self, marker: u8, text: &[u8]) {
        self.reply.bytes.push(marker);
        self.reply.bytes.extend(on_one_line(text));
        self.reply.bytes.extend_from_slice(b"\r\n");
    }
}

/// Leaves a table's field just above `top`.
#[inline]
fn tag<'s>(
    stack: &'s mut Stack<'_>,
    table: Position,
    top: Position,
    name: Anchor,
) -> Result<Value<'s>, Raise> {
    stack.truncate(top);
    stack.push_anchored(name)?;
    Ok(stack.look_up(table))
}

/// A line break would let a script's text pass for a second reply.
fn on_one_line(text: &[u8]) -> impl Iterator<Item = u8> {
    text.iter().map(|&byte| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte })
}

/// Redis gives the lowest integer for any number that does not fit.
fn truncate(number: f64) -> i64 {
    if number < i64::MAX as f64 { number as i64 } else { i64::MIN }
}
