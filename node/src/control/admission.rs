//! How a pristine node gets into a cluster.
//!
//! One member of the file, the founder, waits until all the others answer and are pristine, and then draws
//! up the first topology from their ids. The others ask the voters until one shows a topology that lists
//! them. A wiped member has a new id, so the same question tells it to ask for its old self's place.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use levee_common::cluster_file::ClusterFile;
use levee_common::peer::{
    self, Backoff, Connection, Hello, MemberStatus, PeerError, Request, Response, Seed,
};
use levee_common::topology::{ClusterId, RaftRole, Topology};
use levee_membership::founding;
use tokio::time::{Instant, sleep, timeout};

use super::ControlError;
use super::member::{LocalMember, NOTABLE_WAIT, random};
use super::settings::Entry;

/// Long enough for an election, or for a cluster that was started at the same moment to form.
const JOIN_PATIENCE: Duration = Duration::from_secs(10);

/// Finds a topology that lists this node.
pub(super) async fn seek(local: &LocalMember) -> Result<Arc<Topology>, ControlError> {
    match &local.settings.entry {
        Entry::Form(file) => form(local, file).await,
        Entry::Join(seed) => {
            if local.data_is_loaded().await {
                return Err(ControlError::HoldsKeys(local.settings.dir.clone()));
            }
            if let Ok(MemberStatus { topology: Some(topology), .. }) =
                peer::status(seed, &local.settings.trust).await
            {
                local.settings.check_exposure(&topology.users, &topology.settings)?;
            }
            let joined = join(local, seed).await;
            joined.map_err(|reason| ControlError::Join { seed: seed.clone(), reason })
        }
    }
}

async fn form(local: &LocalMember, file: &ClusterFile) -> Result<Arc<Topology>, ControlError> {
    let me = &local.settings.member;
    let is_founder = founding::founder(file) == Some(me);
    let mut asked = if is_founder { file.members.iter().collect() } else { founding::voters(file) };
    asked.retain(|&member| member != me);
    let seeds: Vec<_> = asked.iter().copied().map(Seed::from).collect();

    let (started, mut backoff, mut logged) = (Instant::now(), Backoff::default(), Vec::new());
    'asking: loop {
        let mut ids = BTreeMap::from([(me.name.clone(), local.identity.id)]);
        let mut missing = Vec::new();
        let answers = join_all(seeds.iter().map(|seed| peer::status(seed, &local.settings.trust))).await;
        for ((member, seed), answer) in asked.iter().zip(&seeds).zip(answers) {
            match answer.map(|status| (status.topology, status.name, status.id)) {
                Ok((Some(topology), ..)) => match find_self(local, topology, seed).await? {
                    Some(topology) => return Ok(topology),
                    None => continue 'asking,
                },
                Ok((None, name, id)) if name == member.name => drop(ids.insert(name, id)),
                Ok((None, name, _)) => {
                    missing.push(format!("{} at {seed} (found {name} there)", member.name))
                }
                Err(error) => missing.push(format!("{} at {seed} ({error})", member.name)),
            }
        }
        local.settings.check_exposure(&file.users, &file.first_settings())?;
        if is_founder && missing.is_empty() {
            let topology = founding::topology(file, ClusterId(random()?), &ids);
            return topology.map(Arc::new).ok_or(ControlError::CopiedFolder);
        }
        if started.elapsed() >= NOTABLE_WAIT && missing != logged && !missing.is_empty() {
            tracing::warn!(
                "the cluster forms once all its members are up; waiting for {}",
                missing.join(", ")
            );
            logged = missing;
        }
        tokio::select! {
            () = sleep(backoff.next_pause()) => {}
            () = local.summoned.notified() => {}
        }
    }
}

/// `None` if it should ask again.
async fn find_self(
    local: &LocalMember,
    topology: Arc<Topology>,
    seed: &Seed,
) -> Result<Option<Arc<Topology>>, ControlError> {
    let (name, seed) = (local.identity.name.clone(), seed.clone());
    let (old, namesake) = match topology.member_named(&name) {
        _ if topology.members.contains_key(&local.identity.id) => return Ok(Some(topology)),
        Some((old, namesake)) => (old, Seed::from(namesake)),
        None => return Err(ControlError::FormedWithout { name, seed }),
    };
    let was_only_copy =
        topology.shard_of(old).is_some_and(|(_, shard)| shard.candidates().eq([old]) && !shard.is_given_up());
    if was_only_copy && topology.policy.redistribute_after.is_none() {
        return Err(ControlError::Wiped { name, dir: local.settings.dir.clone(), seed });
    }
    match join(local, &seed).await {
        Err(reason) if namesake != Seed::from(&local.settings.member) => {
            Err(ControlError::Join { seed, reason })
        }
        Err(reason) => {
            tracing::warn!(
                "this data folder is new, and {name:?} cannot start afresh yet: {reason}; see `levee cluster check`"
            );
            sleep(NOTABLE_WAIT).await;
            Ok(None)
        }
        Ok(topology) => Ok(Some(topology)),
    }
}

async fn join(local: &LocalMember, seed: &Seed) -> Result<Arc<Topology>, String> {
    let (id, member) = (local.identity.id, founding::member(&local.settings.member, RaftRole::Learner));
    let (started, mut backoff) = (Instant::now(), Backoff::default());
    loop {
        let ask = async {
            let listed = peer::status(seed, &local.settings.trust).await?.topology;
            let namesake = listed.and_then(|topology| Some(topology.member_named(&member.name)?.0));
            let request = Request::Join { id, member: member.clone(), namesake };
            let (mut connection, _) =
                Connection::open(seed, Hello::Visitor { cluster: None }, &local.settings.trust).await?;
            timeout(JOIN_PATIENCE, connection.call(&request)).await?
        };
        match ask.await {
            Ok(Response::Topology(topology)) if topology.members.contains_key(&id) => return Ok(topology),
            Ok(Response::Unavailable(_)) if started.elapsed() < JOIN_PATIENCE => {
                sleep(backoff.next_pause()).await
            }
            Ok(Response::Unavailable(reason) | Response::Refused(reason)) => return Err(reason),
            Ok(_) => return Err(PeerError::Malformed.to_string()),
            Err(error) => {
                return Err(format!(
                    "peer port {}: {error}; give the address of a running member",
                    seed.peer_port
                ));
            }
        }
    }
}
