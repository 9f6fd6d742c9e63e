//! The data folder of a running node: the log, snapshots, and loading them again.
//!
//! All of it is driven from the data thread, which itself only ever appends to the log.

mod appender;
mod download;
mod error;
mod fault;
mod folder;
mod image;
pub mod inspect;
mod intact;
mod load;
mod log_file;
mod redis_log;
mod snapshot_file;
mod snapshots;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use levee_common::command::PersistenceError;
use levee_common::monitoring;
use levee_common::net::Stream;
use levee_engine::config::SyncPolicy;
use levee_engine::log::LogOffset;
use levee_engine::persistence::{Asker, Shutdown};
use levee_engine::{Backlog, Engine, Host};
use mio::Waker;

use self::appender::{Appender, Syncer};
use self::download::Permit;
use self::error::Context;
pub use self::error::StorageError;
use self::fault::Fault;
pub use self::folder::Folder;
use self::folder::Generation;
pub use self::image::IncomingImage;
use self::intact::Proof;
use self::snapshots::{Job, Queue};

/// News from the threads that wait for the disk.
enum Event {
    /// With how long it took.
    Synced(Result<(LogOffset, Duration), StorageError>),
    Retired(Result<(), StorageError>),
    /// A snapshot's files are ready. A rewrite has a new log among them.
    Prepared(Option<File>),
    /// With the snapshot's length.
    Finished(Result<u64, StorageError>),
}

#[derive(Clone)]
struct Reporter {
    events: Sender<Event>,
    waker: Arc<Waker>,
}

impl Reporter {
    fn send(&self, event: Event) {
        if self.events.send(event).is_ok() {
            self.waker.wake().ok();
        }
    }
}

pub struct Storage {
    folder: Folder,
    _lock: File,
    log: Option<Appender>,
    next_generation: Generation,
    syncer: Syncer,
    is_syncing: bool,
    /// The end of the last sync that succeeded.
    synced: LogOffset,
    fault: Option<Fault>,
    /// The first generation that was begun after the last failed sync.
    trusted_from: Generation,
    job: Option<Job>,
    queue: Queue,
    downloads: Permit,
    /// How much of the log the rewrite under way will replace.
    log_bytes_superseded: u64,
    last_snapshot_failure: Option<StorageError>,
    events: Receiver<Event>,
    reporter: Reporter,
    proof: Proof,
    /// Whether this copy of a shard has every write that it ever confirmed. Loading sets it, and then its owner.
    pub is_whole: bool,
    /// No snapshot starts while replication needs the walk or the folder.
    pub is_reserved: bool,
}

impl Storage {
    /// `lock` is what [`Folder::lock`] gave, and `waker` wakes the data thread.
    pub fn new(folder: Folder, lock: File, waker: Arc<Waker>) -> Result<Self, StorageError> {
        let (sender, events) = channel();
        let reporter = Reporter { events: sender, waker };
        Ok(Self {
            syncer: Syncer::start(folder.clone(), reporter.clone())
                .doing("start a thread for", folder.root())?,
            proof: Proof::new(&folder),
            is_whole: false,
            is_reserved: false,
            folder,
            _lock: lock,
            log: None,
            next_generation: Generation(1),
            is_syncing: false,
            synced: LogOffset::default(),
            fault: None,
            trusted_from: Generation::default(),
            job: None,
            queue: Queue::default(),
            downloads: Permit::default(),
            log_bytes_superseded: 0,
            last_snapshot_failure: None,
            events,
            reporter,
        })
    }

    pub fn is_logging(&self) -> bool {
        self.log.is_some()
    }

    pub fn root(&self) -> &Path {
        self.folder.root()
    }

    /// Up to where the log is as safe as the settings promise. Call it after a [`flush`](Self::flush).
    #[inline]
    pub fn safe(&self, engine: &Engine) -> LogOffset {
        match engine.config().persistence.sync {
            SyncPolicy::Always if self.log.is_some() => self.synced,
            _ => engine.store.changes.effects.head(),
        }
    }

    /// Writes what commands have logged, as one record.
    #[inline]
    pub fn flush(&mut self, engine: &mut Engine) {
        let (mut outcome, log_bytes) = (Ok(()), &mut engine.persistence.log_bytes);
        engine.store.changes.effects.cut(|record| {
            if let Some(log) = &mut self.log {
                *log_bytes += record.len() as u64;
                outcome = log.append(record).map_err(|cause| log.failure(&self.folder, cause));
            }
        });
        // A new file gets its preamble at once: without it, a restart could not tell what follows it.
        if let Some(log) = self.log.as_mut().filter(|_| outcome.is_ok() && self.fault.is_none()) {
            outcome = log.retry().map_err(|cause| log.failure(&self.folder, cause));
        }
        if let Err(error) = outcome {
            self.fail(error, false, engine);
        }
        self.proof.set(
            self.is_whole && self.fault.is_none() && self.log.as_ref().is_some_and(|log| log.is_anchored),
        );
        if let Some(log) = self.log.as_mut().filter(|_| !self.is_syncing) {
            let (policy, is_wanted) = (engine.config().persistence.sync, engine.persistence.sync_is_wanted);
            self.is_syncing = log.sync_if_due(policy, is_wanted, &self.syncer);
            engine.persistence.sync_is_wanted &= !self.is_syncing;
        }
    }

    /// Acts on the other threads' news and on changed settings, and starts any snapshot that is due.
    pub fn tend(&mut self, engine: &mut Engine, host: &mut dyn Host) {
        while let Ok(event) = self.events.try_recv() {
            self.note(event, engine);
        }
        if !engine.config().persistence.keeps_log {
            self.stop_logging(engine);
        }
        if self.fault.is_some() {
            self.try_to_recover(engine);
        }
        let synced = self.log.as_ref().filter(|log| log.is_anchored).map(|_| self.synced);
        if synced != engine.persistence.synced {
            engine.note_synced(synced, host);
        }
        self.pass_on_image(engine);
        if !self.is_busy(engine) && !self.is_reserved {
            self.start_next_snapshot(engine);
        }
    }

    fn note(&mut self, event: Event, engine: &mut Engine) {
        self.is_syncing &= !matches!(event, Event::Synced(_));
        match event {
            Event::Synced(Ok((offset, time))) => {
                self.synced = self.synced.max(offset);
                engine.note_event(monitoring::Event::LogSync, time);
            }
            Event::Retired(Ok(())) => {}
            Event::Synced(Err(error)) | Event::Retired(Err(error)) => self.fail(error, true, engine),
            Event::Prepared(log) => self.begin_walk(log, engine),
            Event::Finished(outcome) => self.finish_snapshot(outcome, engine),
        }
    }

    /// Has `asker` answered once a snapshot from after this moment is saved.
    pub fn save_for(&mut self, asker: Asker) {
        self.queue.savers.push(asker);
    }

    /// Sends a snapshot down the socket that `detach` gives up.
    pub fn send_snapshot(&mut self, detach: impl FnOnce() -> Option<Stream>) -> Result<(), PersistenceError> {
        let permit = self.downloads.issue().ok_or(PersistenceError::TooManyDownloads)?;
        self.queue.downloads.extend(detach().map(|socket| (socket, permit)));
        Ok(())
    }

    fn stop_logging(&mut self, engine: &mut Engine) {
        self.abandon_rewrite(engine);
        if self.log.is_some() {
            self.flush(engine);
            self.log.take().into_iter().for_each(|log| log.retire(None, &self.syncer));
            let effects = &mut engine.store.changes.effects;
            (self.fault, effects.enabled) = (None, effects.backlog.is_kept() || effects.is_exporting());
            engine.set_log_fault(None);
        }
    }

    /// Puts the data on the disk for the last time. After an error the node can go on as it was.
    pub fn close(&mut self, how: Shutdown, engine: &mut Engine) -> Result<(), StorageError> {
        let config = &engine.config().persistence;
        let (saves, keeps_log) = (how.saves.unwrap_or(!config.save_rules().is_empty()), config.keeps_log);
        self.flush(engine);
        if keeps_log && self.log.as_ref().is_none_or(|log| !log.is_anchored) {
            self.snapshot_now(Self::start_rewrite, engine, &mut |_| Ok(()))?;
        }
        if let Some(log) = &mut self.log {
            log.sync_now().map_err(|cause| log.failure(&self.folder, cause))?;
        }
        if saves {
            self.snapshot_now(Self::start_save, engine, &mut |_| Ok(()))?;
        }
        self.proof.close()
    }

    /// Takes a snapshot from start to end, in place of any that is under way.
    fn snapshot_now(
        &mut self,
        start: fn(&mut Self, &mut Engine),
        engine: &mut Engine,
        between_steps: &mut dyn FnMut(&mut Engine) -> Result<(), StorageError>,
    ) -> Result<(), StorageError> {
        self.abandon_snapshot(engine);
        let mut start = Some(start);
        while self.is_busy(engine) || start.is_some() {
            if let Some(start) = start.take_if(|_| !self.is_busy(engine)) {
                start(self, engine);
            }
            let patience = if self.step(engine) == Backlog::Heavy { 0 } else { 1 };
            if let Ok(event) = self.events.recv_timeout(Duration::from_millis(patience)) {
                self.note(event, engine);
            }
            between_steps(engine)?;
        }
        self.last_snapshot_failure.take().map_or(Ok(()), Err)
    }
}
