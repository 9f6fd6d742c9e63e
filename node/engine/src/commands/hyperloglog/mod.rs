//! HyperLogLog commands.

use levee_common::command::{Args, CommandError, HyperLogLogCommand};
use levee_common::resp::Reply;

use super::{Digits, Outcome};
use crate::context::Context;
use crate::store::{Entry, Event, EventClass, Store};
use crate::value::hyperloglog::{CACHED_COUNT, Union};

const PFADD: Event = Event(EventClass::STRING, "pfadd");

#[inline]
pub fn run(command: HyperLogLogCommand, cx: &mut Context<'_>, args: Args<'_>, reply: &mut Reply) -> Outcome {
    let store = &mut cx.engine.store;
    match (command, args.rest()) {
        (HyperLogLogCommand::PfAdd, _) => reply.flag(add(store, args)?),
        (HyperLogLogCommand::PfCount, [key]) => reply.count(count(store, key)? as usize),
        (HyperLogLogCommand::PfCount, keys) => reply.count(count_union(store, keys)? as usize),
        (HyperLogLogCommand::PfMerge, keys) => merge(store, keys).map(|()| reply.ok())?,
    }
    Ok(())
}

fn add(store: &mut Store, mut args: Args<'_>) -> Result<bool, CommandError> {
    let (limit, mut key) = (store.limits.sparse_hyperloglog_bytes, store.open(args.bytes()?));
    let mut is_changed = !key.exists();
    let mut value = key.or_insert_with(Entry::empty_hyperloglog).hyperloglog_mut(limit)?;
    for element in args.rest() {
        is_changed |= value.add(element)?;
    }
    if is_changed {
        value.mark_stale();
        key.changed(PFADD);
    }
    Ok(is_changed)
}

fn count(store: &mut Store, name: &[u8]) -> Result<u64, CommandError> {
    let Some(value) = store.get(name).map(Entry::hyperloglog).transpose()? else { return Ok(0) };
    if let Some(count) = value.cached_count() {
        return Ok(count);
    }
    let count = value.count()?;
    if store.removes_expired {
        let (limit, mut key) = (store.limits.sparse_hyperloglog_bytes, store.open(name));
        key.or_insert_with(Entry::empty_hyperloglog).hyperloglog_mut(limit)?.cache_count(count);
        // Not as sent, because `PFCOUNT` changes nothing on a replica. No element changed, so no watcher hears.
        key.log_instead(&[b"SETRANGE", name, Digits::new().of(CACHED_COUNT.start), &count.to_le_bytes()]);
        store.changed();
    }
    Ok(count)
}

fn include_all(store: &mut Store, keys: &[&[u8]], union: &mut Union) -> Outcome {
    for key in keys {
        if let Some(entry) = store.get(key) {
            union.include(entry.hyperloglog()?)?;
        }
    }
    Ok(())
}

// A union takes 16 KB of stack, which the other commands should not have to set aside.
#[inline(never)]
fn count_union(store: &mut Store, keys: &[&[u8]]) -> Result<u64, CommandError> {
    let mut union = Union::default();
    include_all(store, keys, &mut union).map(|()| union.count())
}

/// The first key is both a source and the target.
#[inline(never)]
fn merge(store: &mut Store, keys: &[&[u8]]) -> Outcome {
    let mut union = Union::default();
    include_all(store, keys, &mut union)?;
    let (limit, mut key) = (store.limits.sparse_hyperloglog_bytes, store.open(keys[0]));
    key.or_insert_with(Entry::empty_hyperloglog).hyperloglog_mut(limit)?.become_union(&union)?;
    key.changed(PFADD);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_count_is_cached_only_where_keys_may_change() {
        let mut store = Store::new(1, false);
        add(&mut store, Args::new(&[b"key", b"a", b"b"])).unwrap();
        for (may_change, cached) in [(false, None), (true, Some(2))] {
            store.removes_expired = may_change;
            assert_eq!(count(&mut store, b"key"), Ok(2));
            assert_eq!(store.peek(b"key").unwrap().hyperloglog().unwrap().cached_count(), cached);
        }
    }
}
