//! Writing a stream: its blocks as listpacks, its counters, and then each group's pending entries and consumers.

use super::put::{Put, WIDE};
use crate::UnixMillis;
use crate::rdb::format::entry_flag;
use crate::rdb::listpack::Writer;
use crate::value::stream::{Group, Name, Record, Stream, StreamId};

/// How many pending entries are written at a time.
const BATCH: usize = 128;

/// What is to be written next.
pub enum Place {
    Block(StreamId),
    Group(Name),
    Pending { group: Name, from: StreamId },
    Consumer { group: Name, name: Name },
    Assigned { group: Name, consumer: Name, from: StreamId },
}

pub fn open(out: &mut Vec<u8>, stream: &Stream) -> Place {
    out.put_count(stream.entries.block_count());
    Place::Block(StreamId::ZERO)
}

/// Writes a few kilobytes at most, but for big entries. Returns the next place, unless the stream is finished.
pub fn write_some(out: &mut Vec<u8>, stream: &Stream, place: &Place) -> Option<Place> {
    let group_named = |name: &Name| -> &Group { stream.groups.get(name).expect("the stream is unchanged") };
    let go_to_consumer = |group: &Name, next: Option<&Name>| match next {
        Some(name) => Some(Place::Consumer { group: group.clone(), name: name.clone() }),
        None => stream.groups.up_from(group.clone()).nth(1).map(|(name, _)| Place::Group(name.clone())),
    };
    match place {
        &Place::Block(from) => {
            if let Some((last, records)) = stream.entries.block_from(from) {
                write_block(out, records);
                if let Some(next) = last.next() {
                    return Some(Place::Block(next));
                }
            }
            write_counters(out, stream);
            stream.groups.first().map(|(name, _)| Place::Group(name.clone()))
        }
        Place::Group(name) => {
            let group = group_named(name);
            out.put_string(name);
            put_id(out, group.last_delivered);
            out.put_number(group.entries_read.unwrap_or(u64::MAX));
            out.put_count(group.pending().len());
            Some(Place::Pending { group: name.clone(), from: StreamId::ZERO })
        }
        Place::Pending { group: name, from } => {
            let group = group_named(name);
            let mut pending = group.pending().up_from(*from);
            for (id, delivery) in pending.by_ref().take(BATCH) {
                put_raw_id(out, *id);
                out.put_time(delivery.time);
                out.put_number(delivery.count);
            }
            if let Some(&(from, _)) = pending.next() {
                return Some(Place::Pending { group: name.clone(), from });
            }
            out.put_count(group.consumers().len());
            go_to_consumer(name, group.consumers().first().map(|(name, _)| name))
        }
        Place::Consumer { group, name } => {
            let consumer = group_named(group).consumers().get(name).expect("the stream is unchanged");
            out.put_string(name);
            out.put_time(consumer.seen);
            out.put_time(consumer.active.unwrap_or(UnixMillis(-1)));
            out.put_count(consumer.pending_count());
            Some(Place::Assigned { group: group.clone(), consumer: name.clone(), from: StreamId::ZERO })
        }
        Place::Assigned { group, consumer, from } => {
            let mut consumers = group_named(group).consumers().up_from(consumer.clone());
            let mut ids = consumers.next().expect("the stream is unchanged").1.pending_from(*from);
            ids.by_ref().take(BATCH).for_each(|id| put_raw_id(out, id));
            match ids.next() {
                Some(from) => {
                    Some(Place::Assigned { group: group.clone(), consumer: consumer.clone(), from })
                }
                None => go_to_consumer(group, consumers.next().map(|(name, _)| name)),
            }
        }
    }
}

fn write_counters(out: &mut Vec<u8>, stream: &Stream) {
    out.put_count(stream.entries.len());
    put_id(out, stream.history.last_id);
    put_id(out, stream.first_id());
    put_id(out, stream.history.max_deleted_id);
    out.put_number(stream.history.entries_added);
    out.put_count(stream.groups.len());
}

fn write_block<'a>(out: &mut Vec<u8>, records: impl ExactSizeIterator<Item = Record<'a>> + Clone) {
    let first = records.clone().next().expect("no block is empty");
    let names = |record: Record<'a>| record.fields().map(|[name, _]| name);
    out.put_count(2 * size_of::<u64>());
    put_raw_id(out, first.id);
    // A length of fixed width can be filled in afterwards, which saves a copy.
    out.extend([WIDE, 0, 0, 0, 0]);
    let start = out.len();
    let mut listpack = Writer::new(out);
    [records.len(), 0, first.fields().len()].into_iter().for_each(|count| listpack.integer(count as i64));
    names(first).for_each(|name| listpack.string(name));
    listpack.integer(0);
    for record in records {
        let (shares_names, count) = (names(record).eq(names(first)), record.fields().len() as i64);
        listpack.integer(if shares_names { entry_flag::SHARES_NAMES } else { 0 });
        listpack.integer(record.id.millis.wrapping_sub(first.id.millis) as i64);
        listpack.integer(record.id.sequence.wrapping_sub(first.id.sequence) as i64);
        if shares_names {
            record.fields().for_each(|[_, value]| listpack.string(value));
            listpack.integer(count + 3);
        } else {
            listpack.integer(count);
            record.fields().flatten().for_each(|string| listpack.string(string));
            listpack.integer(2 * count + 4);
        }
    }
    let size = listpack.finish();
    out[start - 4..start].copy_from_slice(&size.to_be_bytes());
}

fn put_id(out: &mut Vec<u8>, id: StreamId) {
    out.put_number(id.millis);
    out.put_number(id.sequence);
}

fn put_raw_id(out: &mut Vec<u8>, id: StreamId) {
    out.extend_from_slice([id.millis, id.sequence].map(u64::to_be_bytes).as_flattened());
}
