//! Reading snapshots, one value in memory at a time, and loading them into a cluster.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::iter::Sum;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use levee_common::clock::wall_clock;
use levee_common::slot_set::SlotSet;
use levee_engine::UnixMillis;
use levee_engine::rdb::{Decoder, Item};
use levee_engine::store::Entry;
use levee_engine::structures::reclaim;
use levee_engine::value::Limits;
use serde::Serialize;

use crate::error::{in_file, printable};
use crate::form::is_oversized;
use crate::loader::{Loader, slot_of};
use crate::work::cores;
use crate::{Cluster, Demand, Progress, Result, TransferError};

const STRIDE_BYTES: u64 = 64 << 10;
const FLUSH_INTERVAL: Duration = Duration::from_secs(1);

/// An RDB file. Of a shard's, only the keys in its slots count: it may not yet have dropped others.
pub struct SnapshotFile {
    pub path: PathBuf,
    pub slots: Option<SlotSet>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Census {
    pub keys: u64,
    /// Those that are left out, as their time has run out since the snapshot.
    pub expired_keys: u64,
    /// About what the keys take in a node.
    pub memory: u64,
    /// How many databases a server needs to hold them.
    pub databases: usize,
    /// No lock has had a higher token.
    #[serde(skip)]
    last_fence: u64,
}

impl Sum for Census {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |all, part| Self {
            keys: all.keys + part.keys,
            expired_keys: all.expired_keys + part.expired_keys,
            memory: all.memory + part.memory,
            databases: all.databases.max(part.databases),
            last_fence: all.last_fence.max(part.last_fence),
        })
    }
}

pub(crate) fn now() -> UnixMillis {
    wall_clock().into()
}

fn memory_of(entry: &Entry) -> u64 {
    entry.memory_usage(4) as u64
}

pub(crate) struct Ending {
    pub len: u64,
    pub last_fence: u64,
}

/// Shows `visit` each item, and now and then `None`, for what is due from time to time.
pub(crate) fn read(
    reader: impl BufRead,
    origin: &str,
    progress: &Progress,
    mut visit: impl FnMut(Option<Item>) -> Result<()>,
) -> Result<Ending> {
    let unreadable = |cause| TransferError::Snapshot { origin: origin.into(), cause };
    let mut decoder = Decoder::new(reader, Limits::default()).map_err(unreadable)?;
    let (mut reported, mut paused_at) = (0, Instant::now());
    while let Some(item) = decoder.next_item().map_err(unreadable)? {
        visit(Some(item))?;
        if decoder.position() - reported >= STRIDE_BYTES {
            while reclaim::step() {}
            progress.advance(decoder.position() - std::mem::replace(&mut reported, decoder.position()))?;
            if paused_at.elapsed() >= FLUSH_INTERVAL {
                paused_at = Instant::now();
                visit(None)?;
            }
        }
    }
    progress.advance(decoder.position() - reported)?;
    Ok(Ending { len: decoder.position(), last_fence: decoder.last_fence().0 })
}

/// What a loader does with an item.
#[inline]
pub(crate) fn load(loader: &mut Loader<'_>, item: Option<Item>) -> Result<()> {
    match item {
        Some(Item::Key { database, entry }) => loader.put(database, &entry),
        Some(Item::Function(source)) => loader.put_library(&source),
        Some(Item::Sizes { .. } | Item::Memo(..)) => Ok(()),
        None => loader.flush(),
    }
}

impl SnapshotFile {
    pub fn whole(path: &Path) -> Self {
        Self { path: path.into(), slots: None }
    }

    /// Reads the files through, which finds any damage and any value that cannot be loaded.
    pub fn survey(files: &[Self], cluster: &Cluster, progress: &Progress) -> Result<(Census, Demand)> {
        let whole = Mutex::new(Demand::default());
        let census = Self::read_all(files, progress, |file| {
            let mut part = Demand::default();
            let census = file.read(progress, |item| {
                if let Some(Item::Key { database, entry }) = item {
                    if is_oversized(&entry) {
                        return Err(TransferError::Oversized(printable(entry.key())));
                    }
                    part.add(cluster.first.ring.owner(slot_of(database, entry.key())), memory_of(&entry));
                }
                Ok(())
            })?;
            let mut whole = whole.lock().expect("a panic ends the survey");
            part.memory.into_iter().for_each(|(shard, bytes)| whole.add(shard, bytes));
            Ok(census)
        })?;
        Ok((
            census,
            Demand { databases: census.databases, ..whole.into_inner().expect("a panic ends the survey") },
        ))
    }

    pub(crate) fn read_all(
        files: &[Self],
        progress: &Progress,
        read: impl Fn(&Self) -> Result<Census> + Sync,
    ) -> Result<Census> {
        for Self { path, .. } in files {
            progress.expect(path.metadata().map_err(in_file(path))?.len());
        }
        Ok(progress.in_parallel(files, cores(), read)?.into_iter().sum())
    }

    /// Passes over the keys that do not count, or have expired.
    pub(crate) fn read(
        &self,
        progress: &Progress,
        mut visit: impl FnMut(Option<Item>) -> Result<()>,
    ) -> Result<Census> {
        let reader =
            BufReader::with_capacity(256 << 10, File::open(&self.path).map_err(in_file(&self.path))?);
        let (mut census, now) = (Census::default(), now());
        let Ending { last_fence, .. } = read(reader, &self.path.to_string_lossy(), progress, |item| {
            if let Some(Item::Key { database, entry }) = &item {
                if self.slots.as_ref().is_some_and(|slots| !slots.contains(slot_of(*database, entry.key()))) {
                    return Ok(());
                } else if entry.is_expired(now) {
                    census.expired_keys += 1;
                    return Ok(());
                }
                census.keys += 1;
                census.memory += memory_of(entry);
                census.databases = census.databases.max(database.saturating_add(1));
            }
            visit(item)
        })?;
        Ok(Census { last_fence, ..census })
    }
}

/// Where two files hold the same key, either may win.
pub fn load_files(cluster: &Cluster, files: &[SnapshotFile], progress: &Progress) -> Result<Census> {
    SnapshotFile::read_all(files, progress, |file| {
        let mut loader = Loader::open(cluster, progress)?;
        let census = file.read(progress, |item| load(&mut loader, item))?;
        // Any shard may now serve a lock that is free, and whose last token is known to whatever it guards.
        loader.write_everywhere(0, &[b"IMPORT", b"FENCE", census.last_fence.to_string().as_bytes()])?;
        loader.close().map(|()| census)
    })
}
