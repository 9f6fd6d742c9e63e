//! All that one thread owns, and the steps of its turn.

use std::io;
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use levee_common::acl::Login;
use levee_common::net::Stream;
use mio::{Registry, Token};
use socket2::{SockRef, TcpKeepalive};

use crate::client::Client;
use crate::clients::Clients;
use crate::crew::Crew;
use crate::dispatch::{Conversation, Dispatcher};
use crate::link::{Arrival, Lane, LinkError, Waiter};
use crate::links::LinkId;
use crate::pushes::Postman;
use crate::reactor::token_of;
use crate::routes::Layout;
use crate::session::{Busy, Session};
use crate::socket::Socket;

const TICKS_PER_SECOND: u64 = 10;
/// A node may have dropped a script, so what it is known to have is forgotten this often.
const SCRIPT_SECONDS: u64 = 10;
/// A client whose host has vanished would otherwise keep its place, and its links, for ever.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(300))
    .with_interval(Duration::from_secs(100))
    .with_retries(3);

pub struct Worker {
    pub clients: Clients,
    pub dispatcher: Dispatcher,
    /// New clients, with their ids.
    pub arrivals: Vec<(i64, TcpStream)>,
    ticks: u64,
}

impl Worker {
    pub fn new(crew: Arc<Crew>, thread: usize, layout: Layout) -> Self {
        let dispatcher = Dispatcher::new(crew, thread, layout);
        Self { clients: Clients::default(), dispatcher, arrivals: Vec::new(), ticks: 0 }
    }

    pub fn next_deadline(&self, now: Instant, next_tick: Instant) -> Instant {
        let Dispatcher { links, routes, tasks, pause, .. } = &self.dispatcher;
        if !self.clients.due.is_empty() || !links.due.is_empty() || routes.has_news || tasks.has_new() {
            return now;
        }
        let deadlines = [routes.next_lift(), tasks.next_alarm(), pause.map(|(_, end)| end)];
        deadlines.into_iter().flatten().fold(next_tick, Instant::min)
    }

    pub fn apply(&mut self, layout: Layout) {
        self.learn_users(&layout);
        if self.dispatcher.routes.apply(layout, self.dispatcher.now) {
            self.dispatcher.known_scripts.clear();
            self.dispatcher.untended.extend(self.clients.listeners());
            self.check_links(false);
        }
    }

    pub fn admit_arrivals(&mut self, registry: &Registry) {
        for (serial, stream) in std::mem::take(&mut self.arrivals) {
            let id = self.clients.next_id();
            let open = || -> io::Result<Client> {
                SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE)?;
                let is_protected =
                    self.dispatcher.crew.settings.is_protected && !self.dispatcher.access.is_unprotected;
                let mut session = Session::new(serial, &stream, is_protected, self.dispatcher.now)?;
                session.log_in(Login::new(&self.dispatcher.access.users, session.origin));
                let stream = Stream::accepted(stream, self.dispatcher.crew.trust.tls.as_ref())?;
                let socket = Socket::register(stream, registry, Token(id.0 as usize))?;
                Ok(Client::new(socket, Conversation::new(id, session), &self.dispatcher.crew.settings.limits))
            };
            match open() {
                Ok(client) => self.clients.insert(client),
                Err(error) => {
                    tracing::debug!("lost a new client: {error}");
                    self.dispatcher.crew.clients.fetch_sub(1, Relaxed);
                }
            }
        }
    }

    /// Lets whatever waited for a time, or for a route, try again.
    pub fn keep_time(&mut self) {
        let Dispatcher { routes, tasks, pause, held, now, .. } = &mut self.dispatcher;
        tasks.ring_alarms(*now);
        let has_resumed = pause.take_if(|(_, end)| end <= now).is_some();
        if routes.take_news(*now) || has_resumed {
            std::mem::take(held).into_iter().for_each(|id| _ = self.clients.schedule(id));
            tasks.announce_news();
            self.tend_listeners();
        }
    }

    pub fn receive(&mut self, space: &mut [u8]) {
        for at in 0..self.dispatcher.links.due.len() {
            let id = self.dispatcher.links.due[at];
            if let Err(error) = self.receive_from(id, space) {
                self.close_link(id, &error);
            }
        }
    }

    fn receive_from(&mut self, id: LinkId, space: &mut [u8]) -> Result<(), LinkError> {
        let Dispatcher { links, tasks, near, crew, untended, .. } = &mut self.dispatcher;
        let Some(link) = links.get_mut(id) else { return Ok(()) };
        let (clients, lane, is_home) = (&mut self.clients, link.lane, link.is_home);
        link.receive(space, |arrival| match (arrival, lane) {
            (Arrival::Reply { ticket, request, reply }, _) => match (ticket.waiter, lane) {
                (Waiter::Client(client, sequence), _) => {
                    if ticket.terms.fills_near_cache {
                        near.fill(request, reply);
                    }
                    if let Some(client) = clients.redeem(client) {
                        client.conversation.replies.arrive(sequence, request, reply);
                    }
                }
                (Waiter::Task(call), _) => {
                    // Pushes must not overtake the reply while it passes through the errand.
                    if let Lane::Own(client) = lane
                        && let Some(client) = clients.schedule(client)
                    {
                        client.conversation.session.busy = Some(Busy::Working);
                    }
                    tasks.answer(call, Ok(reply.to_vec()));
                }
                (Waiter::Resumption, Lane::Own(client)) => Postman { clients, crew }.invalidate(client, None),
                _ => {}
            },
            (Arrival::Invalidation(keys), Lane::Shared) => near.invalidate(keys),
            (Arrival::Invalidation(keys), Lane::Own(client)) => {
                Postman { clients, crew }.invalidate(client, keys)
            }
            (Arrival::Message(push), Lane::Own(client)) => {
                Postman { clients, crew }.deliver(client, push, is_home, untended)
            }
            (Arrival::Monitored(line), Lane::Own(client)) if let Some(client) = clients.schedule(client) => {
                client.conversation.push_lines(line)
            }
            _ => {}
        })
    }

    pub fn read_requests(&mut self, space: &mut [u8]) {
        self.clients.for_each_due(|client| client.read(&mut self.dispatcher, space));
    }

    /// Nodes are written to before clients, so that they work while the router does.
    pub fn write(&mut self, registry: &Registry) {
        self.feed_monitors();
        let Dispatcher { links, routes, crew, .. } = &mut self.dispatcher;
        let failures = links.flush_due(|id, link| match link.has_socket() {
            true => link.flush(),
            false => link.connect(routes.node(link.node), crew.trust.tls.as_ref(), registry, token_of(id)),
        });
        self.clients.end_turn(|client| client.write(routes, &crew.settings.limits));
        self.keep_to_budget();
        // Clients that hear of a failure need a whole turn, as it may be time to resend their other requests.
        failures.into_iter().for_each(|(id, error)| self.close_link(id, &error));
        self.release_departed();
    }

    fn release_departed(&mut self) {
        while let Some(links) = self.clients.departed.pop() {
            self.dispatcher.crew.clients.fetch_sub(1, Relaxed);
            links.into_iter().for_each(|(_, id)| self.close_link(id, &LinkError::Released));
        }
    }

    pub fn tick(&mut self) {
        self.ticks += 1;
        self.check_links(true);
        // Deadlines pass without any event.
        let Dispatcher { routes, held, tasks, untended, .. } = &mut self.dispatcher;
        routes.has_news |= !held.is_empty() || !untended.is_empty() || tasks.awaits_news();
        if self.ticks.is_multiple_of(TICKS_PER_SECOND * SCRIPT_SECONDS) {
            self.dispatcher.known_scripts.clear();
        }
        if self.ticks.is_multiple_of(TICKS_PER_SECOND) {
            self.dispatcher.tidy();
            self.clients.tick(&self.dispatcher.crew.settings.limits);
            self.release_departed();
        }
    }
}
