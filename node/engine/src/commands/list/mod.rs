//! List commands.

mod edit;
mod ends;
mod read;
mod take;

use std::ops::Range;

use levee_common::command::{Args, CommandError, FromArg, ListCommand};
use levee_common::number::parse_integer;
use levee_common::resp::Reply;

use super::Outcome;
use crate::context::{Call, Context};
use crate::store::{Entry, OpenKey};
use crate::value::WrongType;
use crate::value::list::End::{self, Back, Front};
use crate::value::list::{ChunkLimit, List, ListMut};

#[inline]
pub fn run(command: ListCommand, cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    use ListCommand::*;
    let (store, mut args) = (&mut cx.engine.store, call.spec.args(call.request));
    match command {
        BLMove | BRPopLPush => take::move_or_wait(cx, call, reply),
        BLMPop => take::pop_several_or_wait(cx, call, reply),
        BLPop => take::pop_or_wait(cx, Front, call, reply),
        BRPop => take::pop_or_wait(cx, Back, call, reply),
        LIndex => read::index(store, args, reply),
        LInsert => edit::insert(store, args, reply),
        LLen => list_of(store.get(args.bytes()?)).map(|list| reply.count(list.len())),
        LMove | RPopLPush => take::move_or_null(store, args, reply),
        LMPop => take::pop_several(store, args, reply),
        LPop => ends::pop(store, Front, call, reply),
        LPos => read::position(store, args, reply),
        LPush | LPushX => ends::push(store, Front, command == LPush, args, reply),
        LRange => read::range(store, args, reply),
        LRem => edit::remove(store, args, reply),
        LSet => edit::set(store, args, reply),
        LTrim => edit::trim(store, args, reply),
        RPop => ends::pop(store, Back, call, reply),
        RPush | RPushX => ends::push(store, Back, command == RPush, args, reply),
    }
}

#[inline(always)]
fn list_of(entry: Option<&Entry>) -> Result<List<'_>, CommandError> {
    Ok(entry.map_or(Ok(List::default()), Entry::list)?)
}

#[inline(always)]
fn existing<'a>(key: &'a mut OpenKey<'_>, limit: ChunkLimit) -> Result<Option<ListMut<'a>>, WrongType> {
    key.entry_mut().map(|entry| entry.list_mut(limit)).transpose()
}

impl FromArg<'_> for End {
    fn take(args: &mut Args<'_>) -> Result<Self, CommandError> {
        match args.keyword().as_deref() {
            Some(b"LEFT") => Ok(Front),
            Some(b"RIGHT") => Ok(Back),
            _ => Err(CommandError::Syntax),
        }
    }
}

/// A number whose sign says which end to count from.
fn directed(args: &mut Args<'_>) -> Result<(End, usize), CommandError> {
    match args.parse()? {
        i64::MIN => Err(CommandError::OutOfRange(-i64::MAX, i64::MAX)),
        number => Ok((if number < 0 { Back } else { Front }, number.unsigned_abs() as usize)),
    }
}

/// The next argument, if it is an integer of at least `least`.
fn at_least(least: usize, args: &mut Args<'_>) -> Result<Option<usize>, CommandError> {
    let number = parse_integer(args.bytes()?).and_then(|number| usize::try_from(number).ok());
    Ok(number.filter(|&number| number >= least))
}

/// An index, where a negative one counts from the back, if the list has it.
#[inline]
fn resolve(index: i64, len: usize) -> Option<usize> {
    usize::try_from(if index < 0 { index + len as i64 } else { index }).ok().filter(|&index| index < len)
}

/// The indexes from `first` to `last` that the list has.
#[inline]
fn resolve_range(first: i64, last: i64, len: usize) -> Range<usize> {
    let [first, last] = [first, last].map(|index| if index < 0 { index + len as i64 } else { index });
    let [start, end] = [first, last.saturating_add(1)].map(|index| index.clamp(0, len as i64) as usize);
    start..end.max(start)
}
