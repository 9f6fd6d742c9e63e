//! Opening the port.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};

use levee_common::http_port::HttpPort;
use levee_common::net::{BindError, TlsError, listen};

const ACCEPT_QUEUE: i32 = 128;

#[derive(Debug, thiserror::Error)]
pub enum WebError {
    #[error("cannot open the HTTP port: {0}")]
    Bind(BindError),
    #[error("cannot open the HTTP port: this machine has none of the addresses to bind")]
    Nowhere,
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("cannot start the HTTP thread: {0}")]
    Thread(#[from] io::Error),
}

/// One port, on each of some addresses.
pub struct Listener {
    pub(crate) sockets: Vec<TcpListener>,
    first: SocketAddr,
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
        let listener = opened.find(|listener| is_allowed(&listener.port()));
        if listener.is_none() {
            tracing::warn!("no HTTP port could be opened on {}", hosts.join(" "));
        }
        Ok(listener)
    }

    /// `hosts` are as in the directive `bind`. Port 0 is any that is free.
    pub(crate) fn bind(hosts: &[String], port: u16) -> Result<Self, WebError> {
        let opened = listen(hosts, port, ACCEPT_QUEUE).map_err(WebError::Bind)?;
        let &(_, first) = opened.first().ok_or(WebError::Nowhere)?;
        Ok(Self { sockets: opened.into_iter().map(|(socket, _)| socket).collect(), first })
    }

    pub fn port(&self) -> u16 {
        self.first.port()
    }

    /// One at which this process can reach itself.
    pub(crate) fn local_address(&self) -> IpAddr {
        match self.first.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            address => address,
        }
    }
}
