//! `SCANDUMP` and `LOADCHUNK`. The header has the iterator 1, and each further chunk one more than where it ends.

use levee_common::command::{Args, FilterError};
use levee_common::resp::Reply;

use super::{Kind, event_of};
use crate::Engine;
use crate::commands::Outcome;
use crate::context::Call;
use crate::store::{Entry, Store};
use crate::value::filter::Filter;

const CHUNK_BYTES: usize = 256 << 10;

fn iterator(args: &mut Args<'_>) -> Result<usize, FilterError> {
    args.parse::<i64>()
        .ok()
        .and_then(|number| number.try_into().ok())
        .ok_or(FilterError::NotNumber("iterator"))
}

pub fn dump(kind: Kind, store: &mut Store, key: &[u8], mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (iterator, filter) = (iterator(&mut args)?, kind.existing(store.get(key))?);
    reply.array(2);
    match iterator.checked_sub(1).map(|offset| filter.chunk(offset, CHUNK_BYTES)) {
        None => {
            reply.integer(1);
            reply.bulk(filter.header());
        }
        Some([]) => {
            reply.integer(0);
            reply.bulk_or_null((kind == Kind::Bloom).then_some(b""));
        }
        Some(chunk) => {
            reply.count(iterator + chunk.len());
            reply.bulk(chunk);
        }
    }
    Ok(())
}

pub fn load(kind: Kind, engine: &mut Engine, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let (mut args, room) = (call.spec.args(call.request), engine.room_for_value());
    let (name, iterator, chunk) = (args.bytes()?, iterator(&mut args)?, args.bytes()?);
    let mut key = engine.store.open(name);
    if iterator == 1 {
        kind.view(key.entry())?;
        let filter = Filter::of_header(chunk, room).ok_or(FilterError::BadChunk)?;
        let entry = Entry::of_filter(name, filter.map_err(|full| kind.refusal(full))?);
        kind.view(Some(&entry)).map_err(|_| FilterError::BadChunk)?;
        key.put(entry);
    } else {
        kind.existing(key.entry())?;
        let target = key.entry_mut().and_then(Entry::filter_mut).zip(iterator.checked_sub(1 + chunk.len()));
        if !target.is_some_and(|(filter, offset)| filter.load_chunk(offset, chunk)) {
            return Err(FilterError::BadChunk.into());
        }
    }
    key.changed(event_of(call));
    reply.ok();
    Ok(())
}
