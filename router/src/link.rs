//! One pipelined connection to a node, shared by every client that speaks its dialect.

use std::collections::VecDeque;
use std::io;

use levee_common::resp::{MalformedReply, Protocol, ReplyScanner, encode_request};
use mio::event::Event;
use mio::net::TcpStream;
use mio::{Registry, Token};

use crate::buffer::Buffer;
use crate::client::ClientId;
use crate::error::Failure;
use crate::replies::Sequence;
use crate::routes::Node;
use crate::socket::{Received, Socket};

/// Seconds that a node may take to accept a connection and answer the handshake.
const HANDSHAKE_SECONDS: u8 = 2;
/// Seconds without progress on the oldest request, after which a node counts as lost.
const SILENCE_SECONDS: u8 = 10;
/// A link feeds many clients, so it gets more reads in a turn than each of them.
const READS_PER_TURN: usize = 16;
const KEPT_BYTES: usize = 256 << 10;
const KEPT_TICKETS: usize = 4096;

/// The state of a connection that changes what a request means or how its reply is encoded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dialect {
    pub protocol: Protocol,
    pub database: u8,
}

/// Who waits for a reply.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    pub client: ClientId,
    pub sequence: Sequence,
    pub writes: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Malformed(#[from] MalformedReply),
    #[error("its host name does not resolve")]
    Unresolved,
    #[error("it closed the connection")]
    Closed,
    #[error("it was silent for {0} seconds")]
    Silent(u8),
    #[error("it refused the connection with: {0}")]
    Refused(String),
    #[error("it sent a reply that no request asked for")]
    Unasked,
}

pub struct Link {
    dialect: Dialect,
    /// Opened by the first request that needs it, so a node that returns is used at once.
    connection: Option<Connection>,
    queue: Queue,
    silent_seconds: u8,
    /// Whether the current outage has been logged.
    reported_down: bool,
}

struct Connection {
    socket: Socket,
    input: Buffer,
    scanner: ReplyScanner,
    unsent_handshake: Buffer,
    /// No request is sent until the handshake is answered, so none can run in the wrong database.
    owed_handshake_replies: u8,
}

/// Requests that await their replies. Their bytes are kept, as a redirect may send them elsewhere.
#[derive(Default)]
struct Queue {
    tickets: VecDeque<(Ticket, u32)>,
    bytes: Buffer,
    sent: usize,
}

impl Link {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, connection: None, queue: Queue::default(), silent_seconds: 0, reported_down: false }
    }

    /// Queues the request that `encode` appends, and returns its size.
    #[inline]
    pub fn push(&mut self, ticket: Ticket, encode: impl FnOnce(&mut Vec<u8>)) -> usize {
        let bytes = self.queue.bytes.tail();
        let start = bytes.len();
        encode(bytes);
        let size = bytes.len() - start;
        self.queue.tickets.push_back((ticket, size as u32));
        size
    }

    pub fn is_idle(&self) -> bool {
        self.queue.tickets.is_empty()
    }

    pub fn is_readable(&self) -> bool {
        self.connection.as_ref().is_some_and(|connection| connection.socket.is_readable())
    }

    pub fn note(&mut self, event: &Event) {
        if let Some(connection) = &mut self.connection {
            connection.socket.note(event);
        }
    }

    /// Sends what is queued, connecting first if need be.
    pub fn flush(&mut self, node: &Node, registry: &Registry, token: Token) -> Result<(), LinkError> {
        let Some(connection) = &mut self.connection else {
            if !self.is_idle() {
                let stream = TcpStream::connect(node.address.ok_or(LinkError::Unresolved)?)?;
                self.connection =
                    Some(Connection::new(Socket::register(stream, registry, token)?, self.dialect));
            }
            return Ok(());
        };
        if connection.owed_handshake_replies > 0 {
            let written = connection.socket.write(&connection.unsent_handshake)?;
            connection.unsent_handshake.consume(written);
            return Ok(());
        }
        if std::mem::take(&mut self.reported_down) {
            tracing::info!("node {node} is back");
        }
        let queue = &mut self.queue;
        let written = connection.socket.write(&queue.bytes[queue.sent..])?;
        // The kernel takes new requests for a frozen node too, so only the oldest one counts as progress.
        if written > 0 && queue.tickets.front().is_some_and(|&(_, size)| queue.sent < size as usize) {
            self.silent_seconds = 0;
        }
        queue.sent += written;
        Ok(())
    }

    /// Calls `deliver` with the ticket, the request and the reply of each request that has been answered.
    pub fn receive(
        &mut self,
        space: &mut [u8],
        mut deliver: impl FnMut(Ticket, &[u8], &[u8]),
    ) -> Result<(), LinkError> {
        let Some(connection) = &mut self.connection else { return Ok(()) };
        for _ in 0..READS_PER_TURN {
            let fresh = match connection.socket.read(space)? {
                Received::Bytes(fresh) => fresh,
                Received::Nothing => break,
                Received::End => return Err(LinkError::Closed),
            };
            self.silent_seconds = 0;
            let Connection { input, scanner, owed_handshake_replies, .. } = connection;
            input.feed(fresh, |mut unread| {
                while let Some(size) = scanner.scan(unread)? {
                    let reply;
                    (reply, unread) = unread.split_at(size);
                    if *owed_handshake_replies == 0 {
                        self.queue.pop(|ticket, request| deliver(ticket, request, reply))?;
                    } else if let [b'-', refusal @ ..] = reply {
                        return Err(LinkError::Refused(String::from_utf8_lossy(refusal).trim_end().into()));
                    } else {
                        *owed_handshake_replies -= 1;
                    }
                }
                Ok(unread.len())
            })?;
        }
        Ok(())
    }

    /// To be called once a second.
    pub fn tick(&mut self) -> Result<(), LinkError> {
        self.queue.bytes.trim(KEPT_BYTES);
        self.queue.tickets.shrink_to(KEPT_TICKETS.max(self.queue.tickets.len() * 2));
        let Some(connection) = &mut self.connection else { return Ok(()) };
        connection.input.trim(KEPT_BYTES);
        let limit = if connection.owed_handshake_replies > 0 { HANDSHAKE_SECONDS } else { SILENCE_SECONDS };
        self.silent_seconds = if self.is_idle() { 0 } else { self.silent_seconds + 1 };
        if self.silent_seconds > limit { Err(LinkError::Silent(limit)) } else { Ok(()) }
    }

    /// Drops the connection, and calls `deliver` as [`receive`](Self::receive) does, with errors for replies.
    pub fn fail(&mut self, node: &Node, error: &LinkError, mut deliver: impl FnMut(Ticket, &[u8], &[u8])) {
        let (node, reason) = (&node.to_string(), &error.to_string());
        if !std::mem::replace(&mut self.reported_down, true) {
            tracing::warn!("node {node} is unavailable: {reason}");
        }
        (self.connection, self.silent_seconds) = (None, 0);
        let unapplied = Failure::Unavailable { node, reason }.encode();
        let uncertain = Failure::Uncertain { node, reason }.encode();
        let (queue, mut end) = (std::mem::take(&mut self.queue), 0);
        for (ticket, size) in queue.tickets {
            let start = end;
            end += size as usize;
            // A node cannot run a request whose last byte never left.
            let reply = if ticket.writes && end <= queue.sent { &uncertain } else { &unapplied };
            deliver(ticket, &queue.bytes[start..end], reply);
        }
    }
}

impl Connection {
    fn new(socket: Socket, dialect: Dialect) -> Self {
        // Even database 0 is selected: a node that is frozen or full then shows it before any write is at stake.
        let (mut unsent_handshake, mut owed_handshake_replies) = (Buffer::default(), 1);
        encode_request(unsent_handshake.tail(), &["SELECT", itoa::Buffer::new().format(dialect.database)]);
        if dialect.protocol == Protocol::Resp3 {
            encode_request(unsent_handshake.tail(), &["HELLO", "3"]);
            owed_handshake_replies += 1;
        }
        let (input, scanner) = Default::default();
        Self { socket, input, scanner, unsent_handshake, owed_handshake_replies }
    }
}

impl Queue {
    #[inline]
    fn pop(&mut self, answer: impl FnOnce(Ticket, &[u8])) -> Result<(), LinkError> {
        let Some((ticket, size)) = self.tickets.pop_front_if(|(_, size)| *size as usize <= self.sent) else {
            return Err(LinkError::Unasked);
        };
        answer(ticket, &self.bytes[..size as usize]);
        self.bytes.consume(size as usize);
        self.sent -= size as usize;
        Ok(())
    }
}
