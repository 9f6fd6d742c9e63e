//! Commands about whole databases and the server.

use levee_common::command::{Args, CommandError, ServerCommand, ServerError};
use levee_common::resp::Reply;

use super::Outcome;
use crate::Engine;
use crate::context::Context;
use crate::store::Store;

pub fn run(command: ServerCommand, cx: &mut Context<'_>, args: Args<'_>, reply: &mut Reply) -> Outcome {
    let store = &mut cx.engine.store;
    match command {
        ServerCommand::DbSize => reply.count(store.database().len()),
        ServerCommand::FlushAll => flush(0..store.databases().len(), cx.engine, args, reply)?,
        ServerCommand::FlushDb => flush(store.selected()..store.selected() + 1, cx.engine, args, reply)?,
        ServerCommand::SwapDb if cx.engine.cluster.is_some() => return Err(ServerError::SwapInCluster.into()),
        ServerCommand::SwapDb => swap(cx.engine, args, reply)?,
        ServerCommand::Time => {
            let now = cx.host.clock();
            reply.array(2);
            reply.bulk_integer(now.as_secs());
            reply.bulk_integer(now.subsec_micros());
        }
    }
    Ok(())
}

pub fn database_index(store: &Store, index: i64) -> Result<usize, CommandError> {
    let index =
        i32::try_from(index).map_err(|_| CommandError::OutOfRange(i32::MIN.into(), i32::MAX.into()))?;
    usize::try_from(index)
        .ok()
        .filter(|&index| index < store.databases().len())
        .ok_or(CommandError::DatabaseIndex)
}

/// The keys are gone at once in either mode, and their memory is freed in the background.
fn flush(
    databases: std::ops::Range<usize>,
    engine: &mut Engine,
    mut args: Args<'_>,
    reply: &mut Reply,
) -> Outcome {
    if !args.accept("SYNC") {
        args.accept("ASYNC");
    }
    args.finish()?;
    for database in databases {
        engine.announce_replacement(database);
        engine.store.flush(database);
    }
    reply.ok();
    Ok(())
}

fn swap(engine: &mut Engine, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let mut index = |which| {
        args.parse::<i64>()
            .ok()
            .filter(|&index| i32::try_from(index).is_ok())
            .ok_or(ServerError::SwapIndex(which))
    };
    let (first, second) = (index("first")?, index("second")?);
    let pair = [database_index(&engine.store, first)?, database_index(&engine.store, second)?];
    if pair[0] != pair[1] {
        pair.iter().for_each(|&database| engine.announce_replacement(database));
        engine.store.swap(pair[0], pair[1]);
        pair.iter().for_each(|&database| engine.announce_replacement(database));
    }
    reply.ok();
    Ok(())
}
