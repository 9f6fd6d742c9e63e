//! Keeps a pub/sub link open to every other member, and carries the bytes of all links unread.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use levee_common::peer::{Backoff, Connection, PeerError, Request, Response};
use levee_common::topology::MemberId;
use levee_engine::Link;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::member::LocalMember;
use crate::coupling::Message;
use crate::pipe::{LinkEvent, Pipe};

/// Short, so that neither Raft nor the data thread waits long behind one.
const PIECE_BYTES: usize = 32 << 10;
const INCOMING_PIECES: usize = 4;
const OUTGOING_BATCHES: usize = 2;
/// An idle link carries empty frames, or one to a host that has restarted would never be found dead.
const HEARTBEAT: Duration = Duration::from_secs(2);
const SILENCE_LIMIT: Duration = Duration::from_secs(5);

/// Follows the confirmed topology, with a task for each member in it.
pub(super) async fn link_to_members(local: Arc<LocalMember>) {
    let (mut confirmed, mut tasks, mut linked) =
        (local.confirmed.subscribe(), JoinSet::new(), BTreeMap::new());
    loop {
        let topology = confirmed.borrow_and_update().clone();
        if let Some(topology) = topology {
            for &to in topology.members.keys().filter(|&&id| id != local.identity.id) {
                linked.entry(to).or_insert_with(|| tasks.spawn(keep_linked(local.clone(), to)));
            }
            linked
                .extract_if(.., |id, _| !topology.members.contains_key(id))
                .for_each(|(_, task)| task.abort());
            while tasks.try_join_next().is_some() {}
        }
        if confirmed.changed().await.is_err() {
            return;
        }
    }
}

async fn keep_linked(local: Arc<LocalMember>, member: MemberId) {
    let (link, mut backoff) = (Link::Source(member), Backoff::default());
    loop {
        let error = match open(&local, member).await {
            Ok(connection) => {
                let opened = Instant::now();
                let Err(error) = carry(connection, link, &local).await;
                if opened.elapsed() > HEARTBEAT {
                    backoff = Backoff::default();
                }
                error
            }
            Err(error) => {
                (local.tell)(Message::PubSub(LinkEvent::Failed(link)));
                error
            }
        };
        tracing::debug!("no pub/sub link to member {member}: {error}");
        sleep(backoff.next_pause()).await;
    }
}

async fn open(local: &LocalMember, member: MemberId) -> Result<Connection, PeerError> {
    let mut connection = local.dial(member).await?;
    match timeout(SILENCE_LIMIT, connection.call(&Request::Listen)).await?? {
        Response::KeepAlive => Ok(connection),
        _ => Err(PeerError::Closed),
    }
}

/// Runs a link until its socket fails or the data thread drops its pipe.
pub(super) async fn carry(
    connection: Connection,
    link: Link,
    local: &LocalMember,
) -> Result<Infallible, PeerError> {
    let (to_data, incoming) = mpsc::channel(INCOMING_PIECES);
    let (outgoing, mut from_data) = mpsc::channel::<Vec<u8>>(OUTGOING_BATCHES);
    (local.tell)(Message::PubSub(LinkEvent::Opened(link, Pipe { incoming, outgoing })));
    let (mut sink, mut stream) = connection.into_frames().split();
    let receive = async move {
        loop {
            let piece = timeout(SILENCE_LIMIT, stream.next()).await?.ok_or(PeerError::Closed)??;
            if !piece.is_empty() {
                to_data.send(piece).await.map_err(|_| PeerError::Closed)?;
                (local.tell)(Message::PubSub(LinkEvent::Stirred));
            }
        }
    };
    let send = async move {
        loop {
            let Ok(batch) = timeout(HEARTBEAT, from_data.recv()).await else {
                sink.send(Bytes::new()).await?;
                continue;
            };
            let mut batch = Bytes::from(batch.ok_or(PeerError::Closed)?);
            // Only then can the data thread have found the pipe full.
            if !from_data.is_empty() {
                (local.tell)(Message::PubSub(LinkEvent::Stirred));
            }
            while !batch.is_empty() {
                sink.send(batch.split_to(batch.len().min(PIECE_BYTES))).await?;
            }
        }
    };
    let ended = tokio::select! {
        ended = receive => ended,
        ended = send => ended,
    };
    (local.tell)(Message::PubSub(LinkEvent::Stirred));
    ended
}
