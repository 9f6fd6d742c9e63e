use std::io;
use std::path::Path;
use std::time::Duration;

use levee_common::monitoring::Process;

use crate::config::Config;
use crate::{ClientId, Engine};

/// What the engine needs from the process around it. The defaults suit an engine that has none to itself.
pub trait Host {
    /// The time since 1970.
    fn clock(&self) -> Duration;

    /// Gives the clients that are not part of the current run one turn, without waiting for any.
    fn serve_others(&mut self, engine: &mut Engine);

    fn process(&self) -> Option<&Process> {
        None
    }

    fn socket(&self, _client: ClientId) -> Option<Socket> {
        None
    }

    fn read_acl_file(&mut self, _path: &Path) -> io::Result<Vec<u8>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn write_acl_file(&mut self, _path: &Path, _text: &[u8]) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Acts on changed settings. It lowers any that the system cannot grant.
    fn reconfigure(&mut self, _old: &Config, _new: &mut Config) {}
}

#[derive(Clone, Copy, Debug)]
pub struct Socket {
    pub descriptor: i32,
    /// Bytes of requests that wait for a later turn.
    pub unread: usize,
    /// Bytes of replies that the socket has not taken.
    pub unsent: usize,
}
