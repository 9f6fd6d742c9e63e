//! What a client has set on its connection.

use std::net::SocketAddr;
use std::time::Instant;

use levee_common::handshake::{DEFAULT_USER, Identity};
use levee_common::resp::Protocol;

use crate::link::Dialect;

#[derive(Debug)]
pub struct Session {
    pub id: i64,
    pub dialect: Dialect,
    pub identity: Identity,
    /// Between `MULTI` and its end, where no command may run by itself.
    pub is_in_transaction: bool,
    pub has_quit: bool,
    peer: SocketAddr,
    opened: Instant,
}

impl Session {
    pub fn new(id: i64, peer: SocketAddr) -> Self {
        let (dialect, identity) = Default::default();
        Self {
            id,
            dialect,
            identity,
            is_in_transaction: false,
            has_quit: false,
            peer,
            opened: Instant::now(),
        }
    }

    pub fn reset(&mut self) {
        (self.dialect, self.identity.name, self.is_in_transaction) = Default::default();
    }

    /// The line that `CLIENT INFO` gives.
    pub fn describe(&self) -> String {
        let Self { id, peer, dialect: Dialect { protocol, database }, .. } = self;
        let Identity { name, library, library_version } = &self.identity;
        let (age, resp) = (self.opened.elapsed().as_secs(), if *protocol == Protocol::Resp3 { 3 } else { 2 });
        format!(
            "id={id} addr={peer} name={name} age={age} idle=0 flags=N db={database} sub=0 psub=0 ssub=0 multi=-1 \
             cmd=client|info user={DEFAULT_USER} resp={resp} lib-name={library} lib-ver={library_version}\n"
        )
    }
}
