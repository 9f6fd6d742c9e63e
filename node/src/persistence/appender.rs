//! The open end of the log: appending on the data thread, and syncing on another.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use levee_engine::config::SyncPolicy;
use levee_engine::log::{LogOffset, LogPosition};

use super::error::Context;
use super::folder::{Folder, Generation, Part};
use super::log_file::Preamble;
use super::{Event, Reporter, StorageError};

const SYNC_INTERVAL: Duration = Duration::from_secs(1);

/// The thread that waits for the disk. It does its tasks in order.
pub struct Syncer(Sender<Task>);

enum Task {
    Sync(Arc<File>, Generation, LogOffset),
    /// Syncs and closes a log. Only then may its successor be known to follow it.
    Retire {
        file: Arc<File>,
        generation: Generation,
        successor: Option<Generation>,
    },
}

impl Syncer {
    pub fn start(folder: Folder, reporter: Reporter) -> io::Result<Self> {
        let (tasks, waiting) = channel();
        let sync = move |file: &File, generation, successor: Option<Generation>| {
            let synced = file.sync_data().doing("sync", &folder.path(generation, Part::Log));
            synced.and(successor.map_or(Ok(()), |successor| folder.confirm_log(successor)))
        };
        thread::Builder::new().name("sync".into()).spawn(move || {
            for task in waiting {
                reporter.send(match task {
                    Task::Sync(file, generation, offset) => {
                        let start = Instant::now();
                        Event::Synced(sync(&file, generation, None).map(|()| (offset, start.elapsed())))
                    }
                    Task::Retire { file, generation, successor } => {
                        Event::Retired(sync(&file, generation, successor))
                    }
                });
            }
        })?;
        Ok(Self(tasks))
    }

    fn send(&self, task: Task) {
        self.0.send(task).expect("the thread lasts as long as its sender");
    }
}

pub struct Appender {
    file: Arc<File>,
    pub generation: Generation,
    /// Whether a restart would get as far as this file: its base, or an unbroken line back to one, is there.
    pub is_anchored: bool,
    /// The end of what was appended, whether or not the file has taken it.
    end: LogOffset,
    /// What the file has refused so far.
    unwritten: Vec<u8>,
    /// The end of the last sync that was started, and when that was.
    syncing: (LogOffset, Instant),
}

impl Appender {
    /// Continues a file whose records end at `end`, or starts an empty one there.
    pub fn new(
        file: File,
        generation: Generation,
        end: LogPosition,
        is_empty: bool,
        is_anchored: bool,
    ) -> Self {
        let unwritten = if is_empty { Preamble { start: end }.encode() } else { Vec::new() };
        let end = end.offset;
        Self { file: Arc::new(file), generation, is_anchored, end, unwritten, syncing: (end, Instant::now()) }
    }

    /// Writes a record, after whatever was refused before. What the file refuses now is kept for the next try.
    #[inline]
    pub fn append(&mut self, mut record: &[u8]) -> io::Result<()> {
        self.end = self.end.plus(record.len());
        let outcome = self.retry().and_then(|()| write_some(&self.file, &mut record));
        self.unwritten.extend_from_slice(record);
        outcome
    }

    #[inline]
    pub fn retry(&mut self) -> io::Result<()> {
        if self.unwritten.is_empty() {
            return Ok(());
        }
        let mut rest = &self.unwritten[..];
        let outcome = write_some(&self.file, &mut rest);
        self.unwritten.drain(..self.unwritten.len() - rest.len());
        self.unwritten.shrink_to(self.unwritten.len() * 2);
        outcome
    }

    /// Starts a sync if one is due, and says whether it did.
    pub fn sync_if_due(&mut self, policy: SyncPolicy, is_wanted: bool, syncer: &Syncer) -> bool {
        let (synced, since) = self.syncing;
        let is_due = self.end > synced
            && self.unwritten.is_empty()
            && match policy {
                SyncPolicy::Always => true,
                SyncPolicy::EverySecond => is_wanted || since.elapsed() >= SYNC_INTERVAL,
                SyncPolicy::Never => is_wanted,
            };
        if is_due {
            self.syncing = (self.end, Instant::now());
            syncer.send(Task::Sync(self.file.clone(), self.generation, self.end));
        }
        is_due
    }

    /// The time since the last sync was started.
    pub fn sync_age(&self) -> Duration {
        self.syncing.1.elapsed()
    }

    /// Goes on in the empty file of a later generation.
    pub fn switch_to(&mut self, file: File, generation: Generation, end: LogPosition, syncer: &Syncer) {
        let is_anchored = self.is_anchored && self.unwritten.is_empty();
        let next = Self { syncing: self.syncing, ..Self::new(file, generation, end, true, is_anchored) };
        std::mem::replace(self, next).retire(is_anchored.then_some(generation), syncer);
    }

    pub fn retire(self, successor: Option<Generation>, syncer: &Syncer) {
        syncer.send(Task::Retire { file: self.file, generation: self.generation, successor });
    }

    /// Puts everything on the disk before returning.
    pub fn sync_now(&mut self) -> io::Result<()> {
        self.retry().and_then(|()| self.file.sync_data())
    }

    pub fn failure(&self, folder: &Folder, cause: io::Error) -> StorageError {
        StorageError::Io { action: "write to", path: folder.path(self.generation, Part::Log), cause }
    }
}

/// Writes all of `bytes`, or leaves in it what the file has not taken.
#[inline]
fn write_some(mut file: &File, bytes: &mut &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match file.write(bytes) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(written) => *bytes = &bytes[written..],
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
