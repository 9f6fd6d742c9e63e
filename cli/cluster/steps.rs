//! A change of members as a list of steps: trying it on a copy of the topology, and carrying it out.
//!
//! The cluster is sound after each step, and each is safe to repeat.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, ensure};
use levee_common::peer::Operation;
use levee_common::ring::ShardId;
use levee_common::topology::{MemberId, Topology};
use levee_membership::metadata::{Refusal, operate};
use serde::Serialize;
use tokio::time::{Instant, sleep};

use super::failover;
use super::survey::{POLL_INTERVAL, Survey};
use crate::operator::Operator;
use crate::progress::progress_bar;

/// How long a copy may be without its source or its target, as during a failover, before the wait is given up.
const STALL_LIMIT: Duration = Duration::from_secs(15);

#[derive(Clone, Copy)]
pub enum Step {
    /// Make it a replica, and wait until it is in sync.
    Copy {
        member: MemberId,
        shard: ShardId,
    },
    Promote {
        member: MemberId,
        shard: ShardId,
    },
    Remove(MemberId),
}

#[derive(Serialize)]
pub struct Plan {
    #[serde(skip)]
    steps: Vec<Step>,
    #[serde(rename = "steps")]
    descriptions: Vec<Description>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
#[serde(tag = "action", rename_all = "lowercase")]
enum Description {
    Copy { member: String, shard: String },
    Promote { member: String, shard: String },
    Remove { member: String },
}

#[derive(Serialize)]
struct Outcome {
    topology_version: u64,
}

impl Plan {
    /// Fails as the cluster would.
    pub fn of(survey: &Survey, steps: Vec<Step>) -> anyhow::Result<Self> {
        survey.require_leader()?;
        let (before, mut after) = (&*survey.topology, survey.as_found());
        for step in &steps {
            step.check(survey)?;
            step.rehearse(&mut after)?;
        }
        let describe = |step: &Step| {
            let names = |member, shard| (survey.name(member).into(), before.shards[&shard].name.clone());
            match *step {
                Step::Copy { member, shard } => {
                    let (member, shard) = names(member, shard);
                    Description::Copy { member, shard }
                }
                Step::Promote { member, shard } => {
                    let (member, shard) = names(member, shard);
                    Description::Promote { member, shard }
                }
                Step::Remove(member) => Description::Remove { member: survey.name(member).into() },
            }
        };
        Ok(Self {
            descriptions: steps.iter().map(describe).collect(),
            warnings: warnings(before, &after),
            steps,
        })
    }

    pub async fn carry_out(&self, operator: &Operator, mut survey: Survey) -> anyhow::Result<()> {
        let apply = async {
            let bar = progress_bar(self.steps.len() as u64, "");
            for (step, description) in self.steps.iter().zip(&self.descriptions) {
                bar.set_message(description.to_string());
                survey.refresh().await;
                step.take(&mut survey).await.with_context(|| format!("stopped at \"{description}\""))?;
                bar.inc(1);
            }
            Ok(Outcome { topology_version: survey.topology.version })
        };
        operator.change(self, apply).await
    }
}

fn warnings(before: &Topology, after: &Topology) -> Vec<String> {
    let mut warnings = Vec::new();
    for (old, new) in before.shards.values().zip(after.shards.values()).filter(|(old, new)| old != new) {
        let master = &after.members[&new.master];
        let is_beside = |id| after.members[id].host == master.host;
        if new.in_sync.is_empty() && !old.in_sync.is_empty() {
            warnings.push(format!("{} is left with no replica in sync, so it cannot fail over.", new.name));
        } else if !new.in_sync.is_empty() && new.in_sync.iter().all(is_beside) && is_spread(after) {
            warnings.push(format!("Every copy of {} is on {}.", new.name, master.host));
        }
    }
    if after.members.len() < before.members.len() && after.members.len() < 3 {
        warnings.push("With fewer than three members, Raft has no quorum once any one is down.".into());
    }
    warnings
}

/// Whether the cluster has more than one host, and so is meant to outlive one.
pub fn is_spread(topology: &Topology) -> bool {
    topology.members.values().zip(topology.members.values().skip(1)).any(|(a, b)| a.host != b.host)
}

impl Step {
    /// What the topology cannot tell: only a master that serves is sure to have all of its shard's writes.
    fn check(self, survey: &Survey) -> anyhow::Result<()> {
        let shard = match self {
            Self::Copy { shard, .. } | Self::Promote { shard, .. } => survey.topology.shards.get(&shard),
            Self::Remove(member) => survey.topology.shard_of(member).map(|(_, shard)| shard),
        };
        if let Some(shard) = shard {
            ensure!(
                survey.serves(shard),
                "{} is not serving, so every copy may be needed; see `levee cluster check`",
                shard.name
            );
        }
        Ok(())
    }

    fn rehearse(self, topology: &mut Topology) -> Result<(), Refusal> {
        match self {
            Self::Copy { member, shard } => {
                operate(topology, Operation::AddReplica { shard, member })?;
                let shard = topology.shards.get_mut(&shard).ok_or(Refusal::Superseded)?;
                shard.in_sync.extend((shard.master != member).then_some(member));
            }
            Self::Promote { member, shard } => {
                let shard = topology.shards.get_mut(&shard).ok_or(Refusal::Superseded)?;
                let old = std::mem::replace(&mut shard.master, member);
                for copies in [&mut shard.replicas, &mut shard.in_sync] {
                    copies.insert(old);
                    copies.remove(&member);
                }
            }
            Self::Remove(member) => operate(topology, Operation::Remove(member))?,
        }
        Ok(())
    }

    async fn take(self, survey: &mut Survey) -> anyhow::Result<()> {
        match self {
            Self::Copy { member, shard } => {
                survey.operate(Operation::AddReplica { shard, member }, |_| Ok(true)).await?;
                wait_until_in_sync(survey, member).await
            }
            Self::Promote { member, .. } => match survey.topology.shard_of(member) {
                Some((_, shard)) if shard.master == member => Ok(()),
                _ => failover::promote(survey, member).await,
            },
            Self::Remove(member) => {
                let is_needed = |survey: &Survey| {
                    self.check(survey).map(|()| survey.topology.members.contains_key(&member))
                };
                survey.operate(Operation::Remove(member), is_needed).await
            }
        }
    }
}

async fn wait_until_in_sync(survey: &mut Survey, member: MemberId) -> anyhow::Result<()> {
    let mut well_at = Instant::now();
    loop {
        let (_, shard) = survey.topology.shard_of(member).context("its shard has let it go")?;
        if shard.is_candidate(member) {
            return Ok(());
        } else if survey.serves(shard) && survey.answers.contains_key(&member) {
            well_at = Instant::now();
        }
        ensure!(well_at.elapsed() < STALL_LIMIT, "it or its master is down; see `levee cluster check`");
        sleep(POLL_INTERVAL).await;
        survey.refresh().await;
    }
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Copy { member, shard } => write!(f, "Copy {shard} to {member}, until it is in sync"),
            Self::Promote { member, shard } => write!(f, "Promote {member} to master of {shard}"),
            Self::Remove { member } => write!(f, "Remove {member} from the cluster"),
        }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (1..).zip(&self.descriptions).try_for_each(|(number, step)| writeln!(f, "{number}. {step}."))?;
        self.warnings.iter().try_for_each(|warning| writeln!(f, "Warning: {warning}"))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Done, at topology version {}.", self.topology_version)
    }
}
