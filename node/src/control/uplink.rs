//! Opens a replica's connection to its master, for the two data threads to use.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use levee_common::history::Epoch;
use levee_common::net::Stream;
use levee_common::peer::{Backoff, PeerError, Request, Response};
use levee_common::topology::MemberId;
use levee_membership::shard::Role;
use levee_membership::shard::timing::CALL_LIMIT;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

use super::member::LocalMember;
use crate::coupling::Message;

/// A link that has lasted this long was no failed attempt.
const ESTABLISHED: Duration = Duration::from_secs(1);

pub(super) async fn keep_linked(local: Arc<LocalMember>) {
    let mut role = local.role.subscribe();
    loop {
        let current = role.borrow_and_update().clone();
        let follow = async {
            match current {
                Role::Follow { epoch, master } => follow(&local, epoch, master).await,
                _ => std::future::pending().await,
            }
        };
        tokio::select! {
            _ = role.changed() => {}
            never = follow => match never {},
        }
    }
}

async fn follow(local: &LocalMember, epoch: Epoch, master: MemberId) -> Infallible {
    let mut backoff = Backoff::default();
    local.data_is_loaded().await;
    loop {
        let opened = Instant::now();
        match timeout(CALL_LIMIT, open(local, epoch, master)).await.unwrap_or(Err(PeerError::TimedOut)) {
            Ok(socket) => {
                let (in_use, dropped) = oneshot::channel();
                (local.tell)(Message::Uplink(epoch, socket, in_use));
                dropped.await.ok();
            }
            Err(error) => tracing::debug!("no link to the master: {error}"),
        }
        if opened.elapsed() >= ESTABLISHED {
            backoff = Backoff::default();
        }
        sleep(backoff.next_pause()).await;
    }
}

async fn open(local: &LocalMember, epoch: Epoch, master: MemberId) -> Result<Stream, PeerError> {
    let mut connection = local.dial(master).await?;
    match connection.call(&Request::Replicate(epoch)).await? {
        Response::KeepAlive => Ok(connection.into_socket()?),
        _ => Err(PeerError::Closed),
    }
}

/// Whether this member leads that epoch, with the caller among its replicas.
pub(super) fn is_welcome(local: &LocalMember, caller: MemberId, epoch: Epoch) -> bool {
    let topology = local.confirmed.borrow();
    let shard = topology.as_ref().and_then(|topology| topology.shard_of(caller));
    matches!(&*local.role.borrow(), Role::Lead(orders) if orders.epoch == epoch)
        && shard.is_some_and(|(_, shard)| shard.epoch == epoch)
}
