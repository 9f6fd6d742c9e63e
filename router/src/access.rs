//! Who each client is, and what it may ask for.
//!
//! The router checks every request itself, before it splits or answers it. The nodes check again, and they alone can
//! see what a script does, so a link says whose requests follow.

use std::sync::Arc;

use foldhash::HashSet;
use levee_common::acl::{Credentials, Denial, Incident, Login, Name, Reason, Setting, User, Users};
use levee_common::command::{AclCommand, Command, ConnectionError};
use levee_common::pubsub::Topic;

use crate::dispatch::{Conversation, Dispatcher};
use crate::error::Failure;
use crate::link::Link;
use crate::routes::Layout;
use crate::serve::Request;
use crate::session::{Mode, Session};
use crate::worker::Worker;

/// Past this backlog on the link, refusals go unlogged. Anyone can cause them.
const MAX_LOG_BACKLOG: usize = 1 << 20;

pub struct Access {
    pub users: Users,
    /// The version of the topology that they were first seen in. Zero if they are as every link starts out.
    pub since: u64,
    /// The latest version that has been seen.
    pub heard: u64,
    /// Whether the cluster has turned protected mode off.
    pub is_unprotected: bool,
}

impl Access {
    pub fn new(layout: &Layout) -> Self {
        let (users, since) = match Users::default() {
            users if users == layout.users => (users, 0),
            _ => (layout.users.clone(), layout.version),
        };
        Self { users, since, heard: layout.version, is_unprotected: layout.is_unprotected }
    }

    /// Whom the router's own requests run as. While nobody is restricted, the user that links start with will do.
    pub fn own_user(&self) -> Arc<User> {
        if self.since == 0 { self.users.default_user().clone() } else { Login::cluster().user().clone() }
    }
}

/// Whom a link's requests are checked as.
pub struct Agency {
    user: Arc<User>,
    /// The users whose rights the node has been sent, and their [`Access::since`].
    introduced: (HashSet<Name>, u64),
}

impl Default for Agency {
    fn default() -> Self {
        Self { user: Users::default().default_user().clone(), introduced: Default::default() }
    }
}

impl Link {
    /// Has the requests that follow checked as a user's. Users share a link, so their number costs no connections.
    #[inline(always)]
    pub fn act_for(&mut self, user: &Arc<User>, since: u64) {
        if !Arc::ptr_eq(&self.agency.user, user) {
            self.switch_to(user, since);
        }
    }

    /// The node may not have heard of the user's latest rights yet, so the first time they go along.
    #[inline(never)]
    fn switch_to(&mut self, user: &Arc<User>, since: u64) {
        let (name, introduced) = (user.name(), &mut self.agency.introduced);
        if introduced.1 != since {
            *introduced = (HashSet::default(), since);
        }
        if user.is_cluster() {
            self.post(&["RELAY", "AS"]);
        } else if introduced.0.contains(name) {
            self.post(&[b"RELAY", &b"AS"[..], name.as_bytes()]);
        } else {
            introduced.0.insert(name.clone());
            self.post(&[
                b"RELAY",
                &b"AS"[..],
                name.as_bytes(),
                since.to_string().as_bytes(),
                &user.encode_rights(),
            ]);
        }
        self.agency.user = user.clone();
    }
}

impl Session {
    pub fn log_in(&mut self, login: Login) {
        self.mode.set(Mode::ANONYMOUS, login.is_anonymous());
        self.mode.set(Mode::RESTRICTED, !login.user().is_unrestricted());
        self.login = login;
    }

    /// Returns false if its user has gone, or it listens where it no longer may.
    fn follow(&mut self, users: &Users) -> bool {
        let mut login = self.login.clone();
        let exists = login.is_cluster() || login.follow(users, self.origin);
        self.log_in(login);
        if self.mode.contains(Mode::QUEUING) {
            self.transaction.queue.require_errand();
        }
        let may_keep = |topic| {
            self.subscriptions.names(topic).iter().all(|name| self.login.user().may_listen(topic, name))
        };
        exists && Topic::ALL.into_iter().all(may_keep)
    }
}

impl Worker {
    pub fn learn_users(&mut self, layout: &Layout) {
        let access = &mut self.dispatcher.access;
        (access.heard, access.is_unprotected) = (layout.version, layout.is_unprotected);
        if access.users == layout.users {
            return;
        }
        (access.users, access.since) = (layout.users.clone(), layout.version);
        for id in Vec::from_iter(self.clients.iter().map(|client| client.conversation.id)) {
            let Some(session) = self.clients.get_mut(id).map(|client| &mut client.conversation.session)
            else {
                continue;
            };
            if !session.follow(&layout.users) {
                // Whoever has deleted its own user still gets the reply.
                let is_deleting =
                    session.last_command.is_some_and(|it| it.command == Command::Acl(AclCommand::DelUser));
                session.is_killed |= !is_deleting;
                session.mode.insert(Mode::CLOSING);
                self.clients.schedule(id);
            }
        }
    }
}

impl Dispatcher {
    /// `command` is the first word of the request. A failure changes nothing.
    pub fn log_in(
        &mut self,
        client: &mut Conversation,
        credentials: Credentials<'_>,
        command: &[u8],
    ) -> Result<(), Failure> {
        let Some(login) = Login::with(credentials, Some(&self.access.users), Some(&self.crew.trust.secret))
        else {
            self.note(client, Reason::Auth, Setting::TopLevel, command, credentials.user);
            return Err(ConnectionError::WrongPassword.into());
        };
        login.check_origin(client.session.origin)?;
        client.session.log_in(login);
        Ok(())
    }

    #[cold]
    pub fn note_denial(
        &mut self,
        client: &Conversation,
        denial: Denial,
        setting: Setting,
        request: Request<'_>,
    ) {
        let user = client.session.login.user().name().as_bytes();
        self.note(client, denial.reason, setting, denial.object(request.spec, request.words), user);
    }

    /// The home node keeps the log, so that every router can show it. No reply waits for that.
    fn note(&mut self, client: &Conversation, reason: Reason, setting: Setting, object: &[u8], user: &[u8]) {
        let Ok(home) = self.routes.route(self.routes.home) else { return };
        let (line, link) =
            (client.record(self.now).to_string(), self.shared_link(home, client.session.dialect));
        if link.queued_bytes() < MAX_LOG_BACKLOG {
            let incident = Incident { reason, setting, object, user, client: line.as_bytes() };
            link.post(&[&[&b"RELAY"[..], b"DENIED"], &incident.words()[..]].concat());
        }
    }
}
