//! `levee cluster add-node`, `remove-node` and `replace-node`: which steps each takes.

use anyhow::{Context, bail, ensure};
use levee_common::ring::ShardId;
use levee_common::topology::MemberId;

use super::steps::{Plan, Step};
use super::survey::Survey;
use crate::operator::Operator;

#[derive(clap::Args)]
#[command(after_help = "First start the node, which joins as a spare:
  levee node --join 10.0.0.1:7000 --id node-7 --bind 10.0.0.7 --port 7000 --zone b --dir /var/lib/levee

Examples:
  levee cluster add-node node-7                    for the shard with the fewest replicas
  levee cluster add-node 10.0.0.7:7000 --shard shard-2")]
pub struct AddArgs {
    /// A spare, by its name or client address
    node: String,
    /// The shard that it should copy [default: the one with the fewest replicas]
    #[arg(long, value_name = "NAME")]
    shard: Option<String>,
}

#[derive(clap::Args)]
#[command(
    after_help = "A master first hands over. A running node then stops by itself, and keeps its folder.

Examples:
  levee cluster remove-node node-4 --dry-run
  levee cluster remove-node node-4 --yes"
)]
pub struct RemoveArgs {
    /// A member, running or not, by its name or client address
    node: String,
}

#[derive(clap::Args)]
#[command(after_help = "The new node is in sync before the old one goes. If interrupted, run it again.

Example:
  levee node --join 10.0.0.1:7000 --id node-7 --bind 10.0.0.7 --dir /var/lib/levee
  levee cluster replace-node node-2 node-7")]
pub struct ReplaceArgs {
    /// The member to retire, running or not, by its name or client address
    old: String,
    /// The spare that takes its place
    new: String,
}

pub async fn add(operator: &Operator, args: AddArgs) -> anyhow::Result<()> {
    let survey = Survey::take(operator).await?;
    let (topology, member) = (&survey.topology, newcomer(&survey, &args.node)?);
    let shard = match (&args.shard, topology.shard_of(member)) {
        (Some(name), _) => survey.shard(name)?,
        // It may have been given to a shard that lacked a replica.
        (None, Some((own, _))) => own,
        (None, None) => {
            let neediest = topology.shards.iter().min_by_key(|(_, shard)| shard.in_sync.len());
            *neediest.context("the cluster has no shard")?.0
        }
    };
    let name = survey.name(member);
    ensure!(topology.shards[&shard].master != member, "{name} is the master of its shard already");
    Plan::of(&survey, vec![Step::Copy { member, shard }])?.carry_out(operator, survey).await
}

pub async fn remove(operator: &Operator, args: RemoveArgs) -> anyhow::Result<()> {
    let survey = Survey::take(operator).await?;
    let steps = retirement(&survey, survey.member(&args.node)?, None)?;
    Plan::of(&survey, steps)?.carry_out(operator, survey).await
}

pub async fn replace(operator: &Operator, args: ReplaceArgs) -> anyhow::Result<()> {
    let survey = Survey::take(operator).await?;
    let (old, new) = (survey.member(&args.old)?, newcomer(&survey, &args.new)?);
    ensure!(old != new, "name two different members");
    let shard: Option<ShardId> = survey.topology.shard_of(old).map(|(id, _)| id);
    let mut steps = Vec::from_iter(shard.map(|shard| Step::Copy { member: new, shard }));
    steps.extend(retirement(&survey, old, Some(new))?);
    Plan::of(&survey, steps)?.carry_out(operator, survey).await
}

fn newcomer(survey: &Survey, name: &str) -> anyhow::Result<MemberId> {
    let member = survey
        .member(name)
        .context("a new node first joins, with `levee node --join HOST:PORT --id NAME`")?;
    ensure!(survey.answers.contains_key(&member), "{} does not answer; start it first", survey.name(member));
    Ok(member)
}

fn retirement(survey: &Survey, member: MemberId, successor: Option<MemberId>) -> anyhow::Result<Vec<Step>> {
    let Some((id, shard)) = survey.topology.shard_of(member).filter(|(_, shard)| shard.master == member)
    else {
        return Ok(vec![Step::Remove(member)]);
    };
    let in_sync = shard.in_sync.iter().copied().find(|replica| survey.answers.contains_key(replica));
    let Some(heir) = successor.or(in_sync) else {
        bail!(
            "{} has the only whole copy of {}, so its data would be lost; use replace-node, remove-shard or, if it is gone for good, recover",
            survey.name(member),
            shard.name
        );
    };
    Ok(vec![Step::Promote { member: heir, shard: id }, Step::Remove(member)])
}
