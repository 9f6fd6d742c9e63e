//! What a client has set on its connection.

use std::io;
use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsRawFd, RawFd};
use std::time::Instant;

use levee_common::acl::{Login, Origin};
use levee_common::clients::{Scope, Tracker};
use levee_common::command::{Command, Spec};
use levee_common::handshake::Identity;
use levee_common::resp::Protocol;

use crate::link::Dialect;
use crate::links::LinkId;
use crate::listening::Subscriptions;
use crate::routes::NodeId;
use crate::transaction::Transaction;

bitflags::bitflags! {
    /// How a client differs from the usual one, whose requests take a shorter path.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Mode: u16 {
        /// No further request is served, and the connection closes after the last reply.
        const CLOSING = 1 << 0;
        /// Between `MULTI` and `EXEC`.
        const QUEUING = 1 << 1;
        const REPLY_OFF = 1 << 2;
        const REPLY_SKIP = 1 << 3;
        const SUBSCRIBED = 1 << 4;
        const TRACKING = 1 << 5;
        /// `CLIENT CACHING` covers its next command.
        const CACHING_NEXT = 1 << 6;
        /// `CLIENT CACHING` covers its current command or transaction.
        const CACHING = 1 << 7;
        /// A change to its subscriptions may be in flight.
        const RESUBSCRIBING = 1 << 8;
        const MONITORING = 1 << 14;
        /// It has yet to log in.
        const ANONYMOUS = 1 << 13;
        /// Its user may not do everything.
        const RESTRICTED = 1 << 15;

        const LISTENING = Self::SUBSCRIBED.bits() | Self::MONITORING.bits();
        /// All its requests take its own links, where they keep their order among the pushes.
        const ON_OWN_LINKS = Self::SUBSCRIBED.bits() | Self::RESUBSCRIBING.bits() | Self::TRACKING.bits();
    }
}

/// The errand that a client is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Busy {
    Working,
    /// It may take any time.
    Blocked,
}

#[derive(Debug)]
pub struct Session {
    pub id: i64,
    pub mode: Mode,
    /// Change it through [`log_in`](Self::log_in).
    pub login: Login,
    pub origin: Origin,
    pub dialect: Dialect,
    pub last_command: Option<&'static Spec>,
    pub last_active: Instant,
    pub busy: Option<Busy>,
    /// It has closed its side, so it must not take an element that it may never read.
    pub has_hung_up: bool,
    pub is_killed: bool,
    pub no_evict: bool,
    /// Whether it has sent requests in a database that it has since left.
    pub has_wandered: bool,
    pub identity: Identity,
    pub transaction: Transaction,
    pub subscriptions: Subscriptions,
    pub tracker: Option<Tracker>,
    /// What the tracker's prefixes cost.
    pub prefixes_size: usize,
    /// Its own, at most one to each node.
    pub links: Vec<(NodeId, LinkId)>,
    pub peer: SocketAddr,
    pub local: SocketAddr,
    pub descriptor: RawFd,
    pub opened: Instant,
}

impl Session {
    pub fn new(id: i64, stream: &TcpStream, is_protected: bool, now: Instant) -> io::Result<Self> {
        Ok(Self {
            id,
            mode: Mode::ANONYMOUS,
            login: Login::anonymous(),
            origin: Origin::of(stream.peer_addr()?.ip(), is_protected),
            dialect: Dialect::default(),
            last_command: None,
            last_active: now,
            busy: None,
            has_hung_up: false,
            is_killed: false,
            no_evict: false,
            has_wandered: false,
            identity: Identity::default(),
            transaction: Transaction::default(),
            subscriptions: Subscriptions::default(),
            tracker: None,
            prefixes_size: 0,
            links: Vec::new(),
            peer: stream.peer_addr()?,
            local: stream.local_addr()?,
            descriptor: stream.as_raw_fd(),
            opened: now,
        })
    }

    /// Ends what was set for the last command alone.
    pub fn begin(&mut self, spec: &'static Spec) {
        self.last_command = Some(spec);
        self.mode.remove(Mode::REPLY_SKIP);
        // `CLIENT CACHING` lasts up to and through the next command that is not `CLIENT`'s.
        if !self.mode.contains(Mode::QUEUING) {
            self.mode.set(Mode::CACHING, self.mode.contains(Mode::CACHING_NEXT));
            if !matches!(spec.command, Command::Client(_)) {
                self.mode.remove(Mode::CACHING_NEXT);
            }
        }
    }

    /// The cost of the names that it subscribes to, watches and tracks.
    #[inline]
    pub fn names_size(&self) -> usize {
        self.subscriptions.size + self.transaction.watches.size + self.prefixes_size
    }

    pub fn link_to(&self, node: NodeId) -> Option<LinkId> {
        self.links.iter().find(|&&(linked, _)| linked == node).map(|&(_, id)| id)
    }

    /// Whether it needs links even while it asks for nothing.
    pub fn is_listening(&self) -> bool {
        self.mode.contains(Mode::SUBSCRIBED) || self.listens_to_all()
    }

    /// Whether it needs one to every master.
    pub fn listens_to_all(&self) -> bool {
        self.mode.contains(Mode::MONITORING)
            || self.tracker.as_ref().is_some_and(|tracker| tracker.scope == Scope::Broadcast)
    }

    /// Whether closing an idle link of its own would lose something.
    pub fn needs_links(&self) -> bool {
        self.mode.intersects(Mode::LISTENING | Mode::TRACKING)
            || self.transaction.is_watching()
            || self.busy.is_some()
    }

    /// Whether it has subscriptions in RESP2, where it could not tell most replies from messages.
    pub fn is_in_subscriber_mode(&self) -> bool {
        self.mode.contains(Mode::SUBSCRIBED) && self.dialect.protocol == Protocol::Resp2
    }

    /// The command that must precede its current one on any node.
    pub fn preamble(&self) -> &'static [u8] {
        match self.tracker.as_ref().filter(|_| self.mode.contains(Mode::CACHING)).map(|tracker| tracker.scope)
        {
            Some(Scope::OptIn) => b"*3\r\n$6\r\nCLIENT\r\n$7\r\nCACHING\r\n$3\r\nYES\r\n",
            Some(Scope::OptOut) => b"*3\r\n$6\r\nCLIENT\r\n$7\r\nCACHING\r\n$2\r\nNO\r\n",
            _ => b"",
        }
    }
}
