//! Reading whole strings.

use levee_common::command::{Args, CommandError};
use levee_common::resp::Reply;

use super::string_of;
use crate::client::loans::MIN_LENT_BYTES;
use crate::commands::Outcome;
use crate::commands::deadline::{self, TimeUnit};
use crate::context::Context;
use crate::store::{Entry, Store};

#[inline]
pub fn get(cx: &mut Context<'_>, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let entry = cx.engine.store.get(args.bytes()?);
    match string_of(entry)? {
        Some(string)
            if string.len() >= MIN_LENT_BYTES
                && let Some(loan) = entry.and_then(Entry::lend) =>
        {
            cx.reply_with_loan(loan, reply)
        }
        string => reply.bulk_or_null(string),
    }
    Ok(())
}

pub fn get_many(store: &mut Store, args: Args<'_>, reply: &mut Reply) -> Outcome {
    reply.array(args.len());
    store.for_each_key(
        args.rest(),
        |key| key,
        |store, key| {
            if !reply.is_overfull() {
                reply.bulk_or_null(store.get(key).and_then(|entry| entry.string().ok()));
            }
        },
    );
    Ok(())
}

pub fn get_and_delete(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let mut key = store.open_to_read(args.bytes()?);
    reply.bulk_or_null(string_of(key.entry())?);
    key.delete();
    Ok(())
}

pub fn get_and_expire(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let (mut expiry, mut persists) = (None, false);
    while let Some(option) = args.keyword() {
        match TimeUnit::of_option(&option) {
            Some(unit) if !persists && expiry.is_none_or(|(earlier, _)| earlier == unit) => {
                expiry = Some((unit, args.bytes()?));
            }
            None if &*option == b"PERSIST" && expiry.is_none() => persists = true,
            _ => return Err(CommandError::Syntax),
        }
    }
    let deadline = expiry.map(|(unit, amount)| {
        unit.parse_positive(amount, store.now(), "getex").map(|deadline| unit.jitter(store, key, deadline))
    });
    let mut key = store.open_to_read(key);
    reply.bulk_or_null(string_of(key.entry())?);
    if let Some(deadline) = deadline.filter(|_| key.exists()) {
        deadline::expire_at(&mut key, deadline?);
    } else if persists {
        deadline::persist(&mut key);
    }
    Ok(())
}
