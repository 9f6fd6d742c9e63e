//! Bringing back the data that a folder holds.

mod chain;
mod import;
mod own_log;
mod progress;
mod snapshot;
mod source;

use std::path::Path;

use levee_engine::log::Epoch;
use levee_engine::structures::reclaim;
use levee_engine::{Backlog, Engine, Host};

pub(super) use self::chain::Chain;
use self::progress::Progress;
pub(super) use self::source::Source;
use super::{Storage, StorageError, folder};

impl Storage {
    /// Loads the data, answering clients meanwhile, and gets the log ready. `is_called_off` is asked often.
    pub fn load(
        &mut self,
        engine: &mut Engine,
        host: &mut dyn Host,
        is_called_off: &mut dyn FnMut(&mut Engine) -> bool,
    ) -> Result<(), StorageError> {
        folder::remove_if_present(&self.folder.partial_snapshot())?;
        let (config, parts) = (engine.config().persistence.clone(), self.folder.parts()?);
        self.next_generation = parts.last().map_or(self.next_generation, |(last, _)| last.next());
        let source = Source::choose(&self.folder, &parts, &config)?;
        let is_member = engine.config().cluster_enabled;
        self.is_whole =
            self.proof.inherit()? && is_member && config.keeps_log && matches!(source, Source::OwnLog(_));
        let mut progress = Progress::begin(&source.files(&self.folder, &parts), engine, host, is_called_off);
        match &source {
            Source::OwnLog(base) => self.load_own_log(*base, &parts, engine, &mut progress)?,
            Source::RedisLog(log) => import::load(log, engine, &mut progress)?,
            Source::Snapshot(path) => {
                let len = snapshot::load(path, engine, &mut progress)?;
                if config.keeps_log && self.borrow_as_base(path, engine).is_ok() {
                    engine.persistence.base_bytes = len;
                }
            }
            Source::Nothing => {}
        }
        if config.keeps_log && self.log.is_none() {
            self.snapshot_now(Self::start_rewrite, engine, &mut |engine| progress.advance(0, engine))?;
        }
        if let Source::RedisLog(log) = source {
            if !config.keeps_log {
                self.snapshot_now(Self::start_save, engine, &mut |engine| progress.advance(0, engine))?;
                engine.persistence.changes_saved = 0;
            }
            log.note_imported_into(self.folder.root())?;
            tracing::info!(
                "imported {}, which Levee leaves as it is and needs no longer",
                log.path.display()
            );
        }
        // What a lone server does with a member's folder is no part of that shard's history.
        if !is_member && engine.store.changes.effects.position().epoch != Epoch::NONE {
            engine.begin_epoch(Epoch::NONE);
        }
        // Keys whose time ran out meanwhile go now, in the log like any others, so that no count includes them.
        // A member leaves them to whichever copy becomes the master.
        while !is_member && engine.expire_while_loading(progress.now()) != Backlog::None {
            self.flush(engine);
            progress.advance(0, engine)?;
        }
        engine.persistence.saves.last_completed_at = engine.store.now();
        engine.persistence.rewrites.completed = 0;
        progress.end(engine);
        Ok(())
    }

    /// Loads one snapshot into a keyspace that has just been emptied, and returns its length.
    pub(super) fn load_alone(
        &mut self,
        path: &Path,
        engine: &mut Engine,
        host: &mut dyn Host,
        is_called_off: &mut dyn FnMut(&mut Engine) -> bool,
    ) -> Result<u64, StorageError> {
        self.flush(engine);
        let mut progress = Progress::begin(&[path.into()], engine, host, is_called_off);
        // Or the old data and the new would both be in memory.
        while reclaim::step() {
            progress.advance(0, engine)?;
        }
        let len = snapshot::load(path, engine, &mut progress)?;
        progress.end(engine);
        Ok(len)
    }

    /// Makes a snapshot the log's first base without copying it, and has a rewrite replace it soon, since
    /// whoever put the file there may write over it.
    fn borrow_as_base(&mut self, snapshot: &Path, engine: &mut Engine) -> Result<(), StorageError> {
        let generation = self.next_generation;
        let file = self.folder.create_log(generation)?;
        self.folder.link_base(snapshot, generation)?;
        self.continue_log(file, generation, true, engine);
        engine.persistence.rewrites.is_wanted = true;
        Ok(())
    }
}
