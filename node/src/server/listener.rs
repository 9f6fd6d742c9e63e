//! Opening the client port.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};

use levee_common::net::Tls;
use levee_engine::config::Config;
use mio::net::TcpListener;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::{Domain, Socket, Type};

/// For files, listeners and peers.
const RESERVED_DESCRIPTORS: usize = 128;

#[derive(Debug, thiserror::Error)]
pub enum ListenError {
    #[error("the address {0} is in use; stop the process that holds it, or choose another port")]
    InUse(SocketAddr),
    #[error("cannot listen on {host} port {port}: {cause}; bind to an address of this machine")]
    Other { host: String, port: u16, cause: io::Error },
    #[error("there is nothing to listen on; set port or tls-port, and bind to an address of this machine")]
    Nowhere,
}

pub struct Listener {
    pub socket: TcpListener,
    pub tls: Option<Tls>,
}

pub fn bind_all(config: &Config, tls: Option<&Tls>) -> Result<Vec<Listener>, ListenError> {
    let mut listeners = Vec::new();
    let ports = [(config.port, None)].into_iter().chain(tls.map(|tls| (config.tls.port, Some(tls))));
    for (port, tls) in ports.filter(|&(port, _)| port != 0) {
        for host in &config.bind {
            // As in redis.conf, a dash marks an address that this machine may lack.
            let (name, is_optional) = host.strip_prefix('-').map_or((&host[..], false), |name| (name, true));
            match bind(name, port, config.tcp_backlog) {
                Ok((socket, address)) => {
                    let manner = if tls.is_some() { ", with TLS" } else { "" };
                    tracing::info!("listening for clients on {address}{manner}");
                    listeners.push(Listener { socket, tls: tls.cloned() });
                }
                Err(error @ ListenError::Other { .. }) if is_optional => tracing::debug!("{error}"),
                Err(error) => return Err(error),
            }
        }
    }
    if listeners.is_empty() { Err(ListenError::Nowhere) } else { Ok(listeners) }
}

fn bind(host: &str, port: u16, backlog: i32) -> Result<(TcpListener, SocketAddr), ListenError> {
    let other = |cause| ListenError::Other { host: host.into(), port, cause };
    let name = match host {
        "*" => "0.0.0.0",
        "::*" => "::",
        name => name,
    };
    let address = (name, port).to_socket_addrs().map_err(other)?.next();
    let address = address.ok_or_else(|| other(io::ErrorKind::AddrNotAvailable.into()))?;
    let listener = listen(address, backlog).map_err(|cause| match cause.kind() {
        io::ErrorKind::AddrInUse => ListenError::InUse(address),
        _ => other(cause),
    })?;
    Ok((listener, address))
}

fn listen(address: SocketAddr, backlog: i32) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(backlog)?;
    Ok(TcpListener::from_std(socket.into()))
}

/// Raises the limit on open files as far as allowed, and returns how many of `clients` then fit.
pub fn make_room_for(clients: usize) -> usize {
    let limit = getrlimit(Resource::Nofile);
    let wanted = (clients + RESERVED_DESCRIPTORS) as u64;
    let current = limit.current.unwrap_or(u64::MAX);
    let raised = limit.maximum.unwrap_or(wanted).max(current);
    let granted =
        setrlimit(Resource::Nofile, Rlimit { current: Some(raised), ..limit }).map_or(current, |()| raised);
    if granted >= wanted {
        return clients;
    }
    let fitting = (granted as usize).saturating_sub(RESERVED_DESCRIPTORS).max(1);
    tracing::warn!(
        "maxclients is lowered to {fitting}, as only {granted} files may be open; raise `ulimit -n` for more"
    );
    fitting
}
