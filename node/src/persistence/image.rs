//! Replacing all of a replica's data with an image from its master.
//!
//! The image is written like a rewrite's snapshot, so the old data stays whole until one rename replaces it.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, channel};

use levee_engine::log::LogPosition;
use levee_engine::rdb::Version;
use levee_engine::{Engine, Host};

use super::folder::Part;
use super::snapshot_file::{Destination, SnapshotFile};
use super::{Event, Reporter, Storage, StorageError};

pub struct IncomingImage {
    /// `None` once it is all handed over, or given up.
    file: Option<SnapshotFile>,
    events: Receiver<Event>,
    outcome: Option<Result<u64, StorageError>>,
    path: PathBuf,
    position: LogPosition,
    log: Option<File>,
}

impl IncomingImage {
    pub fn queued(&self) -> usize {
        self.file.as_ref().map_or(0, SnapshotFile::queued)
    }

    pub fn write(&mut self, bytes: Vec<u8>) {
        if let Some(file) = &self.file {
            file.write(bytes);
        }
    }

    pub fn end(&mut self, version: Version) {
        self.file.take().into_iter().for_each(|file| file.end(version));
    }

    /// Has no effect once it has ended.
    pub fn abandon(&mut self) {
        self.file = None;
    }

    /// Waits until its thread has done with the folder.
    pub fn wait(&mut self) {
        self.abandon();
        while self.outcome.is_none()
            && let Ok(event) = self.events.recv()
        {
            self.note(event);
        }
    }

    /// Whether it is on the disk, once that is known.
    pub fn outcome(&mut self) -> Option<Result<u64, StorageError>> {
        while let Ok(event) = self.events.try_recv() {
            self.note(event);
        }
        self.outcome.take()
    }

    fn note(&mut self, event: Event) {
        match event {
            Event::Prepared(log) => self.log = log,
            Event::Finished(outcome) => self.outcome = Some(outcome),
            Event::Synced(_) | Event::Retired(_) => {}
        }
    }
}

impl Storage {
    /// `None` until a snapshot of the old data has been given up. No other may start until the image is done with.
    pub fn begin_image(
        &mut self,
        position: LogPosition,
        engine: &mut Engine,
    ) -> Option<io::Result<IncomingImage>> {
        self.abandon_snapshot(engine);
        if self.job.is_some() {
            return None;
        }
        let (config, generation) = (&engine.config().persistence, self.next_generation);
        let (path, destination) = if config.keeps_log {
            (self.folder.path(generation, Part::Base), Destination::Base(generation))
        } else {
            let path = self.folder.root().join(&config.snapshot_name);
            (path.clone(), Destination::File { path, supersedes: generation })
        };
        let (sender, events) = channel();
        let reporter = Reporter { events: sender, ..self.reporter.clone() };
        let file = SnapshotFile::create(destination, self.folder.clone(), reporter);
        Some(file.map(|file| IncomingImage {
            file: Some(file),
            events,
            outcome: None,
            path,
            position,
            log: None,
        }))
    }

    /// Drops the old data and loads an image that is on the disk, as [`load`](Self::load) does a folder.
    pub fn load_image(
        &mut self,
        image: IncomingImage,
        engine: &mut Engine,
        host: &mut dyn Host,
        is_called_off: &mut dyn FnMut(&mut Engine) -> bool,
    ) -> Result<(), StorageError> {
        // Its news would be about offsets of the old log.
        while self.is_syncing
            && let Ok(event) = self.events.recv()
        {
            self.note(event, engine);
        }
        self.stop_logging(engine);
        engine.start_over(image.position);
        if let Some(file) = image.log {
            self.continue_log(file, self.next_generation, true, engine);
        }
        (engine.persistence.synced, engine.persistence.log_bytes) = (None, 0);
        engine.persistence.base_bytes = self.load_alone(&image.path, engine, host, is_called_off)?;
        Ok(())
    }
}
