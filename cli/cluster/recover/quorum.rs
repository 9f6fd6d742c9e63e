//! Starting Raft anew among the members that are left.

use std::fmt;
use std::sync::Arc;

use anyhow::{Context, ensure};
use futures_util::future::try_join_all;
use levee_common::peer::Request;
use levee_common::topology::MemberId;
use levee_membership::refounding;
use serde::Serialize;

use crate::cluster::survey::{PATIENCE, Survey};
use crate::operator::Operator;
use crate::progress::spinner;

#[derive(Serialize)]
struct Plan {
    topology_version: u64,
    lost_voters: Vec<String>,
    new_voters: Vec<String>,
}

#[derive(Serialize)]
struct Outcome {
    leader: String,
    shards_down: Vec<String>,
}

pub async fn recover(operator: &Operator, mut survey: Survey) -> anyhow::Result<()> {
    let (old, survivors) = (survey.topology.clone(), survey.answers.keys().copied().collect());
    let new = Arc::new(refounding::topology(&old, &survivors));
    let name = |id: MemberId| old.members[&id].name.clone();
    let plan = Plan {
        topology_version: old.version,
        lost_voters: old.voters().filter(|voter| !survivors.contains(voter)).map(name).collect(),
        new_voters: new.voters().map(name).collect(),
    };
    ensure!(
        !plan.lost_voters.is_empty(),
        "every voter is up, and yet they elect no leader; check that they reach each other's peer ports"
    );
    let apply = async {
        let _waiting = spinner("Electing a Raft leader");
        survey.refresh().await;
        let is_unchanged = survey.topology.version == old.version && survey.answers.keys().eq(&survivors);
        ensure!(
            is_unchanged && survey.leader().is_none(),
            "the cluster has changed since the plan was made; run this again"
        );
        let request = Request::Refound(new.clone());
        let tell = async |&id| {
            survey.ask(id, &request).await.with_context(|| format!("{} has not taken part", name(id)))
        };
        try_join_all(survivors.iter().map(tell)).await?;
        survey.wait_until(PATIENCE, |survey| survey.leader().is_some()).await;
        let leader =
            name(survey.leader().context("no leader was elected; check that the voters reach each other")?);
        let is_up = |survey: &Survey| survey.topology.shards.values().all(|shard| survey.serves(shard));
        survey.wait_until(super::SELF_HEALING, is_up).await;
        let down = survey.topology.shards.values().filter(|shard| !survey.serves(shard));
        Ok(Outcome { leader, shards_down: down.map(|shard| shard.name.clone()).collect() })
    };
    operator.change(&plan, apply).await
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (lost, voters) = (self.lost_voters.join(", "), self.new_voters.join(", "));
        writeln!(
            f,
            "Raft has no quorum. It goes on from topology version {}, with the votes of {voters}.",
            self.topology_version
        )?;
        writeln!(f, "Lost: any change that only {lost} knew of. If that was a failover, or a replica")?;
        writeln!(f, "falling out of sync, then also the writes that its shard acknowledged afterwards.")?;
        writeln!(f, "Make sure that {lost} are stopped: if they are only cut off, two clusters will serve.")
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Raft has a leader again, {}.", self.leader)?;
        if !self.shards_down.is_empty() {
            writeln!(f, "Still down: {}. Run `levee cluster recover` again.", self.shards_down.join(", "))?;
        }
        writeln!(f, "The lost members stay listed until `levee cluster remove-node`.")
    }
}
