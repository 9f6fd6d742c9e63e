//! Commands on strings.

mod counter;
mod get;
mod lcs;
mod range;
mod set;

use levee_common::command::{Args, StringCommand, StringError};
use levee_common::resp::Reply;

pub(super) use self::set::{SET, store_expiring};
use super::Outcome;
use super::deadline::TimeUnit;
use crate::context::Context;
use crate::store::Entry;
use crate::value::WrongType;

#[inline(always)]
pub fn run(command: StringCommand, cx: &mut Context<'_>, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    use StringCommand::*;
    let store = &mut cx.engine.store;
    match command {
        Append => range::append(store, args, reply),
        Decr => counter::add(store, args.bytes()?, -1, reply),
        DecrBy => {
            let (key, step): (_, i64) = args.parse()?;
            counter::add(store, key, step.checked_neg().ok_or(StringError::DecrementOverflow)?, reply)
        }
        DelEx => set::delete_on_condition(store, args, reply),
        DelIfEq => set::delete_if_equal(store, args, reply),
        Get => get::get(cx, args, reply),
        GetDel => get::get_and_delete(store, args, reply),
        GetEx => get::get_and_expire(store, args, reply),
        GetRange | Substr => range::get_range(store, args, reply),
        GetSet => set::get_and_set(store, args, reply),
        Incr => counter::add(store, args.bytes()?, 1, reply),
        IncrBy => counter::add(store, args.bytes()?, args.parse()?, reply),
        IncrByFloat => counter::add_decimal(store, args, reply),
        Lcs => lcs::lcs(store, args, reply),
        MGet => get::get_many(store, args, reply),
        MSet => set::set_many(store, args, reply),
        MSetEx => set::set_many_with(store, args, reply),
        MSetNx => set::set_many_if_new(store, args, reply),
        PSetEx => set::set_expiring(store, TimeUnit::Millis, "psetex", args, reply),
        Set => set::set(store, args, reply),
        SetEx => set::set_expiring(store, TimeUnit::Seconds, "setex", args, reply),
        SetNx => set::set_if_new(store, args, reply),
        SetRange => range::set_range(store, args, reply),
        StrLen => {
            reply.count(string_of(store.get(args.bytes()?))?.map_or(0, <[u8]>::len));
            Ok(())
        }
    }
}

#[inline(always)]
pub(super) fn string_of(entry: Option<&Entry>) -> Result<Option<&[u8]>, WrongType> {
    entry.map(Entry::string).transpose()
}
