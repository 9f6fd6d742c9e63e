//! Loading Redis's append-only files.

use levee_common::command::{Command, Placement, ScriptingCommand};
use levee_engine::Engine;
use levee_engine::log::Replayer;

use super::{Progress, snapshot};
use crate::persistence::StorageError;
use crate::persistence::redis_log::{self, CommandReader, Logged, RedisLog};

const ACROSS_SLOTS: &str = "a command has keys in several slots, which a cluster's member cannot replay; \
                            load the files in a standalone node, and bring its snapshot";

pub fn load(log: &RedisLog, engine: &mut Engine, progress: &mut Progress<'_>) -> Result<(), StorageError> {
    for (number, path) in (1..).zip(&log.files) {
        let start =
            if redis_log::starts_with_snapshot(path)? { snapshot::load(path, engine, progress)? } else { 0 };
        let replayer = Replayer::new(engine);
        let torn_at = CommandReader::new(path, start, number == log.files.len()).read(|logged| {
            let Logged { offset, spec, words, bytes } = logged;
            if engine.config().cluster_enabled && spec.placement(words) == Placement::AcrossSlots {
                return Err(StorageError::unloadable(path, offset, ACROSS_SLOTS));
            }
            match (replayer.apply(engine, bytes, progress.now()), spec.command) {
                (Ok(_), _) => {}
                // Before version 5 Redis logged scripts themselves, also those that failed after a write.
                (Err(fault), Command::Scripting(ScriptingCommand::Eval | ScriptingCommand::EvalSha)) => {
                    tracing::warn!("a script at byte {offset} of {} met an error: {fault}", path.display());
                }
                (Err(fault), _) => return Err(StorageError::unloadable(path, offset, fault)),
            }
            progress.advance(bytes.len() as u64, engine)
        })?;
        replayer.finish(engine);
        if let Some(offset) = torn_at {
            tracing::warn!("leaving out {} from byte {offset} on: its last write is torn", path.display());
        }
    }
    Ok(())
}
