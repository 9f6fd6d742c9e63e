//! Giving a shard a master although copies that were in sync are missing.

use std::fmt;

use anyhow::{Context, ensure};
use levee_common::history::Epoch;
use levee_common::peer::Operation;
use levee_common::ring::ShardId;
use levee_common::topology::MemberId;
use levee_membership::metadata::operate;
use serde::Serialize;

use super::Args;
use crate::cluster::survey::{PATIENCE, Survey};
use crate::cluster::vitals;
use crate::operator::Operator;
use crate::progress::spinner;

#[derive(Serialize)]
struct Plan {
    shards: Vec<Recovery>,
}

#[derive(Serialize)]
struct Recovery {
    #[serde(skip)]
    id: ShardId,
    /// Of the shard's record, which must not have changed by the time that the operator agrees.
    #[serde(skip)]
    version: u64,
    #[serde(skip)]
    heir: Option<MemberId>,
    shard: String,
    missing: String,
    old_master: String,
    new_master: Option<String>,
    keys_kept: u64,
    loss: Loss,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Loss {
    /// The heir is in sync, but its machine has restarted.
    UnsyncedWrites,
    LaterWrites,
    Everything,
}

#[derive(Serialize)]
struct Outcome {
    serving: Vec<String>,
    /// The masters that may now start with an empty folder.
    awaited: Vec<String>,
}

pub async fn recover(operator: &Operator, mut survey: Survey, args: Args) -> anyhow::Result<()> {
    let named = args.shard.as_deref().map(|name| survey.shard(name)).transpose()?;
    let chosen = args.promote.as_deref().map(|name| survey.member(name)).transpose()?;
    let (vitals, mut rehearsal, mut shards) = (vitals::gather(&survey).await, survey.as_found(), Vec::new());
    let stuck = survey
        .topology
        .shards
        .iter()
        .filter(|(id, shard)| named.is_none_or(|it| it == **id) && !survey.serves(shard));
    for (&id, shard) in stuck {
        let missing = survey.names(shard.candidates().filter(|copy| !survey.answers.contains_key(copy)));
        let is_loading = shard.copies().any(|copy| vitals.get(&copy).is_some_and(|it| it.is_loading));
        ensure!(
            !missing.is_empty() && !is_loading,
            "the copies of {} are still starting; wait for them",
            shard.name
        );
        let up = shard.copies().filter_map(|copy| survey.answers.get(&copy));
        let best = up.max_by_key(|copy| (shard.is_candidate(copy.id), copy.position)).map(|copy| copy.id);
        let mut spares = survey
            .answers
            .keys()
            .copied()
            .filter(|&id| !rehearsal.members[&id].witness && rehearsal.shard_of(id).is_none());
        let heir = chosen.or(best).or_else(|| spares.next());
        let loss = match heir
            .map(|heir| survey.answers.get(&heir).context("the member to promote does not answer"))
            .transpose()?
        {
            Some(heir) if heir.position.epoch == Epoch::NONE || !shard.copies().any(|it| it == heir.id) => {
                Loss::Everything
            }
            Some(heir) if shard.is_candidate(heir.id) => Loss::UnsyncedWrites,
            Some(_) => Loss::LaterWrites,
            None => Loss::Everything,
        };
        operate(&mut rehearsal, Operation::Recover { shard: id, heir })
            .with_context(|| format!("cannot recover {}", shard.name))?;
        shards.push(Recovery {
            id,
            version: shard.version,
            heir,
            shard: shard.name.clone(),
            missing,
            old_master: survey.name(shard.master).into(),
            new_master: heir.map(|heir| survey.name(heir).into()),
            keys_kept: heir.and_then(|heir| vitals.get(&heir)).map_or(0, |vitals| vitals.keys),
            loss,
        });
    }
    ensure!(
        !shards.is_empty(),
        "there is nothing to recover: Raft has a leader, and {} serves",
        args.shard.as_deref().unwrap_or("every shard")
    );
    let plan = Plan { shards };
    operator.change(&plan, plan.carry_out(&mut survey)).await
}

impl Plan {
    async fn carry_out(&self, survey: &mut Survey) -> anyhow::Result<Outcome> {
        let (_waiting, mut serving, mut awaited) = (spinner("Recovering"), Vec::new(), Vec::new());
        for &Recovery { id, version, heir, ref shard, ref old_master, .. } in &self.shards {
            survey.refresh().await;
            let is_needed = |survey: &Survey| {
                let record = survey.topology.shards.get(&id).context("the shard is gone")?;
                let is_done = heir
                    .map_or(record.is_given_up(), |heir| record.master == heir && record.version > version);
                let is_as_planned = record.version == version && !survey.serves(record);
                ensure!(
                    is_done || is_as_planned,
                    "{shard} has changed since the plan was made; run this again"
                );
                Ok(!is_done)
            };
            survey.operate(Operation::Recover { shard: id, heir }, is_needed).await?;
            if heir.is_none() {
                awaited.push(old_master.clone());
                continue;
            }
            let serves =
                |survey: &Survey| survey.topology.shards.get(&id).is_some_and(|it| survey.serves(it));
            ensure!(
                survey.wait_until(PATIENCE, serves).await,
                "{shard} has a new master, which does not serve yet; see its log"
            );
            serving.push(shard.clone());
        }
        Ok(Outcome { serving, awaited })
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Recovery { shard, missing, old_master, new_master, keys_kept, loss, .. } in &self.shards {
            write!(f, "{shard} waits for {missing}. ")?;
            match new_master {
                Some(heir) => writeln!(f, "Promote {heir} instead, which holds {keys_kept} keys.")?,
                None => {
                    writeln!(f, "Give up its data, so that {old_master} can start with an empty folder.")?
                }
            }
            let lost = match loss {
                Loss::UnsyncedWrites => {
                    "what it had not synced when its machine stopped, about a second's writes"
                }
                Loss::LaterWrites => {
                    "every write that the shard acknowledged since that copy fell out of sync"
                }
                Loss::Everything => "ALL of the shard's keys",
            };
            writeln!(f, "  Lost: {lost}.")?;
        }
        writeln!(
            f,
            "Make sure that the missing members are stopped. If one returns, its data is overwritten."
        )
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serving.iter().try_for_each(|shard| writeln!(f, "{shard} is serving again."))?;
        self.awaited
            .iter()
            .try_for_each(|member| writeln!(f, "Now start {member}, under the same name and address."))
    }
}
