//! One pipelined connection to a node.

use std::collections::VecDeque;
use std::io;
use std::sync::LazyLock;
use std::time::Duration;

use levee_common::net::{CLUSTER_USER, Secret, Stream, Tls};
use levee_common::relay::{self, Notice};
use levee_common::resp::{MalformedReply, Protocol, ReplyScanner, Value, encode_request};
use levee_common::slot::Slot;
use mio::event::Event;
use mio::net::TcpStream;
use mio::{Registry, Token};
use socket2::{SockRef, TcpKeepalive};

use crate::access::Agency;
use crate::buffer::Buffer;
use crate::client::ClientId;
use crate::error::{is_error, text_of};
use crate::replies::Sequence;
use crate::routes::{Node, NodeId};
use crate::socket::{Received, Socket};
use crate::tasks::CallId;

/// A link feeds many clients, so it gets more reads in a turn than each of them.
const READS_PER_TURN: usize = 16;
/// A link that only listens would otherwise never learn that its node is cut off.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(5))
    .with_interval(Duration::from_secs(1))
    .with_retries(3);

/// Tells the nodes which links are one router's.
pub static NAME: LazyLock<String> = LazyLock::new(|| fastrand::i64(..).to_string());

/// The state of a connection that changes what a request means or how its reply is encoded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dialect {
    pub protocol: Protocol,
    pub database: u8,
    pub no_touch: bool,
}

/// Whom a link serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// Every client that speaks its dialect.
    Shared,
    /// One client, which waits, watches or listens there.
    Own(ClientId),
    /// The next client that needs one of its own.
    Spare,
    /// The requests that it has now. It closes after them.
    Once,
}

#[derive(Clone, Copy, Debug)]
pub enum Waiter {
    Client(ClientId, Sequence),
    Task(CallId),
    /// It sets the connection up. Should it fail, the node refuses all that follows.
    Nobody,
    /// As `Nobody`. Once it is answered, the link's client hears again of changes that it may have missed.
    Resumption,
    Greeting,
}

/// How a request is to be treated.
#[derive(Clone, Copy, Debug, Default)]
pub struct Terms {
    pub slot: Slot,
    /// Whether it reaches further than that slot, so that its refusal says nothing about the slot.
    pub is_wide: bool,
    /// How many commands come before the one whose reply counts.
    pub preamble: u32,
    /// Whether running it twice could differ from running it once.
    pub writes: bool,
    /// Whether it may take any time.
    pub is_patient: bool,
    pub fills_near_cache: bool,
}

impl From<Slot> for Terms {
    fn from(slot: Slot) -> Self {
        Self { slot, ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    pub waiter: Waiter,
    pub terms: Terms,
}

pub enum Arrival<'a> {
    Reply { ticket: Ticket, request: &'a [u8], reply: &'a [u8] },
    Invalidation(Option<&'a [u8]>),
    Message(&'a [u8]),
    Monitored(&'a [u8]),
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
    #[error("it was silent for {} seconds", .0.as_secs())]
    Silent(Duration),
    /// Nothing that is unanswered has run.
    #[error("{0}")]
    Refused(String),
    #[error("it sent a reply that no request asked for")]
    Unasked,
    #[error("it is no longer a master")]
    Deposed,
    #[error("the connection is no longer needed")]
    Released,
}

pub struct Link {
    pub node: NodeId,
    pub lane: Lane,
    pub dialect: Dialect,
    pub agency: Agency,
    /// The node's id for this connection. Until it has given that, no request is at stake.
    pub remote_id: Option<i64>,
    /// Of the oldest request, if the node has said that it waits.
    pub receipt: Option<i64>,
    /// Whether it has all its client's channels and patterns.
    pub is_home: bool,
    /// Whether its sending side is to be closed, once all is sent.
    pub hangs_up: bool,
    pub is_due: bool,
    /// Since the oldest request last made progress, or there last was one.
    pub quiet_for: Duration,
    pub deposed_for: Duration,
    socket: Option<Socket>,
    input: Buffer,
    scanner: ReplyScanner,
    queue: Queue,
}

/// Requests that await their replies. Their bytes are kept, as they may have to go elsewhere.
#[derive(Default)]
struct Queue {
    tickets: VecDeque<(Ticket, u32)>,
    bytes: Buffer,
    sent: usize,
}

impl Link {
    pub fn new(node: NodeId, lane: Lane, secret: &Secret) -> Self {
        let (dialect, remote_id, receipt, is_home, hangs_up, is_due) = Default::default();
        let (quiet_for, deposed_for, socket, input, scanner, queue) = Default::default();
        let mut link = Self {
            node,
            lane,
            dialect,
            agency: Agency::default(),
            remote_id,
            receipt,
            is_home,
            hangs_up,
            is_due,
            quiet_for,
            deposed_for,
            socket,
            input,
            scanner,
            queue,
        };
        link.push(
            Ticket { waiter: Waiter::Greeting, terms: Terms { preamble: 1, ..Terms::default() } },
            |out| {
                encode_request(out, &["AUTH", CLUSTER_USER, secret.token()]);
                encode_request(out, &["RELAY", "START", &relay::VERSION.to_string(), &NAME]);
            },
        );
        link
    }

    /// Queues the request that `encode` appends, and returns its size.
    #[inline]
    pub fn push(&mut self, ticket: Ticket, encode: impl FnOnce(&mut Vec<u8>)) -> usize {
        if self.is_idle() {
            self.quiet_for = Duration::ZERO;
        }
        let bytes = self.queue.bytes.tail();
        let start = bytes.len();
        encode(bytes);
        let size = bytes.len() - start;
        self.queue.tickets.push_back((ticket, size as u32));
        size
    }

    /// Queues a command whose reply nobody needs.
    pub fn post(&mut self, words: &[impl AsRef<[u8]>]) {
        self.post_as(Waiter::Nobody, Slot::default(), words);
    }

    pub fn post_as(&mut self, waiter: Waiter, slot: Slot, words: &[impl AsRef<[u8]>]) {
        self.push(Ticket { waiter, terms: slot.into() }, |out| encode_request(out, words));
    }

    /// Has the requests that follow run in a dialect.
    pub fn speak(&mut self, dialect: Dialect) {
        let old = std::mem::replace(&mut self.dialect, dialect);
        if old.protocol != dialect.protocol {
            self.post(&["HELLO", if dialect.protocol == Protocol::Resp3 { "3" } else { "2" }]);
        }
        if old.database != dialect.database {
            self.post(&["SELECT", itoa::Buffer::new().format(dialect.database)]);
        }
        if old.no_touch != dialect.no_touch {
            self.post(&["CLIENT", "NO-TOUCH", if dialect.no_touch { "ON" } else { "OFF" }]);
        }
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.queue.tickets.is_empty()
    }

    /// The requests that await replies, oldest first.
    pub fn tickets(&self) -> impl ExactSizeIterator<Item = &Ticket> {
        self.queue.tickets.iter().map(|(ticket, _)| ticket)
    }

    pub fn queued_bytes(&self) -> usize {
        self.queue.bytes.len()
    }

    pub fn has_socket(&self) -> bool {
        self.socket.is_some()
    }

    pub fn is_readable(&self) -> bool {
        self.socket.as_ref().is_some_and(Socket::is_readable)
    }

    pub fn note(&mut self, event: &Event) {
        if let Some(socket) = &mut self.socket {
            socket.note(event);
        }
    }

    pub fn connect(
        &mut self,
        node: Option<&Node>,
        tls: Option<&Tls>,
        registry: &Registry,
        token: Token,
    ) -> Result<(), LinkError> {
        let Some(Node { host, address: Some(address), .. }) = node else { return Err(LinkError::Unresolved) };
        let tcp = TcpStream::connect(*address)?;
        SockRef::from(&tcp).set_tcp_keepalive(&KEEPALIVE)?;
        self.socket = Some(Socket::register(Stream::connected(tcp.into(), host, tls)?, registry, token)?);
        Ok(())
    }

    /// Sends what is queued.
    pub fn flush(&mut self) -> Result<(), LinkError> {
        let Some(socket) = &mut self.socket else { return Ok(()) };
        let queue = &mut self.queue;
        let oldest = queue.tickets.front().map_or(0, |&(_, size)| size as usize);
        let end = if self.remote_id.is_some() { queue.bytes.len() } else { oldest };
        let written = socket.write(&queue.bytes[queue.sent..end])?;
        // The kernel takes new requests for a frozen node too, so only the oldest one counts as progress.
        if written > 0 && queue.sent < oldest {
            self.quiet_for = Duration::ZERO;
        }
        queue.sent += written;
        if self.hangs_up && queue.sent == queue.bytes.len() {
            socket.hang_up();
        }
        Ok(())
    }

    pub fn receive(
        &mut self,
        space: &mut [u8],
        mut deliver: impl FnMut(Arrival<'_>),
    ) -> Result<(), LinkError> {
        let Self { socket: Some(socket), input, scanner, queue, remote_id, receipt, .. } = self else {
            return Ok(());
        };
        for _ in 0..READS_PER_TURN {
            let fresh = match socket.read(space)? {
                Received::Bytes(fresh) => fresh,
                Received::Nothing => break,
                Received::End => return Err(LinkError::Closed),
            };
            self.quiet_for = Duration::ZERO;
            input.feed(fresh, |mut unread| {
                while let Some(size) = scanner.scan(unread)? {
                    let reply;
                    (reply, unread) = unread.split_at(size);
                    if reply[0] != b'>' {
                        *receipt = None;
                        queue.answer(reply, remote_id, &mut deliver)?;
                        continue;
                    }
                    match Notice::read(reply) {
                        Notice::Refused(error) => return Err(LinkError::Refused(text_of(error))),
                        Notice::Blocked(number) => *receipt = Some(number),
                        Notice::Invalidate(keys) => deliver(Arrival::Invalidation(keys)),
                        Notice::Monitored(line) => deliver(Arrival::Monitored(line)),
                        Notice::Other => deliver(Arrival::Message(reply)),
                    }
                }
                Ok(unread.len())
            })?;
        }
        Ok(())
    }

    /// Gives back memory that a burst left behind, keeping about `keep` bytes in each buffer.
    pub fn trim(&mut self, keep: usize) {
        self.queue.bytes.trim(keep);
        self.queue.tickets.shrink_to((keep / size_of::<Ticket>()).max(self.queue.tickets.len() * 2));
        self.input.trim(keep);
    }

    /// The unanswered requests, each with whether all of it has left. A node cannot run one that has not.
    pub fn unanswered(&self) -> impl Iterator<Item = (Ticket, &[u8], bool)> {
        self.queue.tickets.iter().scan(0, |end, &(ticket, size)| {
            let start = std::mem::replace(end, *end + size as usize);
            Some((ticket, &self.queue.bytes[start..*end], *end <= self.queue.sent))
        })
    }
}

impl Queue {
    #[inline(always)]
    fn answer(
        &mut self,
        reply: &[u8],
        remote_id: &mut Option<i64>,
        deliver: &mut impl FnMut(Arrival<'_>),
    ) -> Result<(), LinkError> {
        let Some((ticket, size)) = self.tickets.front_mut() else { return Err(LinkError::Unasked) };
        // A node that turns the connection away says why in place of the first reply.
        if ticket.terms.preamble > 0 && !(matches!(ticket.waiter, Waiter::Greeting) && is_error(reply)) {
            ticket.terms.preamble -= 1;
            return Ok(());
        }
        let (ticket, size) = (*ticket, *size as usize);
        match ticket.waiter {
            Waiter::Greeting => match Value::decode(reply)? {
                Some((Value::Integer(id), _)) if size <= self.sent => *remote_id = Some(id),
                _ => return Err(LinkError::Refused(text_of(reply))),
            },
            _ if size > self.sent => return Err(LinkError::Unasked),
            _ => deliver(Arrival::Reply { ticket, request: &self.bytes[..size], reply }),
        }
        self.tickets.pop_front();
        self.bytes.consume(size);
        self.sent -= size;
        Ok(())
    }
}
