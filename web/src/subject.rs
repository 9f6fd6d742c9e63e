//! The process that the port speaks for, and how to ask it.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use levee_common::net::{Client, Dialer, LinkError, Login, Tls, Trust};
use levee_common::peer::{self, MemberStatus, Seed};
use levee_common::topology::Topology;
use tokio::sync::watch;
use tokio::time::timeout;

/// For a whole exchange with any process.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Subject {
    pub name: String,
    /// As in the directive `bind`.
    pub hosts: Vec<String>,
    pub client_port: u16,
    /// Its secret lets this port log in whatever the users are. With its TLS, the port speaks HTTPS.
    pub trust: Trust,
    pub part: Part,
}

pub enum Part {
    Standalone,
    Member(Seed),
    /// With the topology that it routes by, once it serves.
    Router(watch::Receiver<Option<Arc<Topology>>>),
}

/// A subject, once it is known where it can be reached.
pub(crate) struct Process {
    pub name: String,
    pub hosts: Vec<String>,
    pub address: SocketAddr,
    pub part: Part,
    /// For the members.
    pub trust: Trust,
    /// For the process itself, whose certificate need not name the address that it is reached at here.
    pub dialer: Dialer,
}

impl Subject {
    pub(crate) fn at(self, address: IpAddr) -> Process {
        let Self { name, hosts, client_port, trust, part } = self;
        let dialer = Dialer { tls: trust.tls.as_ref().map(Tls::trusting_itself), ..trust.dialer() };
        Process { name, hosts, address: SocketAddr::new(address, client_port), part, trust, dialer }
    }
}

impl Process {
    /// With all rights.
    pub async fn connect(&self) -> Result<Client, LinkError> {
        self.dialer.open(&self.address.to_string()).await
    }

    /// As a client that came to that address of this machine.
    pub async fn log_in(&self, address: IpAddr, login: Option<Login>) -> Result<Client, LinkError> {
        let address = SocketAddr::new(address, self.address.port());
        Dialer { login, ..self.dialer.clone() }.open(&address.to_string()).await
    }

    /// A member's own word, which its control thread gives also while the data thread is busy.
    pub async fn status(&self) -> Option<MemberStatus> {
        let Part::Member(seed) = &self.part else { return None };
        peer::status(seed, &self.trust).await.ok()
    }

    pub fn routed_by(&self) -> Option<Arc<Topology>> {
        if let Part::Router(topology) = &self.part { topology.borrow().clone() } else { None }
    }

    pub fn is_router(&self) -> bool {
        matches!(self.part, Part::Router(_))
    }

    /// Until then a router accepts no client.
    pub fn awaits_cluster(&self) -> bool {
        self.is_router() && self.routed_by().is_none()
    }
}

pub(crate) async fn in_time<T>(exchange: impl Future<Output = Result<T, LinkError>>) -> Result<T, LinkError> {
    timeout(PATIENCE, exchange).await.unwrap_or(Err(LinkError::Silent))
}
