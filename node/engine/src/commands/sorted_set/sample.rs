//! Reading some of a set, in no particular order: at random, or a page at a time.

use levee_common::command::{Args, CommandError, SortedSetError};
use levee_common::number::DoubleDigits;
use levee_common::resp::Reply;

use super::{Layout, read};
use crate::commands::Outcome;
use crate::commands::members::Picks;
use crate::commands::scan::{ScanCursor, ScanOptions, reply_page};
use crate::store::Store;
use crate::value::Population;

pub fn random(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, picks) = (args.bytes()?, args.optional::<Picks>()?);
    let layout = Layout::new(args.accept("WITHSCORES"), reply);
    args.finish()?;
    if layout != Layout::Members && picks.is_some_and(|picks| picks.count > i64::MAX as usize / 2) {
        return Err(SortedSetError::TooMany.into());
    }
    let (mut random, set) = (store.random.fork(), read(store, key)?);
    match picks {
        Some(picks) => {
            picks.reply(set, &mut random, layout.items_per_element(), reply, |reply, element| {
                layout.write(element, reply)
            })?
        }
        None => reply.bulk_or_null(set.draw(&mut random).map(|(_, element)| element.member)),
    }
    Ok(())
}

pub fn scan(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, ScanCursor(cursor)) = args.parse()?;
    let set = read(store, key)?;
    if set.is_empty() {
        reply_page(reply, |_| (0, 0));
        return Ok(());
    }
    let options = ScanOptions::parse(args, |option, _| {
        Err(if &*option == b"NOVALUES" { SortedSetError::NoValues.into() } else { CommandError::Syntax })
    })?;
    reply_page(reply, |reply| {
        let mut len = 0;
        let next = set.scan(cursor, options.count, |element| {
            if options.matches(element.member) {
                reply.bulk(element.member);
                reply.bulk(DoubleDigits::new().of(element.score));
                len += 2;
            }
        });
        (next, len)
    });
    Ok(())
}
