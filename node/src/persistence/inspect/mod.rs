//! Verifying and summarising a data folder, or any file from one, without loading it.

mod contents;
mod cut;
mod summary;

use std::path::{Path, PathBuf};

use levee_engine::config::PersistenceConfig;

pub use self::cut::{Kept, cut};
pub use self::summary::{Format, Item, Summary, Tally};
use super::StorageError;
use super::error::Context;
use super::folder::{Folder, Generation, Part};
use super::load::{Chain, Source};
use super::log_file::{self, LogReader};
use super::redis_log::{self, RedisLog};

#[derive(Debug)]
pub enum Finding {
    /// What a file holds, up to any fault.
    Contents(Summary),
    /// A last write that a crash cut short. A node leaves it out.
    Torn {
        path: PathBuf,
        offset: u64,
    },
    /// A log that was begun just before a crash. A node drops it.
    Stray(PathBuf),
    NoData(PathBuf),
}

type Report<'a> = &'a mut dyn FnMut(Finding);

/// Fails as a node would. In a data folder it reads the files that a node on default settings would load.
pub fn inspect(path: &Path, report: Report<'_>) -> Result<(), StorageError> {
    let path = &path.canonicalize().doing("open", path)?;
    if path.is_dir() {
        return match manifests_in(path)?.first() {
            Some(manifest) => redis_files(&RedisLog::open(manifest)?.files, report),
            None => data_folder(&Folder::holding(path).unwrap_or_else(|| Folder::new(path)), report),
        };
    }
    if let Some((folder, generation)) = live_log(path)? {
        return chain(&folder, generation, report);
    }
    if redis_log::read_start(path, 8)? == log_file::MAGIC {
        let mut reader = LogReader::open(path)?;
        contents::own_log(&mut reader, report)?;
        if reader.is_torn()? {
            report(Finding::Torn { path: path.clone(), offset: reader.good_len() });
        }
        return Ok(());
    }
    if path.extension().is_some_and(|extension| extension == "rdb") {
        return contents::snapshot(path, report).map(drop);
    }
    if redis_log::is_manifest(path) {
        return redis_files(&RedisLog::open(path)?.files, report);
    }
    contents::redis_file(path, may_be_cut(path)?, report)
}

fn data_folder(folder: &Folder, report: Report<'_>) -> Result<(), StorageError> {
    match Source::choose(folder, &folder.parts()?, &PersistenceConfig::default())? {
        Source::OwnLog(base) => {
            contents::snapshot(&folder.path(base, Part::Base), report)?;
            return chain(folder, base, report);
        }
        Source::RedisLog(log) => redis_files(&log.files, report)?,
        Source::Snapshot(path) => drop(contents::snapshot(&path, report)?),
        Source::Nothing => report(Finding::NoData(folder.root().into())),
    }
    Ok(())
}

fn chain(folder: &Folder, first: Generation, report: Report<'_>) -> Result<(), StorageError> {
    let Chain { last, strays, .. } =
        Chain::follow(folder, &folder.parts()?, first, |reader| contents::own_log(reader, report))?;
    if last.is_torn {
        report(Finding::Torn { path: last.reader.path().into(), offset: last.reader.good_len() });
    }
    strays.into_iter().for_each(|(generation, part)| report(Finding::Stray(folder.path(generation, part))));
    Ok(())
}

fn redis_files(files: &[PathBuf], report: Report<'_>) -> Result<(), StorageError> {
    (1..).zip(files).try_for_each(|(number, path)| contents::redis_file(path, number == files.len(), report))
}

/// The data folder of which this is a log that a node would read, and the log's generation.
fn live_log(path: &Path) -> Result<Option<(Folder, Generation)>, StorageError> {
    let Some(folder) = path.parent().and_then(Folder::holding) else { return Ok(None) };
    let parts = folder.parts()?;
    let mut live = parts.iter().rev().take_while(|(_, part)| *part != Part::Base);
    let found = live.find(|&&(generation, part)| folder.path(generation, part) == path);
    Ok(found.map(|&(generation, _)| (folder, generation)))
}

/// Whether a file is a log of Redis's that no manifest puts before another.
fn may_be_cut(path: &Path) -> Result<bool, StorageError> {
    let manifests = manifests_in(path.parent().unwrap_or(path))?;
    let mut logs = manifests.iter().filter_map(|manifest| RedisLog::open(manifest).ok());
    let is_followed = logs.any(|log| log.files.iter().rev().skip(1).any(|file| file == path));
    let looks_like_log = matches!(&redis_log::read_start(path, 1)?[..], b"*" | b"#");
    Ok(!is_followed && (looks_like_log || redis_log::starts_with_snapshot(path)?))
}

fn manifests_in(folder: &Path) -> Result<Vec<PathBuf>, StorageError> {
    let paths = folder.read_dir().doing("list", folder)?.flatten().map(|entry| entry.path());
    Ok(paths.filter(|path| redis_log::is_manifest(path)).collect())
}
