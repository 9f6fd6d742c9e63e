//! Answers the peer port.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use levee_common::peer::{Connection, Hello, KEEPALIVE_INTERVAL, PeerError, Rejection, Request, Response};
use levee_common::topology::MemberId;
use levee_engine::Link;
use levee_membership::metadata::{Command, Refusal};
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::member::LocalMember;
use super::{ControlError, ControlSettings, changes, migration, pubsub, shared_settings, steward, uplink};
use crate::coupling::Message;
use crate::descriptors;

/// The most callers that have yet to pass the handshake. With so many, the oldest makes way once it has had
/// time enough for one, so that silent callers cannot keep members out.
const MAX_STRANGERS: usize = 128;
const STRANGER_GRACE: Duration = Duration::from_millis(250);
/// How long a visitor may stay without asking, and anyone without reading.
const STALL_LIMIT: Duration = Duration::from_secs(10);
/// Gives a process that is out of file descriptors time to close some.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

pub(super) fn bind(settings: &ControlSettings) -> Result<std::net::TcpListener, ControlError> {
    let address = settings.member.peer_address();
    let listener = std::net::TcpListener::bind(&address);
    listener.and_then(|listener| listener.set_nonblocking(true).map(|()| listener)).map_err(|reason| {
        match reason.kind() {
            io::ErrorKind::AddrInUse => ControlError::PeerPortInUse(address),
            _ => ControlError::Listen { address, reason },
        }
    })
}

pub(super) async fn serve(listener: TcpListener, local: Arc<LocalMember>) {
    let most = descriptors::for_peer_port();
    let (seats, mut strangers) =
        (Arc::new(Semaphore::new(most)), VecDeque::<(Instant, JoinHandle<()>)>::new());
    let mut is_failing = false;
    while let Ok(seat) = seats.clone().acquire_owned().await {
        let (stream, caller) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                if !std::mem::replace(&mut is_failing, true) {
                    tracing::warn!("cannot accept peer connections for now: {error}");
                }
                sleep(ACCEPT_RETRY).await;
                continue;
            }
        };
        is_failing = false;
        let local = local.clone();
        let handshake = tokio::spawn(async move {
            match greet(stream, &local).await {
                Ok((connection, hello)) => drop(tokio::spawn(async move {
                    let Err(error) = converse(connection, hello, &local).await;
                    tracing::debug!("the peer connection from {caller} has ended: {error}");
                    drop(seat);
                })),
                Err(error) => tracing::debug!("the caller at {caller} has failed the handshake: {error}"),
            }
        });
        strangers.retain(|(_, handshake)| !handshake.is_finished());
        strangers.push_back((Instant::now(), handshake));
        if strangers.len() >= MAX_STRANGERS.min(most / 2)
            && let Some((since, mut oldest)) = strangers.pop_front()
            && timeout_at(since + STRANGER_GRACE, &mut oldest).await.is_err()
        {
            oldest.abort();
        }
    }
}

async fn greet(stream: TcpStream, local: &LocalMember) -> Result<(Connection, Hello), PeerError> {
    // A member's link may be idle for days, so only the kernel can tell that its host has vanished.
    SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(STALL_LIMIT))?;
    Connection::accept(stream, &local.greeting(), &local.settings.trust).await.inspect_err(|error| {
        if matches!(error, PeerError::Rejected(Rejection::Pristine)) {
            local.summoned.notify_one();
        }
    })
}

async fn converse(
    connection: Connection,
    hello: Hello,
    local: &LocalMember,
) -> Result<Infallible, PeerError> {
    let Hello::Member { from, .. } = hello else { return answer(connection, hello, local).await };
    local.links.heard_from(from);
    let ended = answer(connection, hello, local).await;
    if let Some(consensus) = local.consensus.get().filter(|consensus| consensus.leader() == Some(from))
        && is_dead(from, local).await
    {
        consensus.replace_dead_leader(from).await;
    }
    ended
}

/// A process that is dying may still take a connection, and then reset it.
async fn is_dead(member: MemberId, local: &LocalMember) -> bool {
    for _ in 0..3 {
        match local.dial(member).await {
            Err(error) if error.is_refusal() => return true,
            Err(PeerError::Io(_) | PeerError::Closed) => sleep(Duration::from_millis(2)).await,
            _ => break,
        }
    }
    false
}

async fn answer(
    mut connection: Connection,
    hello: Hello,
    local: &LocalMember,
) -> Result<Infallible, PeerError> {
    loop {
        let request = match hello {
            Hello::Member { .. } => connection.next_request().await?,
            Hello::Visitor { .. } => timeout(STALL_LIMIT, connection.next_request()).await??,
        };
        let response = match (request, hello, local.consensus.get()) {
            (Request::Status, ..) => Response::Status(local.status()),
            (Request::Follow, ..) => return push_topologies(connection, local).await,
            (Request::Listen, Hello::Member { from, .. }, _) if local.knows_member(from) => {
                timeout(STALL_LIMIT, connection.respond(&Response::KeepAlive)).await??;
                return pubsub::carry(connection, Link::Audience(from), local).await;
            }
            (Request::Listen, ..) => Response::Unavailable("only confirmed members get messages".into()),
            (
                Request::Raft(_) | Request::Beacon(_) | Request::Replicate(_) | Request::Import(_),
                Hello::Visitor { .. },
                _,
            ) => Response::Refused("only members may ask for that".into()),
            (Request::Beacon(call), Hello::Member { from, .. }, _) => {
                steward::answer(local, from, &call).await?
            }
            (Request::Replicate(epoch), Hello::Member { from, .. }, _)
                if uplink::is_welcome(local, from, epoch) =>
            {
                timeout(STALL_LIMIT, connection.respond(&Response::KeepAlive)).await??;
                (local.tell)(Message::Downlink(epoch, from, connection.into_socket()?));
                return Err(PeerError::Closed);
            }
            (Request::Replicate(_), ..) => Response::Unavailable("it is not that epoch's master".into()),
            (Request::Import(id), ..) if migration::is_expected(local, id).await => {
                timeout(STALL_LIMIT, connection.respond(&Response::KeepAlive)).await??;
                (local.tell)(Message::Import(id, connection.into_socket()?));
                return Err(PeerError::Closed);
            }
            (Request::Import(_), ..) => Response::Unavailable("it is not that move's target".into()),
            (Request::Failover, ..) => steward::bid(local),
            (_, _, None) => Response::Unavailable(Refusal::NotFounded.to_string()),
            (Request::Raft(request), _, Some(consensus)) => match consensus.answer(&request).await {
                Ok(answer) => Response::Raft(answer),
                Err(error) => Response::Unavailable(error.to_string()),
            },
            (Request::Join { id, member, namesake }, _, Some(consensus)) => {
                changes::propose(consensus, Command::Admit { id, member, namesake }).await
            }
            (Request::Operate { version, operation }, _, Some(consensus)) => {
                changes::propose(consensus, Command::Operate { version, operation }).await
            }
            (Request::Configure(changes), ..) => shared_settings::answer(local, &changes).await,
            (Request::Reshard(order), _, Some(consensus)) => {
                changes::propose(consensus, Command::Reshard(order)).await
            }
            (Request::Refound(topology), _, Some(consensus)) => changes::refound(consensus, topology).await,
        };
        timeout(STALL_LIMIT, connection.respond(&response)).await??;
    }
}

/// Sends each confirmed topology. A member that is cut off from the leader would fall behind unnoticed,
/// so it gives what it has and then hangs up, and the follower tries another.
async fn push_topologies(mut connection: Connection, local: &LocalMember) -> Result<Infallible, PeerError> {
    let mut confirmed = local.confirmed.subscribe();
    if confirmed.borrow().is_some() {
        confirmed.mark_changed();
    }
    loop {
        let changed = timeout(KEEPALIVE_INTERVAL, confirmed.changed()).await.is_ok();
        let response = match confirmed.borrow_and_update().clone() {
            Some(topology) if changed => Response::Topology(topology),
            Some(_) if local.leader().is_some() => Response::KeepAlive,
            _ => return Err(PeerError::Closed),
        };
        timeout(STALL_LIMIT, connection.respond(&response)).await??;
    }
}
