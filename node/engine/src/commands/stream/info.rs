//! `XINFO`, with the fields of Redis 7.4.

use levee_common::command::{Args, CommandError, Excerpt, GroupOfKey, StreamError};
use levee_common::resp::Reply;

use super::{count_or_all, stream_in, write_all, write_id, write_record};
use crate::commands::Outcome;
use crate::store::Store;
use crate::value::stream::{Consumer, Group, Progress, Stream, StreamId};

/// How many items each list of the full description has, unless the client says otherwise.
const DEFAULT_COUNT: i64 = 10;

fn find<'a>(store: &'a mut Store, key: &[u8]) -> Result<&'a Stream, CommandError> {
    stream_in(store.get(key))?.ok_or(CommandError::NoSuchKey)
}

/// Writes a field's name, for its value to follow.
fn field<'a>(reply: &'a mut Reply, name: &str) -> &'a mut Reply {
    reply.bulk(name);
    reply
}

pub fn consumers(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let ((key, name), now): ((_, &[u8]), _) = (args.parse()?, store.now());
    let group =
        find(store, key)?.groups.get(name).ok_or_else(|| StreamError::NoGroup(GroupOfKey::new(key, name)))?;
    write_all(reply, group.consumers().iter(), |reply, (name, consumer)| {
        reply.map(4);
        field(reply, "name").bulk(name);
        field(reply, "pending").count(consumer.pending_count());
        field(reply, "idle").integer((now.0 - consumer.seen.0).max(0));
        field(reply, "inactive").integer(consumer.active.map_or(-1, |active| (now.0 - active.0).max(0)));
    });
    Ok(())
}

pub fn groups(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let stream = find(store, args.bytes()?)?;
    let progress = stream.progress();
    write_all(reply, stream.groups.iter(), |reply, (name, group)| {
        reply.map(6);
        field(reply, "name").bulk(name);
        field(reply, "consumers").count(group.consumers().len());
        field(reply, "pending").count(group.pending().len());
        write_position(reply, group, &progress);
    });
    Ok(())
}

/// Three fields.
fn write_position(reply: &mut Reply, group: &Group, progress: &Progress) {
    write_id(field(reply, "last-delivered-id"), group.last_delivered);
    for (name, count) in
        [("entries-read", group.entries_read.map(|read| read as i64)), ("lag", progress.lag(group))]
    {
        match count {
            Some(count) => field(reply, name).integer(count),
            None => field(reply, name).null(),
        }
    }
}

pub fn stream(store: &mut Store, subcommand: &[u8], mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let stream = find(store, args.bytes()?)?;
    let is_full = args.accept("FULL");
    let count =
        if is_full && args.len() == 2 && args.accept("COUNT") { args.parse()? } else { DEFAULT_COUNT };
    args.finish().map_err(|_| StreamError::InfoSyntax(Excerpt::new(subcommand)))?;

    reply.map(if is_full { 9 } else { 10 });
    field(reply, "length").count(stream.entries.len());
    field(reply, "radix-tree-keys").count(stream.entries.block_count());
    field(reply, "radix-tree-nodes").count(stream.entries.index_node_count());
    write_id(field(reply, "last-generated-id"), stream.history.last_id);
    write_id(field(reply, "max-deleted-entry-id"), stream.history.max_deleted_id);
    field(reply, "entries-added").integer(stream.history.entries_added as i64);
    write_id(field(reply, "recorded-first-entry-id"), stream.first_id());
    if is_full {
        write_contents(reply, stream, count_or_all(if count < 0 { DEFAULT_COUNT } else { count }));
        return Ok(());
    }
    field(reply, "groups").count(stream.groups.len());
    for (name, record) in [("first-entry", stream.entries.first()), ("last-entry", stream.entries.last())] {
        match record {
            Some(record) => write_record(field(reply, name), record),
            None => field(reply, name).null(),
        }
    }
    Ok(())
}

/// Two fields, whose lists of entries have up to `count` items each.
fn write_contents(reply: &mut Reply, stream: &Stream, count: usize) {
    write_all(field(reply, "entries"), stream.entries.up_from(StreamId::ZERO).take(count), write_record);
    let progress = stream.progress();
    write_all(field(reply, "groups"), stream.groups.iter(), |reply, (name, group)| {
        reply.map(7);
        field(reply, "name").bulk(name);
        write_position(reply, group, &progress);
        field(reply, "pel-count").count(group.pending().len());
        write_all(field(reply, "pending"), group.pending().iter().take(count), |reply, (id, delivery)| {
            reply.array(4);
            write_id(reply, *id);
            reply.bulk(&delivery.consumer);
            reply.integer(delivery.time.0);
            reply.integer(delivery.count as i64);
        });
        write_all(field(reply, "consumers"), group.consumers().iter(), |reply, (name, consumer)| {
            write_consumer(reply, group, name, consumer, count);
        });
    });
}

fn write_consumer(reply: &mut Reply, group: &Group, name: &[u8], consumer: &Consumer, count: usize) {
    reply.map(5);
    field(reply, "name").bulk(name);
    field(reply, "seen-time").integer(consumer.seen.0);
    field(reply, "active-time").integer(consumer.active.map_or(-1, |active| active.0));
    field(reply, "pel-count").count(consumer.pending_count());
    let pending = group.pending_for(consumer, StreamId::ZERO).take(count);
    write_all(field(reply, "pending"), pending, |reply, (id, delivery)| {
        reply.array(3);
        write_id(reply, *id);
        reply.integer(delivery.time.0);
        reply.integer(delivery.count as i64);
    });
}
