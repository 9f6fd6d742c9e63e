//! `levee sync`: deletes the keys of the rows that the binlog says have changed.

mod effects;
mod follower;
mod interpreter;
mod position;
mod sweep;
mod watch;

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use anyhow::{Error, Result, anyhow};
use levee_client::{Hold, Servers, Shards};
use levee_common::clock::wall_clock;
use tokio::time::{sleep, timeout};
use xxhash_rust::xxh3::xxh3_64;

use self::follower::Follower;
use self::position::Ledger;
use self::watch::{KeyKinds, Watch};
use crate::binlog::reader::Reader;
use crate::binlog::server::Server;
use crate::mapping::OWN_PREFIX;
use crate::schema::mapped_columns;
use crate::{Database, Mapping};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// For the last store of the position, which only saves the next copy some repetition.
const PARTING_TIME: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub struct Metrics {
    pub is_active: AtomicBool,
    /// Another copy has the lock.
    pub is_standby: AtomicBool,
    /// In Unix milliseconds: all that had been committed by then has been invalidated.
    caught_up_at: AtomicU64,
    pub rows: AtomicU64,
    pub deleted_keys: AtomicU64,
    pub sweeps: AtomicU64,
    pub failures: AtomicU64,
    /// Those that no longer fit the mapping.
    pub unmapped_tables: AtomicU64,
}

impl Metrics {
    /// It grows while either side is out of reach. A copy on standby has none.
    pub fn lag(&self) -> Option<Duration> {
        let since =
            Some(self.caught_up_at.load(Relaxed)).filter(|&at| at > 0 && !self.is_standby.load(Relaxed))?;
        Some(Duration::from_millis(unix_millis().saturating_sub(since)))
    }
}

fn unix_millis() -> u64 {
    wall_clock().as_millis() as u64
}

pub struct Job {
    pub mapping: Mapping,
    pub database: Database,
    pub servers: Servers,
    /// How long the lock outlives a copy that dies.
    pub lock_ttl: Duration,
    /// Whether to ask for a sweep, which the copy that holds the lock makes.
    pub sweeps_first: bool,
    pub metrics: Arc<Metrics>,
}

impl Job {
    /// Fails only on what it finds at the start. After that it keeps trying until `stop` completes.
    pub async fn run(&self, stop: impl Future<Output = ()>) -> Result<()> {
        let (mut stop, metrics) = (pin!(stop), &self.metrics);
        let mut ledger = Ledger::new(&format!("{OWN_PREFIX}sync:{{{}}}", self.name()));
        let (mut shards, first_kinds) = tokio::select! {
            started = self.start(&mut ledger) => started?,
            () = &mut stop => return Ok(()),
        };
        let lock_key = ledger.lock_key.clone();
        let (mut hold, mut pause) = (Hold::new(self.servers.clone(), &lock_key, self.lock_ttl), FIRST_PAUSE);
        metrics.caught_up_at.store(unix_millis(), Relaxed);
        loop {
            let caught_up_at = metrics.caught_up_at.load(Relaxed);
            let failure = tokio::select! {
                failure = self.take_turn(&first_kinds, &mut hold, &mut ledger, &mut shards) => Some(failure),
                () = &mut stop => None,
            };
            // Another copy may be better placed.
            if metrics.is_active.swap(false, Relaxed) {
                timeout(PARTING_TIME, ledger.store(&mut shards)).await.ok();
                timeout(PARTING_TIME, hold.release()).await.ok();
            }
            let Some(failure) = failure else { return Ok(()) };
            metrics.failures.fetch_add(1, Relaxed);
            tracing::warn!("changes are not being followed: {failure:#}; trying again");
            let has_advanced = metrics.caught_up_at.load(Relaxed) > caught_up_at;
            pause = if has_advanced { FIRST_PAUSE } else { LONGEST_PAUSE.min(2 * pause) };
            sleep(pause).await;
        }
    }

    /// Without one in the file, copies take turns only if they would do the same work.
    fn name(&self) -> String {
        let works = Vec::from_iter(self.mapping.tables.iter().map(|table| watch::describe_work(table)));
        let digest = xxh3_64(format!("{} {works:?}", self.database).as_bytes());
        self.mapping.name.clone().unwrap_or_else(|| format!("{digest:016x}"))
    }

    async fn start(&self, ledger: &mut Ledger) -> Result<(Shards, Vec<KeyKinds>)> {
        let mut shards = Shards::connect(self.servers.clone()).await?;
        let checked = self.check().await;
        match &checked {
            // An earlier run's position has missed what goes unlogged until this is mended.
            Err(failure) => ledger.note_failure(failure, &mut shards).await,
            Ok(_) if self.sweeps_first => ledger.request_sweep("--sweep was given", &mut shards).await?,
            Ok(_) => {}
        }
        Ok((shards, checked?))
    }

    /// The server may have been restarted with other settings since the last time.
    async fn connect(&self) -> Result<(Server, Vec<Watch>)> {
        let mut server = Server::connect(&self.database).await?;
        let watches = Watch::read_all(&self.mapping, &self.database, &mut server).await?;
        server.check(&Vec::from_iter(watches.iter().flat_map(Watch::sources))).await?;
        Ok((server, watches))
    }

    async fn check(&self) -> Result<Vec<KeyKinds>> {
        let (mut server, watches) = self.connect().await?;
        for watch in &watches {
            mapped_columns(&mut server.connection, &watch.table, &watch.name).await?;
            watch.shape.as_ref().map_err(|problem| anyhow!("{problem}"))?;
            for parent in &watch.parents {
                tracing::warn!(
                    "a foreign key passes changes of {} on to {} without logging them, so each will delete all its keys",
                    parent.name,
                    watch.name
                );
            }
        }
        if let Err(error) = Reader::open(&self.database, server.visible_end().await?.into()).await {
            return Err(server.suggest_replication(error).await);
        }
        server.connection.disconnect().await.ok();
        Ok(watches.iter().map(|watch| watch.key_kinds(&[])).collect())
    }

    /// Waits for the lock, and works until something fails.
    async fn take_turn(
        &self,
        first_kinds: &[KeyKinds],
        hold: &mut Hold<'_>,
        ledger: &mut Ledger,
        shards: &mut Shards,
    ) -> Error {
        let token = match self.acquire(hold, &ledger.lock_key).await {
            Ok(token) => token,
            Err(error) => return error,
        };
        ledger.begin_turn(token);
        self.metrics.is_active.store(true, Relaxed);
        let Err(failure) = tokio::select! {
            outcome = Follower::follow(self, first_kinds, ledger, shards) => outcome,
            loss = hold.keep() => Err(loss.context("lost the lock")),
        };
        ledger.note_failure(&failure, shards).await;
        failure
    }

    async fn acquire(&self, hold: &mut Hold<'_>, key: &str) -> Result<i64> {
        let mut wait = Duration::ZERO;
        loop {
            let outcome = hold.acquire(false, Some(wait)).await;
            let was_standby = self.metrics.is_standby.swap(matches!(outcome, Ok(None)), Relaxed);
            match outcome? {
                Some(token) => return Ok(token),
                None if was_standby => {}
                None => tracing::info!("standing by, as another copy holds {key}"),
            }
            wait = self.lock_ttl;
        }
    }
}
