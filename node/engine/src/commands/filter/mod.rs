//! `BF.*` and `CF.*`, as RedisBloom documents them.

mod add;
mod chunks;
mod info;
mod options;

use levee_common::command::{Args, CommandError, FilterCommand, FilterError};
use levee_common::resp::Reply;

use self::options::Options;
use super::Outcome;
use super::members::handfuls;
use crate::context::{Call, Context};
use crate::store::{Entry, Event, EventClass, MemberWords, Store};
use crate::value::filter::{Filter, Full};
use crate::value::{Collection, Type, WrongType};

/// The kind of filter that a command works on.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Bloom,
    Cuckoo,
}

impl Kind {
    #[inline(always)]
    fn view(self, entry: Option<&Entry>) -> Result<Option<&Filter>, WrongType> {
        let is_own =
            |filter: &&Filter| (filter.design().value_type() == Type::Bloom) == (self == Self::Bloom);
        entry.map(|entry| entry.filter().filter(is_own).ok_or(WrongType)).transpose()
    }

    fn existing(self, entry: Option<&Entry>) -> Result<&Filter, CommandError> {
        Ok(self.view(entry)?.ok_or(FilterError::NotFound)?)
    }

    fn refusal(self, full: Full) -> FilterError {
        match (full, self) {
            (Full::NonScaling, Self::Bloom) => FilterError::BloomFull,
            (Full::NonScaling, Self::Cuckoo) => FilterError::CuckooFull,
            (Full::TooLarge, _) => FilterError::TooLarge,
            (Full::NoRoom, _) => FilterError::NoRoom,
        }
    }
}

#[inline(always)]
pub fn member_words(command: FilterCommand) -> MemberWords {
    use FilterCommand::*;
    match command {
        BfAdd | BfExists | CfAdd | CfAddNx | CfCount | CfDel | CfExists => MemberWords::at(2),
        BfMAdd | BfMExists | CfMExists => MemberWords::every(1, 2),
        _ => MemberWords::default(),
    }
}

#[inline]
pub fn run(command: FilterCommand, cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    use FilterCommand::*;
    let mut args = call.spec.args(call.request);
    let (key, store) = (args.bytes()?, &mut cx.engine.store);
    let kind = if call.spec.name.starts_with('b') { Kind::Bloom } else { Kind::Cuckoo };
    match command {
        // As in RedisBloom, a value of another type holds no item.
        BfExists | CfExists => {
            let item = args.bytes()?;
            reply.boolean(
                kind.view(store.get(key)).is_ok_and(|it| it.is_some_and(|filter| filter.contains(item))),
            );
        }
        BfMExists | CfMExists => contain(kind.view(store.get(key)).unwrap_or(None), args.rest(), reply),
        BfCard => reply.integer(kind.view(store.get(key))?.map_or(0, Filter::items) as i64),
        CfCount => {
            let item = args.bytes()?;
            reply.count(kind.view(store.get(key))?.map_or(0, |filter| filter.count(item)));
        }
        BfInfo | CfInfo => info::describe(kind.existing(store.get(key))?, args, reply)?,
        BfScanDump | CfScanDump => chunks::dump(kind, store, key, args, reply)?,
        CfDel => remove(store, key, args, reply)?,
        BfLoadChunk | CfLoadChunk => chunks::load(kind, cx.engine, call, reply)?,
        BfReserve | CfReserve => {
            add::reserve(kind, cx.engine, call, Options::of_reserve(kind, args)?, reply)?
        }
        BfInsert | CfInsert | CfInsertNx => {
            let options = Options::of_insert(kind, &mut args)?;
            add::add(kind, command, cx.engine, call, options, args.rest(), reply)?;
        }
        BfAdd | BfMAdd | CfAdd | CfAddNx => {
            add::add(kind, command, cx.engine, call, Options::default(), args.rest(), reply)?;
        }
    }
    Ok(())
}

fn contain(filter: Option<&Filter>, items: &[&[u8]], reply: &mut Reply) {
    reply.array(items.len());
    for (handful, unloaded) in handfuls(items) {
        if let Some((filter, items)) = filter.zip(unloaded) {
            items.iter().for_each(|item| filter.prefetch_slots(item));
        }
        handful.iter().for_each(|item| reply.boolean(filter.is_some_and(|filter| filter.contains(item))));
    }
}

fn remove(store: &mut Store, key: &[u8], mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (item, mut key) = (args.bytes()?, store.open(key));
    Kind::Cuckoo.existing(key.entry())?;
    let is_removed = key.entry_mut().and_then(Entry::filter_mut).is_some_and(|filter| filter.remove(item));
    if is_removed {
        key.changed(Event(EventClass::GENERIC, "cf.del"));
    }
    reply.boolean(is_removed);
    Ok(())
}

/// A change is announced under the name of its command.
fn event_of(call: Call<'_>) -> Event {
    Event(EventClass::GENERIC, call.spec.name)
}
