//! The files of a data folder.
//!
//! ```text
//! levee.lock          held by the one process that uses the folder
//! levee.imported      which of Redis's append-only files have been imported
//! dump.rdb            the last snapshot that was asked for
//! log/7.rdb           a base: the data at the start of generation 7
//! log/7.log           what has happened since
//! log/8.log.new       begun by a rewrite, and renamed once all of 7.log is on the disk
//! ```
//!
//! The data is the newest base and the logs from its generation on. A rewrite takes effect by one rename.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use levee_common::private;

use super::StorageError;
use super::error::Context;

const LOCK: &str = "levee.lock";
const PARTIAL_SNAPSHOT: &str = "snapshot.partial";
pub const LOG_FOLDER: &str = "log";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Generation(pub u64);

impl Generation {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Base,
    Log,
    NewLog,
}

impl Part {
    fn suffix(self) -> &'static str {
        match self {
            Self::Base => "rdb",
            Self::Log => "log",
            Self::NewLog => "log.new",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Folder(PathBuf);

impl Folder {
    pub fn new(root: &Path) -> Self {
        Self(root.into())
    }

    /// The data folder whose logs are in `logs`, if that is such a place.
    pub fn holding(logs: &Path) -> Option<Self> {
        logs.parent().filter(|_| logs.ends_with(LOG_FOLDER)).map(Self::new)
    }

    /// Claims the folder for as long as the returned file is open.
    pub fn lock(&self) -> Result<File, StorageError> {
        let path = self.0.join(LOCK);
        let file = create_private(&path).doing("create", &path)?;
        match file.try_lock() {
            Ok(()) => Ok(file),
            Err(TryLockError::WouldBlock) => Err(StorageError::FolderInUse(self.0.clone())),
            Err(TryLockError::Error(cause)) => Err(cause).doing("lock", &path),
        }
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    pub fn logs(&self) -> PathBuf {
        self.0.join(LOG_FOLDER)
    }

    pub fn partial_snapshot(&self) -> PathBuf {
        self.0.join(PARTIAL_SNAPSHOT)
    }

    pub fn path(&self, generation: Generation, part: Part) -> PathBuf {
        self.logs().join(format!("{}.{}", generation.0, part.suffix()))
    }

    /// The bases and logs, oldest first.
    pub fn parts(&self) -> Result<Vec<(Generation, Part)>, StorageError> {
        let entries = match fs::read_dir(self.logs()) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => {
                entries.and_then(Iterator::collect::<io::Result<Vec<_>>>).doing("list", &self.logs())?
            }
        };
        let mut parts: Vec<_> =
            entries.iter().filter_map(|entry| parse_name(entry.file_name().to_str()?)).collect();
        parts.sort();
        Ok(parts)
    }

    /// Makes an empty log, which counts only once it is [confirmed](Self::confirm_log) or has its base.
    pub fn create_log(&self, generation: Generation) -> Result<File, StorageError> {
        private::create_folder(&self.logs()).doing("create", &self.logs())?;
        sync_folder_of(&self.logs())?;
        let path = self.path(generation, Part::NewLog);
        create_private(&path).doing("create", &path)
    }

    /// Notes that everything before a log is on the disk. It may have been noted already.
    pub fn confirm_log(&self, generation: Generation) -> Result<(), StorageError> {
        match rename_durably(&self.path(generation, Part::NewLog), &self.path(generation, Part::Log)) {
            Err(StorageError::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        }
    }

    /// Gives a snapshot a second name, as the base of a log that has just been made.
    pub fn link_base(&self, snapshot: &Path, generation: Generation) -> Result<(), StorageError> {
        let base = self.path(generation, Part::Base);
        File::open(snapshot).and_then(|file| file.sync_all()).doing("sync", snapshot)?;
        snapshot.canonicalize().and_then(|snapshot| fs::hard_link(snapshot, &base)).doing("create", &base)?;
        self.confirm_log(generation)
    }

    /// Deletes what a newer base, or a snapshot, has made needless. Bases go first, so that what a crash
    /// leaves behind is never taken for the whole.
    pub fn remove_before(&self, kept: Generation) -> Result<(), StorageError> {
        let mut parts = self.parts()?;
        parts.sort_by_key(|&(_, part)| part);
        for (generation, part) in parts.into_iter().filter(|&(generation, _)| generation < kept) {
            remove_if_present(&self.path(generation, part))?;
        }
        Ok(())
    }
}

fn parse_name(name: &str) -> Option<(Generation, Part)> {
    let (number, suffix) = name.split_once('.')?;
    let part = [Part::Base, Part::Log, Part::NewLog].into_iter().find(|part| part.suffix() == suffix)?;
    Some((Generation(number.parse().ok()?), part))
}

/// Creates or empties a file that only its owner can read.
pub fn create_private(path: &Path) -> io::Result<File> {
    private::file().truncate(true).open(path)
}

pub fn modified_at(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|metadata| metadata.modified()).ok()
}

pub fn remove_if_present(path: &Path) -> Result<(), StorageError> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        outcome => outcome.doing("remove", path),
    }
}

/// Renames a file so that the new name survives a power cut.
pub fn rename_durably(from: &Path, to: &Path) -> Result<(), StorageError> {
    fs::rename(from, to).doing("rename a file to", to)?;
    sync_folder_of(to)
}

pub fn sync_folder_of(path: &Path) -> Result<(), StorageError> {
    let folder = path.parent().unwrap_or(path);
    File::open(folder).and_then(|folder| folder.sync_all()).doing("sync", folder)
}
