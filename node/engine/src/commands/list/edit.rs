//! Changing the inside of a list.

use levee_common::command::{Args, CommandError, ListError};
use levee_common::resp::Reply;

use super::{directed, existing, resolve, resolve_range};
use crate::commands::Outcome;
use crate::store::{Event, EventClass, Store};
use crate::value::list::{ChunkLimit, End};

pub fn insert(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (limit, key) = (ChunkLimit::of(&store.limits), args.bytes()?);
    let offset = match args.keyword().as_deref() {
        Some(b"BEFORE") => 0,
        Some(b"AFTER") => 1,
        _ => return Err(CommandError::Syntax),
    };
    let ((pivot, element), mut key): ((&[u8], _), _) = (args.parse()?, store.open(key));
    let Some(mut list) = existing(&mut key, limit)? else {
        reply.count(0);
        return Ok(());
    };
    match list.view().iter().position(|candidate| candidate == pivot) {
        Some(index) => {
            list.insert(index + offset, element);
            reply.count(list.view().len());
            key.changed(Event(EventClass::LIST, "linsert"));
        }
        None => reply.integer(-1),
    }
    Ok(())
}

pub fn set(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (limit, mut key) = (ChunkLimit::of(&store.limits), store.open(args.bytes()?));
    let mut list = existing(&mut key, limit)?.ok_or(CommandError::NoSuchKey)?;
    let (index, element) = args.parse()?;
    list.set(resolve(index, list.view().len()).ok_or(ListError::Index)?, element);
    key.changed(Event(EventClass::LIST, "lset"));
    reply.ok();
    Ok(())
}

pub fn remove(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, (from, most), element) = (args.bytes()?, directed(&mut args)?, args.bytes()?);
    let (limit, mut key) = (ChunkLimit::of(&store.limits), store.open(key));
    let (len, removed) = existing(&mut key, limit)?.map_or((0, 0), |mut list| {
        (list.view().len(), list.remove(element, from, if most == 0 { usize::MAX } else { most }))
    });
    if removed > 0 {
        key.changed(Event(EventClass::LIST, "lrem"));
        if removed == len {
            key.delete();
        }
    }
    reply.count(removed);
    Ok(())
}

pub fn trim(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, first, last) = args.parse()?;
    let (limit, mut key) = (ChunkLimit::of(&store.limits), store.open(key));
    if let Some(mut list) = existing(&mut key, limit)? {
        let len = list.view().len();
        let kept = resolve_range(first, last, len);
        for (end, count) in [(End::Back, len - kept.end), (End::Front, kept.start)] {
            if count > 0 && !kept.is_empty() {
                list.discard(end, count);
            }
        }
        key.changed(Event(EventClass::LIST, "ltrim"));
        if kept.is_empty() {
            key.delete();
        }
    }
    reply.ok();
    Ok(())
}
