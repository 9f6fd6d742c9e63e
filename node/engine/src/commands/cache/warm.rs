//! `WARM.BEGIN`, `WARM.SET`, `WARM.HSET` and `WARM.END`.

use levee_common::command::{Args, CommandError};
use levee_common::slot::{SLOT_COUNT, Slot};

use super::fill::MAX_LIFETIME_SECONDS;
use crate::commands::string::store_expiring;
use crate::commands::{Digits, hash};
use crate::store::Event;
use crate::warm_ups::{Prefixes, WarmUp, WarmUpId};
use crate::{Engine, UnixMillis};

const MAX_IDLE_MILLIS: i64 = 86_400_000;

/// The answers of all the masters add up to the whole ring, unless one is missing.
fn covered_slots(engine: &Engine) -> usize {
    match (&engine.cluster, engine.store.selected()) {
        (None, _) => SLOT_COUNT,
        (Some(cluster), 0) => Slot::all().filter(|&slot| cluster.serves(slot)).count(),
        (Some(cluster), database) => {
            SLOT_COUNT * usize::from(cluster.serves(Slot::of_database(database as u32)))
        }
    }
}

pub fn begin(engine: &mut Engine, mut args: Args<'_>) -> Result<usize, CommandError> {
    let (id, idle_millis) = (WarmUpId(args.parse()?), args.within("the idle time", 1..=MAX_IDLE_MILLIS)?);
    let (prefixes, store) = (Prefixes::new(args.rest())?, &engine.store);
    engine.fills.begin_warm_up(WarmUp::new(id, store.selected(), prefixes, idle_millis, store.now()));
    Ok(covered_slots(engine))
}

pub fn end(engine: &mut Engine, mut args: Args<'_>) -> Result<usize, CommandError> {
    let has_lasted = engine.fills.warm_ups.end(WarmUpId(args.parse()?), engine.store.selected());
    Ok(if has_lasted { covered_slots(engine) } else { 0 })
}

/// Reads the key, the warm-up and the lifetime. Returns the key and its deadline if it may be stored.
#[inline]
fn admit<'a>(
    engine: &mut Engine,
    args: &mut Args<'a>,
) -> Result<Option<(&'a [u8], UnixMillis)>, CommandError> {
    let (key, id) = args.parse()?;
    let (millis, now) = (args.within("the lifetime", 1..=MAX_LIFETIME_SECONDS * 1000)?, engine.store.now());
    let is_untouched = engine.fills.warm_ups.is_untouched(WarmUpId(id), engine.store.selected(), key, now)?;
    Ok(is_untouched.then_some((key, UnixMillis(now.0 + millis))))
}

pub fn set(engine: &mut Engine, mut args: Args<'_>) -> Result<bool, CommandError> {
    let Some((key, deadline)) = admit(engine, &mut args)? else { return Ok(false) };
    let Some(mut key) = engine.store.open_if_vacant(key) else { return Ok(false) };
    store_expiring(&mut key, args.bytes()?, deadline);
    Ok(true)
}

pub fn set_hash(engine: &mut Engine, mut args: Args<'_>) -> Result<bool, CommandError> {
    if args.len().is_multiple_of(2) {
        return Err(CommandError::Arity("warm.hset"));
    }
    let admitted = admit(engine, &mut args)?.filter(|(key, _)| engine.store.open_if_vacant(key).is_some());
    let Some((key, deadline)) = admitted else { return Ok(false) };
    let request = [&[b"HSET", key], args.rest()].concat();
    hash::set(&mut engine.store, "warm.hset", Args::new(&request[1..]))?;
    let mut open = engine.store.open(key);
    open.set_deadline(Some(deadline));
    open.changed(Event::EXPIRE);
    open.log_instead(&request);
    open.log_instead(&[b"PEXPIREAT", key, Digits::new().of(deadline.0)]);
    Ok(true)
}
