//! Who a connection is.

use std::sync::{Arc, LazyLock};

use super::user::Account;
use super::{CLUSTER_LABEL, DEFAULT_USER, Denial, Origin, PasswordHash, User, Users};
use crate::command::{Args, Command, CommandError, ConnectionError, Flags, Group, MonitoringCommand, Spec};
use crate::net::{CLUSTER_USER, Secret};

static CLUSTER: LazyLock<Arc<User>> = LazyLock::new(|| Arc::new(Account::open(CLUSTER_LABEL).into()));

#[derive(Clone, Copy)]
pub struct Credentials<'a> {
    pub user: &'a [u8],
    pub password: &'a [u8],
}

impl<'a> Credentials<'a> {
    /// Reads the arguments of `AUTH`. `users` is `None` while they are not known.
    pub fn parse(args: Args<'a>, users: Option<&Users>) -> Result<Self, CommandError> {
        match *args.rest() {
            [_] if users.is_some_and(|users| users.default_user().account.takes_any_password) => {
                Err(ConnectionError::NoPasswordSet.into())
            }
            [password] => Ok(Self { user: DEFAULT_USER.as_bytes(), password }),
            [user, password] => Ok(Self { user, password }),
            _ => Err(CommandError::Syntax),
        }
    }

    pub fn are_the_clusters(self) -> bool {
        self.user == CLUSTER_USER.as_bytes()
    }
}

#[derive(Clone, Debug)]
pub struct Login {
    user: Arc<User>,
    standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Standing {
    /// It must log in first.
    Anonymous,
    /// It had to, and has not. But at present the default user needs no password.
    Tolerated,
    LoggedIn,
    /// One of the cluster's own processes, which may be acting for a user.
    Cluster,
}

impl Login {
    /// That of a new connection.
    pub fn new(users: &Users, origin: Origin) -> Self {
        let user = users.default_user().clone();
        Self {
            standing: if is_welcome(&user, origin) { Standing::LoggedIn } else { Standing::Anonymous },
            user,
        }
    }

    /// For while the users are not known.
    pub fn anonymous() -> Self {
        static NOBODY: LazyLock<Arc<User>> =
            LazyLock::new(|| Arc::new(User::nobody(DEFAULT_USER.as_bytes())));
        Self { user: NOBODY.clone(), standing: Standing::Anonymous }
    }

    /// `users` is not needed for the cluster's own credentials, nor `secret` for any other.
    pub fn with(
        credentials: Credentials<'_>,
        users: Option<&Users>,
        secret: Option<&Secret>,
    ) -> Option<Self> {
        if credentials.are_the_clusters() {
            return secret?.is_token(credentials.password).then(Self::cluster);
        }
        // First, so that a name that exists takes no longer than one that does not.
        let hash = PasswordHash::of(credentials.password);
        let user = users?.get(credentials.user)?;
        let Account { is_enabled, takes_any_password, ref passwords, .. } = user.account;
        (is_enabled & (takes_any_password | hash.is_among(passwords)))
            .then(|| Self { user: user.clone(), standing: Standing::LoggedIn })
    }

    pub fn cluster() -> Self {
        Self::cluster_acting_for(CLUSTER.clone())
    }

    pub fn cluster_acting_for(user: Arc<User>) -> Self {
        Self { user, standing: Standing::Cluster }
    }

    #[inline]
    pub fn user(&self) -> &Arc<User> {
        &self.user
    }

    pub fn is_anonymous(&self) -> bool {
        self.standing == Standing::Anonymous
    }

    /// Fails if protected mode keeps this connection from being its user.
    pub fn check_origin(&self, origin: Origin) -> Result<(), ConnectionError> {
        let is_barred = origin == Origin::Stranger && !self.is_cluster() && self.user.is_open();
        if is_barred { Err(ConnectionError::Protected) } else { Ok(()) }
    }

    pub fn is_cluster(&self) -> bool {
        self.standing == Standing::Cluster
    }

    /// The user that one of the cluster's processes is acting for.
    pub fn acted_for(&self) -> Option<&Arc<User>> {
        Some(&self.user).filter(|user| self.is_cluster() && !user.is_cluster())
    }

    /// The name that `CLIENT LIST` shows. A router's link is the cluster's, whoever it last acted for.
    pub fn owner(&self) -> &User {
        if self.is_cluster() { &CLUSTER } else { &self.user }
    }

    /// Takes up a change to the users. Returns false if its own has gone. It is not for the cluster's processes.
    #[must_use]
    pub fn follow(&mut self, users: &Users, origin: Origin) -> bool {
        let Some(user) = users.get(self.user.name().as_bytes()) else {
            // Under its own name, so that what a router still sends for it is not taken for the default user's.
            let user = Arc::new(User::nobody(self.user.name().as_bytes()));
            *self = Self { user, standing: Standing::Anonymous };
            return false;
        };
        self.user = user.clone();
        if matches!(self.standing, Standing::Anonymous | Standing::Tolerated) {
            self.standing = if is_welcome(user, origin) { Standing::Tolerated } else { Standing::Anonymous };
        }
        true
    }

    /// Checks a request that the connection itself has sent.
    pub fn check(&self, spec: &Spec, request: &[&[u8]]) -> Result<(), Denial> {
        // A router sends these on its own account too, and has checked those that are a client's.
        let is_upkeep = || {
            matches!(spec.group, Group::Connection | Group::Cluster | Group::Transactions)
                || spec.suits_subscribers()
                || spec.is(Flags::INTERNAL)
                || spec.command == Command::Monitoring(MonitoringCommand::Monitor)
        };
        match self.user.is_unrestricted() || (self.is_cluster() && is_upkeep()) {
            true => Ok(()),
            false => self.user.check(spec, request),
        }
    }
}

/// Whether a connection may be this user without logging in.
fn is_welcome(user: &User, origin: Origin) -> bool {
    user.is_open() && origin == Origin::Trusted
}
