//! `levee import --from`: showing the lag, and taking the operator's word to cut over.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use indicatif::HumanBytes;
use levee_common::net::Dialer;
use levee_transfer::live::{Feed, Import, Phase, Source, Status};
use levee_transfer::{Progress, TransferError};
use serde::Serialize;
use tokio::task::spawn_blocking;
use tokio::time::interval;

use super::target::{HALF_DONE, Target};
use super::watch;
use crate::operator::Operator;
use crate::progress::{REDRAW_INTERVAL, spinner};
use crate::signals::Signals;

/// Between lines of progress, where there is no terminal to redraw.
const LOG_INTERVAL: Duration = Duration::from_secs(5);

pub struct Request {
    pub address: String,
    pub dialer: Dialer,
    pub once: bool,
}

#[derive(Serialize)]
struct Plan<'a> {
    server: &'a str,
    masters: Vec<&'a str>,
    keys: u64,
    follows: bool,
    target: &'a Target,
}

#[derive(Serialize)]
struct Outcome {
    snapshot_keys: u64,
    writes: u64,
    reconnections: u64,
    seconds_since_last_write: Option<f64>,
}

pub async fn run(operator: &Operator, target: &Target, request: Request) -> anyhow::Result<()> {
    let Request { address, dialer, once } = request;
    let source =
        spawn_blocking(move || Source::discover(&address, dialer)).await?.map_err(|error| match error {
            TransferError::Source { .. } => {
                anyhow!("{error}\nGive the source as HOST:PORT, and any password in REDISCLI_AUTH.")
            }
            error => error.into(),
        })?;
    target.check(&source.demand(&target.cluster))?;
    let import = Arc::new(Import::new(source));
    if once {
        import.cut_over();
    }
    let Source { server, masters, keys, .. } = &import.source;
    let masters = masters.iter().map(|master| &*master.address).collect();
    let apply = async {
        let signals = &mut Signals::catch()?;
        // A source may refuse replicas, so the cluster keeps its keys until every master has agreed.
        let asking = import.clone();
        let feeds =
            watch("Asking the source", Some(signals), move |progress| asking.open_feeds(progress)).await?;
        target.prepare(signals).await.context(HALF_DONE)?;
        let Status { snapshot_keys, writes, reconnections, last_write_at, .. } =
            follow(&import, feeds, target, signals).await.context(HALF_DONE)?;
        let seconds_since_last_write = last_write_at.map(|at| at.elapsed().as_secs_f64());
        Ok(Outcome { snapshot_keys, writes, reconnections, seconds_since_last_write })
    };
    operator.change(&Plan { server, masters, keys: *keys, follows: !once, target }, apply).await
}

async fn follow(
    import: &Arc<Import>,
    feeds: Vec<Feed>,
    target: &Target,
    signals: &mut Signals,
) -> anyhow::Result<Status> {
    let (progress, bar, mut ticks) = (Arc::new(Progress::default()), spinner(""), interval(REDRAW_INTERVAL));
    let (shared, mut logged) = ((import.clone(), target.cluster.clone(), progress.clone()), None);
    let mut work = spawn_blocking(move || shared.0.run(feeds, &shared.1, &shared.2));
    loop {
        tokio::select! {
            outcome = &mut work => return Ok(outcome??),
            _ = signals.next() => if import.is_cutting_over() { progress.stop() } else { import.cut_over() },
            _ = ticks.tick() => {}
        }
        let status = import.status();
        let (line, stage) = (describe(import, status), (status.phase, import.is_cutting_over()));
        if bar.is_hidden()
            && logged.is_none_or(|(at, was): (Instant, _)| was != stage || at.elapsed() >= LOG_INTERVAL)
        {
            eprintln!("{line}");
            logged = Some((Instant::now(), stage));
        }
        bar.set_message(line);
    }
}

fn describe(import: &Import, Status { phase, snapshot_keys, writes, lag_bytes, .. }: Status) -> String {
    let state = match phase {
        Phase::Waiting => "Waiting for the source's snapshot".into(),
        Phase::Loading => {
            format!("Loading the snapshot: {snapshot_keys} of about {} keys", import.source.keys)
        }
        Phase::Reconnecting => "The link to the source has broken; reconnecting".into(),
        Phase::Following => format!("Following: lag {}, {writes} writes applied", HumanBytes(lag_bytes)),
    };
    let next = if import.is_cutting_over() { "Cutting over; Ctrl-C gives up" } else { "Ctrl-C cuts over" };
    format!("{state}. {next}.")
}

impl fmt::Display for Plan<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let then = if self.follows { ", and follow its writes" } else { "" };
        writeln!(f, "Copy {} keys from {} at {}{then}.", self.keys, self.server, self.masters.join(", "))?;
        self.target.fmt(f)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "Cut over, after {} keys and {} writes. What the source takes from now on is not copied.",
            self.snapshot_keys, self.writes
        )?;
        match self.seconds_since_last_write {
            Some(seconds) => {
                writeln!(f, "Its last write, which may have been a key's expiry, came {seconds:.1} s ago.")
            }
            None => Ok(()),
        }
    }
}
