//! Replacing and conditionally deleting whole strings.

use levee_common::command::{Args, CommandError, StringError};
use levee_common::resp::Reply;

use super::string_of;
use crate::UnixMillis;
use crate::commands::deadline::{TimeUnit, delete_as_overdue};
use crate::commands::{Digits, Outcome};
use crate::store::{Event, EventClass, OpenKey, Store};
use crate::value::WrongType;

pub(in crate::commands) const SET: Event = Event(EventClass::STRING, "set");

#[derive(Clone, Copy)]
enum Condition<'a> {
    Equal(&'a [u8]),
    Different(&'a [u8]),
}

impl Condition<'_> {
    #[inline]
    fn holds(self, key: &OpenKey<'_>) -> Result<bool, WrongType> {
        Ok(match self {
            Self::Equal(expected) => string_of(key.entry())? == Some(expected),
            Self::Different(expected) => string_of(key.entry())? != Some(expected),
        })
    }
}

#[derive(Default)]
struct Options<'a> {
    must_exist: Option<bool>,
    condition: Option<Condition<'a>>,
    expiry: Option<(TimeUnit, &'a [u8])>,
    keeps_deadline: bool,
    returns_old: bool,
}

impl<'a> Options<'a> {
    /// An option may be repeated, but not joined by another of its kind. As in Redis, `NX` and `XX` may follow
    /// a comparison but not precede it.
    #[inline]
    fn parse(mut args: Args<'a>) -> Result<Self, CommandError> {
        use Condition::*;
        let mut options = Self::default();
        while let Some(option) = args.keyword() {
            match (&*option, options.must_exist, options.condition) {
                (b"NX", None | Some(false), _) => options.must_exist = Some(false),
                (b"XX", None | Some(true), _) => options.must_exist = Some(true),
                (b"IFEQ", None, None | Some(Equal(_))) => options.condition = Some(Equal(args.bytes()?)),
                (b"IFNE", None, None | Some(Different(_))) => {
                    options.condition = Some(Different(args.bytes()?))
                }
                (b"GET", ..) => options.returns_old = true,
                (b"KEEPTTL", ..) if options.expiry.is_none() => options.keeps_deadline = true,
                (other, ..) => match TimeUnit::of_option(other) {
                    Some(unit)
                        if !options.keeps_deadline
                            && options.expiry.is_none_or(|(earlier, _)| earlier == unit) =>
                    {
                        options.expiry = Some((unit, args.bytes()?));
                    }
                    _ => return Err(CommandError::Syntax),
                },
            }
        }
        Ok(options)
    }

    #[inline]
    fn deadline(&self, store: &Store, name: &'static str) -> Result<Option<UnixMillis>, CommandError> {
        self.expiry.map(|(unit, amount)| unit.parse_positive(amount, store.present(), name)).transpose()
    }

    #[inline]
    fn jitter(&self, store: &mut Store, key: &[u8], deadline: Option<UnixMillis>) -> Option<UnixMillis> {
        self.expiry.zip(deadline).map(|((unit, _), deadline)| unit.jitter(store, key, deadline))
    }

    #[inline]
    fn store(&self, key: &mut OpenKey<'_>, value: &[u8], deadline: Option<UnixMillis>) {
        match deadline {
            Some(deadline) => store_expiring(key, value, deadline),
            None => {
                key.put_string(value, key.deadline().filter(|_| self.keeps_deadline));
                key.changed(SET);
            }
        }
    }
}

#[inline(always)]
fn store_lasting(key: &mut OpenKey<'_>, value: &[u8]) {
    key.put_string(value, None);
    key.changed(SET);
}

pub(in crate::commands) fn store_expiring(key: &mut OpenKey<'_>, value: &[u8], deadline: UnixMillis) {
    if deadline <= key.now() {
        return delete_as_overdue(key);
    }
    key.put_string(value, Some(deadline));
    key.changed(SET);
    key.changed(Event::EXPIRE);
    if key.is_logged() {
        key.log_instead(&[b"SET", key.key(), value, b"PXAT", Digits::new().of(deadline.0)]);
    }
}

#[inline]
pub fn set(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, value) = (args.bytes()?, args.bytes()?);
    if !args.is_empty() {
        return set_with(store, key, value, &Options::parse(args)?, reply);
    }
    store_lasting(&mut store.open(key), value);
    reply.ok();
    Ok(())
}

fn set_with(
    store: &mut Store,
    key: &[u8],
    value: &[u8],
    options: &Options<'_>,
    reply: &mut Reply,
) -> Outcome {
    let deadline = options.jitter(store, key, options.deadline(store, "set")?);
    let mut key = if options.returns_old { store.open_to_read(key) } else { store.open(key) };
    let applies = options.must_exist.is_none_or(|wanted| wanted == key.exists())
        && options.condition.map_or(Ok(true), |condition| condition.holds(&key))?;
    match (options.returns_old, applies) {
        (true, _) => reply.bulk_or_null(string_of(key.entry())?),
        (false, true) => reply.ok(),
        (false, false) => reply.null(),
    }
    if applies {
        options.store(&mut key, value, deadline);
    }
    Ok(())
}

pub fn get_and_set(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    set_with(store, args.bytes()?, args.bytes()?, &Options { returns_old: true, ..Options::default() }, reply)
}

pub fn set_expiring(
    store: &mut Store,
    unit: TimeUnit,
    name: &'static str,
    mut args: Args<'_>,
    reply: &mut Reply,
) -> Outcome {
    let (key, amount, value) = args.parse()?;
    let deadline = unit.parse_positive(amount, store.present(), name)?;
    let deadline = unit.jitter(store, key, deadline);
    store_expiring(&mut store.open(key), value, deadline);
    reply.ok();
    Ok(())
}

pub fn set_if_new(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (mut key, value) = (store.open(args.bytes()?), args.bytes()?);
    reply.flag(!key.exists());
    if !key.exists() {
        store_lasting(&mut key, value);
    }
    Ok(())
}

fn store_pairs(store: &mut Store, pairs: &[[&[u8]; 2]]) {
    store.for_each_key(
        pairs,
        |[key, _]| key,
        |store, [key, value]| store_lasting(&mut store.open(key), value),
    );
}

pub fn set_many(store: &mut Store, args: Args<'_>, reply: &mut Reply) -> Outcome {
    store_pairs(store, args.pairs().ok_or(CommandError::Arity("mset"))?);
    reply.ok();
    Ok(())
}

pub fn set_many_if_new(store: &mut Store, args: Args<'_>, reply: &mut Reply) -> Outcome {
    let pairs = args.pairs().ok_or(CommandError::Arity("msetnx"))?;
    let all_new = pairs.iter().all(|[key, _]| !store.open(key).exists());
    if all_new {
        store_pairs(store, pairs);
    }
    reply.flag(all_new);
    Ok(())
}

pub fn set_many_with(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let count = args.parse::<i64>().ok().filter(|count| (1..=i32::MAX.into()).contains(count));
    let count = count.ok_or(StringError::PairCount)? as usize;
    let (pairs, _) = args.several(2 * count).ok_or(StringError::MissingPairs)?.as_chunks();
    let options = Options::parse(args)?;
    if options.returns_old || options.condition.is_some() {
        return Err(CommandError::Syntax);
    }
    let deadline = options.deadline(store, "msetex")?;
    let applies = options
        .must_exist
        .is_none_or(|wanted| pairs.iter().all(|[key, _]| store.open(key).exists() == wanted));
    if applies {
        store.for_each_key(
            pairs,
            |[key, _]| key,
            |store, [key, value]| {
                let deadline = options.jitter(store, key, deadline);
                options.store(&mut store.open(key), value, deadline);
            },
        );
    }
    reply.flag(applies);
    Ok(())
}

pub fn delete_on_condition(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    if !matches!(args.len(), 1 | 3) {
        return Err(CommandError::Arity("delex"));
    }
    let mut key = store.open(args.bytes()?);
    let applies = match args.keyword() {
        Some(option) if key.exists() => {
            let value = string_of(key.entry()).map_err(|_| StringError::ConditionOnOtherType)?;
            match &*option {
                b"IFEQ" => value == Some(args.bytes()?),
                b"IFNE" => value != Some(args.bytes()?),
                _ => return Err(StringError::UnknownCondition.into()),
            }
        }
        _ => true,
    };
    reply.flag(applies && key.delete());
    Ok(())
}

pub fn delete_if_equal(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let mut key = store.open(args.bytes()?);
    reply.flag(Condition::Equal(args.bytes()?).holds(&key)? && key.delete());
    Ok(())
}
