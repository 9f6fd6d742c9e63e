//! `levee cluster failover`: a planned change of master.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, bail};
use levee_common::peer::{self, Connection, Hello, Request, Response, Seed};
use levee_common::topology::{MemberId, Shard, Topology};
use serde::Serialize;
use tokio::time::{sleep, timeout};

const PATIENCE: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Serialize)]
pub struct Outcome {
    shard: String,
    old_master: String,
    new_master: String,
}

pub async fn run(seeds: &[Seed], name: &str) -> anyhow::Result<Outcome> {
    let topology = super::first_topology(seeds).await?;
    let (shard, heir) = choose(&topology, name)?;
    let (heir, old_master) = (&topology.members[&heir], topology.members[&shard.master].name.clone());
    let seed = Seed::from(heir);
    let promote = async {
        let (mut connection, _) =
            Connection::open(&seed, Hello::Visitor { cluster: Some(topology.cluster) }).await?;
        if let Response::Refused(reason) | Response::Unavailable(reason) =
            connection.call(&Request::Failover).await?
        {
            bail!(reason);
        }
        while !peer::status(&seed).await?.is_serving {
            sleep(POLL_INTERVAL).await;
        }
        Ok(())
    };
    let outcome = timeout(PATIENCE, promote)
        .await
        .context("it did not happen in time; `levee cluster status` shows whether Raft has a leader");
    outcome.flatten().with_context(|| format!("cannot make {} the master of {}", heir.name, shard.name))?;
    Ok(Outcome { shard: shard.name.clone(), old_master, new_master: heir.name.clone() })
}

fn choose<'a>(topology: &'a Topology, name: &str) -> anyhow::Result<(&'a Shard, MemberId)> {
    let member = topology.member_named(name).map(|(id, _)| id);
    let mut shards = topology.shards.values();
    let Some(shard) =
        shards.find(|shard| shard.name == name || shard.copies().any(|copy| Some(copy) == member))
    else {
        let names = Vec::from_iter(topology.shards.values().map(|shard| &*shard.name));
        bail!("{name:?} is neither a shard nor a member of one; the shards are {}", names.join(", "));
    };
    let any_in_sync =
        || shard.in_sync.iter().copied().max_by_key(|replica| topology.members[replica].reachable);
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

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{} is now the master of {}, in place of {}.",
            self.new_master, self.shard, self.old_master
        )
    }
}
