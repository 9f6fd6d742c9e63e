//! Opening one port on the addresses of the directive `bind`.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};

use socket2::{Domain, Socket, Type};

#[derive(Debug, thiserror::Error)]
pub enum BindError {
    #[error("the address {0} is in use; stop the process that holds it, or choose another port")]
    InUse(SocketAddr),
    #[error("cannot listen on {host} port {port}: {cause}; bind to an address of this machine")]
    Other { host: String, port: u16, cause: io::Error },
}

/// The sockets do not block. Port 0 is any that is free, and the same on all.
pub fn listen(
    hosts: &[String],
    mut port: u16,
    backlog: i32,
) -> Result<Vec<(TcpListener, SocketAddr)>, BindError> {
    let mut sockets = Vec::new();
    for host in hosts {
        // As in redis.conf, a dash marks an address that this machine may lack.
        let (name, is_optional) = host.strip_prefix('-').map_or((&host[..], false), |name| (name, true));
        match bind(name, port, backlog) {
            Ok((socket, address)) => {
                port = address.port();
                sockets.push((socket, address));
            }
            Err(error @ BindError::Other { .. }) if is_optional => tracing::debug!("{error}"),
            Err(error) => return Err(error),
        }
    }
    Ok(sockets)
}

fn bind(host: &str, port: u16, backlog: i32) -> Result<(TcpListener, SocketAddr), BindError> {
    let other = |cause| BindError::Other { host: host.into(), port, cause };
    let name = match host {
        "*" => "0.0.0.0",
        "::*" => "::",
        name => name,
    };
    let address = (name, port).to_socket_addrs().map_err(other)?.next();
    let address = address.ok_or_else(|| other(ErrorKind::AddrNotAvailable.into()))?;
    let socket = open(address, backlog).map_err(|cause| match cause.kind() {
        ErrorKind::AddrInUse => BindError::InUse(address),
        _ => other(cause),
    })?;
    socket.local_addr().map(|address| (socket, address)).map_err(other)
}

fn open(address: SocketAddr, backlog: i32) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(backlog)?;
    Ok(socket.into())
}
