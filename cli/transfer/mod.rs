//! `levee backup`, `restore`, `export` and `import`.

pub mod backup;
pub mod export;
pub mod import;
mod live;
pub mod restore;
mod target;

use std::sync::Arc;
use std::time::Duration;

use levee_transfer::{Cluster, Progress, TransferError};
use tokio::task::spawn_blocking;
use tokio::time::interval;

use crate::cluster::Survey;
use crate::operator::Operator;
use crate::progress::{REDRAW_INTERVAL, progress_bar};
use crate::signals::Signals;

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
            Some(()) = async { signals.as_mut()?.next().await; Some(()) } => progress.stop(),
            _ = ticks.tick() => {
                let (done, total) = progress.bytes();
                bar.set_length(total.max(done).max(1));
                bar.set_position(done);
            }
        }
    }
}
