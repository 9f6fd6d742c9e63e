//! Pushing and popping.

use levee_common::command::{Args, CommandError};
use levee_common::resp::Reply;

use super::{at_least, existing};
use crate::commands::Outcome;
use crate::context::Call;
use crate::store::{Entry, Event, EventClass, OpenKey, Store};
use crate::value::WrongType;
use crate::value::list::{ChunkLimit, Elements, End};

#[inline]
pub fn push(store: &mut Store, end: End, creates: bool, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let limit = ChunkLimit::of(&store.limits);
    let mut key = store.open(args.bytes()?);
    reply.count(if creates || key.exists() { push_all(&mut key, end, args.rest(), limit)? } else { 0 });
    Ok(())
}

/// Returns the list's new length.
#[inline(always)]
pub fn push_all(
    key: &mut OpenKey<'_>,
    end: End,
    elements: &[&[u8]],
    limit: ChunkLimit,
) -> Result<usize, WrongType> {
    let mut list = key.or_insert_with(Entry::empty_list).list_mut(limit)?;
    let len = list.view().len() + elements.len();
    elements.iter().for_each(|element| list.push(end, element));
    key.changed(Event(EventClass::LIST, if end == End::Front { "lpush" } else { "rpush" }));
    Ok(len)
}

#[inline]
pub fn pop(store: &mut Store, end: End, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let (limit, mut args) = (ChunkLimit::of(&store.limits), call.spec.args(call.request));
    let key = args.bytes()?;
    match args.len() {
        0 => {
            if !pop_with(&mut store.open(key), end, 1, limit, |mut popped| reply.bulk_or_null(popped.next()))?
            {
                reply.null();
            }
        }
        1 => {
            let count = at_least(0, &mut args)?.ok_or(CommandError::Negative)?;
            if !pop_with(&mut store.open(key), end, count, limit, |popped| reply.bulks(popped.take(count)))? {
                reply.null_array();
            }
        }
        _ => return Err(CommandError::Arity(call.spec.name)),
    }
    Ok(())
}

/// Lets `read` walk the list from one end, then removes up to `count` elements there. Returns false if there
/// is no list.
#[inline(always)]
pub fn pop_with(
    key: &mut OpenKey<'_>,
    end: End,
    count: usize,
    limit: ChunkLimit,
    read: impl FnOnce(Elements<'_>),
) -> Result<bool, WrongType> {
    let Some(mut list) = existing(key, limit)? else { return Ok(false) };
    let elements = list.view().walk(end, 0);
    let len = elements.len();
    read(elements);
    if count > 0 {
        if count < len {
            list.discard(end, count);
        }
        key.changed(Event(EventClass::LIST, if end == End::Front { "lpop" } else { "rpop" }));
        if count >= len {
            key.delete();
        }
    }
    Ok(true)
}
