//! Opening the port.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};

use levee_common::http_port::HttpPort;
use levee_common::net::TlsError;
use socket2::{Domain, Socket, Type};

const ACCEPT_QUEUE: i32 = 128;

#[derive(Debug, thiserror::Error)]
pub enum WebError {
    #[error("the address {0} is in use; stop the process that holds it, or choose another HTTP port")]
    InUse(SocketAddr),
    #[error("cannot listen for HTTP on {host} port {port}: {cause}; bind to an address of this machine")]
    Listen { host: String, port: u16, cause: io::Error },
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("cannot start the HTTP thread: {0}")]
    Thread(#[from] io::Error),
}

/// One port, on each of some addresses.
pub struct Listener {
    pub(crate) sockets: Vec<TcpListener>,
    port: u16,
}

impl Listener {
    /// Opens the port that goes with `client_port`. An automatic one leaves those in `reserved` to processes that may
    /// not have started yet.
    pub fn open(
        hosts: &[String],
        port: HttpPort,
        client_port: u16,
        reserved: &[u16],
    ) -> Result<Option<Self>, WebError> {
        if port != HttpPort::Auto {
            return port.named().map(|port| Self::bind(hosts, port)).transpose();
        }
        let is_allowed = |port: &u16| *port != client_port && !reserved.contains(port);
        let usual = client_port.checked_add(HttpPort::OFFSET).filter(is_allowed);
        let mut opened = usual.into_iter().chain([0; 16]).filter_map(|port| Self::bind(hosts, port).ok());
        let listener = opened.find(|listener| is_allowed(&listener.port));
        if listener.is_none() {
            tracing::warn!("no HTTP port could be opened on {}", hosts.join(" "));
        }
        Ok(listener)
    }

    /// `hosts` are as in the directive `bind`. Port 0 is any that is free.
    pub(crate) fn bind(hosts: &[String], mut port: u16) -> Result<Self, WebError> {
        let mut sockets = Vec::new();
        for host in hosts {
            let (name, is_optional) = host.strip_prefix('-').map_or((&host[..], false), |name| (name, true));
            match bind(name, port) {
                Ok(socket) => {
                    port = socket.local_addr()?.port();
                    sockets.push(socket);
                }
                Err(WebError::Listen { .. }) if is_optional => {}
                Err(error) => return Err(error),
            }
        }
        Ok(Self { sockets, port })
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// One at which this process can reach itself.
    pub(crate) fn local_address(&self) -> io::Result<IpAddr> {
        Ok(match self.sockets.first().ok_or(ErrorKind::AddrNotAvailable)?.local_addr()?.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            address => address,
        })
    }
}

fn bind(host: &str, port: u16) -> Result<TcpListener, WebError> {
    let failure = |cause| WebError::Listen { host: host.into(), port, cause };
    let name = match host {
        "*" => "0.0.0.0",
        "::*" => "::",
        name => name,
    };
    let address = (name, port).to_socket_addrs().map_err(failure)?.next();
    let address = address.ok_or_else(|| failure(ErrorKind::AddrNotAvailable.into()))?;
    listen(address).map_err(|cause| match cause.kind() {
        ErrorKind::AddrInUse => WebError::InUse(address),
        _ => failure(cause),
    })
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(ACCEPT_QUEUE)?;
    Ok(socket.into())
}
