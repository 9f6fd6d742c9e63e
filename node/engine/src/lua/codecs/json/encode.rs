//! `cjson.encode`.

use std::mem;

use super::{ARRAY_MARK, Setting, expect_one_argument};
use crate::lua::arguments::{is_true, type_name};
use crate::lua::codecs::number::put_number;
use crate::lua::{Position, Raise, Returned, Run, Stack, Value};

/// For each byte, the letter of its escape, or 0 if it stands for itself.
const ESCAPES: [u8; 256] = {
    let (mut escapes, mut byte) = ([0; 256], 0);
    while byte < 128 {
        escapes[byte as usize] = match byte {
            b'"' | b'\\' | b'/' => byte,
            0x08 => b'b',
            b'\t' => b't',
            b'\n' => b'n',
            0x0c => b'f',
            b'\r' => b'r',
            ..0x20 | 0x7f => b'u',
            _ => 0,
        };
        byte += 1;
    }
    escapes
};

pub fn encode(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Returned {
    expect_one_argument(stack)?;
    let (max_depth, precision) = (Setting::EncodeDepth.get(stack)?, Setting::Precision.get(stack)?);
    let mut encoder = Encoder { out: mem::take(&mut run.workspace.text), run, max_depth, precision };
    encoder.out.clear();
    encoder.value(stack, 1, 1)?;
    stack.push_string(&encoder.out)?;
    run.workspace.text = encoder.out;
    Ok(1)
}

struct Encoder<'e, 'r> {
    run: &'e mut Run<'r>,
    out: Vec<u8>,
    max_depth: usize,
    precision: usize,
}

#[cold]
fn refusal(value: Value<'_>, reason: &str) -> Raise {
    Raise::message(format!("Cannot serialise {}: {reason}", type_name(value)))
}

impl Encoder<'_, '_> {
    fn value(&mut self, stack: &mut Stack<'_>, at: Position, depth: usize) -> Result<(), Raise> {
        match stack.get(at) {
            Value::String(text) => self.string(text),
            Value::Number(number) => self.number(stack, number),
            Value::Table => match self.array_length(stack, at, depth)? {
                Some(len) => self.array(stack, at, len, depth),
                None => self.object(stack, at, depth),
            },
            Value::Boolean(value) => self.word(if value { b"true" } else { b"false" }),
            Value::Nil | Value::Null => self.word(b"null"),
            other => Err(refusal(other, "type not supported")),
        }
    }

    #[inline]
    fn word(&mut self, word: &[u8]) -> Result<(), Raise> {
        self.run.spend_on_output(&self.out, 0).map(|()| self.out.extend_from_slice(word))
    }

    fn string(&mut self, mut text: &[u8]) -> Result<(), Raise> {
        self.out.push(b'"');
        loop {
            let plain = text.iter().position(|&byte| ESCAPES[usize::from(byte)] != 0).unwrap_or(text.len());
            self.run.spend_on_output(&self.out, plain)?;
            self.out.extend_from_slice(&text[..plain]);
            let [byte, ref rest @ ..] = text[plain..] else { break };
            self.out.extend_from_slice(&[b'\\', ESCAPES[usize::from(byte)]]);
            if ESCAPES[usize::from(byte)] == b'u' {
                let digit = |value: u8| b"0123456789abcdef"[usize::from(value)];
                self.out.extend_from_slice(&[b'0', b'0', digit(byte >> 4), digit(byte & 0xf)]);
            }
            text = rest;
        }
        self.out.push(b'"');
        Ok(())
    }

    fn number(&mut self, stack: &mut Stack<'_>, number: f64) -> Result<(), Raise> {
        if !number.is_finite() {
            match Setting::EncodesInvalidNumbers.get(stack)? {
                0 => return Err(refusal(Value::Number(number), "must not be NaN or Inf")),
                1 if number.is_nan() => return self.word(b"nan"),
                1 => {}
                _ => return self.word(b"null"),
            }
        }
        self.run.spend_on_output(&self.out, 0).map(|()| put_number(&mut self.out, number, self.precision))
    }

    /// The highest index, if the table is to be written as an array.
    #[inline(never)]
    fn array_length(
        &mut self,
        stack: &mut Stack<'_>,
        table: Position,
        depth: usize,
    ) -> Result<Option<i32>, Raise> {
        if depth > self.max_depth {
            return Err(Raise::message(format!("Cannot serialise, excessive nesting ({depth})")));
        }
        if let Some(metatable) = stack.push_metatable(table)? {
            let is_marked = is_true(stack.field(metatable, ARRAY_MARK)?);
            stack.truncate(metatable - 1);
            if is_marked {
                return Ok(Some(stack.length(table) as i32));
            }
        }
        let (mut count, mut highest) = (0, 0);
        let has_only_indexes = stack.for_each(table, |stack, key| match stack.get(key) {
            Value::Number(index) if index >= 1.0 && f64::from(index as i32) == index => {
                (count, highest) = (count + 1, highest.max(index as usize));
                Ok(true)
            }
            _ => Ok(false),
        })?;
        self.run.spend_on_output(&self.out, 0)?;
        if !has_only_indexes || count == 0 {
            return Ok(None);
        }
        let is_too_sparse = highest > count && {
            let ratio = Setting::SparseRatio.get(stack)?;
            ratio > 0 && highest > count * ratio && highest > Setting::SparseSafeLength.get(stack)?
        };
        if is_too_sparse && Setting::ConvertsSparse.get(stack)? == 0 {
            return Err(refusal(Value::Table, "excessively sparse array"));
        }
        Ok((!is_too_sparse).then_some(highest as i32))
    }

    fn array(&mut self, stack: &mut Stack<'_>, table: Position, len: i32, depth: usize) -> Result<(), Raise> {
        self.out.push(b'[');
        for index in 1..=len {
            let element = stack.push_element(table, index)?;
            self.value(stack, element, depth + 1)?;
            stack.truncate(element - 1);
            self.out.push(b',');
        }
        self.close(b']');
        Ok(())
    }

    fn object(&mut self, stack: &mut Stack<'_>, table: Position, depth: usize) -> Result<(), Raise> {
        self.out.push(b'{');
        stack.for_each(table, |stack, key| {
            self.key(stack, key)?;
            self.value(stack, key + 1, depth + 1)?;
            self.out.push(b',');
            Ok(true)
        })?;
        self.close(b'}');
        Ok(())
    }

    fn key(&mut self, stack: &mut Stack<'_>, key: Position) -> Result<(), Raise> {
        match stack.get(key) {
            Value::String(text) => self.string(text)?,
            Value::Number(number) => {
                self.out.push(b'"');
                self.number(stack, number)?;
                self.out.push(b'"');
            }
            other => return Err(refusal(other, "table key must be a number or string")),
        }
        self.out.push(b':');
        Ok(())
    }

    fn close(&mut self, bracket: u8) {
        self.out.pop_if(|last| *last == b',');
        self.out.push(bracket);
    }
}
