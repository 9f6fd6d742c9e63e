//! The control thread's part in moving slots: it proposes for the data thread, and opens its links.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use levee_common::peer::{Backoff, PeerError, Request, Response};
use levee_common::resharding::{MoveId, Plan, PlanState, Resharding};
use levee_common::topology::{MemberId, Topology};
use levee_membership::metadata::{Command, Step};
use levee_membership::shard::timing::CALL_LIMIT;
use tokio::time::{sleep, timeout};

use super::member::LocalMember;
use crate::coupling::Message;

/// Short, as slots may be held meanwhile.
const PROPOSAL_RETRY: Duration = Duration::from_millis(10);
/// A step that was answered is nearly always withdrawn before this.
const PROPOSAL_REPEAT: Duration = Duration::from_millis(250);

pub(super) async fn run(local: Arc<LocalMember>) {
    tokio::select! {
        () = propose_steps(&local) => {}
        () = link_to_targets(&local) => {}
    }
}

async fn propose_steps(local: &LocalMember) {
    let mut wanted = local.gauges.move_step.subscribe();
    loop {
        let step = wanted.borrow_and_update().clone();
        tokio::select! {
            _ = wanted.changed() => {}
            never = insist(local, step) => match never {},
        }
    }
}

async fn insist(local: &LocalMember, step: Option<Step>) -> Infallible {
    let Some((step, consensus)) = step.zip(local.consensus.get()) else { return pending().await };
    loop {
        let outcome = consensus.propose(Command::Move(step.clone())).await;
        sleep(if outcome.is_ok() { PROPOSAL_REPEAT } else { PROPOSAL_RETRY }).await;
    }
}

/// A move gets one link. Should that break, the keys start over in another move.
async fn link_to_targets(local: &LocalMember) {
    let (mut confirmed, mut linked) = (local.confirmed.subscribe(), None);
    loop {
        let topology = confirmed.borrow_and_update().clone();
        let wanted = topology.and_then(|topology| outgoing(local.identity.id, &topology));
        let link = async {
            if let Some((id, target)) = wanted.filter(|&(id, _)| linked != Some(id)) {
                let mut backoff = Backoff::default();
                while let Err(error) = open(local, id, target).await {
                    tracing::debug!("no link to the target of a move: {error}");
                    sleep(backoff.next_pause()).await;
                }
                linked = Some(id);
            }
            pending().await
        };
        // Another shard's news must not cut a dial short, as the target takes only one link.
        let is_other = |topology: &Option<Arc<Topology>>| {
            topology.as_ref().and_then(|topology| outgoing(local.identity.id, topology)) != wanted
        };
        tokio::select! {
            _ = confirmed.wait_for(is_other) => {}
            () = link => {}
        }
    }
}

/// The move that this member is the source of, and its target's master.
fn outgoing(me: MemberId, topology: &Topology) -> Option<(MoveId, MemberId)> {
    let (own, _) = topology.shard_of(me).filter(|(_, shard)| shard.master == me)?;
    let under_way = topology.resharding.moves.get(&own)?;
    Some((under_way.id, topology.shards[&under_way.target].master))
}

async fn open(local: &LocalMember, id: MoveId, target: MemberId) -> Result<(), PeerError> {
    let mut connection = timeout(CALL_LIMIT, local.dial(target)).await??;
    match timeout(2 * CALL_LIMIT, connection.call(&Request::Import(id))).await?? {
        Response::KeepAlive => (local.tell)(Message::Export(id, connection.into_socket()?)),
        _ => return Err(PeerError::Closed),
    }
    Ok(())
}

/// Whether this member is a move's target. The source may have heard of the move a moment sooner.
pub(super) async fn is_expected(local: &LocalMember, id: MoveId) -> bool {
    let mut confirmed = local.confirmed.subscribe();
    let has_heard = confirmed.wait_for(|topology| topology.as_ref().is_some_and(|it| it.version >= id.0));
    let Ok(Ok(topology)) = timeout(CALL_LIMIT, has_heard).await else { return false };
    topology.as_ref().is_some_and(|topology| {
        let target = topology.resharding.find(id).map(|(_, found)| &topology.shards[&found.target]);
        target.is_some_and(|target| target.master == local.identity.id)
    })
}

pub(super) fn log_changes(old: &Resharding, new: &Resharding) {
    let is_news = |new: &&Plan| {
        old.plan.as_ref().is_none_or(|old| (old.number, &old.state) != (new.number, &new.state))
    };
    let Some(Plan { number, state, slots_moved, .. }) = new.plan.as_ref().filter(is_news) else { return };
    match state {
        PlanState::Running => tracing::info!("plan {number} has begun to move slots"),
        PlanState::Finished => tracing::info!(slots_moved, "plan {number} has finished"),
        PlanState::Cancelled => tracing::info!(slots_moved, "plan {number} was cancelled"),
        PlanState::Failed(reason) => tracing::warn!(slots_moved, "plan {number} has stopped: {reason}"),
    }
}
