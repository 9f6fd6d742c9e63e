//! `levee cluster add-shard`, `remove-shard`, `set-weight` and `rebalance`: the ring that each aims at.
//!
//! They hand a plan to Raft, and the masters carry it out. From then on this program only watches.

mod newcomer;
mod preview;
pub mod running;

use std::num::NonZeroU64;
use std::time::Duration;

use anyhow::{Context, ensure};
use levee_common::resharding::{Intent, Order, Purpose};
use levee_common::ring::{Ring, RingError};

pub use self::newcomer::{AddArgs, add};
use self::preview::Preview;
use super::survey::Survey;
use super::vitals;
use crate::operator::Operator;

#[derive(clap::Args)]
#[command(after_help = "Its members stay in the cluster as spares, until `levee cluster remove-node`.

Examples:
  levee cluster remove-shard shard-4 --dry-run
  levee cluster remove-shard shard-4 --rate 50 --yes")]
pub struct RemoveArgs {
    name: String,
    #[command(flatten)]
    manner: Manner,
}

#[derive(clap::Args)]
#[command(after_help = "Example:
  levee cluster set-weight shard-2 2      give it twice the slots of a shard of weight 1")]
pub struct WeightArgs {
    name: String,
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    weight: u32,
    #[command(flatten)]
    manner: Manner,
}

/// How slots are moved.
#[derive(clap::Args)]
pub struct Manner {
    /// Move at most so many megabytes a second [default: no limit]
    #[arg(long, value_name = "MB", value_parser = parse_rate)]
    rate: Option<NonZeroU64>,
    /// Return once the plan has started
    #[arg(long)]
    detach: bool,
    /// Let a shard that would pass its maxmemory evict keys, as its policy says
    #[arg(long)]
    evict: bool,
}

fn parse_rate(megabytes: &str) -> anyhow::Result<NonZeroU64> {
    let bytes = megabytes.parse::<f64>().ok().filter(|it| it.is_finite() && *it >= 0.001).map(|it| it * 1e6);
    bytes.and_then(|bytes| NonZeroU64::new(bytes as u64)).context("give a number of megabytes, from 0.001 up")
}

pub async fn remove(operator: &Operator, args: RemoveArgs) -> anyhow::Result<()> {
    let survey = survey(operator).await?;
    let (id, ring) = (survey.shard(&args.name)?, &survey.topology.ring);
    ensure!(
        ring.shards().any(|(other, _)| other != id),
        "{} is the only shard, so its data would be lost",
        args.name
    );
    let goal = if ring.weight(id).is_some() { ring.leave(id) } else { Ok(ring.clone()) };
    start(operator, survey, Purpose::RemoveShard(id), goal, args.manner).await
}

pub async fn set_weight(operator: &Operator, args: WeightArgs) -> anyhow::Result<()> {
    let survey = survey(operator).await?;
    let id = survey.shard(&args.name)?;
    let goal = survey.topology.ring.reweight(id, args.weight);
    start(operator, survey, Purpose::SetWeight(id), goal, args.manner).await
}

pub async fn rebalance(operator: &Operator, manner: Manner) -> anyhow::Result<()> {
    let survey = survey(operator).await?;
    let goal = Ok(survey.topology.ring.clone());
    start(operator, survey, Purpose::Rebalance, goal, manner).await
}

/// Waits a moment for a shard that is between two leases or two masters.
async fn survey(operator: &Operator) -> anyhow::Result<Survey> {
    let is_calm = |survey: &Survey| {
        survey.leader().is_some() && survey.topology.shards.values().all(|it| survey.serves(it))
    };
    let mut survey = Survey::take(operator).await?;
    survey.wait_until(Duration::from_secs(2), is_calm).await;
    Ok(survey)
}

async fn start(
    operator: &Operator,
    mut survey: Survey,
    purpose: Purpose,
    goal: Result<Ring, RingError>,
    manner: Manner,
) -> anyhow::Result<()> {
    survey.require_leader()?;
    ensure!(
        survey.topology.resharding.running().is_none(),
        "slots are moving already; `levee cluster plan` shows how far, and `levee cluster plan cancel` stops that"
    );
    // A plan that was cancelled may have left others off their shares.
    let goal = goal.and_then(|goal| goal.rebalance()).context("the ring cannot be divided that way")?;
    let intent = Intent { purpose, goal, bytes_per_second: manner.rate, may_evict: manner.evict };
    let mut found = vitals::gather(&survey).await;
    // A busy master gets a second chance.
    if survey.topology.shards.values().any(|shard| survey.serves(shard) && !found.contains_key(&shard.master))
    {
        found.extend(vitals::gather(&survey).await);
    }
    let preview = Preview::of(&survey, &intent, &found)?;
    let number = survey.topology.resharding.next_number();
    let apply = async {
        running::give(&mut survey, Order::Start { number, intent }).await?;
        running::follow(&survey, manner.detach).await
    };
    operator.change(&preview, apply).await
}
