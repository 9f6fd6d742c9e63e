//! Commands about whole databases.

use std::ops::Range;

use levee_common::command::{Args, CommandError, ServerError};
use levee_common::resp::Reply;

use crate::Engine;
use crate::commands::Outcome;
use crate::store::Store;

pub fn database_index(store: &Store, index: i64) -> Result<usize, CommandError> {
    let index =
        i32::try_from(index).map_err(|_| CommandError::OutOfRange(i32::MIN.into(), i32::MAX.into()))?;
    usize::try_from(index)
        .ok()
        .filter(|&index| index < store.databases().len())
        .ok_or(CommandError::DatabaseIndex)
}

impl Engine {
    pub(crate) fn flush(&mut self, databases: Range<usize>) {
        for database in databases {
            self.announce_replacement(database);
            self.store.flush(database);
        }
        self.invalidate_all();
    }
}

/// The keys are gone at once in either mode, and their memory is freed in the background.
pub fn flush(databases: Range<usize>, engine: &mut Engine, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    if !args.accept("SYNC") {
        args.accept("ASYNC");
    }
    args.finish()?;
    let is_all = databases.len() == engine.store.databases().len();
    engine.flush(databases);
    // Or a crash would bring back what the last snapshot holds.
    let config = &engine.config.persistence;
    engine.persistence.saves.is_wanted |= is_all && !config.keeps_log && !config.save_rules().is_empty();
    reply.ok();
    Ok(())
}

pub fn swap(engine: &mut Engine, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    if engine.cluster.is_some() {
        return Err(ServerError::SwapInCluster.into());
    }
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
        engine.invalidate_all();
    }
    reply.ok();
    Ok(())
}
