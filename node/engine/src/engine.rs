//! The engine's state, and the calls that the node makes on it apart from running requests.

use std::sync::Arc;

use levee_common::command::ConnectionError;
use levee_common::topology::{MemberId, Topology};

use crate::batch::Scratch;
use crate::client::Clients;
use crate::cluster::Cluster;
use crate::config::Config;
use crate::stats::Stats;
use crate::store::{Backlog, Store};
use crate::{ClientId, Endpoints, UnixMillis};

/// A keyspace and its clients. It stays on the thread that made it.
pub struct Engine {
    pub store: Store,
    pub stats: Stats,
    pub(crate) config: Config,
    pub(crate) clients: Clients,
    /// `None` on a standalone node.
    pub(crate) cluster: Option<Cluster>,
    pub(crate) scratch: Scratch,
}

impl Engine {
    pub fn new(config: Config) -> Self {
        Self {
            store: Store::new(config.databases, config.cluster_enabled),
            stats: Stats::default(),
            clients: Clients::default(),
            cluster: config.cluster_enabled.then(Cluster::unformed),
            scratch: Scratch::default(),
            config,
        }
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn set_topology(&mut self, me: MemberId, topology: Arc<Topology>) {
        assert!(self.config.cluster_enabled, "only a member has a topology");
        self.cluster = Some(Cluster::new(me, topology));
    }

    pub fn connect(&mut self, endpoints: Endpoints, now: UnixMillis) -> Result<ClientId, ConnectionError> {
        if self.clients.len() >= self.config.maxclients {
            self.stats.connections_rejected += 1;
            return Err(ConnectionError::TooManyClients);
        }
        self.stats.connections_received += 1;
        Ok(self.clients.add(endpoints, now))
    }

    pub fn disconnect(&mut self, client: ClientId) {
        self.clients.remove(client);
    }

    /// The buffer that a client's replies are appended to. The node lends one before a run, and takes it after.
    #[inline]
    pub fn output(&mut self, client: ClientId) -> &mut Vec<u8> {
        &mut self.clients[client].reply.bytes
    }

    /// Whether to close the connection once its output is sent.
    #[inline]
    pub fn is_closing(&self, client: ClientId) -> bool {
        self.clients[client].closing
    }

    /// Does some tens of microseconds of background work, and says how much is left.
    pub fn maintain(&mut self, now: UnixMillis) -> Backlog {
        self.store.set_time(now);
        self.store.maintain()
    }
}
