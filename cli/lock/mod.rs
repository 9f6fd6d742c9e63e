//! `levee lock`: runs a command while holding a lock, and stops it if the lock is lost.

mod guarded;

use std::ffi::OsString;
use std::process;
use std::time::Duration;

use anyhow::Result;
use levee_client::{Hold, Servers};

use self::guarded::Guarded;
use crate::access::ClientOptions;

/// Beyond the statuses that commands commonly use, and below those of signals.
const NOT_ACQUIRED: i32 = 75;
const LOST: i32 = 76;

#[derive(clap::Args)]
#[command(after_help = "The command gets the fencing token in LEVEE_FENCING_TOKEN.
The exit status is the command's, 75 if the lock was not acquired, or 76 if it was lost.

Examples:
  levee lock nightly-report -- ./report.sh
  levee lock --seed 10.0.0.5:7000 --wait 0 deploy -- make deploy")]
pub struct Args {
    /// The lock's key
    key: String,
    /// The command and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
    /// A node, a member or a router. Give it again for others to fall back on
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:6379")]
    seed: Vec<String>,
    /// How long the lock outlives this process. An outage of half as long is ridden out
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = |text: &str| seconds(text, 0.1))]
    ttl: Duration,
    /// Give up if the lock is not free within this time [default: never]
    #[arg(long, value_name = "SECONDS", value_parser = |text: &str| seconds(text, 0.0))]
    wait: Option<Duration>,
    /// Share the lock with others who ask for it shared
    #[arg(long)]
    shared: bool,
    #[command(flatten)]
    access: ClientOptions,
}

fn seconds(text: &str, least: f64) -> Result<Duration, String> {
    const MOST: f64 = 86_400.0;
    let seconds = text.parse().ok().filter(|seconds| (least..=MOST).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or(format!("expected from {least} to {MOST} seconds"))
}

pub fn run(args: Args) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    process::exit(runtime.block_on(hold_and_run(args))?)
}

async fn hold_and_run(Args { key, command, seed, ttl, wait, shared, access }: Args) -> Result<i32> {
    let mut hold = Hold::new(Servers::new(seed, access.dialer()?), &key, ttl);
    let Some(token) = hold.acquire(shared, wait).await? else {
        eprintln!("error: the lock '{key}' is held by another owner");
        return Ok(NOT_ACQUIRED);
    };
    let status = supervise(&mut hold, &key, &command, token).await;
    if let Err(error) = hold.release().await {
        eprintln!("warning: the lock '{key}' is left to expire: {error:#}");
    }
    status
}

async fn supervise(hold: &mut Hold<'_>, key: &str, command: &[OsString], token: i64) -> Result<i32> {
    let mut guarded = Guarded::start(command, token)?;
    let loss = tokio::select! {
        status = guarded.wait() => return status,
        loss = hold.keep() => loss,
    };
    let stopped = guarded.stop(hold.last_safe_moment()).await;
    eprintln!("error: lost the lock '{key}', and stopped the command: {loss:#}");
    stopped.map(|()| LOST)
}
