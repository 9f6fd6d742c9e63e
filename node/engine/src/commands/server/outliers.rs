//! `MEMORY HOTKEYS` and `MEMORY BIGKEYS`.

use levee_common::command::{Args, CommandError};
use levee_common::resp::Reply;

use crate::Engine;
use crate::commands::Outcome;

fn count(mut args: Args<'_>) -> Result<usize, CommandError> {
    let count = if args.accept("COUNT") { args.parse::<i64>()? } else { 10 };
    args.finish()?;
    count.try_into().ok().filter(|&count| count > 0).ok_or(CommandError::Negative)
}

pub fn hot_keys(engine: &mut Engine, args: Args<'_>, reply: &mut Reply) -> Outcome {
    let count = count(args)?;
    engine.hot_keys.fade(engine.store.now());
    let keys = engine.hot_keys.list();
    reply.array(keys.len().min(count));
    for (key, database, per_second) in keys.into_iter().take(count) {
        reply.array(3);
        reply.bulk(key);
        reply.count(database);
        reply.integer(per_second as i64);
    }
    Ok(())
}

pub fn big_keys(engine: &mut Engine, args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (count, keys) = (count(args)?, engine.big_keys.list(&engine.store));
    reply.array(keys.len().min(count));
    for (entry, database, bytes) in keys.into_iter().take(count) {
        reply.array(4);
        reply.bulk(entry.key());
        reply.count(database);
        reply.count(bytes);
        reply.bulk(entry.value_type().name());
    }
    Ok(())
}
