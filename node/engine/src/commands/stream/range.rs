//! Reading entries by id, and counting them.

use levee_common::command::{Args, CommandError};
use levee_common::resp::Reply;

use super::{ids, stream_in, write_all, write_record};
use crate::commands::Outcome;
use crate::store::Store;
use crate::value::stream::Entries;

pub fn len(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    reply.count(stream_in(store.get(args.bytes()?))?.map_or(0, |stream| stream.entries.len()));
    Ok(())
}

pub fn oldest_first(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, start, end) = args.parse()?;
    let (start, end) = (ids::start(start)?, ids::end(end)?);
    read(store, key, args, reply, |entries, count, reply| {
        write_all(
            reply,
            entries.up_from(start).take(count).take_while(|record| record.id <= end),
            write_record,
        );
    })
}

pub fn newest_first(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, end, start) = args.parse()?;
    let (start, end) = (ids::start(start)?, ids::end(end)?);
    read(store, key, args, reply, |entries, count, reply| {
        write_all(
            reply,
            entries.down_from(end).take(count).take_while(|record| record.id >= start),
            write_record,
        );
    })
}

#[inline]
fn read(
    store: &mut Store,
    key: &[u8],
    mut options: Args<'_>,
    reply: &mut Reply,
    write: impl FnOnce(&Entries, usize, &mut Reply),
) -> Outcome {
    let mut count = i64::MAX;
    while !options.is_empty() {
        if !options.accept("COUNT") {
            return Err(CommandError::Syntax);
        }
        count = options.parse()?;
    }
    match stream_in(store.get(key))? {
        None => reply.array(0),
        Some(_) if count <= 0 => reply.null_array(),
        Some(stream) => write(&stream.entries, count as usize, reply),
    }
    Ok(())
}
