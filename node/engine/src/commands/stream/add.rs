//! `XADD`, and `XSETID`, which sets the ids that it may give.

use levee_common::command::{Args, CommandError, StreamError};
use levee_common::resp::Reply;

use super::effects::log_joined;
use super::ids::{self, NewId};
use super::trim::{TrimOptions, log_with_trim};
use super::{TRIMMED, stream_in, stream_mut, stream_or_new};
use crate::UnixMillis;
use crate::commands::Outcome;
use crate::store::{Event, EventClass, Store};
use crate::value::stream::{StreamId, payload_size};

const MAX_PAYLOAD: usize = 1 << 30;

pub fn add(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, mut options, mut may_create) = (args.bytes()?, TrimOptions::default(), true);
    let mut wanted = None;
    while let Some(word) = args.keyword() {
        if &*word == b"NOMKSTREAM" {
            may_create = false;
        } else if !options.take(&word, &mut args)? {
            wanted = Some(ids::new(word.raw)?);
            break;
        }
    }
    let (trim, limits) = (options.finish(store)?, store.limits);
    let (Some(wanted), Some(fields @ [_, ..])) = (wanted, args.pairs()) else {
        return Err(CommandError::Arity("xadd"));
    };
    if wanted == NewId::Exactly(StreamId::ZERO) {
        return Err(StreamError::ZeroId.into());
    }

    let mut key = store.open(key);
    let last_id = match stream_in(key.entry())? {
        Some(stream) => stream.history.last_id,
        None if may_create => StreamId::ZERO,
        None => {
            reply.null();
            return Ok(());
        }
    };
    let id = choose_id(wanted, last_id, key.now())?;
    if payload_size(fields) > MAX_PAYLOAD {
        return Err(StreamError::TooLarge.into());
    }
    let stream = stream_or_new(&mut key)?;
    stream.add(id, fields, &limits);
    let trimmed = trim.and_then(|trim| Some((trim, stream.trim(&trim)?)));

    let id = id.text();
    key.changed(Event(EventClass::STREAM, "xadd"));
    if trimmed.is_some() {
        key.changed(TRIMMED);
    }
    if key.is_logged() {
        let name = key.key();
        match trimmed {
            Some((trim, trimmed)) => log_with_trim(&mut key, b"XADD", &trim, trimmed, [&[&id], args.rest()]),
            None => log_joined(&mut key, &[&[b"XADD", name, &id], args.rest()]),
        }
    }
    reply.bulk(&*id);
    Ok(())
}

#[inline]
fn choose_id(wanted: NewId, last: StreamId, now: UnixMillis) -> Result<StreamId, StreamError> {
    let next = last.next().ok_or(StreamError::Exhausted)?;
    let id = match wanted {
        // The clock may stand behind the stream.
        NewId::Automatic => next.max(StreamId { millis: now.0 as u64, sequence: 0 }),
        NewId::InMillis(millis) if millis == next.millis => next,
        NewId::InMillis(millis) => StreamId { millis, sequence: 0 },
        NewId::Exactly(id) => id,
    };
    if id > last { Ok(id) } else { Err(StreamError::StaleId) }
}

pub fn set_id(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, last_id) = (args.bytes()?, ids::plain(args.bytes()?)?);
    let (mut entries_added, mut max_deleted_id) = (None, StreamId::ZERO);
    while let Some(option) = args.keyword() {
        match &*option {
            b"ENTRIESADDED" => {
                let count = u64::try_from(args.parse::<i64>()?);
                entries_added = Some(count.map_err(|_| StreamError::NegativeEntriesAdded)?);
            }
            b"MAXDELETEDID" => {
                max_deleted_id = ids::plain(args.bytes()?)?;
                if last_id < max_deleted_id {
                    return Err(StreamError::LastIdBelow("the provided max_deleted_entry_id").into());
                }
            }
            _ => return Err(CommandError::Syntax),
        }
    }

    let mut key = store.open(key);
    let stream = stream_mut(&mut key)?.ok_or(CommandError::NoSuchKey)?;
    if last_id < stream.history.max_deleted_id {
        return Err(StreamError::LastIdBelow("current max_deleted_entry_id").into());
    }
    if stream.entries.last().is_some_and(|newest| last_id < newest.id) {
        return Err(StreamError::LastIdBelow("the target stream top item").into());
    }
    if entries_added.is_some_and(|added| added < stream.entries.len() as u64) {
        return Err(StreamError::EntriesAddedBelowLength.into());
    }
    let history = &mut stream.history;
    history.last_id = last_id;
    history.entries_added = entries_added.unwrap_or(history.entries_added);
    if max_deleted_id != StreamId::ZERO {
        history.max_deleted_id = max_deleted_id;
    }
    key.changed(Event(EventClass::STREAM, "xsetid"));
    reply.ok();
    Ok(())
}
