//! Protected mode: a user who needs no password is for this machine alone.

use std::net::{IpAddr, ToSocketAddrs};

use super::Users;
use crate::settings::Settings;

/// Where a connection comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    /// This machine, the holder of a certificate, or anywhere when protected mode is off.
    #[default]
    Trusted,
    Stranger,
}

impl Origin {
    pub fn of(peer: IpAddr, is_protected: bool) -> Self {
        if is_protected && !peer.to_canonical().is_loopback() { Self::Stranger } else { Self::Trusted }
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "refusing to serve other machines on {0} while a user needs no password; set one with --requirepass or LEVEE_REQUIREPASS, or in a running cluster with CONFIG SET requirepass, or else bind to 127.0.0.1, require client certificates, or pass --protected-mode no"
)]
pub struct Unprotected(String);

/// Fails if a port on `host` would let other machines in without credentials.
pub fn check_exposure(host: &str, users: &Users) -> Result<(), Unprotected> {
    let mut addresses = (host, 0).to_socket_addrs().into_iter().flatten();
    let is_exposed = users.is_open() && addresses.any(|it| Origin::of(it.ip(), true) == Origin::Stranger);
    if is_exposed { Err(Unprotected(host.into())) } else { Ok(()) }
}

impl Settings {
    pub fn lift_protection(&self) -> bool {
        self.get("protected-mode").is_some_and(|value| value.eq_ignore_ascii_case("no"))
    }
}
