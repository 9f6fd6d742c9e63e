//! Takes clients' changes to the users through Raft.

use std::sync::Arc;
use std::time::Duration;

use levee_common::acl::Change;
use levee_common::command::{AclError, CommandError};
use levee_common::peer::Backoff;
use levee_common::topology::Topology;
use levee_engine::Proposal;
use levee_membership::Consensus;
use levee_membership::metadata::{Command, Refusal};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout_at};

use super::member::LocalMember;
use crate::coupling::Message;

/// Several elections long.
const PATIENCE: Duration = Duration::from_secs(3);

pub(super) async fn run(local: Arc<LocalMember>, mut proposals: mpsc::UnboundedReceiver<Proposal>) {
    while let Some(Proposal { proposer, change }) = proposals.recv().await {
        let local = local.clone();
        tokio::spawn(async move {
            let outcome = match local.consensus.get() {
                Some(consensus) => commit(consensus, change).await,
                None => Err(AclError::NoQuorum.into()),
            };
            (local.tell)(Message::Settled(proposer, outcome));
        });
    }
}

/// It is proposed only to a leader that has just shown a quorum, so that without one it is certain not to apply.
async fn commit(consensus: &Consensus, change: Change) -> Result<(usize, Arc<Topology>), CommandError> {
    let (id, mut backoff) = (fastrand::u64(..), Backoff::default());
    timeout_at(Instant::now() + PATIENCE, consensus.confirm()).await.or(Err(AclError::NoQuorum))?;
    let deadline = Instant::now() + PATIENCE;
    let count_deletions = || consensus.topology().users.clone().apply(&change);
    let mut deletes = count_deletions()?;
    while Instant::now() < deadline {
        match consensus.propose(Command::Users { id, change: change.clone(), deletes }).await {
            Ok(Ok(topology)) => return Ok((deletes, topology)),
            Ok(Err(Refusal::Users(refusal))) => return Err(refusal.into()),
            // Another change has deleted or made one of the same users first.
            Ok(Err(_)) => deletes = count_deletions()?,
            Err(_) => sleep(backoff.next_pause()).await,
        }
    }
    Err(AclError::Uncertain.into())
}
