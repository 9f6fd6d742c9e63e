//! Answers the requests that change who the members are.

use std::sync::Arc;

use levee_common::peer::Response;
use levee_common::topology::Topology;
use levee_membership::Consensus;
use levee_membership::metadata::{Command, Refusal};

pub(super) async fn propose(consensus: &Consensus, command: Command) -> Response {
    match consensus.propose(command).await {
        Ok(Ok(topology)) => Response::Topology(topology),
        Ok(Err(early @ (Refusal::NotFounded | Refusal::StillNeeded(_) | Refusal::Superseded))) => {
            Response::Unavailable(early.to_string())
        }
        Ok(Err(refusal)) => Response::Refused(refusal.to_string()),
        Err(error) => Response::Unavailable(error.to_string()),
    }
}

pub(super) async fn refound(consensus: &Consensus, topology: Arc<Topology>) -> Response {
    if topology.cluster != consensus.topology().cluster {
        return Response::Refused("it belongs to another cluster".into());
    }
    match consensus.refound(topology).await {
        Ok(()) => {
            tracing::warn!("an operator has had Raft go on without the voters that were lost");
            Response::Topology(consensus.topology())
        }
        Err(error) => Response::Refused(error.to_string()),
    }
}
