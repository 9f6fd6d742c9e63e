//! What the engine knows about each connection.

use std::net::SocketAddr;
use std::ops::{Index, IndexMut};

use levee_common::resp::{Reply, RequestParser};
use slab::Slab;

use crate::UnixMillis;

/// Names a client while it is connected, and may name another afterwards. Small, so it can index an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClientId(pub usize);

#[derive(Clone, Copy, Debug)]
pub struct Endpoints {
    pub peer: SocketAddr,
    pub local: SocketAddr,
}

#[derive(Debug)]
pub(crate) struct Client {
    pub parser: RequestParser,
    /// Output that the node has not yet taken. While one of the client's own commands runs, its reply is
    /// written elsewhere, and whatever is added here follows that reply.
    pub reply: Reply,
    pub database: usize,
    /// No more requests run, and the connection closes once its output is sent.
    pub closing: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Clients {
    connected: Slab<Client>,
}

impl Clients {
    pub fn add(&mut self, _endpoints: Endpoints, _now: UnixMillis) -> ClientId {
        let client =
            Client { parser: RequestParser::default(), reply: Reply::default(), database: 0, closing: false };
        ClientId(self.connected.insert(client))
    }

    pub fn remove(&mut self, id: ClientId) {
        self.connected.remove(id.0);
    }

    pub fn len(&self) -> usize {
        self.connected.len()
    }
}

impl Index<ClientId> for Clients {
    type Output = Client;

    #[inline]
    fn index(&self, id: ClientId) -> &Client {
        &self.connected[id.0]
    }
}

impl IndexMut<ClientId> for Clients {
    #[inline]
    fn index_mut(&mut self, id: ClientId) -> &mut Client {
        &mut self.connected[id.0]
    }
}
