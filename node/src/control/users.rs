//! Takes clients' changes to the users through Raft.

use std::sync::Arc;
use std::time::Duration;

use levee_common::acl::Change;
use levee_common::command::{AclError, CommandError};
use levee_common::topology::Topology;
use levee_engine::Proposal;
use levee_membership::Consensus;
use levee_membership::metadata::{Command, Refusal};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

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

/// A change cannot be repeated, so it is proposed only to a leader that has just shown that it has a quorum.
async fn commit(consensus: &Consensus, change: Change) -> Result<(usize, Arc<Topology>), CommandError> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        timeout_at(deadline, consensus.confirm()).await.or(Err(AclError::NoQuorum))?;
        let deletes = consensus.topology().users.clone().apply(&change)?;
        match consensus.propose(Command::Users { change: change.clone(), deletes }).await {
            Ok(Ok(topology)) => return Ok((deletes, topology)),
            Ok(Err(Refusal::Users(refusal))) => return Err(refusal.into()),
            // Another change has deleted one of the same users first.
            Ok(Err(_)) => {}
            Err(_) => return Err(AclError::Uncertain.into()),
        }
    }
}
