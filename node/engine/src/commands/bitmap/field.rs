//! `BITFIELD`. Its operations are read once to check them and again to run them, which needs no list.

use levee_common::command::{Args, BitmapError, CommandError};
use levee_common::number::parse_integer;
use levee_common::resp::{MAX_BULK_LEN, Reply};

use super::{SETBIT, bytes_of, offset, padded};
use crate::commands::Outcome;
use crate::store::Store;
use crate::value::bitmap::{Field, Overflow};

#[derive(Clone, Copy)]
enum Action {
    Get,
    Set(i64),
    Add(i64),
}

#[derive(Clone, Copy)]
struct Operations<'a> {
    args: Args<'a>,
    overflow: Overflow,
}

impl Operations<'_> {
    fn next(&mut self) -> Result<Option<(Field, Action)>, CommandError> {
        let args = &mut self.args;
        while args.accept("OVERFLOW") {
            self.overflow = match &*args.keyword().ok_or(CommandError::Syntax)? {
                b"WRAP" => Overflow::Wrap,
                b"SAT" => Overflow::Saturate,
                b"FAIL" => Overflow::Fail,
                _ => return Err(BitmapError::OverflowType.into()),
            };
        }
        Ok(Some(match args.len() {
            0 => return Ok(None),
            3.. if args.accept("GET") => (field(args)?, Action::Get),
            4.. if args.accept("SET") => (field(args)?, Action::Set(args.parse()?)),
            4.. if args.accept("INCRBY") => (field(args)?, Action::Add(args.parse()?)),
            _ => return Err(CommandError::Syntax),
        }))
    }
}

fn field(args: &mut Args<'_>) -> Result<Field, CommandError> {
    let (is_signed, width) =
        match args.bytes()?.split_first().map(|(sign, width)| (sign, parse_integer(width))) {
            Some((b'i', Some(width @ 1..=64))) => (true, width as u32),
            Some((b'u', Some(width @ 1..=63))) => (false, width as u32),
            _ => return Err(BitmapError::FieldType.into()),
        };
    let offset = match args.bytes()? {
        [b'#', number @ ..] => offset(number, width)?,
        bit => offset(bit, 1)?,
    };
    Ok(Field { offset, width, is_signed })
}

pub fn run(store: &mut Store, may_write: bool, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let mut operations = Operations { args, overflow: Overflow::Wrap };
    let (mut rehearsal, mut count, mut written_len) = (operations, 0, 0);
    while let Some((field, action)) = rehearsal.next()? {
        count += 1;
        if !matches!(action, Action::Get) {
            written_len = field.end_byte().max(written_len);
        }
    }
    reply.array(count);
    if written_len == 0 {
        let bytes = bytes_of(store.get(key))?;
        while let Some((field, _)) = operations.next()? {
            reply.integer(field.get(bytes));
        }
        return Ok(());
    }
    if !may_write {
        return Err(BitmapError::ReadOnly.into());
    }
    if written_len > MAX_BULK_LEN {
        return Err(BitmapError::Offset.into());
    }
    let mut key = store.open(key);
    let (bytes, mut is_changed) = padded(&mut key, written_len)?;
    while let Some((field, action)) = operations.next()? {
        let old = field.get(bytes);
        let wanted = match action {
            Action::Get => old.into(),
            // To Redis a negative value is too high for an unsigned field, rather than too low.
            Action::Set(value) if !field.is_signed => (value as u64).into(),
            Action::Set(value) => value.into(),
            Action::Add(step) => i128::from(old) + i128::from(step),
        };
        let Some(new) = field.fit(wanted, operations.overflow) else {
            reply.null();
            continue;
        };
        if new != old {
            field.set(bytes, new);
            is_changed = true;
        }
        reply.integer(if matches!(action, Action::Add(_)) { new } else { old });
    }
    if is_changed {
        key.changed(SETBIT);
    }
    Ok(())
}
