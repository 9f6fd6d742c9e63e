//! Taking members from an end, at once or when one arrives. Commands that can wait are logged as a plain pop.

use levee_common::command::{Args, CommandError, SortedSetError};
use levee_common::resp::Reply;

use super::{End, Layout, at_least, report_removal};
use crate::UnixMillis;
use crate::client::blocking::Wait;
use crate::commands::{Digits, Outcome, timeout};
use crate::context::{Call, Context};
use crate::store::{OpenKey, Store};
use crate::value::Type;
use crate::value::sorted_set::Elements;

fn pop_name(end: End) -> &'static str {
    if end == End::Min { "zpopmin" } else { "zpopmax" }
}

/// Shows up to `count` elements, then removes them. Returns false if the key does not exist.
#[inline]
fn take(
    key: &mut OpenKey<'_>,
    end: End,
    count: usize,
    show: impl FnOnce(Elements<'_>),
) -> Result<bool, CommandError> {
    let Some(entry) = key.entry_mut() else { return Ok(false) };
    let mut set = entry.sorted_set_mut()?;
    let len = set.read().len();
    let ranks = if end == End::Min { 0..count.min(len) } else { len.saturating_sub(count)..len };
    show(set.read().range(ranks.clone()));
    if count > 0 {
        set.remove_range(ranks);
        report_removal(key, pop_name(end));
    }
    Ok(true)
}

pub fn pop(store: &mut Store, end: End, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let (count, layout) = match args.len() {
        0 => (1, Layout::Flat),
        1 => (at_least(0, &mut args)?.ok_or(CommandError::Negative)?, Layout::new(true, reply)),
        _ => return Err(CommandError::Syntax),
    };
    if !take(&mut store.open(key), end, count, |taken| layout.write_all(taken, end, reply))? {
        reply.array(0);
    }
    Ok(())
}

/// A pop from the first of several keys that exists.
struct FirstPop<'a> {
    keys: &'a [&'a [u8]],
    end: End,
    count: usize,
}

impl<'a> FirstPop<'a> {
    fn parse(mut args: Args<'a>) -> Result<Self, CommandError> {
        let keys = at_least(1, &mut args)?.ok_or(SortedSetError::NotPositive("numkeys"))?;
        let keys = args.several(keys).ok_or(CommandError::Syntax)?;
        let end = match args.keyword().as_deref() {
            Some(b"MIN") => End::Min,
            Some(b"MAX") => End::Max,
            _ => return Err(CommandError::Syntax),
        };
        let count = if args.accept("COUNT") { at_least(1, &mut args)? } else { Some(1) };
        let count = count.ok_or(SortedSetError::NotPositive("count"))?;
        args.finish().map(|()| Self { keys, end, count })
    }

    /// Returns false, and shows nothing, if none of the keys exists.
    fn run(
        &self,
        store: &mut Store,
        mut show: impl FnMut(&[u8], Elements<'_>),
    ) -> Result<bool, CommandError> {
        for &name in self.keys {
            let mut key = store.open(name);
            if take(&mut key, self.end, self.count, |taken| show(name, taken))? {
                key.log_instead(&[pop_name(self.end).as_bytes(), name, Digits::new().of(self.count)]);
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn reply_with_pairs(&self, store: &mut Store, reply: &mut Reply) -> Result<bool, CommandError> {
        self.run(store, |name, taken| {
            reply.array(2);
            reply.bulk(name);
            Layout::Pairs.write_all(taken, self.end, reply);
        })
    }

    fn wait(&self, cx: &mut Context<'_>, deadline: UnixMillis, retry: Call<'_>, reply: &mut Reply) {
        cx.block(
            Wait { keys: self.keys, value_type: Type::SortedSet, minds_removal: false, deadline, retry },
            reply,
        );
    }
}

pub fn pop_several(store: &mut Store, args: Args<'_>, reply: &mut Reply) -> Outcome {
    if !FirstPop::parse(args)?.reply_with_pairs(store, reply)? {
        reply.null_array();
    }
    Ok(())
}

pub fn pop_several_or_wait(cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let mut args = call.spec.args(call.request);
    let (timeout, pop) = (args.bytes()?, FirstPop::parse(args)?);
    let deadline = timeout::in_seconds(timeout, cx.engine.store.now())?;
    if !pop.reply_with_pairs(&mut cx.engine.store, reply)? {
        pop.wait(cx, deadline, call, reply);
    }
    Ok(())
}

pub fn pop_or_wait(cx: &mut Context<'_>, end: End, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let (timeout, keys) = call.spec.args(call.request).rest().split_last().ok_or(CommandError::Syntax)?;
    let (pop, deadline) =
        (FirstPop { keys, end, count: 1 }, timeout::in_seconds(timeout, cx.engine.store.now())?);
    let has_popped = pop.run(&mut cx.engine.store, |name, taken| {
        reply.array(3);
        reply.bulk(name);
        taken.for_each(|element| Layout::Flat.write(element, reply));
    })?;
    if !has_popped {
        pop.wait(cx, deadline, call, reply);
    }
    Ok(())
}
