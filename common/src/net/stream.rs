//! TCP sockets that may carry TLS: one for event loops and blocking callers, and one for tokio.

use std::io::{self, IoSlice, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::fd::AsRawFd;

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use rustix::buffer::spare_capacity;
use rustls::{ClientConnection, InvalidMessage, ServerConnection};
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};
use tokio_util::either::Either;

use super::Tls;
use super::session::Session;
use super::tls::server_name;

/// With TLS too, it keeps the promises that event loops rely on:
///
/// - A read that does not fill its buffer has left nothing to read.
/// - The other end can get exactly the bytes that writes have reported. In return, bytes that a write
///   was offered and did not report must be the next to be offered.
#[derive(Debug)]
pub struct Stream {
    tcp: TcpStream,
    session: Option<Box<Session>>,
}

impl Stream {
    /// The accepting end of a non-blocking socket. Reads carry out the handshake.
    pub fn accepted(tcp: TcpStream, tls: Option<&Tls>) -> io::Result<Self> {
        let start = |tls: &Tls| {
            ServerConnection::new(tls.server().map_err(io::Error::other)?.clone()).map_err(io::Error::other)
        };
        Ok(Self { tcp, session: tls.map(start).transpose()?.map(Session::new) })
    }

    /// The connecting end of a non-blocking socket. Its first write starts the handshake, and reads finish it.
    pub fn connected(tcp: TcpStream, host: &str, tls: Option<&Tls>) -> io::Result<Self> {
        let start = |tls: &Tls| {
            ClientConnection::new(tls.client.clone(), server_name(host)?).map_err(io::Error::other)
        };
        Ok(Self { tcp, session: tls.map(start).transpose()?.map(Session::new) })
    }

    /// For its options and addresses.
    pub fn tcp(&self) -> &TcpStream {
        &self.tcp
    }

    /// A stream that is to block finishes its handshake first.
    pub fn set_nonblocking(&mut self, is_nonblocking: bool) -> io::Result<()> {
        self.tcp.set_nonblocking(is_nonblocking)?;
        let session = self.session.as_mut();
        session.map_or(Ok(()), |session| session.set_blocking(&self.tcp, !is_nonblocking).map_err(explain))
    }

    /// Reads into the spare capacity of `buffer`.
    #[inline]
    pub fn read_spare(&mut self, buffer: &mut Vec<u8>) -> io::Result<usize> {
        let room = buffer.capacity() - buffer.len();
        match &mut self.session {
            None => Ok(rustix::io::read(&self.tcp, spare_capacity(buffer))?),
            Some(session) => session.read(&self.tcp, room, &mut |piece| buffer.extend_from_slice(piece)),
        }
    }

    /// Says that nothing more will be written.
    pub fn hang_up(&mut self) -> io::Result<()> {
        self.session.iter_mut().for_each(|session| session.say_goodbye(&self.tcp));
        self.tcp.shutdown(Shutdown::Write)
    }

    /// Edge-triggered, for both directions.
    pub fn register(&self, registry: &Registry, token: Token) -> io::Result<()> {
        registry.register(
            &mut SourceFd(&self.tcp.as_raw_fd()),
            token,
            Interest::READABLE | Interest::WRITABLE,
        )
    }

    pub fn deregister(&self, registry: &Registry) -> io::Result<()> {
        registry.deregister(&mut SourceFd(&self.tcp.as_raw_fd()))
    }
}

impl Read for Stream {
    #[inline]
    fn read(&mut self, mut space: &mut [u8]) -> io::Result<usize> {
        match &mut self.session {
            None => self.tcp.read(space),
            Some(session) => session.read(&self.tcp, space.len(), &mut |piece| _ = space.write(piece)),
        }
    }
}

impl Write for Stream {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.session {
            None => self.tcp.write(bytes),
            Some(session) => session.write(&self.tcp, &mut [IoSlice::new(bytes)]),
        }
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        match &mut self.session {
            None => self.tcp.write_vectored(slices),
            Some(session) => session.write(&self.tcp, &mut slices.to_vec()),
        }
    }

    /// What a write has reported is with the kernel already.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.session.iter_mut().for_each(|session| session.say_goodbye(&self.tcp));
    }
}

pub type AsyncStream = Either<tokio::net::TcpStream, Box<TlsStream<tokio::net::TcpStream>>>;

pub(crate) async fn connect(host: &str, port: u16, tls: Option<&Tls>) -> io::Result<AsyncStream> {
    let tcp = tokio::net::TcpStream::connect((host, port)).await?;
    tcp.set_nodelay(true)?;
    let Some(tls) = tls else { return Ok(Either::Left(tcp)) };
    let secured = TlsConnector::from(tls.client.clone()).connect(server_name(host)?, tcp).await;
    Ok(Either::Right(Box::new(secured.map_err(explain)?.into())))
}

pub(crate) async fn accept(tcp: tokio::net::TcpStream, tls: Option<&Tls>) -> io::Result<AsyncStream> {
    tcp.set_nodelay(true)?;
    let Some(tls) = tls else { return Ok(Either::Left(tcp)) };
    let acceptor = TlsAcceptor::from(tls.server().map_err(io::Error::other)?.clone());
    Ok(Either::Right(Box::new(acceptor.accept(tcp).await?.into())))
}

/// Takes a flushed stream from tokio.
impl TryFrom<AsyncStream> for Stream {
    type Error = io::Error;

    fn try_from(stream: AsyncStream) -> io::Result<Self> {
        let (tcp, session) = match stream {
            Either::Left(tcp) => (tcp, None),
            Either::Right(secured) => match *secured {
                TlsStream::Client(end) => {
                    let (tcp, state) = end.into_inner();
                    (tcp, Some(Session::new(state)))
                }
                TlsStream::Server(end) => {
                    let (tcp, state) = end.into_inner();
                    (tcp, Some(Session::new(state)))
                }
            },
        };
        Ok(Self { tcp: tcp.into_std()?, session })
    }
}

/// Puts the commonest failure of a handshake in a user's words.
fn explain(error: io::Error) -> io::Error {
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidMessage(InvalidMessage::InvalidContentType)) => {
            io::Error::new(error.kind(), "it does not speak TLS")
        }
        _ => error,
    }
}
