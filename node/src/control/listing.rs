//! Keeps the topology's record of this member true: that it is one, and where.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::future::join_all;
use levee_common::peer::{self, Connection, Hello, PeerError, Request, Response, Seed};
use levee_common::topology::{RaftRole, Topology};
use levee_membership::{Consensus, founding};
use tokio::time::{sleep, timeout};

use super::ControlError;
use super::member::LocalMember;
use super::settings::Entry;

const RETRY_INTERVAL: Duration = Duration::from_millis(500);
const ANSWER_LIMIT: Duration = Duration::from_secs(3);

/// A copy of a data folder must not run beside its original, as both would vote and serve as one member.
pub(super) async fn check_for_twin(local: &LocalMember, topology: &Topology) -> Result<(), ControlError> {
    let (id, ours) = (local.identity.id, Seed::from(&local.settings.member));
    let Some(listed) = topology.members.get(&id).map(Seed::from).filter(|listed| *listed != ours) else {
        return Ok(());
    };
    match peer::status(&listed, &local.settings.trust).await {
        Ok(found) if found.id == id => Err(ControlError::Twin { name: found.name, listed }),
        _ => Ok(()),
    }
}

/// Why a member that this topology does not list has to stop.
pub(super) fn dismissal(local: &LocalMember, topology: &Topology) -> ControlError {
    let (name, dir) = (local.identity.name.clone(), local.settings.dir.clone());
    match topology.member_named(&name) {
        Some(_) => ControlError::Replaced { name, dir },
        None => ControlError::Removed { name, dir, was_running: local.confirmed.borrow().is_some() },
    }
}

/// Ends only if the cluster has removed this member, or given its place to another.
pub(super) async fn stay_listed(
    local: &LocalMember,
    consensus: &Consensus,
) -> Result<Infallible, ControlError> {
    let (id, ours, mut confirmed) =
        (local.identity.id, Seed::from(&local.settings.member), local.confirmed.subscribe());
    let mut remembered = local.identity.admitted_to.clone().unwrap_or_else(|| consensus.topology());
    let mut newest = consensus.topology();
    loop {
        let is_confirmed = confirmed.borrow_and_update().is_some();
        if Seed::from(newest.members.get(&id).ok_or_else(|| dismissal(local, &newest))?) != ours {
            let member = founding::member(&local.settings.member, RaftRole::Learner);
            ask_around(local, &newest, Request::Join { id, member, namesake: Some(id) }).await;
        } else if is_confirmed && consensus.leader().is_some() {
            if Seed::from(&remembered.members[&id]) != ours || remembered.settings != newest.settings {
                local.remember(&newest).await?;
                remembered = newest;
            }
            timeout(RETRY_INTERVAL, confirmed.changed()).await.ok();
            newest = consensus.topology();
            continue;
        }
        // Raft calls only members, and only at their listed addresses, so it cannot tell this one what is amiss.
        let mut known = vec![newest];
        tokio::select! {
            _ = confirmed.changed() => {}
            () = sleep(RETRY_INTERVAL) => {
                let answers = ask_around(local, &known[0], Request::Status).await.into_iter();
                known.extend(answers.filter_map(|answer| if let Response::Status(status) = answer { status.topology } else { None }));
            }
        }
        newest =
            known.into_iter().fold(consensus.topology(), |a, b| if b.version > a.version { b } else { a });
    }
}

/// Asks the voters, and the member that this one was told to join through.
async fn ask_around(local: &LocalMember, topology: &Topology, request: Request) -> Vec<Response> {
    let ask = async |voter| {
        let mut connection = match (voter, &local.settings.entry) {
            (Some(voter), _) => local.links.dial(topology, voter).await?,
            (None, Entry::Join(seed)) => {
                let hello = Hello::Visitor { cluster: Some(topology.cluster) };
                Connection::open(seed, hello, &local.settings.trust).await?.0
            }
            (None, Entry::Form(_)) => return Err(PeerError::Closed),
        };
        timeout(ANSWER_LIMIT, connection.call(&request)).await?
    };
    join_all(topology.voters().map(Some).chain([None]).map(ask)).await.into_iter().flatten().collect()
}
