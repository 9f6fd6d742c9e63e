//! What can go wrong with the data folder, each with its remedy.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum StorageError {
    #[error("another process is using the data folder {}; stop it, or choose another with --dir", .0.display())]
    FolderInUse(PathBuf),
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error(
        "{0} is damaged at byte {offset}: {fault}. Restore the folder from a backup or, to give up everything \
         written after that point, run `levee inspect --cut {0}`",
        path.display()
    )]
    DamagedLog { path: PathBuf, offset: u64, fault: String },
    #[error(
        "cannot load {} at byte {offset}: {fault}. Restore the file from a backup, or move it away to start \
         without its data",
        path.display()
    )]
    Unloadable { path: PathBuf, offset: u64, fault: String },
    #[error(
        "{} is missing, and the files beside it are incomplete without it. Restore it, or move them all away \
         to start without their data",
        .0.display()
    )]
    Missing(PathBuf),
    #[error("{} has format version {version}, which only a later Levee can read; upgrade", path.display())]
    NewerFormat { path: PathBuf, version: u32 },
    #[error("stopped before it was complete")]
    Interrupted,
}

impl StorageError {
    pub(super) fn unloadable(path: &Path, offset: u64, fault: impl ToString) -> Self {
        Self::Unloadable { path: path.into(), offset, fault: fault.to_string() }
    }

    /// The reason without the path, which is no business of clients.
    pub fn cause(&self) -> String {
        match self {
            Self::Io { cause, .. } => cause.to_string(),
            other => other.to_string(),
        }
    }
}

pub trait Context<T> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T, StorageError>;
}

impl<T> Context<T> for io::Result<T> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T, StorageError> {
        self.map_err(|cause| StorageError::Io { action, path: path.into(), cause })
    }
}
