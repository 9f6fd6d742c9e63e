//! The event loop.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, ErrorKind, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::mpsc::{self, TryRecvError};
use std::time::{Duration, Instant};

use levee_common::command::ConnectionError;
use mio::event::Event;
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token, Waker};

use crate::client::{Client, ClientId, Next};
use crate::clients::Clients;
use crate::dispatch::{Conversation, Dispatcher};
use crate::link::{Link, LinkError};
use crate::links::LinkId;
use crate::process::Process;
use crate::routes::{Layout, Moved, Routes};
use crate::session::Session;
use crate::socket::Socket;

pub const MAX_CLIENTS: usize = 65_000;
const READ_SIZE: usize = 64 << 10;
const TICK: Duration = Duration::from_secs(1);

// A client's token is its id.
const LISTENER: usize = MAX_CLIENTS;
const LAYOUTS: usize = LISTENER + 1;
const FIRST_LINK: usize = LAYOUTS + 1;

pub struct Reactor {
    poll: Poll,
    listener: TcpListener,
    /// Whether connections wait that could not be accepted. They bring no second event.
    accept_failed: bool,
    layouts: mpsc::Receiver<Layout>,
    /// Closing the waker would cancel the handle's last wake-up.
    _waker: Arc<Waker>,
    clients: Clients,
    dispatcher: Dispatcher,
    alarms: BinaryHeap<Reverse<(Instant, ClientId)>>,
    /// Every socket reads into this, and keeps only what it could not use at once.
    space: Box<[u8]>,
}

/// Gives a reactor new layouts, and stops it when dropped.
pub struct Handle {
    // Fields drop in this order, so the reactor wakes to a closed channel.
    layouts: mpsc::Sender<Layout>,
    waker: WakeOnDrop,
}

struct WakeOnDrop(Arc<Waker>);

impl Drop for WakeOnDrop {
    fn drop(&mut self) {
        _ = self.0.wake();
    }
}

impl Handle {
    pub fn apply(&self, layout: Layout) -> io::Result<()> {
        // A reactor that has stopped reports why by itself.
        _ = self.layouts.send(layout);
        self.waker.0.wake()
    }
}

impl Reactor {
    pub fn new(listener: std::net::TcpListener, layout: Layout) -> io::Result<(Self, Handle)> {
        listener.set_nonblocking(true)?;
        let (poll, mut listener) = (Poll::new()?, TcpListener::from_std(listener));
        poll.registry().register(&mut listener, Token(LISTENER), Interest::READABLE)?;
        let waker = Arc::new(Waker::new(poll.registry(), Token(LAYOUTS))?);
        let (sender, layouts) = mpsc::channel();
        let reactor = Self {
            dispatcher: Dispatcher::new(Routes::new(layout), Process::new(listener.local_addr()?)),
            poll,
            listener,
            accept_failed: false,
            layouts,
            _waker: Arc::clone(&waker),
            clients: Clients::default(),
            alarms: BinaryHeap::new(),
            space: vec![0; READ_SIZE].into(),
        };
        Ok((reactor, Handle { layouts: sender, waker: WakeOnDrop(waker) }))
    }

    /// Serves until the handle is dropped.
    pub fn run(mut self) -> io::Result<()> {
        let mut events = Events::with_capacity(1024);
        let mut now = Instant::now();
        let mut next_tick = now + TICK;
        loop {
            let has_work = !self.clients.due.is_empty() || !self.dispatcher.links.due.is_empty();
            let wake_at = self.alarms.peek().map_or(next_tick, |Reverse((alarm, _))| next_tick.min(*alarm));
            let timeout = if has_work { Duration::ZERO } else { wake_at.saturating_duration_since(now) };
            match self.poll.poll(&mut events, Some(timeout)) {
                Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
                _ => now = Instant::now(),
            }
            for event in &events {
                match event.token().0 {
                    LISTENER => self.accept(),
                    LAYOUTS if self.apply_layouts() == TryRecvError::Disconnected => return Ok(()),
                    LAYOUTS => {}
                    token @ FIRST_LINK.. => self.note_link(LinkId(token - FIRST_LINK), event),
                    token => self.clients.note(ClientId(token as u32), event),
                }
            }
            while let Some(&Reverse((_, id))) = self.alarms.peek().filter(|Reverse((alarm, _))| *alarm <= now)
            {
                self.alarms.pop();
                self.clients.schedule(id);
            }
            self.turn();
            if now >= next_tick {
                next_tick = now + TICK;
                self.tick();
            }
        }
    }

    /// Nodes are written to before clients, so that they work while the router does.
    fn turn(&mut self) {
        for at in 0..self.dispatcher.links.due.len() {
            self.receive(self.dispatcher.links.due[at]);
        }
        self.dispatcher.process.connected_clients = self.clients.len();
        self.clients.for_each_due(|id, client| {
            self.alarms.extend(client.follow_redirects(&mut self.dispatcher).map(|at| Reverse((at, id))));
            client.read(&mut self.dispatcher, &mut self.space);
        });
        let mut failures = Vec::new();
        for at in 0..self.dispatcher.links.due.len() {
            let Dispatcher { links, routes, .. } = &mut self.dispatcher;
            let id = links.due[at];
            let Some(link) = links.get(id) else { continue };
            let flushed = link.flush(routes.node(id.node()), self.poll.registry(), Token(FIRST_LINK + id.0));
            failures.extend(flushed.err().map(|error| (id, error)));
        }
        self.dispatcher.links.end_turn();
        self.clients.end_turn(|client| client.write(&self.dispatcher.routes));
        // Clients that hear of a failure need a whole turn, as it may be time to resend their other requests.
        failures.into_iter().for_each(|(id, error)| self.fail(id, &error));
    }

    fn note_link(&mut self, id: LinkId, event: &Event) {
        if let Some(link) = self.dispatcher.links.get(id) {
            link.note(event);
            self.dispatcher.links.schedule(id);
        }
    }

    fn receive(&mut self, id: LinkId) {
        let Dispatcher { links, routes, .. } = &mut self.dispatcher;
        let Some(link) = links.get(id) else { return };
        let received = link.receive(&mut self.space, |ticket, request, reply| {
            let Some(client) = self.clients.redeem(ticket.client) else { return };
            match Moved::parse(reply) {
                None => client.deliver(ticket.sequence, request, reply),
                Some(moved) => {
                    routes.redirect(&moved);
                    client.bounce(ticket.sequence, request, moved.slot);
                }
            }
        });
        if let Err(error) = received {
            self.fail(id, &error);
        }
    }

    fn fail(&mut self, id: LinkId, error: &LinkError) {
        let Some(link) = self.dispatcher.links.get(id) else { return };
        link.fail(self.dispatcher.routes.node(id.node()), error, |ticket, request, reply| {
            if let Some(client) = self.clients.redeem(ticket.client) {
                client.deliver(ticket.sequence, request, reply);
            }
        });
    }

    fn apply_layouts(&mut self) -> TryRecvError {
        loop {
            match self.layouts.try_recv() {
                Ok(layout) => self.dispatcher.routes.apply(layout),
                Err(end) => return end,
            }
        }
    }

    fn accept(&mut self) {
        loop {
            match self.listener.accept() {
                Ok((stream, peer)) => {
                    _ = self
                        .admit(stream, peer)
                        .inspect_err(|error| tracing::debug!("lost a new client: {error}"))
                }
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return self.accept_failed = false,
                Err(error) => {
                    if !std::mem::replace(&mut self.accept_failed, true) {
                        tracing::warn!("cannot accept clients: {error}");
                    }
                    return;
                }
            }
        }
    }

    fn admit(&mut self, mut stream: TcpStream, peer: SocketAddr) -> io::Result<()> {
        let id = self.clients.next_id();
        if id.0 as usize >= MAX_CLIENTS {
            return stream.write_all(format!("-{}\r\n", ConnectionError::TooManyClients).as_bytes());
        }
        let socket = Socket::register(stream, self.poll.registry(), Token(id.0 as usize))?;
        self.dispatcher.process.connections += 1;
        let session = Session::new(self.dispatcher.process.connections, peer);
        self.clients.insert(Client::new(socket, Conversation::new(id, session)));
        Ok(())
    }

    fn tick(&mut self) {
        for id in self.dispatcher.links.ids() {
            if let Some(Err(error)) = self.dispatcher.links.get(id).map(Link::tick) {
                self.fail(id, &error);
            }
        }
        self.dispatcher.routes.retire(|node| self.dispatcher.links.release(node));
        self.dispatcher.trim();
        self.clients.retain(|client| client.tick() != Next::Close);
        if self.accept_failed {
            self.accept();
        }
    }
}
