//! Bringing back the data that a folder holds.

mod own_log;
mod progress;
mod snapshot;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use levee_engine::config::PersistenceConfig;
use levee_engine::{Backlog, Engine, Host};

use self::progress::Progress;
use super::folder::{self, Folder, Generation, Part};
use super::{Storage, StorageError};

/// Where the data comes from.
enum Source {
    /// The generation of the newest base.
    OwnLog(Generation),
    Snapshot(PathBuf),
    Nothing,
}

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
        let source = choose_source(&self.folder, &parts, &config)?;
        let files = match &source {
            Source::OwnLog(base) => {
                let live = parts.iter().filter(|(generation, _)| generation >= base);
                live.map(|&(generation, part)| self.folder.path(generation, part)).collect()
            }
            Source::Snapshot(path) => vec![path.clone()],
            Source::Nothing => Vec::new(),
        };
        let mut progress = Progress::begin(&files, engine, host, is_called_off);
        match source {
            Source::OwnLog(base) => self.load_own_log(base, &parts, engine, &mut progress)?,
            Source::Snapshot(path) => {
                let len = snapshot::load(&path, engine, &mut progress)?;
                if config.keeps_log && self.borrow_as_base(&path, engine).is_ok() {
                    engine.persistence.base_bytes = len;
                }
            }
            Source::Nothing => {}
        }
        if config.keeps_log && self.log.is_none() {
            self.snapshot_now(Self::start_rewrite, engine, &mut |engine| progress.advance(0, engine))?;
        }
        // Keys whose time ran out meanwhile go now, in the log like any others, so that no count includes them.
        while engine.expire_while_loading(progress.now()) != Backlog::None {
            self.flush(engine);
            progress.advance(0, engine)?;
        }
        engine.persistence.saves.last_completed_at = engine.store.now();
        engine.persistence.rewrites.completed = 0;
        progress.end(engine);
        Ok(())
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

fn choose_source(
    folder: &Folder,
    parts: &[(Generation, Part)],
    config: &PersistenceConfig,
) -> Result<Source, StorageError> {
    let snapshot = folder.root().join(&config.snapshot_name);
    let logged_at =
        parts.iter().filter_map(|&(generation, part)| modified_at(&folder.path(generation, part))).max();
    let snapshot_is_newest = modified_at(&snapshot) > logged_at;
    let latest = |wanted| parts.iter().rfind(|(_, part)| *part == wanted).map(|&(generation, _)| generation);
    match (latest(Part::Base), latest(Part::Log)) {
        (Some(base), _) if config.keeps_log || !snapshot_is_newest => {
            if snapshot_is_newest {
                let (snapshot, logs) = (snapshot.display(), folder.logs());
                tracing::info!(
                    "loading the log; to start from {snapshot} instead, move {} away",
                    logs.display()
                );
            }
            Ok(Source::OwnLog(base))
        }
        (None, Some(orphan)) if !snapshot_is_newest => {
            Err(StorageError::Missing(folder.path(orphan, Part::Base)))
        }
        _ if snapshot.exists() => Ok(Source::Snapshot(snapshot)),
        _ => Ok(Source::Nothing),
    }
}

fn modified_at(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|metadata| metadata.modified()).ok()
}
