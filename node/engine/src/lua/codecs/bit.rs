//! `bit`: operations on numbers as 32-bit words.

use crate::lua::{Position, Raise, Returned, Run, Stack};

pub fn open(stack: &mut Stack<'_>, bit: Position) -> Result<(), Raise> {
    stack.define(
        bit,
        &[
            ("tobit", |stack, _| unary(stack, |word| word)),
            ("bnot", |stack, _| unary(stack, |word| !word)),
            ("bswap", |stack, _| unary(stack, u32::swap_bytes)),
            ("band", |stack, _| fold(stack, |a, b| a & b)),
            ("bor", |stack, _| fold(stack, |a, b| a | b)),
            ("bxor", |stack, _| fold(stack, |a, b| a ^ b)),
            ("lshift", |stack, _| shift(stack, u32::wrapping_shl)),
            ("rshift", |stack, _| shift(stack, u32::wrapping_shr)),
            ("arshift", |stack, _| {
                shift(stack, |word, by| word.cast_signed().wrapping_shr(by).cast_unsigned())
            }),
            ("rol", |stack, _| shift(stack, u32::rotate_left)),
            ("ror", |stack, _| shift(stack, u32::rotate_right)),
            ("tohex", to_hexadecimal),
        ],
    )
}

/// Adding 2^52 + 2^51 rounds a number to an integer, and leaves its low bits at the end of the mantissa.
fn word(stack: &Stack<'_>, at: Position) -> Result<u32, Raise> {
    Ok((stack.number(at)? + 6_755_399_441_055_744.0).to_bits() as u32)
}

fn finish(stack: &mut Stack<'_>, word: u32) -> Returned {
    stack.return_number(word.cast_signed().into())
}

fn unary(stack: &mut Stack<'_>, operation: impl Fn(u32) -> u32) -> Returned {
    finish(stack, operation(word(stack, 1)?))
}

fn shift(stack: &mut Stack<'_>, operation: impl Fn(u32, u32) -> u32) -> Returned {
    finish(stack, operation(word(stack, 1)?, word(stack, 2)?))
}

fn fold(stack: &mut Stack<'_>, operation: impl Fn(u32, u32) -> u32) -> Returned {
    let mut result = word(stack, 1)?;
    for at in (2..=stack.arguments()).rev() {
        result = operation(result, word(stack, at)?);
    }
    finish(stack, result)
}

/// A negative number of digits asks for upper case.
fn to_hexadecimal(stack: &mut Stack<'_>, _: &mut Run<'_>) -> Returned {
    let value = word(stack, 1)?;
    let digits = if stack.arguments() < 2 { 8 } else { word(stack, 2)?.cast_signed() };
    let text = if digits < 0 { format!("{value:08X}") } else { format!("{value:08x}") };
    stack.return_string(&text[8 - digits.unsigned_abs().min(8) as usize..])
}
