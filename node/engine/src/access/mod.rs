//! The node's users, and which of them each client is. [`levee_common::acl`] has the rules.

mod changes;
mod checks;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use levee_common::acl::{Log, Login, Name, Origin, User, Users};
use levee_common::command::CommandError;
use levee_common::pubsub::Topic;

pub use self::changes::{Proposal, Proposer};
use crate::client::{Client, Mode, Serial};
use crate::config::Config;
use crate::{ClientId, Engine};

#[derive(Default)]
pub(crate) struct Access {
    /// `None` on a member that Raft has yet to tell. Only the cluster can log in then.
    users: Option<Users>,
    /// Of the topology that they come from.
    pub version: u64,
    /// Users as routers have them from later versions. So a router never has to wait for a node to catch up.
    foretold: BTreeMap<Name, (u64, Arc<User>)>,
    pub log: Log,
    proposals: VecDeque<Proposal>,
    /// The clients that wait for Raft, each with the mode that it gets with its answer.
    unsettled: BTreeMap<Serial, Mode>,
}

impl Access {
    pub fn new(config: &Config) -> Self {
        Self {
            users: (!config.cluster_enabled).then(|| config.access.users_with_password()),
            ..Self::default()
        }
    }

    pub fn users(&self) -> Result<&Users, CommandError> {
        self.users.as_ref().ok_or(CommandError::ClusterDown)
    }

    /// That of a new connection.
    pub fn first_login(&self, origin: Origin) -> Login {
        self.users.as_ref().map_or_else(Login::anonymous, |users| Login::new(users, origin))
    }

    pub fn foretell(&mut self, version: u64, user: User) {
        if version > self.foretold.get(user.name()).map_or(self.version, |&(known, _)| known) {
            self.foretold.insert(user.name().clone(), (version, Arc::new(user)));
        }
    }

    /// That of a router's link, for the requests of one user's clients.
    pub fn login_for(&self, name: &[u8]) -> Login {
        let user = self.foretold.get(name).map(|(_, user)| user).or_else(|| self.users.as_ref()?.get(name));
        Login::cluster_acting_for(user.cloned().unwrap_or_else(|| Arc::new(User::nobody(name))))
    }
}

impl Client {
    pub fn log_in(&mut self, login: Login) {
        self.mode.set(Mode::ANONYMOUS, login.is_anonymous());
        self.mode.set(Mode::RESTRICTED, !login.user().is_unrestricted());
        self.login = login;
    }
}

impl Engine {
    /// `None` on a member that does not know them yet.
    pub fn users(&self) -> Option<&Users> {
        self.access.users.as_ref()
    }

    /// For tests and fuzzers, which have no secret to log in with.
    pub fn log_in_as_cluster(&mut self, client: ClientId) {
        self.clients[client].log_in(Login::cluster());
    }

    /// Takes a member's users from a version of the topology, unless it has a later one's. No script may be running.
    pub fn learn_users(&mut self, version: u64, users: &Users) {
        let access = &mut self.access;
        if access.users.is_some() && version <= access.version {
            return;
        }
        let is_news = access.users.as_ref() != Some(users) || !access.foretold.is_empty();
        access.version = version;
        access.foretold.retain(|_, (later, _)| *later > version);
        if is_news {
            self.replace_users(users.clone(), None);
        }
    }

    /// Closes the clients whose user has gone, or who listen where they no longer may. Whoever may have made the change
    /// first gets its reply.
    pub(crate) fn replace_users(&mut self, users: Users, running: Option<ClientId>) {
        let were_known = self.access.users.replace(users.clone()).is_some();
        if self.cluster.is_none() {
            self.config.access.password = users.required_password();
        }
        for id in Vec::from_iter(self.clients.iter().map(|(id, _)| id)) {
            let mut login = self.clients[id].login.clone();
            let (origin, mut may_stay) = (self.clients[id].profile.origin, true);
            match login.acted_for() {
                // Its router closes the clients.
                Some(user) => login = self.access.login_for(user.name().as_bytes()),
                None if login.is_cluster() => {}
                None if were_known => {
                    may_stay = login.follow(&users, origin) && self.may_keep_listening(id, login.user())
                }
                None => login = Login::new(&users, origin),
            }
            self.clients[id].log_in(login);
            match may_stay {
                true => {}
                false if running == Some(id) => self.clients[id].mode.insert(Mode::CLOSING),
                false if self.access.unsettled.contains_key(&self.clients[id].serial) => {
                    self.access.unsettled.insert(self.clients[id].serial, Mode::CLOSING);
                }
                false => self.kill(id),
            }
        }
    }

    fn may_keep_listening(&self, id: ClientId, user: &User) -> bool {
        let may_keep = |topic| self.pubsub.names(id, topic).iter().all(|name| user.may_listen(topic, name));
        !self.clients[id].mode.contains(Mode::SUBSCRIBED)
            || user.is_unrestricted()
            || Topic::ALL.into_iter().all(may_keep)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::log::StoppedClock;
    use crate::{Endpoints, Input, UnixMillis};

    fn connect(engine: &mut Engine, peer: &str) -> ClientId {
        let endpoints = Endpoints { peer: peer.parse().unwrap(), local: "192.0.2.2:6379".parse().unwrap() };
        engine.connect(endpoints, UnixMillis(0)).unwrap()
    }

    /// Returns the first word of the reply.
    fn say(engine: &mut Engine, client: ClientId, line: &str) -> String {
        engine
            .run(&mut [Input::new(client, format!("{line}\r\n").as_bytes(), usize::MAX)], &mut StoppedClock);
        let reply = String::from_utf8(std::mem::take(engine.output(client))).unwrap();
        reply.split_whitespace().next().unwrap().into()
    }

    #[test]
    fn a_user_without_a_password_is_for_this_machine_alone() {
        let engine = &mut Engine::new(Config::default());
        let [near, mapped, far] =
            ["127.0.0.1:9", "[::ffff:127.0.0.1]:9", "192.0.2.1:9"].map(|it| connect(engine, it));
        for (client, line, expected) in [
            (mapped, "PING", "+PONG"),
            (far, "PING", "-DENIED"),
            (far, "AUTH default anything", "-DENIED"),
            (far, "HELLO 3 AUTH default anything", "-DENIED"),
            (near, "ACL SETUSER app on >secret +ping", "+OK"),
            (far, "PING", "-DENIED"),
            (far, "AUTH app secret", "+OK"),
            (far, "PING", "+PONG"),
            (far, "RESET", "+RESET"),
            (far, "PING", "-DENIED"),
            (near, "CONFIG SET requirepass secret", "+OK"),
            (far, "PING", "-NOAUTH"),
            (near, "ACL SETUSER default nopass", "+OK"),
            (far, "PING", "-DENIED"),
            (near, "CONFIG SET protected-mode no", "+OK"),
        ] {
            assert_eq!(say(engine, client, line), expected, "{line}");
        }
        let later = connect(engine, "192.0.2.1:10");
        assert_eq!(say(engine, later, "PING"), "+PONG");
    }
}
