//! Commands on strings as bits.

mod field;
mod search;

use levee_common::command::{Args, BitmapCommand, BitmapError, CommandError};
use levee_common::number::parse_integer;
use levee_common::resp::{MAX_BULK_LEN, Reply};

use super::Outcome;
use crate::context::Context;
use crate::store::{Entry, Event, EventClass, OpenKey, Store};
use crate::value::WrongType;
use crate::value::bitmap::{self, Operator};

const SETBIT: Event = Event(EventClass::STRING, "setbit");

#[inline]
pub fn run(command: BitmapCommand, cx: &mut Context<'_>, args: Args<'_>, reply: &mut Reply) -> Outcome {
    use BitmapCommand::*;
    let store = &mut cx.engine.store;
    match command {
        BitCount => search::count(store, args, reply),
        BitField | BitFieldRo => field::run(store, command == BitField, args, reply),
        BitOp => combine(store, args, reply),
        BitPos => search::find(store, args, reply),
        GetBit => get(store, args, reply),
        SetBit => set(store, args, reply),
    }
}

/// A missing key reads as an empty string.
#[inline(always)]
fn bytes_of(entry: Option<&Entry>) -> Result<&[u8], WrongType> {
    entry.map_or(Ok(&[]), Entry::string)
}

/// The key's string, padded to `len` if it is shorter, and whether it was.
#[inline(always)]
fn padded<'a>(key: &'a mut OpenKey<'_>, len: usize) -> Result<(&'a mut [u8], bool), WrongType> {
    let entry = key.or_insert_with(|key| Entry::of_string(key, b"", None));
    let grows = entry.string()?.len() < len;
    Ok((entry.string_mut(len)?, grows))
}

/// The bit at which the `number`th field of so many bits starts.
#[inline]
fn offset(number: &[u8], width: u32) -> Result<usize, BitmapError> {
    let bit =
        parse_integer(number).and_then(|number| usize::try_from(number).ok()?.checked_mul(width as usize));
    bit.filter(|bit| bit / 8 < MAX_BULK_LEN).ok_or(BitmapError::Offset)
}

fn get(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, bit) = (args.bytes()?, offset(args.bytes()?, 1)?);
    reply.flag(bitmap::get(bytes_of(store.get(key))?, bit));
    Ok(())
}

fn set(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, bit) = (args.bytes()?, offset(args.bytes()?, 1)?);
    let [digit @ (b'0' | b'1')] = *args.bytes()? else { return Err(BitmapError::BitToSet.into()) };
    let (mut key, value) = (store.open(key), digit == b'1');
    let (bytes, has_grown) = padded(&mut key, bit / 8 + 1)?;
    let old = bitmap::replace(bytes, bit, value);
    if has_grown || old != value {
        key.changed(SETBIT);
    }
    reply.flag(old);
    Ok(())
}

fn operator(name: Option<&[u8]>, sources: usize) -> Result<Operator, CommandError> {
    let of_several =
        |operator, name| if sources > 1 { Ok(operator) } else { Err(BitmapError::TooFewSources(name)) };
    Ok(match name {
        Some(b"AND") => Operator::And,
        Some(b"OR") => Operator::Or,
        Some(b"XOR") => Operator::Xor,
        Some(b"ONE") => Operator::One,
        Some(b"NOT") if sources == 1 => Operator::Not,
        Some(b"NOT") => return Err(BitmapError::NotOfSeveral.into()),
        Some(b"DIFF") => of_several(Operator::Diff, "DIFF")?,
        Some(b"DIFF1") => of_several(Operator::Diff1, "DIFF1")?,
        Some(b"ANDOR") => of_several(Operator::AndOr, "ANDOR")?,
        _ => return Err(CommandError::Syntax),
    })
}

fn combine(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (name, target) = (args.keyword(), args.bytes()?);
    let operator = operator(name.as_deref(), args.len())?;
    let mut len = 0;
    for key in args.rest() {
        len = len.max(bytes_of(store.get(key))?.len());
    }
    reply.count(len);
    if len == 0 {
        store.open(target).delete();
        return Ok(());
    }
    let sources: Vec<_> =
        args.rest().iter().map(|key| bytes_of(store.peek(key))).collect::<Result<_, _>>()?;
    let mut result = Entry::of_string(target, b"", None);
    operator.apply(&sources, result.string_mut(len)?);
    let mut target = store.open(target);
    target.put(result);
    target.changed(Event(EventClass::STRING, "set"));
    Ok(())
}
