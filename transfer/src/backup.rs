//! A folder with a snapshot of each shard, and a manifest.

use std::fs::{self, File};
use std::io::{self, BufRead, ErrorKind, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crc_fast::{CrcAlgorithm, Digest};
use levee_common::handshake::LEVEE_VERSION;
use levee_common::private;
use levee_common::resp::MalformedReply;
use levee_common::ring::ShardId;
use levee_engine::rdb::Item;

use crate::error::{in_file, printable};
use crate::form::is_oversized;
use crate::manifest::{FORMAT_VERSION, Part};
use crate::snapshot::now;
use crate::work::cores;
use crate::{
    Cluster, Link, LinkError, Manifest, ManifestError, Progress, Result, SnapshotFile, TransferError,
};

const MANIFEST: &str = "manifest.json";
const MAX_DOWNLOADS: usize = 32;
/// A master is silent until it has written all of its snapshot.
const SNAPSHOT_PATIENCE: Duration = Duration::from_secs(3600);

pub struct Backup {
    dir: PathBuf,
    pub manifest: Manifest,
}

impl Backup {
    /// Each shard's snapshot is of one moment, its own. After a failure the folder is left empty.
    ///
    /// It also returns the keys whose values are saved, but have an element that is too big to restore.
    pub fn take(cluster: &Cluster, dir: &Path, progress: &Progress) -> Result<(Self, Vec<String>)> {
        private::create_folder(dir).map_err(in_file(dir))?;
        if dir.read_dir().map_err(in_file(dir))?.next().is_some() {
            return Err(TransferError::Occupied(dir.into()));
        }
        let (shards, started_at) = (Vec::from_iter(cluster.shards()), now().0 as u64 / 1000);
        let finish = |parts: Vec<_>| {
            cluster.topology()?;
            let (shards, oversized): (_, Vec<Vec<_>>) = parts.into_iter().unzip();
            let (levee_version, cluster_id) = (LEVEE_VERSION.into(), cluster.first.cluster.to_string());
            let manifest = Manifest { format: FORMAT_VERSION, levee_version, cluster_id, started_at, shards };
            write_manifest(&manifest, dir).map_err(in_file(&dir.join(MANIFEST)))?;
            Ok((Self { dir: dir.into(), manifest }, oversized.concat()))
        };
        let parts =
            progress.in_parallel(&shards, MAX_DOWNLOADS, |&shard| take_part(cluster, shard, dir, progress));
        parts.and_then(finish).inspect_err(|_| {
            shards.iter().for_each(|&shard| drop(fs::remove_file(dir.join(file_name(shard)))))
        })
    }

    /// Checks every file against the manifest.
    pub fn open(dir: &Path, progress: &Progress) -> Result<Self> {
        let path = dir.join(MANIFEST);
        let manifest = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound && dir.is_dir() => Err(ManifestError::Missing),
            text => Manifest::parse(&text.map_err(in_file(&path))?),
        };
        let manifest = manifest.map_err(|cause| TransferError::Manifest { path: dir.into(), cause })?;
        progress.in_parallel(&manifest.shards, cores(), |part| {
            let path = dir.join(&part.file);
            let is_sound = measure(&path)? == (part.bytes, part.checksum.clone());
            if is_sound { Ok(()) } else { Err(TransferError::Damaged(path)) }
        })?;
        Ok(Self { dir: dir.into(), manifest })
    }

    pub fn files(&self) -> Vec<SnapshotFile> {
        let file =
            |part: &Part| SnapshotFile { path: self.dir.join(&part.file), slots: Some(part.slots.clone()) };
        self.manifest.shards.iter().map(file).collect()
    }
}

fn file_name(shard: ShardId) -> String {
    format!("shard-{shard}.rdb")
}

fn take_part(
    cluster: &Cluster,
    shard: ShardId,
    dir: &Path,
    progress: &Progress,
) -> Result<(Part, Vec<String>)> {
    let (path, slots) = (dir.join(file_name(shard)), cluster.first.ring.slot_set(shard));
    let file = private::file().create_new(true).open(&path).map_err(in_file(&path))?;
    let mut download = Download { file, stage: Stage::Asked, progress };
    let mut master = cluster.link(shard, progress);
    master.patience = SNAPSHOT_PATIENCE;
    master.insist(|link, is_new| download.receive(link, is_new))?.map_err(in_file(&path))?;
    progress.check()?;
    // Reading it back shows that it can be restored.
    let file = SnapshotFile { path, slots: Some(slots.clone()) };
    let mut oversized = Vec::new();
    let census = file.read(progress, |item| {
        if let Some(Item::Key { entry, .. }) = item
            && is_oversized(&entry)
        {
            oversized.push(printable(entry.key()));
        }
        Ok(())
    })?;
    let (name, (bytes, checksum)) = (cluster.name(shard).into(), measure(&file.path)?);
    Ok((Part { name, file: file_name(shard), bytes, checksum, keys: census.keys, slots }, oversized))
}

/// It starts again with each new master.
struct Download<'a> {
    file: File,
    stage: Stage,
    progress: &'a Progress,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Asked,
    Requested,
    Receiving { left: u64 },
}

impl Download<'_> {
    /// Only a master that serves answers a `PEEK`, and so shows that it has every acknowledged write.
    fn ask(&mut self, link: &mut Link, is_new: bool) -> std::result::Result<(), LinkError> {
        if is_new {
            self.stage = Stage::Asked;
            link.send(&["IMPORT", "PEEK", ""])?;
        }
        if self.stage == Stage::Asked {
            link.raw_reply()?;
            link.send(&["SYNC"])?;
            self.stage = Stage::Requested;
        }
        Ok(())
    }

    /// The inner error is the file's.
    fn receive(&mut self, link: &mut Link, is_new: bool) -> std::result::Result<io::Result<()>, LinkError> {
        self.ask(link, is_new)?;
        loop {
            let written = match self.stage {
                Stage::Receiving { left: 0 } => return Ok(self.file.sync_all()),
                Stage::Receiving { left } => {
                    let piece = link.fill_buf()?;
                    let len = piece.len().min(left as usize);
                    let written = self.file.write_all(&piece[..len]);
                    link.consume(len);
                    self.stage = Stage::Receiving { left: left - len as u64 };
                    if self.progress.advance(len as u64).is_err() {
                        return Ok(written);
                    }
                    written
                }
                _ => {
                    let left = link
                        .line()?
                        .strip_prefix('$')
                        .and_then(|len| len.parse().ok())
                        .ok_or(MalformedReply)?;
                    self.stage = Stage::Receiving { left };
                    self.progress.expect(left.saturating_mul(2));
                    self.file.set_len(0).and_then(|()| self.file.rewind())
                }
            };
            if written.is_err() {
                return Ok(written);
            }
        }
    }
}

/// A file's length and checksum. RDB's own would not tell one sound file from another.
fn measure(path: &Path) -> Result<(u64, String)> {
    let mut digest = Digest::new(CrcAlgorithm::Crc64Nvme);
    let len =
        File::open(path).and_then(|mut file| io::copy(&mut file, &mut digest)).map_err(in_file(path))?;
    Ok((len, format!("{:016x}", digest.finalize())))
}

fn write_manifest(manifest: &Manifest, dir: &Path) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(dir)?;
    file.write_all(&serde_json::to_vec_pretty(manifest)?)?;
    file.as_file().sync_all()?;
    file.persist(dir.join(MANIFEST))?;
    File::open(dir)?.sync_all()
}
