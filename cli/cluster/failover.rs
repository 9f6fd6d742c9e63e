//! `levee cluster failover`: a planned change of master.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use levee_common::peer::{self, Connection, Hello, Request, Response, Seed};
use levee_common::topology::{MemberId, Shard};
use serde::Serialize;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::survey::Survey;
use crate::operator::Operator;
use crate::progress::spinner;

const ATTEMPTS: usize = 4;
/// For each.
const PATIENCE: Duration = Duration::from_millis(2500);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  levee cluster failover shard-1         promote any replica of shard-1 that is in sync
  levee cluster failover node-4 --yes    promote this one, without asking")]
pub struct Args {
    /// A shard, its master, or the replica to promote
    name: String,
}

#[derive(Clone, Serialize)]
struct Plan {
    shard: String,
    old_master: String,
    new_master: String,
}

#[derive(Serialize)]
struct Outcome(Plan);

pub async fn run(operator: &Operator, args: Args) -> anyhow::Result<()> {
    let survey = Survey::take(operator).await?;
    let (topology, (shard, heir)) = (&survey.topology, choose(&survey, &args.name)?);
    survey.require_leader()?;
    ensure!(survey.answers.contains_key(&heir), "{} does not answer", survey.name(heir));
    let name = |member| topology.members[&member].name.clone();
    let plan = Plan { shard: shard.name.clone(), old_master: name(shard.master), new_master: name(heir) };
    operator.change(&plan, async { promote(&survey, heir).await.map(|()| Outcome(plan.clone())) }).await
}

/// Returns once this in-sync replica serves as its shard's master.
pub async fn promote(survey: &Survey, heir: MemberId) -> anyhow::Result<()> {
    let Survey { topology, trust, .. } = survey;
    let heir = &topology.members[&heir];
    let (seed, _waiting) = (Seed::from(heir), spinner(format!("Promoting {}", heir.name)));
    let bid = async || {
        let (mut connection, _) =
            Connection::open(&seed, Hello::Visitor { cluster: Some(topology.cluster) }, trust).await?;
        if let Response::Refused(reason) | Response::Unavailable(reason) =
            connection.call(&Request::Failover).await?
        {
            bail!(reason);
        }
        while !peer::status(&seed, trust).await?.is_serving {
            sleep(POLL_INTERVAL).await;
        }
        Ok(())
    };
    let mut outcome = Ok(());
    // A master calls off a handover that takes too long, and the heir may only just be learning that it is in sync.
    for _ in 0..ATTEMPTS {
        let next_at = Instant::now() + PATIENCE;
        outcome = timeout_at(next_at, bid())
            .await
            .context("it did not happen in time; see `levee cluster check`")
            .flatten();
        if outcome.is_ok() || peer::status(&seed, trust).await.is_ok_and(|status| status.is_serving) {
            return Ok(());
        }
        sleep_until(next_at).await;
    }
    outcome.with_context(|| format!("cannot make {} its shard's master", heir.name))
}

fn choose<'a>(survey: &'a Survey, name: &str) -> anyhow::Result<(&'a Shard, MemberId)> {
    let (topology, member) = (&survey.topology, survey.member(name).ok());
    let mut shards = topology.shards.values();
    let Some(shard) =
        shards.find(|shard| shard.name == name || shard.copies().any(|copy| Some(copy) == member))
    else {
        let names = Vec::from_iter(topology.shards.values().map(|shard| &*shard.name));
        bail!("{name:?} is neither a shard nor a member of one; the shards are {}", names.join(", "));
    };
    let any_in_sync =
        || shard.in_sync.iter().copied().max_by_key(|replica| survey.answers.contains_key(replica));
    match member.filter(|member| shard.replicas.contains(member)).or_else(any_in_sync) {
        Some(heir) if shard.in_sync.contains(&heir) => Ok((shard, heir)),
        Some(_) => bail!(
            "{name} is not in sync, so promoting it would lose acknowledged writes; wait for it to catch up"
        ),
        None => bail!(
            "{} has no replica that is in sync; start or add one, and wait for it to catch up",
            shard.name
        ),
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { shard, old_master, new_master } = self;
        writeln!(f, "Promote {new_master} to master of {shard}. {old_master} becomes its replica.")
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Plan { shard, old_master, new_master } = &self.0;
        writeln!(f, "{new_master} is now the master of {shard}, in place of {old_master}.")
    }
}
