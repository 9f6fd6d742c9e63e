//! Outgoing connections to the other members: opened on demand, reused, and silent when idle.

use std::collections::HashMap;
use std::io;
use std::sync::Mutex;

use futures_util::future::{BoxFuture, select_ok};
use levee_common::net::Trust;
use levee_common::peer::{Backoff, Connection, Hello, PeerError, Rejection, Request, Response, Seed};
use levee_common::topology::{MemberId, Topology};
use levee_membership::Transport;
use tokio::time::Instant;

/// One for heartbeats and one for entries, so that neither waits behind the other.
const MAX_IDLE_CONNECTIONS: usize = 2;

pub(super) struct Links {
    me: MemberId,
    trust: Trust,
    /// By name. They count for when members have moved and Raft has yet to hear of it.
    other_addresses: HashMap<String, Seed>,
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
    pub fn new(me: MemberId, trust: Trust, other_addresses: HashMap<String, Seed>) -> Self {
        Self { me, trust, other_addresses, links: Mutex::default() }
    }

    /// Opens a connection of its own. The handshake makes sure of who answers, so any address may be tried.
    pub async fn dial(&self, topology: &Topology, to: MemberId) -> Result<Connection, PeerError> {
        let member = topology.members.get(&to).ok_or(PeerError::Closed)?;
        let (listed, hello) =
            (Seed::from(member), Hello::Member { cluster: topology.cluster, from: self.me, to });
        let other = self.other_addresses.get(&member.name).filter(|&other| *other != listed);
        let attempts = other
            .into_iter()
            .chain([&listed])
            .map(|seed| Box::pin(Connection::open(seed, hello, &self.trust)));
        let ((connection, _), _) = select_ok(attempts).await?;
        Ok(connection)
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
        let (member, opened) = (&topology.members[&to], self.dial(topology, to).await);
        self.with_link(to, |link| match opened {
            Ok(connection) => {
                (link.backoff, link.retry_at, link.stranger_reported) = (Backoff::default(), None, false);
                Ok(connection)
            }
            Err(error) => {
                link.retry_at = Some(Instant::now() + link.backoff.next_pause());
                if is_stranger(&error) && !std::mem::replace(&mut link.stranger_reported, true) {
                    tracing::warn!("cannot talk to {} at {}: {error}", member.name, Seed::from(member));
                }
                Err(io::Error::other(error))
            }
        })
    }
}

fn is_stranger(error: &PeerError) -> bool {
    !error.is_absence() && !matches!(error, PeerError::Rejected(Rejection::Pristine))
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
