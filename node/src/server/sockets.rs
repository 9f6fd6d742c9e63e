//! The sockets of the data thread: which exist, and which are ready.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use levee_common::net::Stream;
use levee_engine::{ClientId, Endpoints, Engine, Host};
use mio::{Events, Poll, Token};
use socket2::{SockRef, TcpKeepalive};

use super::buffers::Pool;
use super::connection::Connection;
use super::host::Surroundings;
use super::listener::Listener;
use crate::coupling::Lease;
use crate::descriptors::{Role, for_connections};

pub const WAKER: Token = Token(usize::MAX);
const LISTENERS: Token = Token(usize::MAX - 1);
/// The links between a shard's copies are so few that they share one.
const COPIES: Token = Token(usize::MAX - 2);

/// A storm of connections must not hold up those already there.
const ACCEPTS_PER_TURN: usize = 32;
const EVENTS_PER_TURN: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Arrivals {
    None,
    Waiting,
    /// Accepting failed, most likely for want of descriptors. It is tried again each turn, without hurry.
    Stalled,
}

/// What has happened on the links to other copies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stir {
    #[default]
    None,
    Ready,
    Closing,
}

pub struct Sockets {
    poll: Poll,
    events: Option<Events>,
    listeners: Vec<Listener>,
    arrivals: Arrivals,
    /// Indexed by client.
    pub(super) connections: Vec<Option<Connection>>,
    pub(super) ready: VecDeque<ClientId>,
    /// Those with replies that wait for the log. Some may have gone.
    pub(super) holding: Vec<ClientId>,
    pub(super) stir: Stir,
    /// A master's.
    pub(super) lease: Option<Lease>,
    pub(super) pool: Pool,
    pub(super) surroundings: Surroundings,
}

impl Sockets {
    pub fn new(poll: Poll, mut listeners: Vec<Listener>, surroundings: Surroundings) -> io::Result<Self> {
        for listener in &mut listeners {
            listener.register(poll.registry(), LISTENERS)?;
        }
        Ok(Self {
            poll,
            events: None,
            listeners,
            arrivals: Arrivals::None,
            connections: Vec::new(),
            ready: VecDeque::new(),
            holding: Vec::new(),
            stir: Stir::None,
            lease: None,
            pool: Pool::default(),
            surroundings,
        })
    }

    pub fn has_work(&self) -> bool {
        !self.ready.is_empty() || self.arrivals == Arrivals::Waiting
    }

    pub fn wait(&mut self, patience: Duration, engine: &mut Engine) -> io::Result<()> {
        let mut events = self.events.take().unwrap_or_else(|| Events::with_capacity(EVENTS_PER_TURN));
        match self.poll.poll(&mut events, Some(patience)) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(()),
            outcome => outcome?,
        }
        for event in &events {
            match event.token() {
                WAKER => {}
                COPIES if event.is_read_closed() || event.is_error() => self.stir = Stir::Closing,
                COPIES => self.stir = self.stir.max(Stir::Ready),
                LISTENERS if self.arrivals == Arrivals::Stalled => {}
                LISTENERS => self.arrivals = Arrivals::Waiting,
                Token(index) => {
                    if let Some((connection, _)) = self.connection(ClientId(index)) {
                        connection.note(event);
                        // At once, so that nothing pushed in this turn goes to a client that has left.
                        if connection.has_hung_up() {
                            engine.hang_up(ClientId(index));
                        }
                        self.enqueue(ClientId(index));
                    }
                }
            }
        }
        self.events = Some(events);
        Ok(())
    }

    #[inline]
    pub(super) fn connection(&mut self, client: ClientId) -> Option<(&mut Connection, &mut Pool)> {
        Some((self.connections.get_mut(client.0)?.as_mut()?, &mut self.pool))
    }

    #[inline]
    pub(super) fn enqueue(&mut self, client: ClientId) {
        if self
            .connection(client)
            .is_some_and(|(connection, _)| !std::mem::replace(&mut connection.is_queued, true))
        {
            self.ready.push_back(client);
        }
    }

    pub fn accept(&mut self, engine: &mut Engine) {
        let before = std::mem::replace(&mut self.arrivals, Arrivals::None);
        if before == Arrivals::None {
            return;
        }
        for listener in 0..self.listeners.len() {
            match self.accept_from(listener, engine) {
                Ok(()) => self.arrivals = Arrivals::Waiting,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => {
                    if before != Arrivals::Stalled {
                        tracing::warn!("cannot accept connections for now: {error}");
                    }
                    self.arrivals = Arrivals::Stalled;
                }
            }
        }
    }

    fn accept_from(&mut self, listener: usize, engine: &mut Engine) -> io::Result<()> {
        for _ in 0..ACCEPTS_PER_TURN {
            let newcomer = self.listeners[listener].accept(engine.config())?;
            if let Err(error) = newcomer.and_then(|(socket, endpoints)| self.adopt(socket, endpoints, engine))
            {
                tracing::debug!("dropped a new connection: {error}");
            }
        }
        Ok(())
    }

    fn adopt(&mut self, mut socket: Stream, endpoints: Endpoints, engine: &mut Engine) -> io::Result<()> {
        let room = engine.make_room_for_connection(for_connections(Role::of_node(engine.config())));
        let client = match room.and_then(|()| engine.connect(endpoints, self.clock().into())) {
            Ok(client) => client,
            Err(refusal) => return socket.write_all(format!("-{refusal}\r\n").as_bytes()),
        };
        socket.register(self.poll.registry(), Token(client.0)).inspect_err(|_| engine.disconnect(client))?;
        engine.offer_loans(client);
        self.connections.resize_with(self.connections.len().max(client.0 + 1), || None);
        self.connections[client.0] = Some(Connection::new(socket));
        Ok(())
    }

    /// Adds a link to another copy to the event loop.
    pub fn watch(&self, socket: Stream) -> io::Result<Stream> {
        // An idle link carries nothing, so only the kernel can find that it is gone.
        let probes =
            TcpKeepalive::new().with_time(Duration::from_secs(1)).with_interval(Duration::from_secs(1));
        SockRef::from(socket.tcp()).set_tcp_keepalive(&probes.with_retries(3))?;
        socket.register(self.poll.registry(), COPIES)?;
        Ok(socket)
    }

    /// Takes a client's socket out of the event loop.
    pub fn detach(&mut self, client: ClientId, engine: &mut Engine) -> Option<Stream> {
        let socket = self.remove(client, engine)?.socket;
        socket.deregister(self.poll.registry()).ok().map(|()| socket)
    }

    pub(super) fn close(&mut self, client: ClientId, engine: &mut Engine) {
        // Closing the socket also takes it out of the poll.
        self.remove(client, engine);
    }

    fn remove(&mut self, client: ClientId, engine: &mut Engine) -> Option<Connection> {
        let connection = self.connections.get_mut(client.0)?.take()?;
        if connection.is_queued {
            self.ready.retain(|&queued| queued != client);
        }
        engine.disconnect(client);
        Some(connection)
    }
}
