//! Listing keys.

use levee_common::command::{Args, CommandError, KeysError};
use levee_common::glob::Pattern;
use levee_common::resp::Reply;

use crate::commands::Outcome;
use crate::commands::scan::{ScanCursor, ScanOptions, reply_page};
use crate::store::{Position, Store};

pub fn keys(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let pattern: Pattern<'_> = args.parse()?;
    let live = store.database().iter().filter(|entry| !entry.is_hidden(store.now()));
    let start = reply.defer();
    let len = live.filter(|entry| pattern.lists(entry.key())).map(|entry| reply.bulk(entry.key())).count();
    reply.finish_array(start, len);
    Ok(())
}

pub fn scan(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let ScanCursor(cursor) = args.parse()?;
    let mut type_name = None;
    let options = ScanOptions::parse(args, |option, args| match &*option {
        b"TYPE" => args.bytes().map(|name| type_name = Some(name)),
        b"NOVALUES" => Err(KeysError::NoValuesOutsideHashScan.into()),
        _ => Err(CommandError::Syntax),
    })?;
    let (database, now) = (store.database(), store.now());
    reply_page(reply, |reply| {
        let (mut position, mut visited, mut len) = (Position(cursor), 0, 0);
        while position < database.end() && visited < options.count {
            position = database.scan(position, options.count - visited, |entry| {
                visited += 1;
                let has_type = |name: &[u8]| name.eq_ignore_ascii_case(entry.value_type().name().as_bytes());
                if !entry.is_hidden(now) && options.matches(entry.key()) && type_name.is_none_or(has_type) {
                    reply.bulk(entry.key());
                    len += 1;
                }
            });
        }
        (if position < database.end() { position.0 } else { 0 }, len)
    });
    Ok(())
}
