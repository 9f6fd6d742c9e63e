//! One turn with the lock. Each round takes the events that have come, waits until queries can see their
//! transactions, sends the deletions, and only then moves the position.

use std::convert::Infallible;
use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Error, Result, anyhow, ensure};
use futures_util::FutureExt;
use levee_client::Shards;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::effects::Effects;
use super::interpreter::Interpreter;
use super::position::{Ledger, Position, Swept};
use super::sweep::{Sweep, refill_filter};
use super::watch::{KeyKinds, Watch};
use super::{Job, unix_millis};
use crate::binlog::reader::{Mark, Reader, Step};
use crate::binlog::server::{POLL_PAUSE, Server};
use crate::binlog::{Coordinates, Event, Gap};
use crate::connection::{PATIENCE, Refused};

/// How often the position is stored, and an idle database is asked how far it has got.
const TICK: Duration = Duration::from_millis(200);
/// A busy one is asked no more often than this.
const PROBE_SPACING: Duration = Duration::from_millis(2);
const ROUND_EVENTS: usize = 4096;
const ROUND_BYTES: usize = 1 << 20;

pub struct Follower<'a> {
    job: &'a Job,
    /// For each table, as it was when the process started.
    first_kinds: &'a [KeyKinds],
    ledger: &'a Ledger,
    shards: &'a mut Shards,
    server: Server,
    reader: Reader,
    interpreter: Interpreter,
    /// The last place between transactions that has been read.
    boundary: Mark,
    /// What queries could see when the database was last asked, and when that was.
    visible: (Coordinates, Instant),
    /// An earlier answer, with the time of day, that the position has yet to reach.
    goal: Option<(Coordinates, u64)>,
}

impl<'a> Follower<'a> {
    pub async fn follow(
        job: &Job,
        first_kinds: &[KeyKinds],
        ledger: &mut Ledger,
        shards: &mut Shards,
    ) -> Result<Infallible> {
        loop {
            let (loaded, aside) = (ledger.load(shards).await?, shards.clone());
            let mut follower = Follower::resume(job, first_kinds, ledger, loaded, shards).await?;
            tracing::info!(
                "following {} from {}, with the position in {}",
                job.database,
                follower.boundary.at,
                ledger.key
            );
            let Err(error) = tokio::select! {
                outcome = follower.run() => outcome,
                outcome = ledger.keep(TICK, aside) => match outcome {
                    Ok(()) => continue,
                    Err(error) => Err(error),
                },
            };
            let at = follower.reader.mark.at;
            return Err(Self::judge(error, at, ledger));
        }
    }

    /// The first time that a server cannot read on from some place, it may only have been stopping.
    fn judge(error: Error, at: Coordinates, ledger: &mut Ledger) -> Error {
        match Refused::is(&error, Refused::CANNOT_READ_BINLOG)
            && ledger.stuck_at.replace(at.clone()) == Some(at)
        {
            true => Gap(format!("the database cannot read its binlog: {error}")).into(),
            false => error,
        }
    }

    async fn run(&mut self) -> Result<Infallible> {
        loop {
            self.apply().await?;
            self.read().await?;
        }
    }

    async fn resume(
        job: &'a Job,
        first_kinds: &'a [KeyKinds],
        ledger: &'a Ledger,
        (stored, gap): (Option<Position>, Option<String>),
        shards: &'a mut Shards,
    ) -> Result<Self> {
        if let Some(position) = &stored {
            job.metrics.caught_up_at.store(position.caught_up_at, Relaxed);
        }
        let (mut server, watches) = job.connect().await?;
        let last_sweep = |watch: &Watch| stored.as_ref()?.tables.get(&watch.name.to_string()).cloned();
        let (swept, end) = (Vec::from_iter(watches.iter().map(last_sweep)), server.visible_end().await?);
        let resumed = match (stored, gap) {
            (Some(Position { mark, .. }), None) => {
                let known = swept.iter().flatten().map(|it| &it.until).fold(&mark.at, Ord::max);
                let renamed = known.is_in_later_file_than(&end).then(|| Gap::renamed(known, &end));
                let opened = Reader::open(&job.database, mark).await?;
                opened.and_then(|reader| renamed.map_or(Ok(reader), |Gap(reason)| Err(reason)))
            }
            (_, gap) => Err(gap.unwrap_or_default()),
        };
        let gap = resumed.as_ref().err().cloned();
        let reader = match resumed {
            Ok(reader) => reader,
            Err(_) => {
                Reader::open(&job.database, end.clone().into()).await?.map_err(|reason| anyhow!(reason))?
            }
        };
        let mut interpreter =
            Interpreter::new(watches, swept, job.mapping.unrelated.clone(), server.ignores_case_of_tables());
        for (index, (watch, swept)) in interpreter.watches.iter().zip(&interpreter.swept).enumerate() {
            let has_changed = swept.as_ref().is_none_or(|swept| swept.digest != watch.digest());
            let reason =
                gap.clone().or(has_changed.then(|| "its definition or its mapping has changed".into()));
            interpreter.effects.doubts.extend(reason.map(|reason| (index, reason)));
        }
        let (boundary, now) = (reader.mark.clone(), Instant::now());
        Ok(Self {
            job,
            first_kinds,
            ledger,
            shards,
            server,
            reader,
            interpreter,
            boundary,
            visible: (end, now),
            goal: None,
        })
    }

    /// Waits a tick for an event, and takes those that follow it at once.
    async fn read(&mut self) -> Result<()> {
        // Work that never waits would keep the lock from being renewed.
        yield_now().await;
        let Ok(first) = timeout(TICK, self.reader.next()).await else { return Ok(()) };
        self.interpret(first?);
        if self.reader.mark.at > self.visible.0 && self.visible.1.elapsed() < PROBE_SPACING {
            sleep_until(self.visible.1 + PROBE_SPACING).await;
        }
        for _ in 0..ROUND_EVENTS {
            let Effects { batch, doubts, .. } = &self.interpreter.effects;
            let has_room = batch.size() < ROUND_BYTES && doubts.is_empty();
            let Some(step) = has_room.then(|| self.reader.next().now_or_never()).flatten() else { break };
            self.interpret(step?);
        }
        Ok(())
    }

    fn interpret(&mut self, step: Step) {
        let at = &self.reader.mark.at;
        match step {
            Step::Crash => self.interpreter.note_crash(at, self.server.is_crash_safe()),
            Step::Event(event) => {
                let header = event.header();
                self.interpreter
                    .interpret(Event::parse(header.event_type_raw(), header.flags_raw(), event.data()), at);
            }
        }
        if self.interpreter.is_between_transactions() {
            self.boundary.clone_from(&self.reader.mark);
        }
    }

    async fn probe(&mut self) -> Result<()> {
        let (asked_at, time_of_day) = (Instant::now(), unix_millis());
        let end = self.server.visible_end().await?;
        ensure!(end >= self.visible.0, "the binlog has gone back from {} to {end}", self.visible.0);
        self.goal.get_or_insert_with(|| (end.clone(), time_of_day));
        self.visible = (end, asked_at);
        Ok(())
    }

    async fn await_visibility(&mut self) -> Result<()> {
        let (deadline, mut pause) = (Instant::now() + PATIENCE, Duration::ZERO);
        while self.visible.0 < self.reader.mark.at {
            let (is_late, at) = (Instant::now() >= deadline, &self.reader.mark.at);
            ensure!(
                !is_late || !at.is_in_later_file_than(&self.visible.0),
                Gap::renamed(at, &self.visible.0)
            );
            ensure!(!is_late, "the transaction at {at} does not finish committing");
            if !pause.is_zero() {
                sleep(pause).await;
            }
            self.probe().await?;
            pause = (pause + POLL_PAUSE / 4).clamp(POLL_PAUSE, 10 * POLL_PAUSE);
        }
        Ok(())
    }

    async fn apply(&mut self) -> Result<()> {
        let (effects, metrics, started) =
            (mem::take(&mut self.interpreter.effects), &self.job.metrics, Instant::now());
        let has_doubts = !effects.doubts.is_empty();
        if has_doubts || !effects.batch.is_empty() {
            self.await_visibility().await?;
            self.server.await_xa_commits(&effects.xa_ids).await?;
            metrics.deleted_keys.fetch_add(self.shards.run(&effects.batch).await? as u64, Relaxed);
            metrics.rows.fetch_add(effects.rows, Relaxed);
        }
        if has_doubts {
            self.sweep(Vec::from_iter(effects.doubts)).await?;
        }
        if self.visible.1.elapsed() >= TICK {
            self.probe().await?;
        }
        if let Some((_, time_of_day)) = self.goal.take_if(|(end, _)| *end <= self.boundary.at) {
            metrics.caught_up_at.store(time_of_day, Relaxed);
        }
        self.move_position(has_doubts);
        // A sweep is costly to repeat.
        if has_doubts {
            self.ledger.store(self.shards).await?;
        }
        if started.elapsed() >= TICK {
            self.reader.excuse_silence();
        }
        Ok(())
    }

    fn move_position(&self, has_swept: bool) {
        let (metrics, mut slot) = (&self.job.metrics, self.ledger.position.borrow_mut());
        let (mark, caught_up_at) = (self.boundary.clone(), metrics.caught_up_at.load(Relaxed));
        match slot.as_mut().filter(|_| !has_swept) {
            Some(position) => (position.mark, position.caught_up_at) = (mark, caught_up_at),
            None => {
                let Interpreter { watches, swept, .. } = &self.interpreter;
                let tables = watches
                    .iter()
                    .zip(swept)
                    .filter_map(|(watch, swept)| Some((watch.name.to_string(), swept.clone()?)));
                *slot = Some(Position::new(mark, caught_up_at, tables.collect()));
                metrics
                    .unmapped_tables
                    .store(watches.iter().filter(|it| it.shape.is_err()).count() as u64, Relaxed);
            }
        }
    }

    /// Deletes all the keys of some tables. That covers whatever queries can see by then, not just what has been read.
    async fn sweep(&mut self, doubts: Vec<(usize, String)>) -> Result<()> {
        for (index, reason) in doubts {
            let (watch, until) = self.redefine(index).await?;
            tracing::warn!("deleting every key of {}: {reason}", watch.name);
            if let Err(problem) = &watch.shape {
                tracing::error!(
                    "{problem}. Until that is mended, each change to {} deletes all its keys",
                    watch.name
                );
            }
            let before =
                self.interpreter.swept[index].as_ref().map(|it| it.key_kinds.clone()).unwrap_or_default();
            let key_kinds = watch.key_kinds(&[&before, &self.first_kinds[index]]);
            // Keys from before a change of type may have other text in them.
            let is_integer = |name: &&str| {
                let name = name.to_lowercase();
                [&before, &key_kinds].iter().all(|kinds| kinds.get(&name) != Some(&false))
            };
            let integer_columns =
                Vec::from_iter(watch.table.templates().flat_map(|it| it.columns()).filter(is_integer));
            let deleted =
                Sweep { table: &watch.table, integer_columns: &integer_columns }.run(self.shards).await?;
            refill_filter(&watch, &self.job.database, self.shards).await?;
            if let Some(stream) = &watch.table.stream {
                let (mut batch, fields) = (Default::default(), [("reason", reason.into_bytes())]);
                stream.append(&watch.name, "sweep", &until.to_string(), fields.into_iter(), &mut batch);
                self.shards.run(&batch).await?;
            }
            tracing::info!("deleted {deleted} keys of {}", watch.name);
            self.job.metrics.deleted_keys.fetch_add(deleted, Relaxed);
            self.job.metrics.sweeps.fetch_add(1, Relaxed);
            self.interpreter.swept[index] = Some(Swept { until, digest: watch.digest(), key_kinds });
            self.interpreter.watches[index] = watch;
        }
        Ok(())
    }

    /// A table's definition, and a place in the binlog at which it held.
    async fn redefine(&mut self, index: usize) -> Result<(Watch, Coordinates)> {
        let mut digest = self.interpreter.watches[index].digest();
        loop {
            self.probe().await?;
            let Watch { table, name, .. } = &self.interpreter.watches[index];
            let watch = Watch::read(table, name.clone(), &mut self.server.connection).await?;
            if mem::replace(&mut digest, watch.digest()) == digest {
                return Ok((watch, self.visible.0.clone()));
            }
        }
    }
}
