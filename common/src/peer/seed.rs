//! Where to find a member.

use std::fmt;
use std::str::FromStr;

use crate::cluster_file::{ClusterFile, MemberSpec, PEER_PORT_OFFSET};
use crate::topology::Member;

/// A member's address. It is parsed and shown as its client address, which is the one that users know.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Seed {
    pub host: String,
    pub port: u16,
    pub peer_port: u16,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidSeed {
    #[error("expected a member's client address as HOST:PORT, such as 127.0.0.1:7000")]
    Syntax,
    #[error("port {0} leaves no room for its peer port, which is {PEER_PORT_OFFSET} higher")]
    PortTooHigh(u16),
}

impl Seed {
    /// The member whose peer port is at the usual distance from this client port.
    pub fn new(host: &str, port: u16) -> Result<Self, InvalidSeed> {
        let peer_port = port.checked_add(PEER_PORT_OFFSET).ok_or(InvalidSeed::PortTooHigh(port))?;
        Ok(Self { host: host.to_owned(), port, peer_port })
    }

    /// Every member that a cluster file lists.
    pub fn all_in(file: &ClusterFile) -> Vec<Self> {
        file.members.iter().map(Self::from).collect()
    }
}

impl From<&Member> for Seed {
    fn from(member: &Member) -> Self {
        Self { host: member.host.clone(), port: member.port, peer_port: member.peer_port }
    }
}

impl From<&MemberSpec> for Seed {
    fn from(member: &MemberSpec) -> Self {
        Self { host: member.host.clone(), port: member.port, peer_port: member.peer_port }
    }
}

impl FromStr for Seed {
    type Err = InvalidSeed;

    fn from_str(address: &str) -> Result<Self, Self::Err> {
        let (host, port) = address.rsplit_once(':').ok_or(InvalidSeed::Syntax)?;
        let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
        match port.parse() {
            Ok(port @ 1..) if !host.is_empty() => Self::new(host, port),
            _ => Err(InvalidSeed::Syntax),
        }
    }
}

impl fmt::Display for Seed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port, .. } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_address_implies_the_peer_port() {
        for address in ["localhost:7000", "127.0.0.1:7000", "[::1]:7000"] {
            let seed: Seed = address.parse().unwrap();
            assert_eq!((seed.to_string().as_str(), seed.peer_port), (address, 17000));
        }
        for address in ["", "7000", ":7000", "host:", "host:0", "host:x", "host:70000"] {
            assert_eq!(address.parse::<Seed>(), Err(InvalidSeed::Syntax), "{address}");
        }
        assert_eq!("host:60000".parse::<Seed>(), Err(InvalidSeed::PortTooHigh(60000)));
    }
}
