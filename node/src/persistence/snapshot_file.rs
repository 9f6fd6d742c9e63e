//! The thread that puts one snapshot on the disk, and everything about that which may be slow.

use std::fs::File;
use std::io::{self, Write};
use std::num::NonZero;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use levee_common::net::Stream;
use levee_engine::rdb::{Checksum, Version};

use super::error::Context;
use super::folder::{self, Folder, Generation, Part};
use super::{Event, Reporter, StorageError, download};

/// The disk is set to work on each stretch this long, so that the last sync has little left to do. Starting
/// that takes the kernel time, for which a data thread on the same core has to wait, so the stretch is short.
const WRITEBACK_BYTES: u64 = 1 << 20;

/// What becomes of the snapshot.
pub enum Destination {
    /// The file at `path`. It makes needless the logs before `supersedes`.
    File {
        path: PathBuf,
        supersedes: Generation,
    },
    Base(Generation),
    Clients(Vec<(Stream, download::Permit)>),
}

enum Piece {
    Bytes(Vec<u8>),
    End(Version),
}

/// Dropping it before [`end`](Self::end) discards the snapshot.
pub struct SnapshotFile {
    pieces: Sender<Piece>,
    queued: Arc<AtomicUsize>,
}

impl SnapshotFile {
    /// Reports [`Event::Prepared`] once it can take bytes, and last [`Event::Finished`].
    pub fn create(destination: Destination, folder: Folder, reporter: Reporter) -> io::Result<Self> {
        let ((pieces, incoming), queued) = (channel(), Arc::default());
        let writer = Writer { folder, incoming, queued: Arc::clone(&queued), reporter };
        thread::Builder::new().name("snapshot".into()).spawn(move || {
            let outcome = writer.run(destination);
            // What is left of a failure would only take room from the next try.
            let tidied = folder::remove_if_present(&writer.folder.partial_snapshot());
            writer.reporter.send(Event::Finished(outcome.and_then(|len| tidied.map(|()| len))));
        })?;
        Ok(Self { pieces, queued })
    }

    /// The bytes that are waiting for the disk.
    pub fn queued(&self) -> usize {
        self.queued.load(Ordering::Relaxed)
    }

    /// If the thread has failed, its report is on the way.
    pub fn write(&self, bytes: Vec<u8>) {
        self.queued.fetch_add(bytes.len(), Ordering::Relaxed);
        self.pieces.send(Piece::Bytes(bytes)).ok();
    }

    pub fn end(self, version: Version) {
        self.pieces.send(Piece::End(version)).ok();
    }
}

struct Writer {
    folder: Folder,
    incoming: Receiver<Piece>,
    queued: Arc<AtomicUsize>,
    reporter: Reporter,
}

impl Writer {
    /// Returns the snapshot's length.
    fn run(&self, destination: Destination) -> Result<u64, StorageError> {
        let (folder, partial) = (&self.folder, self.folder.partial_snapshot());
        let file = folder::create_private(&partial).doing("create", &partial)?;
        let log = match destination {
            Destination::Base(generation) => Some(folder.create_log(generation)?),
            _ => None,
        };
        self.reporter.send(Event::Prepared(log));
        let len = self.fill(&file).doing("write to", &partial)?.ok_or(StorageError::Interrupted)?;
        let keep_as = |path| {
            file.sync_all().doing("sync", &partial)?;
            folder::rename_durably(&partial, path)
        };
        match destination {
            Destination::File { ref path, supersedes } => {
                keep_as(path)?;
                folder.remove_before(supersedes)?;
            }
            Destination::Base(generation) => {
                keep_as(&folder.path(generation, Part::Base))?;
                folder.confirm_log(generation)?;
                folder.remove_before(generation)?;
            }
            Destination::Clients(clients) => download::send(file, len, clients),
        }
        Ok(len)
    }

    /// The header goes in last, as only then is it known which version the contents need.
    fn fill(&self, mut file: &File) -> io::Result<Option<u64>> {
        let header = Version::default().header();
        file.write_all(&header)?;
        let (mut checksum, mut len, mut written_back) = (Checksum::default(), header.len() as u64, 0);
        for piece in &self.incoming {
            match piece {
                Piece::Bytes(bytes) => {
                    checksum.update(&bytes);
                    file.write_all(&bytes)?;
                    self.queued.fetch_sub(bytes.len(), Ordering::Relaxed);
                    len += bytes.len() as u64;
                }
                Piece::End(version) => {
                    let trailer = checksum.finish(version);
                    file.write_all(&trailer)?;
                    file.write_all_at(&version.header(), 0)?;
                    return Ok(Some(len + trailer.len() as u64));
                }
            }
            if len - written_back >= WRITEBACK_BYTES {
                start_writeback(file, written_back, len - written_back);
                written_back = len;
            }
            // Where this thread shares a core with the data thread, that should not wait a whole time slice.
            thread::yield_now();
        }
        Ok(None)
    }
}

/// Only a hint, which makes Linux begin to write the range without waiting for it.
fn start_writeback(file: &File, start: u64, len: u64) {
    #[cfg(target_os = "linux")]
    rustix::fs::fadvise(file, start, NonZero::new(len), rustix::fs::Advice::DontNeed).ok();
}
