//! Listing and acknowledging a group's pending entries.

use levee_common::command::{Args, CommandError, GroupOfKey, StreamError};
use levee_common::resp::Reply;

use super::{UNANNOUNCED, ids, stream_in, stream_mut, write_all, write_id};
use crate::UnixMillis;
use crate::commands::Outcome;
use crate::store::Store;
use crate::value::stream::{Delivery, Group, StreamId};

pub fn acknowledge(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, group): (_, &[u8]) = args.parse()?;
    let mut key = store.open_to_read(key);
    let count = match stream_mut(&mut key)?.and_then(|stream| stream.groups.get_mut(group)) {
        Some(group) => ids::all_plain(args.rest())?.filter(|&id| group.acknowledge(id)).count(),
        None => 0,
    };
    if count > 0 {
        key.changed(UNANNOUNCED);
    }
    reply.count(count);
    Ok(())
}

/// Which pending entries to list.
struct Filter<'a> {
    min_idle: i64,
    start: StreamId,
    end: StreamId,
    count: usize,
    consumer: Option<&'a [u8]>,
}

impl<'a> Filter<'a> {
    fn parse(mut args: Args<'a>) -> Result<Self, CommandError> {
        if !(3..=6).contains(&args.len()) {
            return Err(CommandError::Syntax);
        }
        let min_idle = if args.accept("IDLE") { args.parse()? } else { 0 };
        let (start, end, count): (_, _, i64) = args.parse()?;
        let (start, end) = (ids::start(start)?, ids::end(end)?);
        Ok(Self { min_idle, start, end, count: count.max(0) as usize, consumer: args.optional()? })
    }

    fn write<'b>(
        &self,
        from_start: impl Iterator<Item = &'b (StreamId, Delivery)>,
        now: UnixMillis,
        reply: &mut Reply,
    ) {
        let in_range = from_start.take_while(|(id, _)| *id <= self.end);
        let chosen = in_range.filter(|(_, delivery)| delivery.idle_millis(now) >= self.min_idle);
        write_all(reply, chosen.take(self.count), |reply, (id, delivery)| {
            reply.array(4);
            write_id(reply, *id);
            reply.bulk(&delivery.consumer);
            reply.integer(delivery.idle_millis(now));
            reply.integer(delivery.count as i64);
        });
    }
}

pub fn list(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let ((key, name), now): ((_, &[u8]), _) = (args.parse()?, store.now());
    let filter = (!args.is_empty()).then(|| Filter::parse(args)).transpose()?;
    let group = stream_in(store.get(key))?.and_then(|stream| stream.groups.get(name));
    let group = group.ok_or_else(|| StreamError::NoKeyOrGroup(GroupOfKey::new(key, name)))?;
    let Some(filter) = filter else {
        summarize(group, reply);
        return Ok(());
    };
    match filter.consumer.map(|name| group.consumers().get(name)) {
        None => filter.write(group.pending().up_from(filter.start), now, reply),
        Some(Some(consumer)) => filter.write(group.pending_for(consumer, filter.start), now, reply),
        Some(None) => reply.array(0),
    }
    Ok(())
}

fn summarize(group: &Group, reply: &mut Reply) {
    reply.array(4);
    reply.count(group.pending().len());
    let Some(((lowest, _), (highest, _))) = group.pending().first().zip(group.pending().last()) else {
        reply.null();
        reply.null();
        return reply.null_array();
    };
    write_id(reply, *lowest);
    write_id(reply, *highest);
    let busy = group.consumers().iter().filter(|(_, consumer)| consumer.pending_count() > 0);
    write_all(reply, busy, |reply, (name, consumer)| {
        reply.array(2);
        reply.bulk(name);
        reply.bulk_integer(consumer.pending_count());
    });
}
