//! `levee warm`: stores the rows of a query or a file, but none whose key has been written since it began.
//!
//! One side reads rows and encodes them, while the other sends what is ready. A few chunks lie between them.

mod csv;
mod encoder;
mod file;
mod json_lines;
pub(crate) mod query;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{future, thread};

use anyhow::{Context, Result, anyhow, bail};
use levee_client::{Hold, Refusal, Servers, Shards};
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

pub use self::encoder::{Chunk, Plan};
pub use self::file::{FileOptions, Format, Input, read_file};
use self::query::Rows;
use crate::Database;
use crate::column::Column;
use crate::filter::Additions;
use crate::mapping::{Filter, Table};
use crate::schema::{TableName, mapped_columns};
use crate::warm_up::WarmUp;

/// How long a master may wait for its next row.
const IDLE: Duration = Duration::from_secs(600);
const ATTEMPTS: usize = 5;
const CHUNKS_AHEAD: usize = 2;
const FILTER_LOCK_TTL: Duration = Duration::from_secs(10);

pub enum Source {
    Table,
    Query(String),
    File(Input, FileOptions),
}

pub struct Job<'a> {
    pub table: Arc<Table>,
    pub source: &'a Source,
    /// A file needs none, but gets its columns' types from it.
    pub database: Option<&'a Database>,
    pub rows_per_second: Option<u32>,
    /// Whether the source has every row of the table, so that the filter may be made of it.
    pub has_all_rows: bool,
}

/// How the filter gets its items.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filling {
    /// A draft is made of the source's rows, and replaces it.
    FromSource,
    /// The same, with the table's rows too: a file lacks those that were inserted since its export.
    FromTable,
    /// Without a database, only the filter itself knows of those, so the file's are added to it.
    InPlace,
}

/// Counts, for another task to show.
#[derive(Debug, Default)]
pub struct Tally {
    pub rows: AtomicU64,
    /// Those that were offered, and those that were stored.
    pub keys: AtomicU64,
    pub stored: AtomicU64,
    pub bad_rows: AtomicU64,
    /// Of a file.
    pub bytes: AtomicU64,
}

impl Job<'_> {
    pub fn filter(&self) -> Option<&Filter> {
        self.table.filter.as_ref().filter(|_| self.has_all_rows)
    }

    /// Finds mistakes without storing anything. Returns the table's columns, if there is a database to ask.
    pub async fn check(&self) -> Result<Option<Vec<Column>>> {
        let table = &self.table;
        if !table.keys.is_empty() && table.ttl_millis.is_none() {
            return Err(table.blame(table.line, "cached rows need a lifetime: add ttl = SECONDS"));
        }
        let Some(database) = self.database else { return Ok(None) };
        let (name, mut connection) = (TableName::of(table, database)?, database.connect().await?);
        let columns = mapped_columns(&mut connection, table, &name).await?;
        if matches!(self.source, Source::Table) {
            self.plan("", None).shape(&columns, &name.to_string())?;
        }
        connection.disconnect().await.ok();
        Ok(Some(columns))
    }

    fn plan(&self, warm_up: &str, filling: Option<Filling>) -> Plan {
        let is_in_place = filling == Some(Filling::InPlace);
        let filter_key = self.filter().map(|it| if is_in_place { it.key.clone() } else { it.draft_key() });
        Plan::new(self.table.clone(), warm_up, filter_key, self.rows_per_second)
    }

    async fn choose_filling(&self, shards: &mut Shards) -> Result<Option<Filling>> {
        let Some(filter) = self.filter() else { return Ok(None) };
        Ok(Some(match self.source {
            Source::File(..) if self.database.is_some() => Filling::FromTable,
            Source::File(..) if filter.is_published(shards).await? => Filling::InPlace,
            _ => Filling::FromSource,
        }))
    }

    /// Returns how the filter was filled, if it was. It cleans up and fails once `stop` completes.
    pub async fn run(
        &self,
        servers: &Servers,
        tally: &Arc<Tally>,
        stop: impl Future<Output = ()>,
    ) -> Result<Option<Filling>> {
        self.check().await?;
        let (mut shards, mut warm_up) = (Shards::connect(servers.clone()).await?, None);
        let lock_key = self.filter().map(Filter::lock_key);
        let mut hold = lock_key.as_deref().map(|key| Hold::new(servers.clone(), key, FILTER_LOCK_TTL));
        if let Some(hold) = &mut hold {
            let token = hold.acquire(false, Some(FILTER_LOCK_TTL)).await?;
            token.with_context(|| {
                format!("another `levee warm` is building the filter of {}", self.table.name)
            })?;
        }
        let filling = self.choose_filling(&mut shards).await?;
        let keeping =
            async { if let Some(hold) = &mut hold { hold.keep().await } else { future::pending().await } };
        let outcome = tokio::select! {
            outcome = self.persist(&mut shards, &mut warm_up, filling, tally) => outcome,
            loss = keeping => return Err(loss.context("lost the lock on the filter")),
            () = stop => Err(anyhow!("interrupted")),
        };
        if let Some(warm_up) = warm_up {
            warm_up.end(&mut shards).await;
        }
        let has_bad_rows = tally.bad_rows.load(Relaxed) > 0;
        let filled = filling.filter(|&it| outcome.is_ok() && !(it == Filling::FromSource && has_bad_rows));
        let Some((filter, hold)) = self.filter().zip(hold.as_mut()) else { return outcome.map(|()| None) };
        let finished = match filled {
            Some(Filling::FromSource | Filling::FromTable) => filter.publish_draft(&mut shards).await,
            Some(Filling::InPlace) | None => filter.drop_draft(&mut shards).await,
        };
        hold.release().await.ok();
        outcome.and(finished).map(|()| filled)
    }

    /// Starts over with fresh rows for as long as masters lose track of writes.
    async fn persist(
        &self,
        shards: &mut Shards,
        warm_up: &mut Option<WarmUp>,
        filling: Option<Filling>,
        tally: &Arc<Tally>,
    ) -> Result<()> {
        const CAUSE: &str =
            "a failover, a resharding, a flush or a sweep has hidden which keys were changed meanwhile";
        let prefixes = Vec::from_iter(self.table.keys.iter().map(|key| &key.prefix[..]));
        for _ in 0..ATTEMPTS {
            let plan = self.plan(&warm_up.insert(WarmUp::begin(shards, IDLE, &prefixes).await?).id, filling);
            // Only now: the sweep that follows a later change of columns ends this warm-up.
            let known = self.check().await?;
            if let Some(filter) = self.filter().filter(|_| filling != Some(Filling::InPlace)) {
                filter.start_draft(shards).await?;
            }
            let (chunks, ready) = mpsc::channel(CHUNKS_AHEAD);
            // A bad row ends the reading, but those before it are still stored.
            let reading = async { Ok(self.read(plan, known.as_deref(), tally, chunks).await) };
            match tokio::try_join!(reading, self.send(shards, ready, tally)) {
                Err(error)
                    if error.downcast_ref().is_some_and(|it: &Refusal| it.text.starts_with("NOWARM")) => {}
                other => {
                    other?.0?;
                    return self.complete_draft(filling, known, shards).await;
                }
            }
            if matches!(self.source, Source::File(..)) {
                bail!(
                    "{CAUSE}, so the rest of the file may be stale. What was stored is sound: export again, and repeat"
                );
            }
            tracing::warn!("{CAUSE}; reading {} again", self.table.name);
            warm_up.take().expect("it has just begun").end(shards).await;
            tally.rows.store(0, Relaxed);
            tally.keys.store(0, Relaxed);
        }
        bail!("{ATTEMPTS} times, {CAUSE}. What was stored is sound: repeat once the cluster is steady")
    }

    async fn complete_draft(
        &self,
        filling: Option<Filling>,
        known: Option<Vec<Column>>,
        shards: &mut Shards,
    ) -> Result<()> {
        let (Some(Filling::FromTable), Some(filter), Some(database), Some(known)) =
            (filling, self.filter(), self.database, known)
        else {
            return Ok(());
        };
        let (name, shape) = (TableName::of(&self.table, database)?, filter.shape(&self.table, &known)?);
        Additions::to(filter.draft_key()).add_table(database, &name, &shape, shards).await
    }

    async fn read(
        &self,
        plan: Plan,
        known: Option<&[Column]>,
        tally: &Arc<Tally>,
        chunks: mpsc::Sender<Chunk>,
    ) -> Result<()> {
        let sql = match self.source {
            Source::Table => None,
            Source::Query(sql) => Some(&sql[..]),
            Source::File(input, options) => {
                let (input, options, known, tally) =
                    (input.clone(), options.clone(), known.map(Vec::from), tally.clone());
                let (done, outcome) = oneshot::channel();
                // Not the runtime's, which would wait for a silent pipe before the process could end.
                thread::spawn(move || {
                    let mut emit = |chunk| chunks.blocking_send(chunk).is_ok();
                    let read = |bytes| {
                        read_file(
                            bytes,
                            &input.to_string(),
                            &options,
                            &plan,
                            known.as_deref(),
                            &tally,
                            &mut emit,
                        )
                    };
                    done.send(input.open().and_then(read)).ok();
                });
                return outcome.await?;
            }
        };
        let (database, known) = self.database.zip(known).context("name a database, or a file")?;
        let (name, mut connection) = (TableName::of(&self.table, database)?, database.connect().await?);
        let (mut rows, shape) = match sql {
            Some(sql) => {
                Rows::of_query(&mut connection, sql, known, &name, |columns| plan.shape(columns, "the query"))
                    .await?
            }
            None => {
                let shape = plan.shape(known, &name.to_string())?;
                (Rows::of_table(&mut connection, &name, &shape).await?, shape)
            }
        };
        let mut encoder = plan.encoder(&shape);
        while let Some(row) = rows.next(&shape).await? {
            if let Some(chunk) = encoder.add(row) {
                chunks.send(chunk).await.ok();
            }
        }
        chunks.send(encoder.take()).await.ok();
        connection.disconnect().await.ok();
        Ok(())
    }

    /// Two lanes take chunks in turn, so that the masters have one to store while the other's replies are read.
    async fn send(&self, shards: &mut Shards, ready: mpsc::Receiver<Chunk>, tally: &Tally) -> Result<()> {
        let (feed, mut second) = (Mutex::new((ready, Instant::now())), shards.clone());
        let lane = async |shards: &mut Shards| {
            while let Some(chunk) = self.next_due(&feed).await {
                tally.stored.fetch_add(shards.run(&chunk.batch).await? as u64, Relaxed);
                tally.keys.fetch_add(chunk.keys as u64, Relaxed);
                tally.rows.fetch_add(chunk.rows as u64, Relaxed);
            }
            anyhow::Ok(())
        };
        tokio::try_join!(lane(shards), lane(&mut second)).map(drop)
    }

    async fn next_due(&self, feed: &Mutex<(mpsc::Receiver<Chunk>, Instant)>) -> Option<Chunk> {
        let (ready, due) = &mut *feed.lock().await;
        let chunk = ready.recv().await?;
        if let Some(rate) = self.rows_per_second {
            // Time that was lost is not made up for in a burst.
            *due = Instant::now().max(*due + Duration::from_secs(chunk.rows as u64) / rate);
            sleep_until(*due).await;
        }
        Some(chunk)
    }
}
