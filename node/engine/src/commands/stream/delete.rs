//! Deleting entries by id.

use levee_common::command::{Args, CommandError, StreamError};
use levee_common::resp::Reply;

use super::{UNANNOUNCED, ids, stream_mut};
use crate::commands::Outcome;
use crate::store::{Event, EventClass, Store};
use crate::value::stream::{References, Stream};

const DELETED: Event = Event(EventClass::STREAM, "xdel");

/// What `XDELEX` and `XACKDEL` say about each id.
#[derive(Clone, Copy)]
enum Verdict {
    NotFound = -1,
    Deleted = 1,
    StillNeeded = 2,
}

/// Notes the option called `name`, if it is the first to choose what happens to references.
#[inline]
pub fn take_references(name: &[u8], chosen: &mut Option<References>) -> bool {
    *chosen = match name {
        _ if chosen.is_some() => return false,
        b"KEEPREF" => Some(References::Keep),
        b"DELREF" => Some(References::Delete),
        b"ACKED" => Some(References::Respect),
        _ => return false,
    };
    true
}

pub fn delete(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let mut key = store.open(args.bytes()?);
    let deleted = match stream_mut(&mut key)? {
        Some(stream) => ids::all_plain(args.rest())?.filter(|&id| stream.delete(id)).count(),
        None => 0,
    };
    if deleted > 0 {
        key.changed(DELETED);
    }
    reply.count(deleted);
    Ok(())
}

pub fn delete_with_options(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    delete_each(store, args.bytes()?, None, args, reply)
}

pub fn acknowledge_and_delete(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, group) = args.parse()?;
    delete_each(store, key, Some(group), args, reply)
}

/// With a group, only the entries that are pending in it are deleted, once they are acknowledged.
fn delete_each(
    store: &mut Store,
    key: &[u8],
    group: Option<&[u8]>,
    args: Args<'_>,
    reply: &mut Reply,
) -> Outcome {
    let mut key = store.open(key);
    let stream = stream_mut(&mut key)?;
    let (references, texts) = parse_options(args)?;
    reply.array(texts.len());
    let Some(stream) = stream.filter(|stream| group.is_none_or(|name| stream.groups.get(name).is_some()))
    else {
        texts.iter().for_each(|_| reply.integer(Verdict::NotFound as i64));
        return Ok(());
    };

    let pending =
        |stream: &Stream| stream.groups.iter().map(|(_, group)| group.pending().len()).sum::<usize>();
    let (len_before, pending_before) = (stream.entries.len(), pending(stream));
    for id in ids::all_plain(texts)? {
        let was_pending =
            group.and_then(|name| stream.groups.get_mut(name)).map(|group| group.acknowledge(id));
        let verdict = match was_pending {
            Some(false) => Verdict::NotFound,
            _ if !stream.release(id, references) => Verdict::StillNeeded,
            _ if stream.delete(id) || was_pending.is_some() => Verdict::Deleted,
            _ => Verdict::NotFound,
        };
        reply.integer(verdict as i64);
    }
    if stream.entries.len() < len_before {
        key.changed(DELETED);
    } else if pending(stream) < pending_before {
        key.changed(UNANNOUNCED);
    }
    Ok(())
}

fn parse_options(mut args: Args<'_>) -> Result<(References, &[&[u8]]), CommandError> {
    let (mut references, mut texts) = (None, None);
    while let Some(option) = args.keyword() {
        if &*option == b"IDS" && !args.is_empty() {
            let count = args.parse::<i64>().ok().filter(|&count| count > 0).ok_or(StreamError::IdCount)?;
            texts = Some(args.several(count as usize).ok_or(StreamError::IdCountMismatch)?);
        } else if !take_references(&option, &mut references) {
            return Err(CommandError::Syntax);
        }
    }
    Ok((references.unwrap_or_default(), texts.ok_or(StreamError::NoIds)?))
}
