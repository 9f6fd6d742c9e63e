//! Sharing out the files that a process may open, so that connections never take those that the data needs.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// For files, listeners, the HTTP port and calls to peers.
const RESERVED: usize = 128;
/// What is asked for where the system sets no upper limit.
const PLENTY: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Standalone,
    Member,
    Router,
}

impl Role {
    pub(crate) fn of_node(config: &crate::config::Config) -> Self {
        if config.cluster_enabled { Self::Member } else { Self::Standalone }
    }
}

fn limit() -> usize {
    getrlimit(Resource::Nofile).current.unwrap_or(PLENTY) as usize
}

/// The most connections to a member's peer port.
pub(crate) fn for_peer_port() -> usize {
    (limit() / 8).clamp(32, 4096)
}

/// The most other connections.
pub(crate) fn for_connections(role: Role) -> usize {
    limit().saturating_sub(RESERVED + if role == Role::Member { for_peer_port() } else { 0 }).max(8)
}

/// Raises the limit on open files as far as allowed, and returns how many of `clients` then fit.
pub fn make_room_for(clients: usize, role: Role) -> usize {
    let old = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: old.maximum.or(Some(PLENTY)).max(old.current), ..old });
    let connections = for_connections(role);
    // The rest are for the connections between routers and nodes.
    let fitting = if role == Role::Standalone { connections } else { connections - connections / 8 };
    if fitting < clients {
        tracing::warn!(
            "maxclients is lowered to {fitting}, as only {} files may be open; raise `ulimit -n` for more",
            limit()
        );
    }
    fitting.min(clients)
}
