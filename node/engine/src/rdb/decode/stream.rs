//! Reading a stream, in any of its five versions.

use std::io::BufRead;

use super::Source;
use super::gathered::Gathered;
use crate::UnixMillis;
use crate::rdb::format::{code, entry_flag};
use crate::rdb::listpack::Reader;
use crate::rdb::{DecodeError, Flaw, Missing};
use crate::value::stream::{
    BlockBuilder, Delivery, Entries, Group, History, Name, Stream, StreamId, payload_size,
};

/// Entries with very long names cannot share them in a block. A node may grow this much by that.
const MAX_GROWTH: usize = 128;

pub fn read(
    source: &mut Source<impl BufRead>,
    code: u8,
    key: &[u8],
    gathered: &mut Gathered,
) -> Result<Stream, DecodeError> {
    let (mut stream, mut block) = (Stream::default(), BlockBuilder::default());
    for _ in 0..source.count()? {
        let base = raw_id(source.string()?.try_into().map_err(|_| Flaw::Length)?);
        read_node(base, source.string()?, &mut block, &mut stream.entries, gathered)?;
    }
    let (len, last_id) = (source.number()?, id(source)?);
    stream.history = History { last_id, max_deleted_id: StreamId::ZERO, entries_added: len };
    if code >= code::STREAM_WITH_COUNTERS {
        let (_first_id, max_deleted_id) = (id(source)?, id(source)?);
        stream.history = History { last_id, max_deleted_id, entries_added: counter(source.number()?)? };
    }
    if len != stream.entries.len() as u64
        || len > stream.history.entries_added
        || stream.entries.last().is_some_and(|last| last.id > last_id)
    {
        return Err(Flaw::StreamCounters.into());
    }
    for _ in 0..source.count()? {
        let name = Name::from(source.string()?);
        let group = read_group(source, code, &stream)?;
        if stream.groups.insert(name, group).is_some() {
            return Err(Flaw::Duplicate.into());
        }
    }
    if code >= code::STREAM_WITH_PRODUCERS {
        skip_producers(source, key)?;
    }
    Ok(stream)
}

/// A node becomes a block, so that `XTRIM ~` goes on cutting where it would have.
fn read_node(
    base: StreamId,
    node: &[u8],
    block: &mut BlockBuilder,
    entries: &mut Entries,
    strings: &mut Gathered,
) -> Result<(), Flaw> {
    let mut listpack = Reader::new(node)?;
    let gather = |listpack: &mut Reader<'_>, strings: &mut Gathered, count: usize| {
        (0..count).try_for_each(|_| listpack.element().map(|element| element.spelled(|it| strings.push(it))))
    };
    let (live, deleted, names) = (listpack.count()?, listpack.count()?, listpack.count()?);
    strings.reset();
    gather(&mut listpack, strings, names)?;
    if listpack.integer()? != 0 {
        return Err(Flaw::Packing);
    }
    let (mut records, mut found) = (Vec::with_capacity(live.min(128)), 0);
    while listpack.has_more()? {
        let (flags, start) = (listpack.integer()?, strings.len());
        let millis = base.millis.wrapping_add_signed(listpack.integer()?);
        let id = StreamId { millis, sequence: base.sequence.wrapping_add_signed(listpack.integer()?) };
        let shares_names = flags & entry_flag::SHARES_NAMES != 0;
        let count = if shares_names { names } else { listpack.count()?.saturating_mul(2) };
        gather(&mut listpack, strings, count)?;
        if count == 0 || listpack.count()? != count + if shares_names { 3 } else { 4 } {
            return Err(Flaw::Packing);
        }
        if flags & entry_flag::DELETED == 0 {
            records.push((id, start..start + count, shares_names));
        }
        found += 1;
    }
    if (live, deleted) != (records.len(), found - records.len()) {
        return Err(Flaw::StreamCounters);
    }
    let (mut previous, mut allowance) =
        (entries.last().map_or(StreamId::ZERO, |last| last.id), MAX_GROWTH * node.len());
    let mut fields = Vec::new();
    for (id, indexes, shares_names) in records {
        if id <= std::mem::replace(&mut previous, id) {
            return Err(Flaw::Order);
        }
        fields.clear();
        if shares_names {
            fields.extend(indexes.enumerate().map(|(name, value)| [strings.get(name), strings.get(value)]));
        } else {
            fields.extend(indexes.step_by(2).map(|name| [strings.get(name), strings.get(name + 1)]));
        }
        if !block.has_room(&fields) {
            allowance = allowance.checked_sub(payload_size(&fields)).ok_or(Flaw::Length)?;
            block.finish(entries);
        }
        block.push(id, &fields);
    }
    block.finish(entries);
    Ok(())
}

fn read_group(source: &mut Source<impl BufRead>, code: u8, stream: &Stream) -> Result<Group, DecodeError> {
    let last_delivered = id(source)?;
    let entries_read = match code {
        code::STREAM => stream.progress().added_through(last_delivered),
        _ => Some(source.number()?).filter(|&read| read != u64::MAX).map(counter).transpose()?,
    };
    let (mut group, mut pending) = (Group::new(last_delivered, entries_read), Vec::new());
    for _ in 0..source.count()? {
        pending.push((raw_id(source.array()?), time(source.array()?)?, counter(source.number()?)?, None));
    }
    if !pending.is_sorted_by(|earlier, later| earlier.0 < later.0) {
        return Err(Flaw::Order.into());
    }
    for _ in 0..source.count()? {
        let (name, true) = group.enlist(source.string()?, UnixMillis::default()) else {
            return Err(Flaw::Duplicate.into());
        };
        let consumer = group.consumer_mut(&name).expect("it was just enlisted");
        consumer.seen = time(source.array()?)?;
        consumer.active = match code {
            ..code::STREAM_WITH_ACTIVE_TIMES => Some(consumer.seen),
            _ => Some(source.array()?)
                .filter(|&bytes| i64::from_le_bytes(bytes) != -1)
                .map(time)
                .transpose()?,
        };
        for _ in 0..source.count()? {
            let id = raw_id(source.array()?);
            match pending.binary_search_by_key(&id, |&(id, ..)| id).map(|index| &mut pending[index].3) {
                Ok(owner @ None) => *owner = Some(name.clone()),
                _ => return Err(Flaw::PendingEntries.into()),
            }
        }
    }
    if code >= code::STREAM_WITH_RELEASES && source.count()? > 0 {
        return Err(Missing::ReleasedEntries.into());
    }
    for (id, time, count, owner) in pending {
        group.assign(id, Delivery { consumer: owner.ok_or(Flaw::PendingEntries)?, time, count });
    }
    Ok(group)
}

/// What `XADD IDMP` remembers for a while to refuse repeats. Levee has no command that would consult it.
fn skip_producers(source: &mut Source<impl BufRead>, key: &[u8]) -> Result<(), DecodeError> {
    source.skip_numbers(2)?;
    let producers = source.count()?;
    for _ in 0..producers {
        source.string()?;
        for _ in 0..source.count()? {
            source.string()?;
            id(source)?;
        }
    }
    if producers > 0 {
        tracing::warn!("leaving out the idempotency ids of the stream '{}'", key.escape_ascii());
    }
    source.skip_numbers(2)
}

fn id(source: &mut Source<impl BufRead>) -> Result<StreamId, DecodeError> {
    Ok(StreamId { millis: source.number()?, sequence: source.number()? })
}

fn raw_id(bytes: [u8; 16]) -> StreamId {
    StreamId::numbered(u128::from_be_bytes(bytes))
}

fn time(bytes: [u8; 8]) -> Result<UnixMillis, Flaw> {
    counter(u64::from_le_bytes(bytes)).map(|millis| UnixMillis(millis as i64))
}

fn counter(number: u64) -> Result<u64, Flaw> {
    i64::try_from(number).map(|_| number).map_err(|_| Flaw::Range)
}
