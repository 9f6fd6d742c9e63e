//! `levee cluster check`: what is wrong, and what to do about each thing.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::ensure;
use indicatif::HumanBytes;
use levee_common::peer::Seed;
use levee_common::resharding::PlanState;
use levee_common::ring::ShardId;
use levee_common::topology::{MemberId, Shard};
use serde::Serialize;

use super::reshard::running::Progress;
use super::steps::is_spread;
use super::survey::Survey;
use super::vitals::{self, Vitals};
use crate::operator::Operator;

#[derive(Default, Serialize)]
struct Findings {
    /// Something has failed.
    problems: Vec<Finding>,
    /// All is up, but not as it might be: one failure could stop a shard, or slots are not where they were sent.
    warnings: Vec<Finding>,
}

#[derive(Serialize)]
struct Finding {
    code: &'static str,
    subject: String,
    description: String,
    remedy: String,
}

impl Finding {
    fn new(code: &'static str, subject: &str, description: impl fmt::Display, remedy: impl ToString) -> Self {
        let description = format!("{subject} {description}.");
        Self { code, subject: subject.into(), description, remedy: remedy.to_string() }
    }
}

pub async fn run(operator: &Operator) -> anyhow::Result<()> {
    let survey = Survey::take(operator).await?;
    let (vitals, mut findings) = (vitals::gather(&survey).await, Findings::default());
    findings.examine_raft(&survey);
    findings.examine_resharding(&survey);
    survey.topology.shards.iter().for_each(|(&id, shard)| findings.examine_shard(&survey, id, shard));
    survey.topology.members.keys().for_each(|&id| findings.examine_member(&survey, id, vitals.get(&id)));
    operator.report(&findings)?;
    ensure!(findings.problems.is_empty(), "problems found: {}", findings.problems.len());
    Ok(())
}

impl Findings {
    fn examine_raft(&mut self, survey: &Survey) {
        let topology = &survey.topology;
        let (voters, up) = (
            topology.voters().count(),
            topology.voters().filter(|id| survey.answers.contains_key(id)).count(),
        );
        if survey.leader().is_none() {
            let what = format_args!(
                "has no leader, with {up} of {voters} voters up, so no shard can fail over or start"
            );
            let remedy = match up > voters / 2 {
                true => "Check that the members reach each other's peer ports.",
                false => {
                    "Start the voters that are down. If they are gone for good, run `levee cluster recover`."
                }
            };
            self.problems.push(Finding::new("no-quorum", "Raft", what, remedy));
        }
        let mut by_host = BTreeMap::<&str, usize>::new();
        topology.voters().for_each(|id| *by_host.entry(&topology.members[&id].host).or_default() += 1);
        let crowded = by_host.into_iter().find(|&(_, count)| voters - count <= voters / 2);
        let remedy = "Add a witness on another host, with `levee node --join HOST:PORT --witness`.";
        if voters < 3 {
            self.warnings.push(Finding::new("few-voters", "Raft", "has fewer than three voters", remedy));
        } else if let Some((host, count)) = crowded.filter(|_| is_spread(topology)) {
            let what = format_args!("has {count} of the {voters} voters, so the quorum rests on it");
            let remedy = "Spread the members over three hosts or more, with `levee cluster replace-node`.";
            self.warnings.push(Finding::new("voters-together", host, what, remedy));
        }
    }

    fn examine_resharding(&mut self, survey: &Survey) {
        let Some(plan) = &survey.topology.resharding.plan else { return };
        let awaited = Progress::of(&survey.topology, plan).waits_for.join(", ");
        match &plan.state {
            PlanState::Running if !awaited.is_empty() => {
                let remedy = "Bring those shards back, or run `levee cluster plan cancel`.";
                self.problems.push(Finding::new(
                    "resharding-stuck",
                    "Resharding",
                    format_args!("waits for {awaited}"),
                    remedy,
                ));
            }
            PlanState::Failed(reason) => {
                let remedy =
                    "Remove the cause, and run the same command again, or `levee cluster rebalance`.";
                self.warnings.push(Finding::new(
                    "resharding-failed",
                    "Resharding",
                    format_args!("has failed: {reason}"),
                    remedy,
                ));
            }
            _ => {}
        }
    }

    fn examine_shard(&mut self, survey: &Survey, id: ShardId, shard: &Shard) {
        let (topology, name) = (&survey.topology, &shard.name);
        let missing = survey.names(shard.candidates().filter(|copy| !survey.answers.contains_key(copy)));
        let add_replica = format!("Join a node, and run `levee cluster add-node NAME --shard {name}`.");
        if !survey.serves(shard) {
            let remedy = match missing.is_empty() {
                _ if shard.is_given_up() => {
                    format!("Start {}, with an empty folder.", survey.name(shard.master))
                }
                true => "Wait while its copies load and elect a master. That needs a Raft leader.".into(),
                false => format!(
                    "Start {missing}. If that data is gone for good, run `levee cluster recover {name}`."
                ),
            };
            let what = format_args!("is not serving its {} slots", topology.ring.slot_count(id));
            return self.problems.push(Finding::new("shard-down", name, what, remedy));
        }
        for replica in shard.replicas.difference(&shard.in_sync).filter(|id| survey.answers.contains_key(id))
        {
            let remedy = "Wait while it catches up. If this lasts, its log says why.";
            let what = format_args!("is not in sync with {name}");
            self.problems.push(Finding::new("replica-behind", survey.name(*replica), what, remedy));
        }
        let up = shard.replicas.iter().filter(|id| survey.answers.contains_key(id)).count();
        let (master, replicas) =
            (&topology.members[&shard.master], || shard.replicas.iter().map(|id| &topology.members[id]));
        let has_other_zones = topology.members.values().any(|member| member.zone != master.zone);
        let place = match &master.zone {
            _ if is_spread(topology) && replicas().all(|it| it.host == master.host) => Some(&master.host),
            Some(zone) if has_other_zones && replicas().all(|it| it.zone == master.zone) => Some(zone),
            _ => None,
        };
        if up < shard.wanted_replicas {
            let what = format_args!("has {up} of its {} replicas", shard.wanted_replicas);
            let remedy = "Start those that are down, or join a spare, which is then given the place.";
            self.problems.push(Finding::new("replicas-missing", name, what, remedy));
        } else if shard.replicas.is_empty() {
            self.warnings.push(Finding::new("no-replica", name, "has no replica", add_replica));
        } else if let Some(place) = place {
            let what = format_args!("has all its copies in one place, {place}");
            self.warnings.push(Finding::new("copies-together", name, what, add_replica));
        }
    }

    fn examine_member(&mut self, survey: &Survey, id: MemberId, vitals: Option<&Vitals>) {
        let member = &survey.topology.members[&id];
        let (name, address) = (&member.name, Seed::from(member));
        let mut report =
            |code, what: &str, remedy: &str| self.problems.push(Finding::new(code, name, what, remedy));
        match (survey.answers.get(&id), vitals) {
            (None, _) => report(
                "member-down",
                &format!("does not answer at {address}, or has lost its folder"),
                &format!(
                    "Start it. If it is gone for good, run `levee cluster remove-node {name}` or `replace-node`."
                ),
            ),
            (Some(status), _) if status.leader.is_none() && survey.leader().is_some() => {
                report(
                    "member-cut-off",
                    "does not hear from the Raft leader",
                    "Check its network, and its log.",
                );
            }
            (_, None) => report(
                "member-busy",
                &format!("does not answer clients at {address}"),
                "Look for a long script, a full disk, protected mode, or a firewall before that port.",
            ),
            (_, Some(vitals)) if vitals.log_is_failing => {
                report(
                    "disk-failing",
                    "cannot write its log, and refuses writes",
                    "Make room on its disk, or replace it.",
                );
            }
            (_, Some(vitals)) if !vitals.evicts && (1..=vitals.used_memory).contains(&vitals.max_memory) => {
                report(
                    "memory-full",
                    &format!(
                        "has reached its maxmemory of {}, and refuses writes",
                        HumanBytes(vitals.max_memory)
                    ),
                    "Raise maxmemory, choose a maxmemory-policy that evicts, or run `levee cluster add-shard`.",
                )
            }
            _ => {}
        }
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (label, findings) in [("Problem", &self.problems), ("Warning", &self.warnings)] {
            findings
                .iter()
                .try_for_each(|it| writeln!(f, "{label}: {}\n         {}", it.description, it.remedy))?;
        }
        if self.problems.is_empty() {
            writeln!(f, "No problem found: every shard serves, and every member is up and in sync.")?;
        }
        Ok(())
    }
}
