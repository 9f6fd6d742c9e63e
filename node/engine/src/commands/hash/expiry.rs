//! Setting and reading the deadlines of fields.

use levee_common::command::Args;
use levee_common::resp::Reply;

use super::syntax::{self, Access, Expire, Lifetime};
use super::{edit_existing, edit_fields, event, read_hash, report_deletion, stored_hash};
use crate::UnixMillis;
use crate::commands::deadline::TimeUnit;
use crate::commands::members::handfuls;
use crate::commands::{Digits, Outcome};
use crate::store::{Entry, OpenKey, Store};
use crate::value::hash::FieldMut;

// What the reply says about each field.
const NO_FIELD: i64 = -2;
const NO_DEADLINE: i64 = -1;
const REFUSED: i64 = 0;
const CHANGED: i64 = 1;
const DELETED: i64 = 2;

/// Gives fields one deadline, or deletes them if it is not in the future.
struct Expiring<'a> {
    deadline: UnixMillis,
    is_overdue: bool,
    count: usize,
    /// `None` while nothing is logged.
    names: Option<Vec<&'a [u8]>>,
}

impl<'a> Expiring<'a> {
    fn new(key: &OpenKey<'_>, deadline: UnixMillis) -> Self {
        Self { deadline, is_overdue: deadline <= key.now(), count: 0, names: key.is_logged().then(Vec::new) }
    }

    fn apply(&mut self, name: &'a [u8], field: FieldMut<'_>) -> i64 {
        self.count += 1;
        self.names.iter_mut().for_each(|names| names.push(name));
        if self.is_overdue {
            field.remove();
            return DELETED;
        }
        field.set_deadline(Some(self.deadline));
        CHANGED
    }

    fn finish(self, key: &mut OpenKey<'_>) {
        if self.count == 0 {
            return;
        }
        report_deadline(key, self.is_overdue);
        match self.names {
            Some(names) if self.is_overdue => key.log_instead(&[&[b"HDEL", key.key()], &names[..]].concat()),
            Some(names) => {
                let (mut time, mut count) = (Digits::new(), Digits::new());
                let head =
                    [b"HPEXPIREAT", key.key(), time.of(self.deadline.0), b"FIELDS", count.of(self.count)];
                key.log_instead(&[&head[..], &names].concat());
            }
            None => {}
        }
    }
}

fn report_deadline(key: &mut OpenKey<'_>, is_overdue: bool) {
    if is_overdue {
        report_deletion(key);
    } else {
        key.schedule_fields();
        key.changed(event("hexpire"));
    }
}

fn deadline_of(field: &FieldMut<'_>) -> Option<UnixMillis> {
    field.get()?.deadline
}

/// Returns whether the field had a deadline.
fn clear_deadline(field: FieldMut<'_>) -> bool {
    deadline_of(&field).map(|_| field.set_deadline(None)).is_some()
}

pub fn set(
    store: &mut Store,
    unit: TimeUnit,
    command: &'static str,
    mut args: Args<'_>,
    reply: &mut Reply,
) -> Outcome {
    let mut key = store.open(args.bytes()?);
    stored_hash(&key)?;
    let Expire { deadline, condition, names } = Expire::parse(args, unit, key.now(), command)?;
    let mut expiring = Expiring::new(&key, deadline);
    reply.array(names.len());
    edit_existing(&mut key, names, |name, field| {
        reply.integer(match field {
            None => NO_FIELD,
            Some(field) if condition.is_some_and(|it| !it.allows(deadline_of(&field), deadline)) => REFUSED,
            Some(field) => expiring.apply(name, field),
        });
    })?;
    expiring.finish(&mut key);
    Ok(())
}

pub fn get(store: &mut Store, unit: TimeUnit, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    // Unlike a key's, a field's seconds are rounded up.
    let (origin, unit_millis) = match unit {
        TimeUnit::Seconds => (store.now().0, 1000),
        TimeUnit::Millis => (store.now().0, 1),
        TimeUnit::UnixSeconds => (0, 1000),
        TimeUnit::UnixMillis => (0, 1),
    };
    let hash = read_hash(store, args.bytes()?)?;
    let names = syntax::only_fields(args)?;
    reply.array(names.len());
    for (names, ahead) in handfuls(names) {
        ahead.inspect(|ahead| hash.prefetch(ahead.iter().copied()));
        for name in names {
            reply.integer(match hash.find(name) {
                None => NO_FIELD,
                Some((_, None)) => NO_DEADLINE,
                Some((_, Some(deadline))) => (deadline.0 - origin + unit_millis - 1) / unit_millis,
            });
        }
    }
    Ok(())
}

pub fn persist(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (mut key, mut persisted) = (store.open(args.bytes()?), false);
    stored_hash(&key)?;
    let names = syntax::only_fields(args)?;
    reply.array(names.len());
    edit_existing(&mut key, names, |_, field| {
        let had_deadline = field.map(clear_deadline);
        persisted |= had_deadline == Some(true);
        reply.integer(had_deadline.map_or(NO_FIELD, |had| if had { CHANGED } else { NO_DEADLINE }));
    })?;
    if persisted {
        key.changed(event("hpersist"));
    }
    Ok(())
}

pub fn get_and_expire(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (mut key, mut persisted) = (store.open(args.bytes()?), false);
    stored_hash(&key)?;
    let Access { lifetime, words: names, .. } = Access::parse(args, false, key.now())?;
    let mut expiring = match lifetime {
        Lifetime::Until(deadline) => Some(Expiring::new(&key, deadline)),
        Lifetime::Keep | Lifetime::Persist => None,
    };
    reply.array(names.len());
    edit_existing(&mut key, names, |name, field| {
        let Some(field) = field else { return reply.null() };
        reply.bulk_or_null(field.get().map(|field| field.value));
        if let Some(expiring) = &mut expiring {
            expiring.apply(name, field);
        } else if lifetime == Lifetime::Persist {
            persisted |= clear_deadline(field);
        }
    })?;
    if let Some(expiring) = expiring {
        expiring.finish(&mut key);
    } else if persisted {
        key.changed(event("hpersist"));
    }
    Ok(())
}

pub fn set_and_expire(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, now, limit) = (args.bytes()?, store.now(), store.limits.hash);
    let Access { lifetime, must_exist, words } = Access::parse(args, true, now)?;
    let (mut key, (pairs, _)) = (store.open(key), words.as_chunks::<2>());
    let names = pairs.iter().map(|pair| pair[0]);
    key.prepare_fields(names.clone());
    let hash = stored_hash(&key)?;
    let is_allowed =
        must_exist.is_none_or(|exists| names.clone().all(|name| hash.get(name).is_some() == exists));
    reply.flag(is_allowed);
    if !is_allowed {
        return Ok(());
    }
    let mut hash = key.or_insert_with(Entry::empty_hash).hash_mut()?;
    edit_fields(
        &mut hash,
        pairs,
        |pair| pair[0],
        |[_, value], field| match lifetime {
            Lifetime::Keep => {
                let deadline = deadline_of(&field);
                field.set(value, deadline, limit);
            }
            Lifetime::Persist => field.set(value, None, limit),
            Lifetime::Until(deadline) if deadline > now => field.set(value, Some(deadline), limit),
            Lifetime::Until(_) => _ = field.remove(),
        },
    );
    key.changed(event("hset"));
    let Lifetime::Until(deadline) = lifetime else { return Ok(()) };
    report_deadline(&mut key, deadline <= now);
    if key.is_logged() && deadline <= now {
        key.log_instead(&[b"HDEL", key.key()].into_iter().chain(names).collect::<Vec<_>>());
    } else if key.is_logged() {
        let (mut time, mut count) = (Digits::new(), Digits::new());
        let head = [b"HSETEX", key.key(), b"PXAT", time.of(deadline.0), b"FIELDS", count.of(pairs.len())];
        key.log_instead(&[&head[..], words].concat());
    }
    Ok(())
}
