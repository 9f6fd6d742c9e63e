//! Joining the shards' snapshots into one RDB file for Redis or Valkey.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard};

use levee_common::handshake::REDIS_VERSION;
use levee_engine::rdb::{self, Checksum, Encoder, Item, Version};
use levee_engine::store::Entry;
use levee_engine::value::Type;
use serde::Serialize;

use crate::error::{in_file, printable};
use crate::snapshot::now;
use crate::{Progress, Result, SnapshotFile, TransferError};

const PIECE_BYTES: usize = 256 << 10;

/// The two differ only in how they write the deadlines of a hash's fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    Redis,
    Valkey,
}

#[derive(Clone, Copy)]
pub struct ExportOptions {
    pub dialect: Dialect,
    pub omits_own_types: bool,
}

#[derive(Default, Serialize)]
pub struct Exported {
    pub keys: u64,
    pub bytes: u64,
    /// `None` if both load it.
    pub only_for: Option<Dialect>,
    /// Cached values that have become plain strings.
    pub simplified: u64,
    /// By type.
    pub omitted: BTreeMap<&'static str, u64>,
}

struct Output<'a> {
    file: &'a File,
    checksum: Checksum,
    version: Version,
    libraries: BTreeMap<Vec<u8>, Vec<u8>>,
    summary: Exported,
}

/// The file appears once it is whole, and replaces none.
pub fn export(
    files: &[SnapshotFile],
    path: &Path,
    options: ExportOptions,
    progress: &Progress,
) -> Result<Exported> {
    let folder = path.parent().filter(|folder| *folder != "").unwrap_or(".".as_ref());
    let (partial, failed) =
        (tempfile::NamedTempFile::new_in(folder).map_err(in_file(folder))?, in_file(path));
    let output = Mutex::new(Output::begin(partial.as_file()).map_err(&failed)?);
    let lock = || output.lock().expect("a panic ends the export");
    let census = SnapshotFile::read_all(files, progress, |file| {
        let mut piece = Encoder::default();
        let census = file.read(progress, |item| {
            match item {
                Some(Item::Key { database, entry }) => encode(&mut piece, database, entry, options, lock)?,
                Some(Item::Function(source)) if lock().is_new_library(&source)? => piece.function(&source),
                _ => {}
            }
            // A new encoder selects its database again, as another's piece may come in between.
            if piece.len() >= PIECE_BYTES {
                lock().append(std::mem::take(&mut piece)).map_err(&failed)
            } else {
                Ok(())
            }
        })?;
        lock().append(piece).map(|()| census).map_err(&failed)
    })?;
    let mut summary =
        output.into_inner().expect("a panic ends the export").end(options.dialect).map_err(&failed)?;
    summary.keys = census.keys - summary.omitted.values().sum::<u64>();
    partial.persist_noclobber(path).map_err(|error| failed(error.error))?;
    File::open(folder).and_then(|folder| folder.sync_all()).map_err(&failed)?;
    Ok(summary)
}

fn encode<'a, 'file: 'a>(
    piece: &mut Encoder,
    database: usize,
    mut entry: Entry,
    options: ExportOptions,
    lock: impl Fn() -> MutexGuard<'a, Output<'file>>,
) -> Result<()> {
    if let Some(string) = entry.string().ok().filter(|_| entry.freshness().is_some()) {
        entry = Entry::packed(entry.key(), Type::String, string, entry.deadline());
        lock().summary.simplified += 1;
    }
    let kind = entry.value_type().name();
    match (rdb::is_portable(&entry), options.dialect) {
        (true, Dialect::Redis) => piece.entry(database, &entry),
        (true, Dialect::Valkey) => piece.entry_for_valkey(database, &entry),
        (false, _) if options.omits_own_types => *lock().summary.omitted.entry(kind).or_default() += 1,
        (false, _) => return Err(TransferError::OwnType { key: printable(entry.key()), kind }),
    }
    Ok(())
}

impl<'a> Output<'a> {
    fn begin(mut file: &'a File) -> io::Result<Self> {
        let (checksum, version, libraries, summary) = Default::default();
        let (mut output, mut notes) =
            (Self { file, checksum, version, libraries, summary }, Encoder::default());
        file.write_all(&output.version.header())?;
        notes.note("redis-ver", REDIS_VERSION);
        notes.note("ctime", (now().0 / 1000).to_string());
        output.append(notes).map(|()| output)
    }

    fn append(&mut self, mut piece: Encoder) -> io::Result<()> {
        let bytes = piece.take_bytes();
        self.version = self.version.max(piece.version());
        self.checksum.update(&bytes);
        self.file.write_all(&bytes)
    }

    /// Every shard has each library, and a file may have it only once.
    fn is_new_library(&mut self, source: &[u8]) -> Result<bool> {
        let head = source.split(|&byte| byte == b'\n').next().unwrap_or_default();
        let name =
            head.split(u8::is_ascii_whitespace).find_map(|word| word.strip_prefix(b"name=")).unwrap_or(head);
        match self.libraries.insert(name.into(), source.into()) {
            Some(other) if other != source => Err(TransferError::LibrariesDiffer(printable(name))),
            other => Ok(other.is_none()),
        }
    }

    fn end(mut self, dialect: Dialect) -> io::Result<Exported> {
        let mut last = Encoder::default();
        last.end();
        self.append(last)?;
        self.file.write_all(&self.checksum.finish(self.version))?;
        self.file.write_all_at(&self.version.header(), 0)?;
        self.file.sync_all()?;
        let only_for = (self.version != Version::default()).then_some(dialect);
        Ok(Exported { bytes: self.file.metadata()?.len(), only_for, ..self.summary })
    }
}
