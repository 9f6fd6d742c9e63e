//! Which snapshot is taken when, and the steps of the one under way.

use std::fs::File;
use std::mem;
use std::time::Duration;

use levee_common::command::PersistenceError;
use levee_common::net::Stream;
use levee_engine::persistence::{Asker, Series};
use levee_engine::{Backlog, Engine};

use super::appender::Appender;
use super::download::Permit;
use super::error::Context;
use super::folder::Generation;
use super::snapshot_file::{Destination, SnapshotFile};
use super::{Storage, StorageError};

/// The image is handed to its thread in pieces of this size.
const PIECE_BYTES: usize = 256 << 10;
/// With this much waiting for the disk, the walk rests.
const MAX_AHEAD: usize = 12 << 20;
/// With this much, writes wait too, as each may add an old value.
const MAX_BACKLOG: usize = 48 << 20;
const RETRY_SECONDS: u64 = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Save,
    Rewrite,
    Download,
}

/// A snapshot, from the start of its thread to that thread's last report.
pub struct Job {
    kind: Kind,
    /// `None` once all is handed over, or the snapshot is given up.
    file: Option<SnapshotFile>,
    askers: Vec<Asker>,
    /// The keyspace's count of changes when the walk began.
    changes: u64,
    /// The log that a rewrite has started.
    generation: Option<Generation>,
}

/// Clients that wait for a snapshot which has not begun.
#[derive(Default)]
pub struct Queue {
    pub savers: Vec<Asker>,
    pub downloads: Vec<(Stream, Permit)>,
}

impl Kind {
    fn series(self, engine: &mut Engine) -> Option<&mut Series> {
        match self {
            Self::Save => Some(&mut engine.persistence.saves),
            Self::Rewrite => Some(&mut engine.persistence.rewrites),
            Self::Download => None,
        }
    }
}

impl Storage {
    pub fn is_busy(&self, engine: &Engine) -> bool {
        self.job.is_some() || engine.store.is_walking()
    }

    pub(super) fn start_next_snapshot(&mut self, engine: &mut Engine) {
        let (config, state, now) = (&engine.config().persistence, &engine.persistence, engine.store.now());
        let has_rested =
            |series: &Series| series.last_failed_at.is_none_or(|at| now.seconds_since(at) >= RETRY_SECONDS);
        let size = state.base_bytes + state.log_bytes;
        let arrived = state.arrived_bytes.min(state.log_bytes);
        let has_grown = config.rewrite_growth > 0
            && size >= config.rewrite_min_bytes as u64
            && state.log_bytes - arrived
                > (state.base_bytes + arrived).saturating_mul(config.rewrite_growth) / 100;
        let lacks_base = self.log.as_ref().is_none_or(|log| !log.is_anchored);
        let (age, changes) = (
            Duration::from_secs(now.seconds_since(state.saves.last_completed_at)),
            engine.store.changes.stats.changes - state.changes_saved,
        );
        let is_due = config
            .save_rules()
            .iter()
            .any(|rule| state.saves_are_failing || (age >= rule.after && changes >= rule.changes.max(1)));
        // Those who asked go first, or a log that always needs rewriting would starve them.
        if state.saves.is_wanted || !self.queue.savers.is_empty() {
            self.start(Kind::Save, engine);
        } else if !self.queue.downloads.is_empty() {
            self.start(Kind::Download, engine);
        } else if is_due && has_rested(&state.saves) {
            self.start(Kind::Save, engine);
        } else if config.keeps_log
            && (state.rewrites.is_wanted || ((lacks_base || has_grown) && has_rested(&state.rewrites)))
        {
            self.start(Kind::Rewrite, engine);
        }
    }

    pub(super) fn start_save(&mut self, engine: &mut Engine) {
        self.start(Kind::Save, engine);
    }

    pub(super) fn start_rewrite(&mut self, engine: &mut Engine) {
        self.start(Kind::Rewrite, engine);
    }

    fn start(&mut self, kind: Kind, engine: &mut Engine) {
        let now = engine.store.now();
        if let Some(series) = kind.series(engine) {
            (series.is_wanted, series.running_since) = (false, Some(now));
        }
        let mut job = Job { kind, file: None, askers: Vec::new(), changes: 0, generation: None };
        let destination = match kind {
            Kind::Save => {
                job.askers = mem::take(&mut self.queue.savers);
                // Logs that are no longer kept would pass for the newest data, should logging be turned on again.
                let supersedes =
                    if self.log.is_none() { self.next_generation } else { Generation::default() };
                Destination::File {
                    path: self.folder.root().join(&engine.config().persistence.snapshot_name),
                    supersedes,
                }
            }
            Kind::Rewrite => Destination::Base(self.next_generation),
            Kind::Download => Destination::Clients(mem::take(&mut self.queue.downloads)),
        };
        let created = SnapshotFile::create(destination, self.folder.clone(), self.reporter.clone());
        let job = self.job.insert(job);
        match created.doing("start a thread for", self.folder.root()) {
            Ok(file) => job.file = Some(file),
            Err(error) => self.finish_snapshot(Err(error), engine),
        }
    }

    /// Takes the snapshot's moment, which for a rewrite is also where its log begins.
    pub(super) fn begin_walk(&mut self, log: Option<File>, engine: &mut Engine) {
        self.flush(engine);
        let Some(job) = self.job.as_mut().filter(|job| job.file.is_some()) else { return };
        if let Some(file) = log {
            let (generation, effects) = (self.next_generation, &mut engine.store.changes.effects);
            (job.generation, self.next_generation) = (Some(generation), generation.next());
            match &mut self.log {
                Some(log) => log.switch_to(file, generation, effects.position(), &self.syncer),
                None => {
                    effects.enable();
                    self.log = Some(Appender::new(file, generation, effects.position(), true, false));
                    self.synced = effects.head();
                }
            }
            self.log_bytes_superseded = engine.persistence.log_bytes;
            engine.persistence.arrived_bytes = 0;
        }
        job.changes = engine.store.changes.stats.changes;
        engine.begin_snapshot();
        if job.kind == Kind::Download {
            engine.store.leave_out_foreign_keys();
        }
    }

    /// Does some tens of microseconds of the snapshot under way, and says how much is left.
    pub fn step(&mut self, engine: &mut Engine) -> Backlog {
        if !engine.store.is_walking() {
            return Backlog::None;
        }
        let file = self.job.as_mut().map(|job| &mut job.file);
        if file.as_deref().and_then(Option::as_ref).is_some_and(|file| file.queued() >= MAX_AHEAD) {
            return Backlog::Light;
        }
        if engine.step_snapshot()
            && let Some((mut rest, file)) = engine.end_snapshot().zip(file.and_then(Option::take))
        {
            rest.end();
            file.write(rest.take_bytes());
            file.end(rest.version());
        }
        self.pass_on_image(engine);
        Backlog::Heavy
    }

    pub(super) fn pass_on_image(&mut self, engine: &mut Engine) {
        let file = self.job.as_ref().and_then(|job| job.file.as_ref());
        if let Some((file, output)) =
            file.zip(engine.store.walk_output()).filter(|(_, output)| output.len() >= PIECE_BYTES)
        {
            file.write(output.take_bytes());
        }
        engine.set_congested(
            file.is_some_and(|file| file.queued() + engine.store.walk_backlog() >= MAX_BACKLOG),
        );
    }

    /// Gives up the snapshot under way, unless it is all handed over.
    pub(super) fn abandon_snapshot(&mut self, engine: &mut Engine) {
        self.job.iter_mut().for_each(|job| job.file = None);
        engine.abandon_snapshot();
    }

    pub(super) fn abandon_rewrite(&mut self, engine: &mut Engine) {
        engine.persistence.rewrites.is_wanted = false;
        if self.job.as_ref().is_some_and(|job| job.kind == Kind::Rewrite) {
            self.abandon_snapshot(engine);
        }
    }

    pub(super) fn finish_snapshot(&mut self, outcome: Result<u64, StorageError>, engine: &mut Engine) {
        self.abandon_snapshot(engine);
        let Some(job) = self.job.take() else { return };
        let now = engine.store.now();
        if let Some(series) = job.kind.series(engine) {
            series.last_seconds = series.running_since.take().map(|since| now.seconds_since(since));
            series.last_failed_at = outcome.is_err().then_some(now);
            if outcome.is_ok() {
                (series.completed, series.last_completed_at) = (series.completed + 1, now);
            }
        }
        if job.kind == Kind::Save && !matches!(outcome, Err(StorageError::Interrupted)) {
            engine.set_saves_failing(outcome.is_err());
        }
        for asker in job.askers {
            let answer = outcome.as_ref().map_err(|error| PersistenceError::SaveFailed(error.cause().into()));
            engine.answer(asker, answer.map(drop));
        }
        match (&outcome, job.kind) {
            (Ok(len), Kind::Save) => {
                tracing::info!("saved a snapshot of {len} bytes");
                engine.persistence.changes_saved = job.changes;
            }
            (Ok(len), Kind::Rewrite) => {
                tracing::info!("rewrote the log as a snapshot of {len} bytes");
                engine.persistence.base_bytes = *len;
                engine.persistence.log_bytes -= mem::take(&mut self.log_bytes_superseded);
                self.anchor(job.generation);
            }
            (Ok(len), Kind::Download) => tracing::info!("sending a snapshot of {len} bytes"),
            (Err(StorageError::Interrupted), _) => {
                tracing::info!("gave up a snapshot that is no longer needed")
            }
            (Err(error), _) => tracing::error!("a snapshot failed: {error}"),
        }
        self.last_snapshot_failure = outcome.err();
    }
}
