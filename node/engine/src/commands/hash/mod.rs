//! Commands on hashes.

mod expiry;
mod read;
mod syntax;
mod write;

use levee_common::command::{Args, HashCommand};
use levee_common::resp::Reply;

pub(super) use self::write::set;
use super::Outcome;
use super::deadline::TimeUnit;
use super::members::handfuls;
use crate::context::Context;
use crate::store::{Entry, Event, EventClass, MemberWords, OpenKey, Store};
use crate::value::WrongType;
use crate::value::hash::{FieldMut, Hash, HashMut};

pub fn run(command: HashCommand, cx: &mut Context<'_>, args: Args<'_>, reply: &mut Reply) -> Outcome {
    use HashCommand::*;
    let store = &mut cx.engine.store;
    match command {
        HDel => write::delete(store, args, reply),
        HExists => read::one(store, args, |value| reply.flag(value.is_some())),
        HExpire => expiry::set(store, TimeUnit::Seconds, "hexpire", args, reply),
        HExpireAt => expiry::set(store, TimeUnit::UnixSeconds, "hexpireat", args, reply),
        HExpireTime => expiry::get(store, TimeUnit::UnixSeconds, args, reply),
        HGet => read::one(store, args, |value| reply.bulk_or_null(value)),
        HGetAll => read::all(store, args, reply, Reply::map, read::name_and_value),
        HGetDel => write::get_and_delete(store, args, reply),
        HGetEx => expiry::get_and_expire(store, args, reply),
        HIncrBy => write::add(store, args, reply),
        HIncrByFloat => write::add_decimal(store, args, reply),
        HKeys => read::all(store, args, reply, Reply::array, |reply, field| reply.bulk(field.name)),
        HLen => read::count(store, args, reply),
        HMGet => read::several(store, args, reply),
        HMSet => write::set(store, "hmset", args).map(|_| reply.ok()),
        HPersist => expiry::persist(store, args, reply),
        HPExpire => expiry::set(store, TimeUnit::Millis, "hpexpire", args, reply),
        HPExpireAt => expiry::set(store, TimeUnit::UnixMillis, "hpexpireat", args, reply),
        HPExpireTime => expiry::get(store, TimeUnit::UnixMillis, args, reply),
        HPTtl => expiry::get(store, TimeUnit::Millis, args, reply),
        HRandField => read::pick(store, args, reply),
        HScan => read::scan(store, args, reply),
        HSet => write::set(store, "hset", args).map(|added| reply.count(added)),
        HSetEx => expiry::set_and_expire(store, args, reply),
        HSetNx => write::set_if_new(store, args, reply),
        HStrLen => read::one(store, args, |value| reply.count(value.map_or(0, <[u8]>::len))),
        HTtl => expiry::get(store, TimeUnit::Seconds, args, reply),
        HVals => read::all(store, args, reply, Reply::array, |reply, field| reply.bulk(field.value)),
    }
}

/// Where options can move the fields, their usual place.
#[inline]
pub fn member_words(command: HashCommand) -> MemberWords {
    use HashCommand::*;
    match command {
        HExists | HGet | HIncrBy | HIncrByFloat | HSetNx | HStrLen => MemberWords::at(2),
        HDel | HMGet => MemberWords::every(1, 2),
        HMSet | HSet => MemberWords::every(2, 2),
        HExpireTime | HGetDel | HPersist | HPExpireTime | HPTtl | HTtl => MemberWords::every(1, 4),
        HExpire | HExpireAt | HPExpire | HPExpireAt => MemberWords::every(1, 5),
        HGetEx => MemberWords::every(1, 6),
        HSetEx => MemberWords::every(2, 6),
        HGetAll | HKeys | HLen | HRandField | HScan | HVals => MemberWords::default(),
    }
}

const fn event(name: &'static str) -> Event {
    Event(EventClass::HASH, name)
}

#[inline(always)]
fn read_hash<'a>(store: &'a mut Store, key: &[u8]) -> Result<Hash<'a>, WrongType> {
    Ok(store.get_hash(key)?.unwrap_or(Hash::EMPTY))
}

/// An open key's hash, as a write sees it.
#[inline(always)]
fn stored_hash<'a>(key: &'a OpenKey<'_>) -> Result<Hash<'a>, WrongType> {
    key.entry().map_or(Ok(Hash::EMPTY), |entry| entry.hash(Hash::BEFORE_EXPIRY))
}

/// Calls `edit` with each item and the field that it names.
#[inline(always)]
fn edit_fields<'a, T>(
    hash: &mut HashMut<'_>,
    items: &'a [T],
    name_of: impl Fn(&'a T) -> &'a [u8] + Copy,
    mut edit: impl FnMut(&'a T, FieldMut<'_>),
) {
    for (items, ahead) in handfuls(items) {
        ahead.inspect(|ahead| hash.view().prefetch(ahead.iter().map(name_of)));
        items.iter().for_each(|item| edit(item, hash.field(name_of(item))));
    }
}

/// Calls `edit` with each name, and its field if that exists. It creates nothing.
#[inline(always)]
fn edit_existing<'a>(
    key: &mut OpenKey<'_>,
    names: &'a [&'a [u8]],
    mut edit: impl FnMut(&'a [u8], Option<FieldMut<'_>>),
) -> Result<(), WrongType> {
    key.prepare_fields(names.iter().copied());
    match key.entry_mut().map(Entry::hash_mut).transpose()? {
        Some(mut hash) => edit_fields(
            &mut hash,
            names,
            |name| name,
            |name, field| edit(name, field.exists().then_some(field)),
        ),
        None => names.iter().for_each(|name| edit(name, None)),
    }
    Ok(())
}

/// Reports that fields were deleted, and deletes the key if they were its last.
#[inline]
fn report_deletion(key: &mut OpenKey<'_>) {
    key.changed(event("hdel"));
    if stored_hash(key).is_ok_and(Hash::is_empty) {
        key.delete();
    }
}
