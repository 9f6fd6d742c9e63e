//! Answers the peer port.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use levee_common::peer::{Connection, Hello, KEEPALIVE_INTERVAL, PeerError, Rejection, Request, Response};
use levee_engine::Link;
use levee_membership::metadata::{Command, Refusal};
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::member::LocalMember;
use super::{ControlError, ControlSettings, pubsub};

const MAX_CONNECTIONS: usize = 4096;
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
    let seats = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(seat) = seats.clone().acquire_owned().await {
        match listener.accept().await {
            Ok((stream, caller)) => {
                let local = local.clone();
                tokio::spawn(async move {
                    let Err(error) = converse(stream, &local).await;
                    tracing::debug!("the peer connection from {caller} has ended: {error}");
                    drop(seat);
                });
            }
            Err(error) => {
                tracing::warn!("cannot accept a peer connection: {error}");
                sleep(ACCEPT_RETRY).await;
            }
        }
    }
}

async fn converse(stream: TcpStream, local: &LocalMember) -> Result<Infallible, PeerError> {
    // A member's link may be idle for days, so only the kernel can tell that its host has vanished.
    SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(STALL_LIMIT))?;
    let (mut connection, hello) =
        Connection::accept(stream, &local.greeting()).await.inspect_err(|error| {
            if matches!(error, PeerError::Rejected(Rejection::Pristine)) {
                local.summoned.notify_one();
            }
        })?;
    if let Hello::Member { from, .. } = hello {
        local.links.heard_from(from);
    }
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
            (Request::Raft(_), Hello::Visitor { .. }, _) => {
                Response::Refused("only members speak Raft".into())
            }
            (_, _, None) => Response::Unavailable(Refusal::NotFounded.to_string()),
            (Request::Raft(request), _, Some(consensus)) => match consensus.answer(&request).await {
                Ok(answer) => Response::Raft(answer),
                Err(error) => Response::Unavailable(error.to_string()),
            },
            (Request::Join { id, member }, _, Some(consensus)) => {
                match consensus.propose(Command::Admit { id, member }).await {
                    Ok(Ok(topology)) => Response::Topology(topology),
                    Ok(Err(early @ Refusal::NotFounded)) => Response::Unavailable(early.to_string()),
                    Ok(Err(refusal)) => Response::Refused(refusal.to_string()),
                    Err(error) => Response::Unavailable(error.to_string()),
                }
            }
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
