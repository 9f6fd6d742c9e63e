//! Taking elements across several keys, at once or when one arrives. Commands that can wait are logged as the
//! pop or move that they came to.

use levee_common::command::{Args, CommandError, ListError};
use levee_common::resp::Reply;

use super::ends::{pop_with, push_all};
use super::{at_least, list_of};
use crate::UnixMillis;
use crate::client::blocking::Wait;
use crate::commands::{Digits, Outcome, timeout};
use crate::context::{Call, Context};
use crate::store::Store;
use crate::value::Type;
use crate::value::list::{ChunkLimit, End};

fn wait(cx: &mut Context<'_>, keys: &[&[u8]], deadline: UnixMillis, retry: Call<'_>, reply: &mut Reply) {
    cx.block(Wait { keys, value_type: Type::List, minds_removal: false, deadline, retry }, reply);
}

fn pop_name(end: End) -> &'static [u8] {
    if end == End::Front { b"LPOP" } else { b"RPOP" }
}

pub fn pop_or_wait(cx: &mut Context<'_>, end: End, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let (store, args) = (&mut cx.engine.store, call.spec.args(call.request));
    let (timeout, keys) = args.rest().split_last().ok_or(CommandError::Syntax)?;
    let (deadline, limit) = (timeout::in_seconds(timeout, store.now())?, ChunkLimit::of(&store.limits));
    for &name in keys {
        let mut key = store.open(name);
        if pop_with(&mut key, end, 1, limit, |mut popped| {
            reply.array(2);
            reply.bulk(name);
            reply.bulk_or_null(popped.next());
        })? {
            key.log_instead(&[pop_name(end), name]);
            return Ok(());
        }
    }
    wait(cx, keys, deadline, call, reply);
    Ok(())
}

struct MultiPop<'a> {
    keys: &'a [&'a [u8]],
    end: End,
    count: usize,
}

impl<'a> MultiPop<'a> {
    fn parse(mut args: Args<'a>) -> Result<Self, CommandError> {
        let keys = at_least(1, &mut args)?.ok_or(ListError::NotPositive("numkeys"))?;
        let (keys, end) = (args.several(keys).ok_or(CommandError::Syntax)?, args.parse()?);
        let count = if args.accept("COUNT") { at_least(1, &mut args)? } else { Some(1) };
        let count = count.ok_or(ListError::NotPositive("count"))?;
        args.finish().map(|()| Self { keys, end, count })
    }

    /// Returns false, and replies nothing, if none of the lists exists.
    fn run(&self, store: &mut Store, reply: &mut Reply) -> Result<bool, CommandError> {
        let limit = ChunkLimit::of(&store.limits);
        for &name in self.keys {
            let mut key = store.open(name);
            if pop_with(&mut key, self.end, self.count, limit, |popped| {
                reply.array(2);
                reply.bulk(name);
                reply.bulks(popped.take(self.count));
            })? {
                key.log_instead(&[pop_name(self.end), name, Digits::new().of(self.count)]);
                return Ok(true);
            }
        }
        Ok(false)
    }
}

pub fn pop_several(store: &mut Store, args: Args<'_>, reply: &mut Reply) -> Outcome {
    if !MultiPop::parse(args)?.run(store, reply)? {
        reply.null_array();
    }
    Ok(())
}

pub fn pop_several_or_wait(cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let mut args = call.spec.args(call.request);
    let (timeout, pop) = (args.bytes()?, MultiPop::parse(args)?);
    let deadline = timeout::in_seconds(timeout, cx.engine.store.now())?;
    if !pop.run(&mut cx.engine.store, reply)? {
        wait(cx, pop.keys, deadline, call, reply);
    }
    Ok(())
}

struct Move<'a> {
    source: &'a [u8],
    target: &'a [u8],
    from: End,
    to: End,
}

impl<'a> Move<'a> {
    /// The older commands name no ends, and have at most a timeout after their keys.
    fn parse(args: &mut Args<'a>) -> Result<Self, CommandError> {
        let (source, target) = args.parse()?;
        let (from, to) = if args.len() >= 2 { args.parse()? } else { (End::Back, End::Front) };
        Ok(Self { source, target, from, to })
    }

    /// Returns false, and replies nothing, if the source does not exist.
    fn run(&self, store: &mut Store, reply: &mut Reply) -> Result<bool, CommandError> {
        let (limit, source) = (ChunkLimit::of(&store.limits), store.open(self.source));
        let Some(element) = list_of(source.entry())?.walk(self.from, 0).next() else { return Ok(false) };
        reply.bulk(element);
        // The reply has a copy that outlives the borrow of the source.
        let end = reply.bytes.len() - b"\r\n".len();
        let element = &reply.bytes[end - element.len()..end];
        // Pushing first keeps a rotated list of one element, and its deadline.
        push_all(&mut store.open(self.target), self.to, &[element], limit)?;
        Ok(pop_with(&mut store.open(self.source), self.from, 1, limit, |_| {})?)
    }
}

pub fn move_or_null(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    if !Move::parse(&mut args)?.run(store, reply)? {
        reply.null();
    }
    Ok(())
}

pub fn move_or_wait(cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let (store, mut args) = (&mut cx.engine.store, call.spec.args(call.request));
    let transfer = Move::parse(&mut args)?;
    let deadline = timeout::in_seconds(args.bytes()?, store.now())?;
    if transfer.run(store, reply)? {
        let name = |end| if end == End::Front { &b"LEFT"[..] } else { b"RIGHT" };
        store.log_instead(&[
            b"LMOVE",
            transfer.source,
            transfer.target,
            name(transfer.from),
            name(transfer.to),
        ]);
    } else if cx.can_block() {
        wait(cx, &[transfer.source], deadline, call, reply);
    } else {
        reply.null();
    }
    Ok(())
}
