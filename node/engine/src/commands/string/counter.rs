//! Strings as numbers.

use levee_common::command::{Args, CommandError};
use levee_common::number::parse_integer;
use levee_common::resp::Reply;

use super::string_of;
use crate::commands::decimal::Decimal;
use crate::commands::{Digits, Outcome};
use crate::store::{Event, EventClass, Store};

pub fn add(store: &mut Store, key: &[u8], step: i64, reply: &mut Reply) -> Outcome {
    let mut key = store.open(key);
    let Some(current) = string_of(key.entry())?.map_or(Some(0), parse_integer) else {
        return Err(CommandError::NotInteger);
    };
    let Some(total) = current.checked_add(step) else { return Err(CommandError::Overflow) };
    key.put_string(Digits::new().of(total), key.deadline());
    key.changed(Event(EventClass::STRING, "incrby"));
    reply.integer(total);
    Ok(())
}

pub fn add_decimal(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let mut key = store.open(args.bytes()?);
    let current = string_of(key.entry())?.map_or(Some(Decimal::ZERO), Decimal::parse);
    let (current, step) = current.zip(Decimal::parse(args.bytes()?)).ok_or(CommandError::NotFloat)?;
    let total = current.add_and_format(step)?;
    key.put_string(total.as_bytes(), key.deadline());
    key.changed(Event(EventClass::STRING, "incrbyfloat"));
    reply.bulk(total);
    Ok(())
}
