//! Levee's proxy: the whole cluster behind one Redis address.
//!
//! One thread, the [`reactor`], owns every socket. Each turn it reads the nodes' replies and the clients'
//! requests, then writes once to each node and once to each client. A request costs no allocation, lock or
//! wake-up: [`dispatch`] copies its bytes to a shared [`link`], and [`replies`] puts the answer in its place.

mod buffer;
mod client;
mod clients;
mod dispatch;
mod error;
mod follow;
mod link;
mod links;
mod local;
mod merge;
mod plan;
mod process;
mod reactor;
mod replies;
mod routes;
mod session;
mod socket;
#[cfg(test)]
mod tests;

use std::convert::Infallible;
use std::net::{SocketAddr, TcpListener};
use std::{io, thread};

use levee_common::peer::Seed;
use tokio::sync::oneshot;

use crate::follow::Follower;
use crate::reactor::Reactor;

/// Clients wait in this queue until the cluster has formed, and when thousands connect at once.
const ACCEPT_QUEUE: i32 = 4096;

#[derive(Debug, thiserror::Error)]
pub enum RouterError {
    #[error("{0} is already in use; stop what listens there, or give the router another port")]
    AddressInUse(String),
    #[error("cannot listen on {address}: {reason}; choose an address of this machine and a port open to you")]
    Bind { address: String, reason: io::Error },
    #[error("the router's event loop failed: {0}")]
    EventLoop(#[from] io::Error),
}

/// A router that has its port, and is yet to serve.
pub struct Router {
    listener: TcpListener,
    address: SocketAddr,
}

impl Router {
    pub fn bind(host: &str, port: u16) -> Result<Self, RouterError> {
        let listen = || {
            let listener = TcpListener::bind((host, port))?;
            socket2::SockRef::from(&listener).listen(ACCEPT_QUEUE)?;
            Ok(Self { address: listener.local_addr()?, listener })
        };
        listen().map_err(|reason: io::Error| match (reason.kind(), format!("{host}:{port}")) {
            (io::ErrorKind::AddrInUse, address) => RouterError::AddressInUse(address),
            (_, address) => RouterError::Bind { address, reason },
        })
    }

    /// Waits for the cluster to form, then serves until this future is dropped.
    pub async fn serve(self, seeds: Vec<Seed>) -> Result<Infallible, RouterError> {
        tracing::info!("listening on {}; waiting for the cluster", self.address);
        let mut follower = Follower::new(seeds);
        let layout = follower.first().await;
        tracing::info!("ready: routing {} to {} shards", self.address, layout.shard_count());

        let (reactor, handle) = Reactor::new(self.listener, layout)?;
        let (report, mut stopped) = oneshot::channel();
        thread::Builder::new().name("reactor".into()).spawn(move || report.send(reactor.run()))?;
        loop {
            tokio::select! {
                layout = follower.next() => handle.apply(layout)?,
                outcome = &mut stopped => {
                    let reason = outcome.ok().and_then(Result::err);
                    return Err(reason.unwrap_or_else(|| io::Error::other("its thread panicked")).into());
                }
            }
        }
    }
}
