//! Storing and deleting fields.

use levee_common::command::{Args, CommandError, HashError};
use levee_common::number::parse_integer;
use levee_common::resp::Reply;

use super::{edit_existing, edit_fields, event, report_deletion, stored_hash, syntax};
use crate::commands::decimal::Decimal;
use crate::commands::{Digits, Outcome};
use crate::store::{Entry, Store};

/// Returns how many of the fields are new.
#[inline]
pub fn set(store: &mut Store, command: &'static str, mut args: Args<'_>) -> Result<usize, CommandError> {
    let (key, limit) = (args.bytes()?, store.limits.hash);
    let Some(pairs) = args.pairs() else { return Err(CommandError::Arity(command)) };
    let (mut key, mut added) = (store.open(key), 0);
    key.prepare_fields(pairs.iter().map(|pair| pair[0]));
    let mut hash = key.or_insert_with(Entry::empty_hash).hash_mut()?;
    edit_fields(
        &mut hash,
        pairs,
        |pair| pair[0],
        |[_, value], field| {
            added += usize::from(!field.exists());
            field.set(value, None, limit);
        },
    );
    key.changed(event("hset"));
    Ok(added)
}

pub fn set_if_new(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let ((key, name, value), limit) = (args.parse()?, store.limits.hash);
    let mut key = store.open(key);
    key.prepare_fields([name]);
    let mut hash = key.or_insert_with(Entry::empty_hash).hash_mut()?;
    let field = hash.field(name);
    reply.flag(!field.exists());
    if !field.exists() {
        field.set(value, None, limit);
        key.changed(event("hset"));
    }
    Ok(())
}

/// Replaces a value with what `compute` makes of it, keeping its deadline. That must not fail for a new field.
#[inline]
fn update<T: AsRef<[u8]>>(
    store: &mut Store,
    key: &[u8],
    name: &[u8],
    event_name: &'static str,
    compute: impl FnOnce(Option<&[u8]>) -> Result<T, CommandError>,
) -> Result<T, CommandError> {
    let limit = store.limits.hash;
    let mut key = store.open(key);
    key.prepare_fields([name]);
    let mut hash = key.or_insert_with(Entry::empty_hash).hash_mut()?;
    let field = hash.field(name);
    let old = field.get();
    let (value, deadline) = (compute(old.map(|old| old.value))?, old.and_then(|old| old.deadline));
    field.set(value.as_ref(), deadline, limit);
    key.changed(event(event_name));
    Ok(value)
}

pub fn add(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let ((key, name, step), mut digits) = (args.parse()?, Digits::new());
    update(store, key, name, "hincrby", |old| {
        let Some(old) = old.map_or(Some(0), parse_integer) else { return Err(HashError::NotInteger.into()) };
        let Some(total) = old.checked_add(step) else { return Err(CommandError::Overflow) };
        reply.integer(total);
        Ok(digits.of(total))
    })?;
    Ok(())
}

pub fn add_decimal(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, name, step) = args.parse()?;
    let step = Decimal::parse(step).ok_or(CommandError::NotFloat)?;
    if !step.is_finite() {
        return Err(HashError::InfiniteStep.into());
    }
    reply.bulk(update(store, key, name, "hincrbyfloat", |old| {
        old.map_or(Some(Decimal::ZERO), Decimal::parse).ok_or(HashError::NotFloat)?.add_and_format(step)
    })?);
    Ok(())
}

pub fn delete(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (mut key, mut deleted) = (store.open(args.bytes()?), 0);
    edit_existing(&mut key, args.rest(), |_, field| {
        deleted += usize::from(field.is_some_and(|field| field.remove()));
    })?;
    if deleted > 0 {
        report_deletion(&mut key);
    }
    reply.count(deleted);
    Ok(())
}

pub fn get_and_delete(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (mut key, mut deleted) = (store.open(args.bytes()?), false);
    stored_hash(&key)?;
    let names = syntax::only_fields(args)?;
    reply.array(names.len());
    edit_existing(&mut key, names, |_, field| {
        reply.bulk_or_null(field.as_ref().and_then(|field| Some(field.get()?.value)));
        deleted |= field.is_some_and(|field| field.remove());
    })?;
    if deleted {
        report_deletion(&mut key);
    }
    Ok(())
}
