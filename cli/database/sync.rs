//! `levee sync`.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result};
use levee_database::Mapping;
use levee_database::sync::{Job, Metrics};
use levee_web::Exposition;

use super::{Ends, block_on};
use crate::signals::Signals;

#[derive(clap::Args)]
#[command(after_help = "It runs until Ctrl-C. Start several copies: one works, and the others stand by.
A first start deletes the mapped keys, so start it before `levee warm`.

Example:
  levee sync mapping.toml --database mysql://levee@db.example/shop --metrics-port 9122")]
pub struct Args {
    #[command(flatten)]
    ends: Ends,
    /// Begin by deleting every mapped key, as is needed after a change that the binlog lacks
    #[arg(long)]
    sweep: bool,
    /// How soon another copy takes over from one that dies
    #[arg(long, value_name = "SECONDS", default_value = "5", value_parser = clap::value_parser!(u64).range(1..=3600))]
    takeover: u64,
    /// Serve /metrics on this port
    #[arg(long, value_name = "PORT")]
    metrics_port: Option<u16>,
    /// The address to serve them on
    #[arg(long, value_name = "HOST", default_value = "127.0.0.1", requires = "metrics_port")]
    metrics_bind: String,
}

pub fn run(args: Args) -> Result<()> {
    let (mapping, metrics) = (Mapping::load(&args.ends.mapping)?, Arc::new(Metrics::default()));
    let database =
        args.ends.database()?.context("name the database with --database URL, or in LEVEE_DATABASE_URL")?;
    if let Some(port) = args.metrics_port {
        let metrics = metrics.clone();
        levee_web::serve_metrics(&args.metrics_bind, port, move |page| describe(&metrics, page))?;
    }
    block_on(async {
        let (servers, lock_ttl) = (args.ends.servers().await?, Duration::from_secs(args.takeover));
        let mut signals = Signals::catch()?;
        let job = Job { mapping, database, servers, lock_ttl, sweeps_first: args.sweep, metrics };
        job.run(signals.next()).await
    })
}

fn describe(metrics: &Metrics, page: &mut Exposition) {
    page.gauge(
        "sync_active",
        "Whether this copy holds the lock",
        u8::from(metrics.is_active.load(Relaxed)).into(),
    );
    if let Some(lag) = metrics.lag() {
        page.gauge(
            "sync_lag_seconds",
            "Every change older than this has been invalidated",
            lag.as_secs_f64(),
        );
    }
    page.gauge(
        "sync_unmapped_tables",
        "Tables that no longer fit the mapping",
        metrics.unmapped_tables.load(Relaxed) as f64,
    );
    for (name, help, count) in [
        ("sync_rows_total", "Row changes acted on", &metrics.rows),
        ("sync_deleted_keys_total", "Keys that were there to delete", &metrics.deleted_keys),
        ("sync_sweeps_total", "Times that every key of a table was deleted", &metrics.sweeps),
        ("sync_failures_total", "Times that it had to begin again", &metrics.failures),
    ] {
        page.counter(name, help, count.load(Relaxed) as f64);
    }
}
