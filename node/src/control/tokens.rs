//! Keeps the topology's era of fencing tokens up with those that data from elsewhere brings.
//!
//! A master that has lost that data starts from the era, and would otherwise give lower tokens.

use std::convert::Infallible;

use levee_common::peer::Backoff;
use levee_membership::Consensus;
use levee_membership::metadata::Command;
use tokio::time::sleep;

use super::member::LocalMember;

pub(super) async fn keep_era_up(local: &LocalMember, consensus: &Consensus) -> Infallible {
    let mut seen = local.gauges.token_era.subscribe();
    loop {
        let era =
            *seen.wait_for(|&era| era > consensus.topology().token_era()).await.expect("it has a sender");
        let mut backoff = Backoff::default();
        while !matches!(consensus.propose(Command::ReachTokenEra(era)).await, Ok(Ok(_))) {
            sleep(backoff.next_pause()).await;
        }
    }
}
