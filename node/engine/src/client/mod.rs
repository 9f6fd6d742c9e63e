//! What the engine knows about each connection.

pub mod blocking;
mod budget;
pub mod gate;
pub mod key_map;
pub(crate) mod loans;
mod push;
pub mod saved;
mod seats;
pub mod transaction;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::{Index, IndexMut};

use levee_common::acl::{Login, Origin};
use levee_common::command::Spec;
use levee_common::handshake::Identity;
use levee_common::resp::{Reply, RequestParser};
use slab::Slab;

use self::blocking::Blocked;
use self::budget::{Budget, Footprint};
use self::seats::Seats;
use self::transaction::Transaction;
use crate::UnixMillis;
use crate::log::Dependency;

/// Names a client while it is connected, and may name another afterwards. Small, so it can index an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClientId(pub usize);

/// What `CLIENT ID` answers. It is never used again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Serial(pub i64);

#[derive(Clone, Copy, Debug)]
pub struct Endpoints {
    pub peer: SocketAddr,
    pub local: SocketAddr,
}

/// What the node should do with a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientState {
    Ready,
    /// Its requests must wait, until the engine asks for attention to it.
    Suspended,
    /// Its output must stay unsent, until the engine asks for attention to it.
    Withheld,
    /// Close it once its output is sent.
    Closing,
    /// Send what the socket takes at once, and close it.
    Dismissed,
    /// Close it now.
    Killed,
}

bitflags::bitflags! {
    /// How a client differs from the usual one, whose requests take a shorter path.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(crate) struct Mode: u32 {
        const CLOSING = 1 << 0;
        const KILLED = 1 << 1;
        const BLOCKED = 1 << 2;
        /// The gate holds its next request.
        const PAUSED = 1 << 3;
        /// Between `MULTI` and `EXEC`.
        const QUEUING = 1 << 4;
        const REPLY_OFF = 1 << 5;
        const REPLY_SKIP = 1 << 6;
        /// It has closed its side, so it must not take an element that it may never read.
        const HUNG_UP = 1 << 7;
        const NO_TOUCH = 1 << 8;
        const SUBSCRIBED = 1 << 9;
        /// It has subscribed, and other members have yet to learn of that.
        const WITHHELD = 1 << 10;
        const TRACKING = 1 << 11;
        /// `CLIENT CACHING` covers its next command.
        const CACHING_NEXT = 1 << 12;
        /// `CLIENT CACHING` covers its current command or transaction.
        const CACHING = 1 << 13;
        /// The node is doing an errand for it.
        const AWAITING = 1 << 14;
        /// A router's connection, which many clients share.
        const ROUTED = 1 << 15;
        /// It is a router's, and has been refused a request. The rest are ignored.
        const STOPPED = 1 << 16;
        /// It has come past `maxclients`, and has yet to say whose it is.
        const GUEST = 1 << 23;

        /// Its next request has a place among those that wait for held slots.
        const IN_LINE = 1 << 20;
        const MONITORING = 1 << 27;

        const LISTENING = Self::SUBSCRIBED.bits() | Self::MONITORING.bits();
        /// It has yet to log in.
        const ANONYMOUS = 1 << 28;
        /// Its user may not do everything.
        const RESTRICTED = 1 << 29;

        const SUSPENDED = Self::CLOSING.bits() | Self::AWAITING.bits() | Self::BLOCKED.bits() | Self::PAUSED.bits();
    }
}

/// What only `CLIENT LIST` and its like read.
#[derive(Debug)]
pub(crate) struct Profile {
    pub endpoints: Endpoints,
    pub connected_at: UnixMillis,
    pub identity: Identity,
    pub accepts_replica_reads: bool,
    pub no_evict: bool,
    pub origin: Origin,
    is_seated: bool,
    /// What `RELAY COVERS` expects for the next command on the whole keyspace.
    pub expected_slots: Option<u64>,
    /// The number by which its router has named itself.
    pub router: Option<i64>,
}

#[derive(Debug)]
pub(crate) struct Client {
    pub serial: Serial,
    pub parser: RequestParser,
    /// Output that the node has not yet taken. While one of the client's own commands runs, its reply is
    /// written elsewhere, and whatever is added here follows that reply.
    pub reply: Reply,
    pub loans: loans::Loans,
    /// At most this much of its unsent output, here and in the node, is pushes.
    pub unsent_pushes: usize,
    pub footprint: Footprint,
    pub database: usize,
    pub mode: Mode,
    /// Change it through [`log_in`](Self::log_in).
    pub login: Login,
    pub transaction: Transaction,
    pub blocked: Option<Box<Blocked>>,
    pub last_command: Option<&'static Spec>,
    /// When bytes last came or went.
    pub last_active: UnixMillis,
    pub profile: Box<Profile>,
    pub dependency: Dependency,
    /// When its request that waits for a snapshot is refused instead.
    pub patience_end: Option<UnixMillis>,
    /// Whether it has been given output outside its own turn, since the node last took its output.
    pub was_attended: bool,
    needs_attention: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Clients {
    connected: Slab<Client>,
    by_serial: BTreeMap<Serial, ClientId>,
    last_serial: Serial,
    attention: Vec<ClientId>,
    pub budget: Budget,
    seats: Seats,
}

impl Clients {
    pub fn add(&mut self, endpoints: Endpoints, now: UnixMillis) -> ClientId {
        self.last_serial.0 += 1;
        let id = ClientId(self.connected.insert(Client::new(self.last_serial, endpoints, now)));
        self.by_serial.insert(self.last_serial, id);
        id
    }

    /// Adds a client that has no connection, cannot be listed, counted or found, and may do all that the cluster may.
    pub fn add_internal(&mut self) -> ClientId {
        let nowhere = SocketAddr::from(([0; 4], 0));
        let endpoints = Endpoints { peer: nowhere, local: nowhere };
        ClientId(self.connected.insert(Client::new(Serial::default(), endpoints, UnixMillis::default())))
    }

    pub fn remove(&mut self, id: ClientId) {
        self.charge(id, 0);
        self.set_seated(id, false);
        let client = self.connected.remove(id.0);
        self.by_serial.remove(&client.serial);
        if client.needs_attention {
            self.attention.retain(|&other| other != id);
        }
    }

    pub fn len(&self) -> usize {
        self.by_serial.len()
    }

    /// The clients that have not been killed, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (ClientId, &Client)> {
        let clients = self.by_serial.values().map(|&id| (id, &self[id]));
        clients.filter(|(_, client)| !client.mode.contains(Mode::KILLED))
    }

    /// For when the log starts over, perhaps at a lower offset.
    pub fn forget_dependencies(&mut self) {
        self.connected.iter_mut().for_each(|(_, client)| client.dependency = Dependency::default());
    }

    pub fn find(&self, serial: Serial) -> Option<ClientId> {
        self.by_serial.get(&serial).copied()
    }

    /// Has the node look at a client outside that client's turn, to send its output or act on its state.
    #[inline]
    pub fn attend(&mut self, id: ClientId) -> &mut Client {
        let client = &mut self.connected[id.0];
        client.was_attended = true;
        if !std::mem::replace(&mut client.needs_attention, true) {
            self.attention.push(id);
        }
        client
    }

    #[inline]
    pub fn next_to_attend(&mut self) -> Option<ClientId> {
        self.attention.pop().inspect(|id| self.connected[id.0].needs_attention = false)
    }
}

impl Client {
    /// Ends its wait for an errand. Returns where the answer goes, unless it has asked for none.
    pub fn end_errand(&mut self) -> Option<&mut Reply> {
        let is_muted = self.mode.intersects(Mode::REPLY_OFF | Mode::REPLY_SKIP);
        self.mode.remove(Mode::AWAITING | Mode::REPLY_SKIP);
        (!is_muted).then_some(&mut self.reply)
    }

    fn new(serial: Serial, endpoints: Endpoints, now: UnixMillis) -> Self {
        let identity = Identity::default();
        Self {
            serial,
            parser: RequestParser::default(),
            reply: Reply::default(),
            loans: Default::default(),
            unsent_pushes: 0,
            footprint: Footprint::default(),
            database: 0,
            mode: Mode::empty(),
            login: Login::cluster(),
            transaction: Transaction::default(),
            blocked: None,
            last_command: None,
            last_active: now,
            profile: Box::new(Profile {
                endpoints,
                connected_at: now,
                identity,
                accepts_replica_reads: false,
                no_evict: false,
                origin: Origin::default(),
                is_seated: false,
                expected_slots: None,
                router: None,
            }),
            dependency: Dependency::default(),
            patience_end: None,
            was_attended: false,
            needs_attention: false,
        }
    }

    #[inline]
    pub fn state(&self) -> ClientState {
        match self.mode {
            mode if !mode.intersects(Mode::SUSPENDED | Mode::WITHHELD) => ClientState::Ready,
            mode if mode.contains(Mode::KILLED) => ClientState::Killed,
            mode if mode.contains(Mode::CLOSING | Mode::GUEST) => ClientState::Dismissed,
            mode if mode.contains(Mode::CLOSING) => ClientState::Closing,
            mode if mode.contains(Mode::WITHHELD) => ClientState::Withheld,
            _ => ClientState::Suspended,
        }
    }
}

impl Index<ClientId> for Clients {
    type Output = Client;

    #[inline]
    fn index(&self, id: ClientId) -> &Client {
        &self.connected[id.0]
    }
}

impl IndexMut<ClientId> for Clients {
    #[inline]
    fn index_mut(&mut self, id: ClientId) -> &mut Client {
        &mut self.connected[id.0]
    }
}
