//! `levee cluster add-shard`: the new shard's name and members.

use std::collections::BTreeSet;

use anyhow::{Context, bail, ensure};
use levee_common::resharding::Purpose;
use levee_common::ring::ShardId;
use levee_common::topology::MemberId;

use super::Manner;
use crate::cluster::survey::Survey;
use crate::operator::Operator;

#[derive(clap::Args)]
#[command(after_help = "First start its nodes, which join as spares:
  levee node --join 10.0.0.1:7000 --id node-7 --bind 10.0.0.7 --dir /var/lib/levee

Examples:
  levee cluster add-shard                                    choose among the spares
  levee cluster add-shard shard-4 --nodes node-7,node-8 --weight 2 --rate 50")]
pub struct AddArgs {
    /// [default: the next shard-N]
    name: Option<String>,
    /// Its master and then its replicas, by name or client address [default: spares, spread over zones and hosts]
    #[arg(long, value_name = "NODE,...", value_delimiter = ',', conflicts_with = "replicas")]
    nodes: Vec<String>,
    /// How many replicas it gets [default: as many as the shard that has fewest]
    #[arg(long, value_name = "COUNT")]
    replicas: Option<usize>,
    /// Its share of the slots, relative to the other shards' weights [default: the lowest of theirs]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    weight: Option<u32>,
    #[command(flatten)]
    manner: Manner,
}

pub async fn add(operator: &Operator, args: AddArgs) -> anyhow::Result<()> {
    let survey = super::survey(operator).await?;
    let shards = &survey.topology.shards;
    let is_free = |name: &String| shards.values().all(|shard| shard.name != *name);
    let mut numbered = (shards.len() + 1..).map(|number| format!("shard-{number}"));
    let name = args.name.or_else(|| numbered.find(is_free)).unwrap_or_default();
    ensure!(is_free(&name), "the cluster has a shard named {name:?} already");
    let members = match &args.nodes[..] {
        [] => {
            let fewest = shards.values().map(|shard| shard.wanted_replicas).min();
            choose(&survey, args.replicas.or(fewest).unwrap_or(0).saturating_add(1))?
        }
        names => names.iter().map(|name| named(&survey, name)).collect::<Result<_, _>>()?,
    };
    ensure!(BTreeSet::from_iter(&members).len() == members.len(), "name each node once");
    let id = (1..=u16::MAX)
        .map(ShardId)
        .find(|id| !shards.contains_key(id))
        .context("there are too many shards")?;
    let weight = args.weight.or(shards.values().map(|shard| shard.weight).min()).unwrap_or(1);
    let goal = survey.topology.ring.join(id, weight);
    let purpose =
        Purpose::AddShard { id, name, master: members[0], replicas: members[1..].iter().copied().collect() };
    super::start(operator, survey, purpose, goal, args.manner).await
}

/// A replica can be spared only while its master serves, as only then is it sure not to be the best copy.
fn is_available(survey: &Survey, member: MemberId) -> bool {
    survey.topology.can_spare(member)
        && survey.topology.shard_of(member).is_none_or(|(_, shard)| survey.serves(shard))
}

fn named(survey: &Survey, name: &str) -> anyhow::Result<MemberId> {
    let member = survey
        .member(name)
        .context("a new node first joins, with `levee node --join HOST:PORT --id NAME`")?;
    ensure!(survey.answers.contains_key(&member), "{name} does not answer; start it first");
    match survey.topology.shard_of(member) {
        _ if is_available(survey, member) => Ok(member),
        Some((_, shard)) => bail!("{name} has a copy that {} needs, which would be lost", shard.name),
        None => bail!("{name} is a witness, which holds no data"),
    }
}

/// Spares come before the replicas that spares have become, and each is as far from the earlier ones as can be.
fn choose(survey: &Survey, count: usize) -> anyhow::Result<Vec<MemberId>> {
    let (topology, mut chosen) = (&survey.topology, Vec::<MemberId>::new());
    let mut left = survey.as_found();
    while chosen.len() < count {
        let choices = survey.answers.keys().copied().filter(|member| !chosen.contains(member));
        let choices = choices.filter(|&member| is_available(survey, member) && left.can_spare(member));
        let best = choices.min_by_key(|id| {
            let (member, others) =
                (&topology.members[id], || chosen.iter().map(|other| &topology.members[other]));
            let in_zone = others().filter(|other| other.zone == member.zone).count();
            let on_host = others().filter(|other| other.host == member.host).count();
            (in_zone, on_host, topology.shard_of(*id).is_some(), &member.name)
        });
        let Some(best) = best else {
            bail!(
                "the shard needs {count} of the spares, and the cluster has {}; start more with `levee node --join HOST:PORT --id NAME`, or pass a lower --replicas",
                chosen.len()
            );
        };
        left.shards.values_mut().for_each(|shard| _ = shard.in_sync.remove(&best));
        chosen.push(best);
    }
    Ok(chosen)
}
