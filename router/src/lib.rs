//! Levee's proxy: the whole cluster behind one Redis address.
//!
//! Each thread runs a [`reactor`], which owns its clients' sockets and its own connections to the nodes. The usual
//! request costs no allocation, lock or wake-up: [`dispatch`] copies its bytes to a shared [`link`], and
//! [`replies`] puts the answer in its place. Whatever takes several steps is an [`errand`].

mod access;
mod budget;
mod buffer;
mod client;
mod clients;
mod crew;
mod dispatch;
mod encoded;
mod errand;
mod error;
mod follow;
mod lanes;
mod link;
mod links;
mod listening;
mod local;
mod merge;
mod monitors;
mod near;
mod outage;
mod plan;
mod pushes;
mod reactor;
mod replies;
mod routes;
mod serve;
mod session;
mod socket;
mod split;
mod stats;
mod summary;
mod tasks;
#[cfg(test)]
mod tests;
mod transaction;
mod worker;

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use levee_common::acl::{Unprotected, check_exposure};
use levee_common::cluster_file::RouterSettings;
use levee_common::net::Trust;
use levee_common::peer::Seed;
use levee_common::topology::Topology;
use tokio::sync::watch;

use crate::crew::Crew;
use crate::follow::Follower;
pub use crate::merge::{Merge, Tally};
pub use crate::summary::Summary;

/// Clients wait in this queue until the cluster has formed, and when thousands connect at once.
const ACCEPT_QUEUE: i32 = 4096;

#[derive(Debug, thiserror::Error)]
pub enum RouterError {
    #[error("{0} is already in use; stop what listens there, or give the router another port")]
    AddressInUse(String),
    #[error("cannot listen on {address}: {reason}; choose an address of this machine and a port open to you")]
    Bind { address: String, reason: io::Error },
    #[error(transparent)]
    Unprotected(#[from] Unprotected),
    #[error("the router's event loop failed: {0}")]
    EventLoop(#[from] io::Error),
}

/// A router that has its port, and is yet to serve.
pub struct Router {
    listener: TcpListener,
    address: SocketAddr,
    routed_by: watch::Sender<Option<Arc<Topology>>>,
}

impl Router {
    pub fn bind(host: &str, port: u16) -> Result<Self, RouterError> {
        let listen = || {
            let listener = TcpListener::bind((host, port))?;
            socket2::SockRef::from(&listener).listen(ACCEPT_QUEUE)?;
            listener.set_nonblocking(true)?;
            Ok(Self { address: listener.local_addr()?, listener, routed_by: watch::Sender::default() })
        };
        listen().map_err(|reason: io::Error| match (reason.kind(), format!("{host}:{port}")) {
            (io::ErrorKind::AddrInUse, address) => RouterError::AddressInUse(address),
            (_, address) => RouterError::Bind { address, reason },
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The one that it routes by, from when it accepts clients.
    pub fn topology(&self) -> watch::Receiver<Option<Arc<Topology>>> {
        self.routed_by.subscribe()
    }

    /// Waits for the cluster to form, then serves until a client says `SHUTDOWN`.
    pub async fn serve(
        self,
        seeds: Vec<Seed>,
        settings: RouterSettings,
        trust: Trust,
    ) -> Result<(), RouterError> {
        tracing::info!("listening on {}; waiting for the cluster", self.address);
        let mut follower = Follower::new(seeds, trust.clone());
        let layout = follower.first().await;
        if settings.is_protected && !layout.is_unprotected {
            check_exposure(&self.address.ip().to_string(), &layout.users)?;
        }
        tracing::info!("ready: routing {} to {} shards", self.address, layout.shards.len());

        let (crew, mut ends) = Crew::start(settings, trust, self.address, &layout)?;
        let follow = async {
            loop {
                self.routed_by.send_replace(follower.topology());
                crew.apply(&follower.next().await);
            }
        };
        tokio::select! {
            never = follow => never,
            never = crew.accept(tokio::net::TcpListener::from_std(self.listener)?) => match never {},
            Some(end) = ends.recv() => Ok(end?),
        }
    }
}
