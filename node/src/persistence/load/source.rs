//! Choosing which of the things in a data folder is its data.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use levee_engine::config::PersistenceConfig;
use levee_engine::rdb::Decoder;
use levee_engine::value::Limits;

use crate::persistence::StorageError;
use crate::persistence::folder::{Folder, Generation, Part, modified_at};
use crate::persistence::redis_log::RedisLog;

pub enum Source {
    /// The generation of the newest base.
    OwnLog(Generation),
    RedisLog(RedisLog),
    Snapshot(PathBuf),
    Nothing,
}

impl Source {
    /// Warns of anything that it passes over and that may be newer.
    pub fn choose(
        folder: &Folder,
        parts: &[(Generation, Part)],
        config: &PersistenceConfig,
    ) -> Result<Self, StorageError> {
        let source = Self::choose_own(folder, parts, config)?;
        let Some(path) = RedisLog::locate(folder.root(), config) else {
            let unread = folder.root().join(&config.redis_log_folder);
            if unread.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
                let (unread, name) = (unread.display(), &config.redis_log_name);
                tracing::warn!("not loading {unread}: it has no {name}.manifest; is appendfilename right?");
            }
            return Ok(source);
        };
        let remedy = match (&source, RedisLog::open(&path)) {
            (_, Ok(log)) if log.was_imported_into(folder.root()) => match source {
                // Whatever the import made has been removed, which is how to ask for it again.
                Self::Nothing => return Ok(Self::RedisLog(log)),
                _ => return Ok(source),
            },
            (Self::OwnLog(_), _) => format!("Levee has its own log; move {} away", folder.logs().display()),
            (Self::Snapshot(_), _) if !config.keeps_log => "appendonly is no; set it to yes".into(),
            (Self::Snapshot(snapshot), Ok(log)) if log.last_written_at() < taken_at(snapshot) => {
                format!("{} is newer; move that away", snapshot.display())
            }
            (_, log) => return log.map(Self::RedisLog),
        };
        tracing::warn!("not loading {}, because {remedy} to load it", path.display());
        Ok(source)
    }

    fn choose_own(
        folder: &Folder,
        parts: &[(Generation, Part)],
        config: &PersistenceConfig,
    ) -> Result<Self, StorageError> {
        let snapshot = folder.root().join(&config.snapshot_name);
        let logged_at =
            parts.iter().filter_map(|&(generation, part)| modified_at(&folder.path(generation, part))).max();
        let snapshot_is_newest = modified_at(&snapshot) > logged_at;
        let of_part =
            |wanted| parts.iter().filter(move |(_, part)| *part == wanted).map(|&(generation, _)| generation);
        match (of_part(Part::Base).max(), of_part(Part::Log).min()) {
            (Some(base), _) if config.keeps_log || !snapshot_is_newest => {
                if snapshot_is_newest {
                    let (snapshot, logs) = (snapshot.display(), folder.logs());
                    tracing::info!(
                        "loading the log; to start from {snapshot} instead, move {} away",
                        logs.display()
                    );
                }
                Ok(Self::OwnLog(base))
            }
            (None, Some(orphan)) if !snapshot_is_newest => {
                Err(StorageError::Missing(folder.path(orphan, Part::Base)))
            }
            _ if snapshot.exists() => Ok(Self::Snapshot(snapshot)),
            _ => Ok(Self::Nothing),
        }
    }

    pub fn files(&self, folder: &Folder, parts: &[(Generation, Part)]) -> Vec<PathBuf> {
        match self {
            Self::OwnLog(base) => {
                let live = parts.iter().filter(|(generation, _)| generation >= base);
                live.map(|&(generation, part)| folder.path(generation, part)).collect()
            }
            Self::RedisLog(log) => log.files.clone(),
            Self::Snapshot(path) => vec![path.clone()],
            Self::Nothing => Vec::new(),
        }
    }
}

/// The moment that a snapshot shows. Its file is finished later, after writes that only a log has.
fn taken_at(snapshot: &Path) -> Option<SystemTime> {
    let file = BufReader::new(File::open(snapshot).ok()?);
    let stated = Decoder::new(file, Limits::default()).ok().and_then(|mut decoder| {
        decoder.next_item().ok()?;
        SystemTime::UNIX_EPOCH.checked_add(decoder.taken_at()?)
    });
    stated.or_else(|| modified_at(snapshot))
}
