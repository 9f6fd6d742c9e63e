//! `levee backup`, `restore`, `export` and `import`.

pub mod backup;
pub mod export;
pub mod import;
mod live;
pub mod restore;
mod target;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use levee_transfer::{Cluster, Progress, TransferError};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::spawn_blocking;
use tokio::time::interval;

use crate::cluster::Survey;
use crate::operator::{Operator, progress_bar};

const REDRAW_INTERVAL: Duration = Duration::from_millis(100);

/// A cluster whose shards all serve.
async fn find_cluster(operator: &Operator) -> anyhow::Result<Arc<Cluster>> {
    let mut survey = Survey::take(operator).await?;
    let down = |survey: &Survey| {
        let on_ring = survey.topology.ring.shards().map(|(id, _)| &survey.topology.shards[&id]);
        on_ring.filter(|shard| !survey.serves(shard)).map(|shard| shard.name.clone()).next()
    };
    // A failover takes less.
    survey.wait_until(Duration::from_secs(3), |survey| down(survey).is_none()).await;
    if let Some(shard) = down(&survey) {
        anyhow::bail!("{shard} is not serving; see `levee cluster check`");
    }
    Ok(Arc::new(Cluster::new(survey.topology, &survey.trust)?))
}

/// Runs blocking work under a progress bar, while this thread follows the topology.
async fn watch<T: Send + 'static>(
    message: &str,
    mut signals: Option<&mut Signals>,
    work: impl FnOnce(&Progress) -> Result<T, TransferError> + Send + 'static,
) -> anyhow::Result<T> {
    let (progress, bar, mut ticks) =
        (Arc::new(Progress::default()), progress_bar(0, message), interval(REDRAW_INTERVAL));
    let shared = progress.clone();
    let mut work = spawn_blocking(move || work(&shared));
    loop {
        tokio::select! {
            outcome = &mut work => return Ok(outcome??),
            Some(()) = async { signals.as_mut()?.next().await } => progress.stop(),
            _ = ticks.tick() => {
                let (done, total) = progress.bytes();
                bar.set_length(total.max(done).max(1));
                bar.set_position(done);
            }
        }
    }
}

/// Ctrl-C and SIGTERM. Once they are caught they no longer end the process, so that waits until the plan is agreed.
pub struct Signals([Signal; 2]);

impl Signals {
    pub fn catch() -> anyhow::Result<Self> {
        let catch = |kind| signal(kind).context("cannot catch signals");
        Ok(Self([catch(SignalKind::interrupt())?, catch(SignalKind::terminate())?]))
    }

    pub async fn next(&mut self) -> Option<()> {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            caught = interrupt.recv() => caught,
            caught = terminate.recv() => caught,
        }
    }
}
