//! `struct`: packing values as C lays them out.

use crate::lua::arguments::until_nul;
use crate::lua::{Position, Raise, Returned, Run, Stack};

const MAX_INTEGER_SIZE: usize = 32;
const NATIVE_ALIGNMENT: usize = 8;

pub fn open(stack: &mut Stack<'_>, table: Position) -> Result<(), Raise> {
    stack.define(table, &[("pack", pack), ("unpack", unpack), ("size", size)])
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Signed,
    Unsigned,
    Float,
    Padding,
    /// With a size of 0: the whole string when packing, and as many as the last number says when unpacking.
    Characters,
    /// A string that ends with a NUL.
    Terminated,
}

struct Field {
    kind: Kind,
    size: usize,
    /// The bytes to skip first, for alignment.
    gap: usize,
}

struct Format<'a> {
    rest: &'a [u8],
    is_big_endian: bool,
    alignment: usize,
}

impl<'a> Format<'a> {
    fn new(stack: &mut Stack<'a>, run: &mut Run<'_>) -> Result<Self, Raise> {
        let rest = until_nul(stack.string(1)?);
        run.spend(rest.len()).map(|()| Self { rest, is_big_endian: false, alignment: 1 })
    }

    /// The next field, which would start at `offset`.
    fn next(&mut self, offset: usize) -> Result<Option<Field>, Raise> {
        while let Some(&letter) = self.rest.split_off_first() {
            let integer = if letter.is_ascii_lowercase() { Kind::Signed } else { Kind::Unsigned };
            let (kind, size) = match letter {
                b'b' | b'B' => (integer, 1),
                b'h' | b'H' => (integer, 2),
                b'l' | b'L' | b'T' => (integer, 8),
                b'i' | b'I' => match self.number(4)? {
                    size @ ..=MAX_INTEGER_SIZE => (integer, size),
                    size => {
                        return Err(Raise::message(format!(
                            "integral size {size} is larger than limit of 32"
                        )));
                    }
                },
                b'f' => (Kind::Float, 4),
                b'd' => (Kind::Float, 8),
                b'x' => (Kind::Padding, 1),
                b'c' => (Kind::Characters, self.number(1)?),
                b's' => (Kind::Terminated, 0),
                _ => {
                    self.set_option(letter)?;
                    continue;
                }
            };
            let mask = if kind == Kind::Characters { 0 } else { size.min(self.alignment).saturating_sub(1) };
            return Ok(Some(Field { kind, size, gap: (mask + 1 - (offset & mask)) & mask }));
        }
        Ok(None)
    }

    fn set_option(&mut self, letter: u8) -> Result<(), Raise> {
        match letter {
            b' ' => {}
            b'<' | b'>' => self.is_big_endian = letter == b'>',
            b'!' => self.alignment = self.number(NATIVE_ALIGNMENT)?,
            _ => return Err(Raise::argument(1, format!("invalid format option '{}'", char::from(letter)))),
        }
        if !self.alignment.is_power_of_two() {
            return Err(Raise::message(format!("alignment {} is not a power of 2", self.alignment)));
        }
        Ok(())
    }

    fn number(&mut self, default: usize) -> Result<usize, Raise> {
        let digits;
        (digits, self.rest) =
            self.rest.split_at(self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
        let number = digits
            .iter()
            .try_fold(0i32, |sum, digit| sum.checked_mul(10)?.checked_add((digit - b'0').into()));
        let number = number.ok_or_else(|| Raise::message("integral size overflow"))?;
        Ok(if digits.is_empty() { default } else { number as usize })
    }

    fn put(&self, out: &mut Vec<u8>, bits: u64, size: usize) {
        let start = out.len();
        out.extend(bits.to_le_bytes().into_iter().chain([0; MAX_INTEGER_SIZE]).take(size));
        if self.is_big_endian {
            out[start..].reverse();
        }
    }

    fn read(&self, bytes: &[u8]) -> u64 {
        let shift_in = |bits: u64, &byte| bits << 8 | u64::from(byte);
        if self.is_big_endian { bytes.iter().fold(0, shift_in) } else { bytes.iter().rev().fold(0, shift_in) }
    }
}

fn pack(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Returned {
    let mut format = Format::new(stack, run)?;
    let (mut out, mut at) = (std::mem::take(&mut run.workspace.text), 1);
    out.clear();
    while let Some(Field { kind, size, gap }) = format.next(out.len())? {
        out.resize(out.len() + gap, 0);
        at += usize::from(kind != Kind::Padding);
        match kind {
            Kind::Padding => out.push(0),
            // Redis's `pack` finds a nil of its own after the arguments.
            _ if at > stack.arguments() => {
                let expected =
                    if matches!(kind, Kind::Characters | Kind::Terminated) { "string" } else { "number" };
                return Err(Raise::argument(at, format!("{expected} expected, got nil")));
            }
            Kind::Signed | Kind::Unsigned => {
                let number = stack.number(at)?;
                format.put(&mut out, if number < 0.0 { number as i64 as u64 } else { number as u64 }, size);
            }
            Kind::Float if size == 4 => {
                format.put(&mut out, (stack.number(at)? as f32).to_bits().into(), size)
            }
            Kind::Float => format.put(&mut out, stack.number(at)?.to_bits(), size),
            Kind::Characters | Kind::Terminated => {
                let text = stack.string(at)?;
                let text = if size == 0 { Some(text) } else { text.get(..size) };
                // Redis blames the argument after the guilty one.
                let text = text.ok_or_else(|| Raise::argument(at + 1, "string too short"))?;
                run.spend_on_output(&out, text.len())?;
                out.extend_from_slice(text);
                out.extend((kind == Kind::Terminated).then_some(0));
            }
        }
    }
    stack.push_string(&out)?;
    run.workspace.text = out;
    Ok(1)
}

fn unpack(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Returned {
    let (mut format, data) = (Format::new(stack, run)?, stack.string(2)?);
    let mut offset = match stack.integer_or(3, 1)? {
        0 => return Err(Raise::argument(3, "offset must be 1 or greater")),
        start => usize::try_from(start).map_or(isize::MAX as usize, |start| start - 1),
    };
    let take = |offset: usize, size: usize| {
        let bytes = data.get(offset..).and_then(|rest| rest.get(..size));
        bytes.ok_or_else(|| Raise::argument(2, "data string too short"))
    };
    if !format.rest.is_empty() {
        take(offset, 0)?;
    }
    while let Some(Field { kind, size, gap }) = format.next(offset)? {
        offset += gap;
        let mut bytes = take(offset, size)?;
        match kind {
            Kind::Padding => stack.top(),
            Kind::Unsigned => stack.push_number(format.read(bytes) as f64)?,
            Kind::Signed => {
                let unused = 64 - 8 * size.clamp(1, 8);
                stack.push_number(((format.read(bytes) << unused).cast_signed() >> unused) as f64)?
            }
            Kind::Float if size == 4 => {
                stack.push_number(f32::from_bits(format.read(bytes) as u32).into())?
            }
            Kind::Float => stack.push_number(f64::from_bits(format.read(bytes)))?,
            Kind::Characters => {
                if size == 0 {
                    let len = stack.as_number(stack.top()).filter(|_| stack.top() > stack.arguments());
                    let len = len.ok_or_else(|| Raise::message("format 'c0' needs a previous size"))?;
                    stack.truncate(stack.top() - 1);
                    bytes = take(offset, usize::try_from(len as i64).unwrap_or(usize::MAX))?;
                }
                stack.push_string(bytes)?
            }
            Kind::Terminated => {
                let len = memchr::memchr(0, &data[offset..])
                    .ok_or_else(|| Raise::message("unfinished string in data"))?;
                bytes = take(offset, len + 1)?;
                stack.push_string(&bytes[..len])?
            }
        };
        offset += bytes.len();
    }
    stack.push_number(offset as f64 + 1.0)?;
    Ok(stack.top() - stack.arguments())
}

fn size(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Returned {
    let (mut format, mut total) = (Format::new(stack, run)?, 0);
    while let Some(field) = format.next(total)? {
        match (field.kind, field.size) {
            (Kind::Terminated, _) => return Err(Raise::argument(1, "option 's' has no fixed size")),
            (Kind::Characters, 0) => return Err(Raise::argument(1, "option 'c0' has no fixed size")),
            _ => total += field.gap + field.size,
        }
    }
    stack.return_number(total as f64)
}
