//! Reading and writing parts of strings.

use levee_common::command::{Args, StringError};
use levee_common::resp::Reply;

use super::string_of;
use crate::commands::Outcome;
use crate::store::{Entry, Event, EventClass, OpenKey, Store};

pub fn get_range(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, start, end): (_, i64, i64) = args.parse()?;
    let string = string_of(store.get(key))?.unwrap_or_default();
    let is_backwards = start < 0 && end < 0 && start > end;
    let [start, end] =
        [start, end].map(|index| if index < 0 { index + string.len() as i64 } else { index }.max(0) as usize);
    reply.bulk(string.get(start..string.len().min(end + 1)).filter(|_| !is_backwards).unwrap_or_default());
    Ok(())
}

pub fn append(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let limit = store.limits.string_bytes;
    let (mut key, bytes) = (store.open(args.bytes()?), args.bytes()?);
    let len = string_of(key.entry())?.map_or(0, <[u8]>::len);
    write_at(&mut key, len, bytes, limit, Event(EventClass::STRING, "append"), reply)
}

pub fn set_range(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, offset, bytes): (_, i64, &[u8]) = args.parse()?;
    let offset = usize::try_from(offset).map_err(|_| StringError::Offset)?;
    let limit = store.limits.string_bytes;
    let mut key = store.open(key);
    let len = string_of(key.entry())?.map_or(0, <[u8]>::len);
    if bytes.is_empty() {
        reply.count(len);
        return Ok(());
    }
    write_at(&mut key, offset, bytes, limit, Event(EventClass::STRING, "setrange"), reply)
}

fn write_at(
    key: &mut OpenKey<'_>,
    offset: usize,
    bytes: &[u8],
    limit: usize,
    event: Event,
    reply: &mut Reply,
) -> Outcome {
    let end = offset + bytes.len();
    if end > limit {
        return Err(StringError::TooLong.into());
    }
    let string = key.or_insert_with(|key| Entry::of_string(key, b"", None)).string_mut(end)?;
    string[offset..end].copy_from_slice(bytes);
    reply.count(string.len());
    key.changed(event);
    Ok(())
}
