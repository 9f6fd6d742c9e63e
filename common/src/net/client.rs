//! Connecting and logging in to any RESP server.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;
use std::{fmt, iter};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::either::Either;

use super::{AsyncStream, Stream, Tls, connect};
use crate::resp::{MAX_BULK_LEN, MAX_LINE_LEN, MalformedReply, ReplyScanner, Value, encode_request};

const CONNECT_LIMIT: Duration = Duration::from_secs(3);
const READ_BYTES: usize = 16 << 10;
const MAX_REPLY_BYTES: usize = 2 * MAX_BULK_LEN;
/// How a TLS server begins its answer to what is not TLS.
pub(crate) const TLS_ALERT: &[u8] = &[0x15, 0x03];

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("it did not answer in time")]
    Silent,
    #[error("it closed the connection")]
    Closed,
    #[error("it speaks TLS; pass --tls, or --cacert with the authority that signed its certificate")]
    WantsTls,
    #[error(transparent)]
    Io(io::Error),
    #[error(transparent)]
    Malformed(#[from] MalformedReply),
    #[error("it answered: {0}")]
    Refused(String),
}

impl From<io::Error> for LinkError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => Self::Silent,
            ErrorKind::UnexpectedEof => Self::Closed,
            _ => Self::Io(error),
        }
    }
}

#[derive(Clone)]
pub struct Login {
    /// `None` for the default user.
    pub user: Option<String>,
    pub password: String,
}

impl Login {
    fn words(&self) -> Vec<&str> {
        iter::once("AUTH").chain(self.user.as_deref()).chain([&*self.password]).collect()
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").field("user", &self.user).finish_non_exhaustive()
    }
}

/// Its addresses are `HOST:PORT`.
#[derive(Clone, Debug, Default)]
pub struct Dialer {
    pub tls: Option<Tls>,
    pub login: Option<Login>,
}

impl Dialer {
    /// Neither this nor the client has a deadline of its own.
    pub async fn open(&self, address: &str) -> Result<Client, LinkError> {
        let (host, port) = split_address(address)?;
        let stream = connect(host, port, self.tls.as_ref()).await?;
        let mut client = Client { stream, input: Vec::new(), consumed: 0, scanner: ReplyScanner::default() };
        if let Some(login) = &self.login {
            client.text(&login.words()).await?;
        }
        Ok(client)
    }

    /// No read or write on the stream waits for longer than `patience`.
    pub fn open_blocking(&self, address: &str, patience: Duration) -> Result<Stream, LinkError> {
        let (host, port) = split_address(address)?;
        let mut tcp = Err(io::Error::other("the name has no address"));
        for address in (host, port).to_socket_addrs()? {
            tcp = tcp.or_else(|_| TcpStream::connect_timeout(&address, patience.min(CONNECT_LIMIT)));
        }
        let tcp = tcp?;
        tcp.set_nodelay(true)?;
        tcp.set_read_timeout(Some(patience)).and(tcp.set_write_timeout(Some(patience)))?;
        let mut stream = Stream::connected(tcp, host, self.tls.as_ref())?;
        stream.set_nonblocking(false)?;
        if let Some(login) = &self.login {
            let (mut request, mut reply, mut byte) = (Vec::new(), Vec::new(), [0]);
            encode_request(&mut request, &login.words());
            stream.write_all(&request)?;
            while byte != *b"\n" && reply.len() < MAX_LINE_LEN && reply != TLS_ALERT {
                stream.read_exact(&mut byte)?;
                reply.extend(byte);
            }
            text_of(&reply)?;
        }
        Ok(stream)
    }
}

fn split_address(address: &str) -> io::Result<(&str, u16)> {
    let parts = address.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
    let (host, port) = parts.ok_or_else(|| io::Error::other("expected an address as HOST:PORT"))?;
    Ok((host.trim_start_matches('[').trim_end_matches(']'), port))
}

/// The text of a whole reply that is no aggregate.
pub fn text_of(reply: &[u8]) -> Result<String, LinkError> {
    if reply.starts_with(TLS_ALERT) {
        return Err(LinkError::WantsTls);
    }
    match Value::decode(reply)?.ok_or(MalformedReply)?.0 {
        Value::Status(text) | Value::Bulk(text) => Ok(String::from_utf8_lossy(text).into()),
        Value::Integer(number) => Ok(number.to_string()),
        Value::Error(text) => Err(LinkError::Refused(String::from_utf8_lossy(text).into())),
        _ => Err(MalformedReply.into()),
    }
}

/// After a call or a send has been cancelled it must be dropped, or a late reply would be taken for another's.
#[derive(Debug)]
pub struct Client {
    stream: AsyncStream,
    input: Vec<u8>,
    consumed: usize,
    scanner: ReplyScanner,
}

impl Client {
    /// For its options and addresses.
    pub fn tcp(&self) -> &tokio::net::TcpStream {
        match &self.stream {
            Either::Left(tcp) => tcp,
            Either::Right(secured) => secured.get_ref().0,
        }
    }

    /// Returns the reply as it was encoded, also if it is an error.
    pub async fn call(&mut self, words: &[impl AsRef<[u8]>]) -> Result<&[u8], LinkError> {
        let mut request = Vec::new();
        encode_request(&mut request, words);
        self.send(&request).await?;
        self.reply().await
    }

    /// For a command whose reply is no aggregate. An error reply is [`LinkError::Refused`].
    pub async fn text(&mut self, words: &[impl AsRef<[u8]>]) -> Result<String, LinkError> {
        text_of(self.call(words).await?)
    }

    /// Any number of encoded requests.
    pub async fn send(&mut self, requests: &[u8]) -> Result<(), LinkError> {
        self.stream.write_all(requests).await?;
        Ok(self.stream.flush().await?)
    }

    /// The next reply, as it was encoded. Safe to cancel.
    pub async fn reply(&mut self) -> Result<&[u8], LinkError> {
        loop {
            let unread = &self.input[self.consumed..];
            if unread.starts_with(TLS_ALERT) {
                return Err(LinkError::WantsTls);
            }
            if let Some(len) = self.scanner.scan(unread)? {
                self.consumed += len;
                return Ok(&self.input[self.consumed - len..self.consumed]);
            }
            self.input.drain(..std::mem::take(&mut self.consumed));
            if self.input.len() > MAX_REPLY_BYTES {
                return Err(MalformedReply.into());
            }
            self.input.reserve(READ_BYTES);
            if self.stream.read_buf(&mut self.input).await? == 0 {
                return Err(LinkError::Closed);
            }
        }
    }
}
