//! Whether the process should be restarted, and whether it should get traffic. Anyone may ask, so a reason names nothing.

use std::time::Duration;

use futures_util::future::select_ok;
use levee_common::net::LinkError;
use levee_common::peer::{self, MemberStatus, Seed};
use levee_common::pulse;
use levee_common::topology::Topology;

use crate::reading::Reading;
use crate::subject::{Part, Process, in_time};

/// As long as a master's replicas wait before they replace one that makes no progress.
const STALL_LIMIT: Duration = Duration::from_secs(10);
/// How many members a router tries before it takes itself for cut off.
const MEMBERS_TRIED: usize = 5;

pub type Outcome = Result<(), &'static str>;

pub fn liveness() -> Outcome {
    require(pulse::longest_silence() <= STALL_LIMIT, "a thread that serves clients is stuck")
}

pub async fn readiness(process: &Process) -> Outcome {
    require(!process.awaits_cluster(), "waiting for the cluster to form")?;
    // For the other sections, a router would wait for the nodes.
    let sections: &[_] = if process.is_router() { &["cluster"] } else { &["persistence", "replication"] };
    let reading = in_time(async { Reading::of_sections(&mut process.connect().await?, sections).await });
    let reading = reading.await.map_err(|error| match error {
        LinkError::Refused(text) if text.starts_with("BUSY") => "busy with a script",
        LinkError::Silent => "not answering its clients",
        _ => "not accepting clients",
    })?;
    require(!reading.is("loading", "1"), "loading its data")?;
    require(!reading.is("aof_last_write_status", "err"), "unable to write its log")?;
    match (&process.part, process.routed_by()) {
        (Part::Member(_), _) => {
            as_member(&process.status().await.ok_or("not answering its peers")?, &reading)
        }
        (_, Some(topology)) => require(reaches_any(process, &topology).await, "unable to reach the cluster"),
        _ => Ok(()),
    }
}

fn as_member(status: &MemberStatus, reading: &Reading) -> Outcome {
    let topology = status.topology.as_ref().filter(|topology| topology.has_formed());
    let topology = topology.ok_or("waiting for the cluster to form")?;
    require(status.confirmed, "waiting for Raft to confirm its role")?;
    match topology.shard_of(status.id) {
        Some((_, shard)) if shard.master == status.id => {
            require(status.is_serving, "a master that does not serve yet")
        }
        Some((_, shard)) => {
            require(reading.is("master_link_status", "up"), "a replica without a link to its master")?;
            require(shard.in_sync.contains(&status.id), "a replica that is out of sync")
        }
        None => Ok(()),
    }
}

async fn reaches_any(process: &Process, topology: &Topology) -> bool {
    let mut members = Vec::from_iter(topology.members.values());
    fastrand::shuffle(&mut members);
    members.sort_by_key(|member| !member.reachable);
    let seeds = Vec::from_iter(members.into_iter().take(MEMBERS_TRIED).map(Seed::from));
    select_ok(seeds.iter().map(|seed| Box::pin(peer::status(seed, &process.trust)))).await.is_ok()
}

fn require(condition: bool, otherwise: &'static str) -> Outcome {
    if condition { Ok(()) } else { Err(otherwise) }
}
