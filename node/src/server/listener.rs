//! Opening the client port.

use std::fs::{self, Permissions};
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use levee_common::acl::{Unprotected, check_exposure};
use levee_common::net::{BindError, Stream, Tls, listen};
use levee_engine::Endpoints;
use levee_engine::config::Config;
use mio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use mio::{Interest, Registry, Token};
use socket2::{Domain, SockAddr, SockRef, Socket, TcpKeepalive, Type};

/// Stands for both ends of a Unix socket, which are on this machine.
const NO_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

#[derive(Debug, thiserror::Error)]
pub enum ListenError {
    #[error(transparent)]
    Tcp(#[from] BindError),
    #[error(transparent)]
    Unprotected(#[from] Unprotected),
    #[error("cannot listen on the unixsocket {}: {cause}", path.display())]
    Unix { path: PathBuf, cause: io::Error },
    #[error(
        "there is nothing to listen on; set unixsocket, or set port or tls-port and bind to an address of this machine"
    )]
    Nowhere,
}

pub enum Listener {
    Tcp(TcpListener, Option<Tls>),
    Unix(UnixListener),
}

impl Listener {
    pub fn register(&mut self, registry: &Registry, token: Token) -> io::Result<()> {
        match self {
            Self::Tcp(socket, _) => registry.register(socket, token, Interest::READABLE),
            Self::Unix(socket) => registry.register(socket, token, Interest::READABLE),
        }
    }

    /// The outer error is the listener's, and the inner one concerns only the newcomer.
    pub fn accept(&self, config: &Config) -> io::Result<io::Result<(Stream, Endpoints)>> {
        Ok(match self {
            Self::Tcp(socket, tls) => {
                let (socket, peer) = socket.accept()?;
                set_options(&socket, config.tcp_keepalive).and_then(|()| {
                    let local = socket.local_addr()?;
                    Ok((Stream::accepted(socket.into(), tls.as_ref())?, Endpoints { peer, local }))
                })
            }
            // From here on it is only read and written, so it passes for TCP and no request pays for a choice.
            Self::Unix(socket) => {
                let socket = Stream::accepted(OwnedFd::from(socket.accept()?.0).into(), None);
                socket.map(|socket| (socket, Endpoints { peer: NO_ADDRESS, local: NO_ADDRESS }))
            }
        })
    }
}

fn set_options(socket: &TcpStream, silence: Duration) -> io::Result<()> {
    if !silence.is_zero() {
        let interval = (silence / 3).max(Duration::from_secs(1));
        let probes = TcpKeepalive::new().with_time(silence).with_interval(interval).with_retries(3);
        SockRef::from(socket).set_tcp_keepalive(&probes)?;
    }
    socket.set_nodelay(true)
}

pub fn bind_all(config: &Config, tls: Option<&Tls>) -> Result<Vec<Listener>, ListenError> {
    let mut listeners = Vec::new();
    let ports = [(config.port, None)].into_iter().chain(tls.map(|tls| (config.tls.port, Some(tls))));
    for (port, tls) in ports.filter(|&(port, _)| port != 0) {
        for (socket, address) in listen(&config.bind, port, config.tcp_backlog)? {
            // A member's users are the cluster's, which it checks before it takes part.
            if config.protects(port) && !config.cluster_enabled {
                check_exposure(&address.ip().to_string(), &config.access.users_with_password())?;
            }
            tracing::info!(
                "listening for clients on {address}{}",
                if tls.is_some() { ", with TLS" } else { "" }
            );
            listeners.push(Listener::Tcp(TcpListener::from_std(socket), tls.cloned()));
        }
    }
    if let Some(path) = config.socket_path() {
        let socket =
            listen_at(&path, config).map_err(|cause| ListenError::Unix { path: path.clone(), cause })?;
        tracing::info!("listening for clients on {}", path.display());
        listeners.push(Listener::Unix(socket));
    }
    if listeners.is_empty() { Err(ListenError::Nowhere) } else { Ok(listeners) }
}

fn listen_at(path: &Path, config: &Config) -> io::Result<UnixListener> {
    // Only what a killed node has left behind is replaced.
    let is_socket = fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket());
    if is_socket
        && UnixStream::connect(path).is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
    {
        fs::remove_file(path)?;
    }
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.set_nonblocking(true)?;
    socket.bind(&SockAddr::unix(path)?)?;
    // Before anyone can connect.
    if config.process.socket_mode != 0 {
        fs::set_permissions(path, Permissions::from_mode(config.process.socket_mode))?;
    }
    socket.listen(config.tcp_backlog)?;
    Ok(OwnedFd::from(socket).into())
}
