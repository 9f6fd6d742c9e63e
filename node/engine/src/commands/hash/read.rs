//! Reading fields.

use levee_common::command::{Args, CommandError, HashError};
use levee_common::resp::Reply;

use super::read_hash;
use crate::commands::Outcome;
use crate::commands::members::{Picks, handfuls};
use crate::commands::scan::{ScanCursor, ScanOptions, reply_page};
use crate::store::Store;
use crate::value::Population;
use crate::value::hash::Field;

#[inline(always)]
pub fn name_and_value(reply: &mut Reply, field: Field<'_>) {
    reply.bulk(field.name);
    reply.bulk(field.value);
}

#[inline]
pub fn one(store: &mut Store, mut args: Args<'_>, write: impl FnOnce(Option<&[u8]>)) -> Outcome {
    write(read_hash(store, args.bytes()?)?.get(args.bytes()?));
    Ok(())
}

pub fn several(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let hash = read_hash(store, args.bytes()?)?;
    reply.array(args.len());
    for (names, ahead) in handfuls(args.rest()) {
        ahead.inspect(|ahead| hash.prefetch(ahead.iter().copied()));
        for name in names {
            if reply.is_overfull() {
                return Err(CommandError::ReplyTooLarge);
            }
            reply.bulk_or_null(hash.get(name));
        }
    }
    Ok(())
}

pub fn count(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    reply.count(read_hash(store, args.bytes()?)?.len());
    Ok(())
}

pub fn all(
    store: &mut Store,
    mut args: Args<'_>,
    reply: &mut Reply,
    header: fn(&mut Reply, usize),
    write: impl Fn(&mut Reply, Field<'_>),
) -> Outcome {
    let hash = read_hash(store, args.bytes()?)?;
    header(reply, if hash.may_hide_fields() { hash.iter().count() } else { hash.len() });
    hash.iter().for_each(|field| write(reply, field));
    Ok(())
}

pub fn pick(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, picks, mut random) = (args.bytes()?, args.optional::<Picks>()?, store.random.fork());
    let with_values = args.accept("WITHVALUES");
    args.finish()?;
    if with_values && picks.is_some_and(|picks| picks.count > i64::MAX as usize / 2) {
        return Err(HashError::PairCount.into());
    }
    let hash = read_hash(store, key)?;
    match picks {
        None => reply.bulk_or_null(hash.pick_repeatedly(1, &mut random).next().map(|field| field.name)),
        Some(picks) => {
            let items_per_pick = if with_values && !reply.is_resp3() { 2 } else { 1 };
            picks.reply(hash, &mut random, items_per_pick, reply, |reply, field| {
                if !with_values {
                    return reply.bulk(field.name);
                }
                if reply.is_resp3() {
                    reply.array(2);
                }
                name_and_value(reply, field);
            })?;
        }
    }
    Ok(())
}

pub fn scan(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, ScanCursor(cursor)) = args.parse()?;
    let Some(hash) = store.get_hash(key)? else {
        reply_page(reply, |_| (0, 0));
        return Ok(());
    };
    let mut items_per_field = 2;
    let options = ScanOptions::parse(args, |option, _| {
        items_per_field = 1;
        if &*option == b"NOVALUES" { Ok(()) } else { Err(CommandError::Syntax) }
    })?;
    reply_page(reply, |reply| {
        let mut len = 0;
        let next = hash.scan(cursor, options.count, |field| {
            if options.matches(field.name) {
                [field.name, field.value][..items_per_field].iter().for_each(|item| reply.bulk(item));
                len += items_per_field;
            }
        });
        (next, len)
    });
    Ok(())
}
