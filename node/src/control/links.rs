//! Outgoing connections to the other members: opened on demand, reused, and silent when idle.

use std::collections::HashMap;
use std::io;
use std::sync::Mutex;

use futures_util::future::BoxFuture;
use levee_common::peer::{Backoff, Connection, Hello, PeerError, Rejection, Request, Response, Seed};
use levee_common::topology::{MemberId, Topology};
use levee_membership::Transport;
use tokio::time::Instant;

/// One for heartbeats and one for entries, so that neither waits behind the other.
const MAX_IDLE_CONNECTIONS: usize = 2;

pub(super) struct Links {
    me: MemberId,
    links: Mutex<HashMap<MemberId, Link>>,
}

#[derive(Default)]
struct Link {
    idle: Vec<Connection>,
    backoff: Backoff,
    retry_at: Option<Instant>,
    /// Whether the log already says that something else answers at this member's address.
    stranger_reported: bool,
}

impl Links {
    pub fn new(me: MemberId) -> Self {
        Self { me, links: Mutex::default() }
    }

    /// Ends the backoff towards a member that has shown itself to be up.
    pub fn heard_from(&self, member: MemberId) {
        if let Some(link) = self.lock().get_mut(&member) {
            (link.backoff, link.retry_at) = (Backoff::default(), None);
        }
    }

    fn lock(&self) -> std::sync::MutexGuard<'_, HashMap<MemberId, Link>> {
        self.links.lock().expect("nothing panics while holding the links")
    }

    fn with_link<T>(&self, member: MemberId, action: impl FnOnce(&mut Link) -> T) -> T {
        action(self.lock().entry(member).or_default())
    }

    async fn connection(&self, topology: &Topology, to: MemberId) -> io::Result<Connection> {
        match self.with_link(to, |link| (link.idle.pop(), link.retry_at)) {
            (Some(connection), _) => return Ok(connection),
            (None, Some(retry_at)) if Instant::now() < retry_at => {
                return Err(io::ErrorKind::NotConnected.into());
            }
            (None, _) => {}
        }
        let member = &topology.members[&to];
        let (seed, hello) =
            (Seed::from(member), Hello::Member { cluster: topology.cluster, from: self.me, to });
        let opened = Connection::open(&seed, hello).await;
        self.with_link(to, |link| match opened {
            Ok((connection, _)) => {
                (link.backoff, link.retry_at, link.stranger_reported) = (Backoff::default(), None, false);
                Ok(connection)
            }
            Err(error) => {
                link.retry_at = Some(Instant::now() + link.backoff.next_pause());
                if is_stranger(&error) && !std::mem::replace(&mut link.stranger_reported, true) {
                    tracing::warn!("cannot talk to {} at {seed}: {error}", member.name);
                }
                Err(io::Error::other(error))
            }
        })
    }
}

fn is_stranger(error: &PeerError) -> bool {
    !matches!(
        error,
        PeerError::Io(_) | PeerError::TimedOut | PeerError::Closed | PeerError::Rejected(Rejection::Pristine)
    )
}

impl Transport for Links {
    fn call<'a>(
        &'a self,
        topology: &'a Topology,
        to: MemberId,
        request: Vec<u8>,
    ) -> BoxFuture<'a, io::Result<Vec<u8>>> {
        // The call owns its connection, so a cancelled one leaves no stray answer for the next.
        Box::pin(async move {
            let mut connection = self.connection(topology, to).await?;
            let response = connection.call(&Request::Raft(request)).await;
            self.with_link(to, |link| match response {
                Ok(_) if link.idle.len() < MAX_IDLE_CONNECTIONS => link.idle.push(connection),
                Ok(_) => {}
                Err(_) => link.idle.clear(),
            });
            match response.map_err(io::Error::other)? {
                Response::Raft(answer) => Ok(answer),
                Response::Unavailable(reason) | Response::Refused(reason) => Err(io::Error::other(reason)),
                _ => Err(io::Error::other(PeerError::Malformed)),
            }
        })
    }
}
