//! `levee cluster recover`: going on without members that will not return, at a cost that is stated first.

mod quorum;
mod shards;

use std::time::Duration;

use anyhow::ensure;

use super::survey::Survey;
use crate::operator::Operator;
use crate::progress::spinner;

/// Longer than an election, a failover, or Raft takes to find a member unreachable.
const SELF_HEALING: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
#[command(after_help = "Use it only for members that are gone for good, and make sure that they are stopped.
If Raft has no quorum it recovers that, and a second run recovers any shard that is still down.

Examples:
  levee cluster recover --dry-run                   see what would be lost
  levee cluster recover shard-2 --promote node-5")]
pub struct Args {
    /// The shard to recover [default: each that is down]
    shard: Option<String>,
    /// The copy or spare to promote [default: the copy that has the most]
    #[arg(long, value_name = "NODE", requires = "shard")]
    promote: Option<String>,
}

pub async fn run(operator: &Operator, args: Args) -> anyhow::Result<()> {
    let mut survey = Survey::take(operator).await?;
    let waiting = spinner("Seeing whether the cluster recovers by itself");
    // In two stages, since nothing is known to be unreachable until there is a leader.
    if survey.wait_until(SELF_HEALING, |survey| survey.leader().is_some()).await {
        survey
            .wait_until(SELF_HEALING, |survey| survey.topology.shards.values().all(|it| survey.serves(it)))
            .await;
    }
    drop(waiting);
    if survey.leader().is_some() {
        return shards::recover(operator, survey, args).await;
    }
    ensure!(
        args.shard.is_none(),
        "Raft has no leader; first start the voters, or run `levee cluster recover` without a shard"
    );
    quorum::recover(operator, survey).await
}
