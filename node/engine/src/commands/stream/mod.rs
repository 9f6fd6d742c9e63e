//! Stream commands.

mod add;
mod claim;
mod delete;
mod effects;
mod group;
mod ids;
mod info;
mod pending;
mod range;
mod read;
mod read_group;
mod trim;

use levee_common::command::{Command, StreamCommand};
use levee_common::resp::Reply;

use super::{Outcome, help};
use crate::context::{Call, Context};
use crate::store::{Entry, Event, EventClass, OpenKey};
use crate::value::WrongType;
use crate::value::stream::{Record, Stream, StreamId};

const TRIMMED: Event = Event(EventClass::STREAM, "xtrim");
const CONSUMER_CREATED: Event = Event(EventClass::STREAM, "xgroup-createconsumer");
/// Deliveries and acknowledgements are logged, but neither notify nor spoil a `WATCH`.
const UNANNOUNCED: Event = Event(EventClass::empty(), "");

pub fn run(command: StreamCommand, cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let (args, store, name) = (call.spec.args(call.request), &mut cx.engine.store, call.request[1]);
    match command {
        StreamCommand::Ack => pending::acknowledge(store, args, reply),
        StreamCommand::AckDel => delete::acknowledge_and_delete(store, args, reply),
        StreamCommand::Add => add::add(store, args, reply),
        StreamCommand::AutoClaim => claim::auto_claim(store, args, reply),
        StreamCommand::Claim => claim::claim(store, args, reply),
        StreamCommand::Del => delete::delete(store, args, reply),
        StreamCommand::DelEx => delete::delete_with_options(store, args, reply),
        StreamCommand::Group | StreamCommand::GroupHelp => help(Command::Stream(StreamCommand::Group), reply),
        StreamCommand::GroupCreate => group::create(store, name, args, reply),
        StreamCommand::GroupCreateConsumer => group::create_consumer(store, args, reply),
        StreamCommand::GroupDelConsumer => group::delete_consumer(store, args, reply),
        StreamCommand::GroupDestroy => group::destroy(store, args, reply),
        StreamCommand::GroupSetId => group::set_id(store, name, args, reply),
        StreamCommand::Info | StreamCommand::InfoHelp => help(Command::Stream(StreamCommand::Info), reply),
        StreamCommand::InfoConsumers => info::consumers(store, args, reply),
        StreamCommand::InfoGroups => info::groups(store, args, reply),
        StreamCommand::InfoStream => info::stream(store, name, args, reply),
        StreamCommand::Len => range::len(store, args, reply),
        StreamCommand::Pending => pending::list(store, args, reply),
        StreamCommand::Range => range::oldest_first(store, args, reply),
        StreamCommand::Read => read::read(cx, call, reply),
        StreamCommand::ReadGroup => read_group::read(cx, call, reply),
        StreamCommand::RevRange => range::newest_first(store, args, reply),
        StreamCommand::SetId => add::set_id(store, args, reply),
        StreamCommand::Trim => trim::trim(store, args, reply),
    }
}

#[inline]
fn stream_in(entry: Option<&Entry>) -> Result<Option<&Stream>, WrongType> {
    entry.map(Entry::stream).transpose()
}

#[inline]
fn stream_mut<'a>(key: &'a mut OpenKey<'_>) -> Result<Option<&'a mut Stream>, WrongType> {
    key.entry_mut().map(Entry::stream_mut).transpose()
}

#[inline]
fn stream_or_new<'a>(key: &'a mut OpenKey<'_>) -> Result<&'a mut Stream, WrongType> {
    key.or_insert_with(|key| Entry::of_stream(key, Stream::default())).stream_mut()
}

/// A count from a client, in which zero and less mean "all".
#[inline]
fn count_or_all(count: i64) -> usize {
    if count > 0 { count as usize } else { usize::MAX }
}

#[inline]
fn write_id(reply: &mut Reply, id: StreamId) {
    reply.bulk(&*id.text());
}

#[inline]
fn write_record(reply: &mut Reply, record: Record<'_>) {
    reply.array(2);
    write_id(reply, record.id);
    let fields = record.fields();
    reply.array(2 * fields.len());
    for [name, value] in fields {
        reply.bulk(name);
        reply.bulk(value);
    }
}

/// Writes an array of items whose number is not known beforehand.
#[inline]
fn write_all<T>(reply: &mut Reply, items: impl Iterator<Item = T>, mut write: impl FnMut(&mut Reply, T)) {
    let (start, mut count) = (reply.defer(), 0);
    for item in items {
        write(reply, item);
        count += 1;
    }
    reply.finish_array(start, count);
}
