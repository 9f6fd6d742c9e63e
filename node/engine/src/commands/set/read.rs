//! Reading one set.

use levee_common::command::{Args, CommandError, KeysError};
use levee_common::resp::Reply;

use super::{reply_members, set_of};
use crate::commands::Outcome;
use crate::commands::members::{Picks, handfuls};
use crate::commands::scan::{ScanCursor, ScanOptions, reply_page};
use crate::store::Store;
use crate::value::Population;

pub fn count(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    reply.count(set_of(store.get(args.bytes()?))?.len());
    Ok(())
}

pub fn has(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    reply.flag(set_of(store.get(args.bytes()?))?.contains(args.bytes()?));
    Ok(())
}

pub fn has_each(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let set = set_of(store.get(args.bytes()?))?;
    reply.array(args.len());
    for (members, ahead) in handfuls(args.rest()) {
        ahead.inspect(|ahead| set.prefetch(ahead.iter().copied()));
        members.iter().for_each(|member| reply.flag(set.contains(member)));
    }
    Ok(())
}

pub fn list(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    reply_members(set_of(store.get(args.bytes()?))?, reply);
    Ok(())
}

pub fn pick(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    if args.len() > 2 {
        return Err(CommandError::Syntax);
    }
    let (key, picks, mut random) = (args.bytes()?, args.optional::<Picks>()?, store.random.fork());
    let set = set_of(store.get(key))?;
    match picks {
        Some(picks) => picks.reply(set, &mut random, 1, reply, Reply::bulk)?,
        None => reply.bulk_or_null(set.draw(&mut random).as_ref().map(|(_, member)| &**member)),
    }
    Ok(())
}

pub fn scan(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, ScanCursor(cursor)) = args.parse()?;
    let Some(entry) = store.get(key) else {
        reply_page(reply, |_| (0, 0));
        return Ok(());
    };
    let set = entry.set()?;
    let options = ScanOptions::parse(args, |option, _| match &*option {
        b"NOVALUES" => Err(KeysError::NoValuesOutsideHashScan.into()),
        _ => Err(CommandError::Syntax),
    })?;
    reply_page(reply, |reply| {
        let mut len = 0;
        let next = set.scan(cursor, options.count, |member| {
            if options.matches(&member) {
                reply.bulk(member);
                len += 1;
            }
        });
        (next, len)
    });
    Ok(())
}
