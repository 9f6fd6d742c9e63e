//! Stores cluster-wide settings in Raft, for `levee cluster config` and for `CONFIG SET` through a router.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use levee_common::command::ServerError;
use levee_common::peer::{Backoff, PeerError, Request, Response};
use levee_common::settings::{SettingChange, Settings};
use levee_common::topology::{MemberId, Topology};
use levee_engine::config::shared::{self, SettingError};
use levee_membership::metadata::{Command, Refusal};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep, timeout};

use super::member::LocalMember;
use crate::coupling::SettingsProposal;

/// Long enough for a few elections.
const PATIENCE: Duration = Duration::from_secs(3);
/// A member that is slower than this gets the settings when it catches up.
const SPREAD_LIMIT: Duration = Duration::from_secs(2);

enum Failure {
    Refused(SettingError),
    /// They may have been stored all the same.
    InDoubt(String),
}

/// Serves the data thread's clients. None waits for another's turn, or each would add its patience to the next.
pub(super) async fn run(local: Arc<LocalMember>, mut proposals: UnboundedReceiver<SettingsProposal>) {
    while let Some((changes, answer)) = proposals.recv().await {
        let local = local.clone();
        tokio::spawn(async move {
            answer(change(&local, &changes).await.map(drop).map_err(|failure| match failure {
                Failure::Refused(error) => error.into(),
                Failure::InDoubt(cause) => ServerError::SettingsInDoubt(cause.into()),
            }))
        });
    }
}

pub(super) async fn answer(local: &LocalMember, changes: &[SettingChange]) -> Response {
    match change(local, changes).await {
        Ok(topology) => Response::Topology(topology),
        Err(Failure::Refused(error)) => Response::Refused(error.to_string()),
        Err(Failure::InDoubt(cause)) => Response::Unavailable(cause),
    }
}

/// Returns once the members that are up go by the new settings, so that the caller's next command meets them.
async fn change(local: &LocalMember, changes: &[SettingChange]) -> Result<Arc<Topology>, Failure> {
    let topology = store(local, changes).await?;
    let up = topology.members.iter().filter(|(_, member)| member.reachable);
    timeout(SPREAD_LIMIT, join_all(up.map(|(&id, _)| until_told(local, id, topology.version)))).await.ok();
    Ok(topology)
}

async fn store(local: &LocalMember, changes: &[SettingChange]) -> Result<Arc<Topology>, Failure> {
    let consensus = local.consensus.get().ok_or_else(|| Failure::InDoubt(Refusal::NotFounded.to_string()))?;
    let (started, mut backoff) = (Instant::now(), Backoff::default());
    loop {
        let known = consensus.topology();
        let changes = shared::check(&known.settings, changes).map_err(Failure::Refused)?;
        let cause = match consensus
            .propose(Command::Configure { revision: known.settings.revision, changes })
            .await
        {
            Ok(Ok(topology)) => return Ok(topology),
            Ok(Err(refusal)) => refusal.to_string(),
            Err(error) => error.to_string(),
        };
        if started.elapsed() >= PATIENCE {
            return Err(Failure::InDoubt(cause));
        }
        sleep(backoff.next_pause()).await;
    }
}

/// A member shows a topology to its followers only after it has given it to its data thread.
async fn until_told(local: &LocalMember, member: MemberId, version: u64) -> Result<(), PeerError> {
    if member == local.identity.id {
        let has_it = |told: &Option<Arc<Topology>>| told.as_ref().is_some_and(|told| told.version >= version);
        return local.confirmed.subscribe().wait_for(has_it).await.map(drop).map_err(|_| PeerError::Closed);
    }
    let mut connection = local.dial(member).await?;
    let mut response = connection.call(&Request::Follow).await?;
    while !matches!(&response, Response::Topology(told) if told.version >= version) {
        response = connection.next_response().await?;
    }
    Ok(())
}

pub(super) fn log_changes(old: &Settings, new: &Settings) {
    for (name, setting) in new.values.iter().filter(|(name, setting)| old.values.get(*name) != Some(setting))
    {
        tracing::info!("the cluster has set {name} to {:?}", setting.value);
    }
    for name in old.values.keys().filter(|name| new.get(name).is_none()) {
        tracing::info!("the cluster has reset {name}");
    }
}
