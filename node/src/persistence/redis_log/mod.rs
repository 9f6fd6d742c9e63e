//! The append-only files that Redis or Valkey has left in a data folder. They are only ever read.

mod manifest;
mod reader;

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use levee_engine::config::PersistenceConfig;

pub use self::reader::{CommandReader, Logged};
use super::StorageError;
use super::error::Context;
use super::folder;

/// Names the files that were imported, with their lengths.
const RECEIPT: &str = "levee.imported";
pub const MANIFEST_SUFFIX: &str = ".manifest";
const MAX_MANIFEST_BYTES: u64 = 1 << 20;

pub struct RedisLog {
    /// The manifest, or the one file of a version before 7.
    pub path: PathBuf,
    /// In the order in which they are loaded. The first may be, or start with, a snapshot.
    pub files: Vec<PathBuf>,
}

impl RedisLog {
    /// The manifest or lone file that Redis would load from a data folder.
    pub fn locate(root: &Path, config: &PersistenceConfig) -> Option<PathBuf> {
        let name = &config.redis_log_name;
        let manifest = root.join(&config.redis_log_folder).join(format!("{name}{MANIFEST_SUFFIX}"));
        [manifest, root.join(name)].into_iter().find(|path| path.exists())
    }

    pub fn open(path: &Path) -> Result<Self, StorageError> {
        if !is_manifest(path) {
            return Ok(Self { path: path.into(), files: vec![path.into()] });
        }
        let text = read_start(path, MAX_MANIFEST_BYTES)?;
        if text.len() as u64 == MAX_MANIFEST_BYTES {
            return Err(StorageError::unloadable(path, MAX_MANIFEST_BYTES, "it is too long for a manifest"));
        }
        let names = manifest::parse(&text).map_err(|fault| StorageError::unloadable(path, 0, fault))?;
        let files: Vec<_> = names.iter().map(|name| path.with_file_name(name)).collect();
        match files.iter().find(|file| !file.is_file()) {
            Some(missing) => Err(StorageError::Missing(missing.clone())),
            None => Ok(Self { path: path.into(), files }),
        }
    }

    pub fn last_written_at(&self) -> Option<SystemTime> {
        self.files.iter().filter_map(|file| folder::modified_at(file)).max()
    }

    /// Whether these very files were imported before. Redis only appends, so a change shows in a length.
    pub fn was_imported_into(&self, root: &Path) -> bool {
        fs::read(root.join(RECEIPT)).is_ok_and(|receipt| receipt == self.receipt().as_bytes())
    }

    /// Call this once the data is safe in Levee's own files.
    pub fn note_imported_into(&self, root: &Path) -> Result<(), StorageError> {
        let path = root.join(RECEIPT);
        let mut file = folder::create_private(&path).doing("create", &path)?;
        file.write_all(self.receipt().as_bytes()).and_then(|()| file.sync_all()).doing("write to", &path)?;
        folder::sync_folder_of(&path)
    }

    fn receipt(&self) -> String {
        let line = |file: &PathBuf| {
            let (name, len) =
                (file.file_name().unwrap_or_default(), file.metadata().map_or(0, |it| it.len()));
            format!("{} {len}\n", name.display())
        };
        self.files.iter().map(line).collect()
    }
}

pub fn is_manifest(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(MANIFEST_SUFFIX.as_bytes())
}

pub fn starts_with_snapshot(path: &Path) -> Result<bool, StorageError> {
    Ok(matches!(&read_start(path, 5)?[..], b"REDIS" | b"VALKE"))
}

pub fn read_start(path: &Path, len: u64) -> Result<Vec<u8>, StorageError> {
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(len).read_to_end(&mut bytes)).doing("read", path)?;
    Ok(bytes)
}
