//! `cjson`. Each instance's functions share a companion table, which lists its settings.

mod decode;
mod encode;

use super::number::LUA_PRECISION;
use crate::lua::{MAX_DEPTH, Native, Position, Raise, Returned, Stack, Value};

/// A metatable with this field marks a table as an array even when it is empty.
const ARRAY_MARK: &str = "__is_cjson_array";

#[derive(Clone, Copy)]
enum Setting {
    ConvertsSparse = 1,
    SparseRatio,
    SparseSafeLength,
    EncodeDepth,
    DecodeDepth,
    Precision,
    /// Only reported: the buffer is kept while it is small, whatever this says.
    KeepsBuffer,
    /// 0 for an error, 1 for `nan` and `inf`, 2 for `null`.
    EncodesInvalidNumbers,
    DecodesInvalidNumbers,
    MarksArrays,
}

impl Setting {
    const DEFAULTS: [usize; 10] = [0, 2, 10, MAX_DEPTH, MAX_DEPTH, LUA_PRECISION, 1, 0, 1, 0];

    #[inline]
    fn get(self, stack: &mut Stack<'_>) -> Result<usize, Raise> {
        let settings = stack.push_companion()?;
        let element = stack.push_element(settings, self as i32)?;
        let value = stack.as_number(element).unwrap_or(0.0);
        stack.truncate(settings - 1);
        Ok(value as usize)
    }

    /// Changes the setting if the argument at `at` is given, and pushes its value.
    fn configure(self, stack: &mut Stack<'_>, at: Position) -> Result<Position, Raise> {
        const SWITCH: &[&str] = &["off", "on"];
        let (choices, range) = match self {
            Self::SparseRatio | Self::SparseSafeLength => (&[][..], 0..=i32::MAX as usize),
            Self::EncodeDepth | Self::DecodeDepth => (&[][..], 1..=MAX_DEPTH),
            Self::Precision => (&[][..], 1..=LUA_PRECISION),
            Self::EncodesInvalidNumbers => (&["off", "on", "null"][..], 0..=2),
            _ => (SWITCH, 0..=1),
        };
        let value = match stack.argument(at) {
            Value::Absent | Value::Nil => self.get(stack)?,
            _ if choices.is_empty() => {
                let value = usize::try_from(stack.integer(at)?).ok().filter(|value| range.contains(value));
                let (low, high) = range.into_inner();
                value
                    .ok_or_else(|| Raise::argument(1, format!("expected integer between {low} and {high}")))?
            }
            Value::Boolean(is_on) => is_on.into(),
            _ => {
                let word = String::from_utf8_lossy(stack.string(at)?);
                let choice = choices.iter().position(|&choice| choice == word);
                choice.ok_or_else(|| Raise::argument(at, format!("invalid option '{word}'")))?
            }
        };
        let settings = stack.push_companion()?;
        stack.push_number(value as f64)?;
        stack.set_element(settings, self as i32)?;
        stack.truncate(settings - 1);
        match choices.get(value) {
            None => stack.push_number(value as f64),
            Some(_) if value < SWITCH.len() => stack.push_boolean(value == 1),
            Some(choice) => stack.push_string(choice),
        }
    }
}

fn configure(stack: &mut Stack<'_>, settings: &[Setting]) -> Returned {
    if stack.arguments() > settings.len() {
        return Err(Raise::argument(settings.len() + 1, "found too many arguments"));
    }
    (1..).zip(settings).try_for_each(|(at, setting)| setting.configure(stack, at).map(drop))?;
    Ok(settings.len())
}

fn expect_one_argument(stack: &Stack<'_>) -> Result<(), Raise> {
    if stack.arguments() == 1 { Ok(()) } else { Err(Raise::argument(1, "expected 1 argument")) }
}

pub fn open(stack: &mut Stack<'_>, table: Position) -> Result<(), Raise> {
    use Setting::*;
    let functions: [(&str, Native); _] = [
        ("encode", encode::encode),
        ("decode", decode::decode),
        ("encode_sparse_array", |stack, _| {
            configure(stack, &[ConvertsSparse, SparseRatio, SparseSafeLength])
        }),
        ("encode_max_depth", |stack, _| configure(stack, &[EncodeDepth])),
        ("decode_max_depth", |stack, _| configure(stack, &[DecodeDepth])),
        ("encode_number_precision", |stack, _| configure(stack, &[Precision])),
        ("encode_keep_buffer", |stack, _| configure(stack, &[KeepsBuffer])),
        ("encode_invalid_numbers", |stack, _| configure(stack, &[EncodesInvalidNumbers])),
        ("decode_invalid_numbers", |stack, _| configure(stack, &[DecodesInvalidNumbers])),
        ("decode_array_with_array_mt", |stack, _| configure(stack, &[MarksArrays])),
        ("new", |stack, _| stack.push_table(0, 0).and_then(|table| open(stack, table)).map(|()| 1)),
    ];
    let settings = stack.push_table(Setting::DEFAULTS.len(), 0)?;
    for (index, default) in (1..).zip(Setting::DEFAULTS) {
        stack.push_number(default as f64)?;
        stack.set_element(settings, index)?;
    }
    for (name, function) in functions {
        stack.set_field(table, name, |stack| {
            stack.push_copy(settings).and_then(|_| stack.push_closure(function))
        })?;
    }
    stack.truncate(settings - 1);
    stack.set_field(table, "null", Stack::push_null)?;
    stack.set_field(table, "_NAME", |stack| stack.push_string("cjson"))?;
    stack.set_field(table, "_VERSION", |stack| stack.push_string("2.1.0"))
}
