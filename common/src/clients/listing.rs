//! What `CLIENT LIST` shows of a client, and how that and `CLIENT KILL` choose clients.

use std::collections::BTreeSet;
use std::fmt;
use std::net::SocketAddr;

use super::{Scope, Tracker};
use crate::acl::{Name, Users};
use crate::command::{Args, ClientError, CommandError, Excerpt, Keyword, Spec};
use crate::handshake::Identity;
use crate::number::parse_integer;
use crate::pubsub::Topic;
use crate::resp::{Protocol, Reply};

#[derive(Clone, Copy, Debug, Default)]
pub struct ClientFlags {
    pub is_monitor: bool,
    pub is_blocked: bool,
    pub watched_key_changed: bool,
    pub is_closing: bool,
    pub accepts_replica_reads: bool,
    pub no_evict: bool,
    pub no_touch: bool,
}

/// Displays as a line of `CLIENT LIST`. Sizes are in bytes.
pub struct ClientRecord<'a> {
    pub id: i64,
    pub peer: SocketAddr,
    pub local: SocketAddr,
    pub descriptor: i32,
    pub identity: &'a Identity,
    pub user: &'a Name,
    pub age_seconds: u64,
    pub idle_seconds: u64,
    pub flags: ClientFlags,
    pub database: usize,
    pub protocol: Protocol,
    pub subscriptions: [usize; Topic::ALL.len()],
    pub tracker: Option<&'a Tracker>,
    /// How many commands wait for `EXEC`, after `MULTI`.
    pub queued: Option<usize>,
    pub queue_size: usize,
    pub watches: usize,
    pub unread: usize,
    pub unsent: usize,
    /// Of all but the buffers above.
    pub own_size: usize,
    pub last_command: Option<&'static Spec>,
}

impl ClientRecord<'_> {
    fn kind(&self) -> Kind {
        if self.subscriptions == [0; _] { Kind::Normal } else { Kind::Subscriber }
    }

    fn letters(&self) -> String {
        let flags = [
            ('O', self.flags.is_monitor),
            ('P', self.kind() == Kind::Subscriber),
            ('x', self.queued.is_some()),
            ('b', self.flags.is_blocked),
            ('t', self.tracker.is_some()),
            ('R', self.tracker.is_some_and(|tracker| tracker.is_redirect_broken)),
            ('B', self.tracker.is_some_and(|tracker| tracker.scope == Scope::Broadcast)),
            ('d', self.flags.watched_key_changed),
            ('c', self.flags.is_closing),
            ('r', self.flags.accepts_replica_reads),
            ('e', self.flags.no_evict),
            ('T', self.flags.no_touch),
        ];
        let letters: String =
            flags.into_iter().filter_map(|(letter, is_set)| is_set.then_some(letter)).collect();
        if letters.is_empty() { "N".into() } else { letters }
    }
}

impl fmt::Display for ClientRecord<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields: &[(&str, &dyn fmt::Display)] = &[
            ("addr", &self.peer),
            ("laddr", &self.local),
            ("fd", &self.descriptor),
            ("name", &self.identity.name),
            ("age", &self.age_seconds),
            ("idle", &self.idle_seconds),
            ("flags", &self.letters()),
            ("db", &self.database),
            ("sub", &self.subscriptions[Topic::Channel as usize]),
            ("psub", &self.subscriptions[Topic::Pattern as usize]),
            ("ssub", &self.subscriptions[Topic::ShardChannel as usize]),
            ("multi", &self.queued.map_or(-1, |count| count as i64)),
            ("watch", &self.watches),
            ("qbuf", &self.unread),
            // Client libraries insist on these, though a connection here has no buffer of its own to report on.
            ("qbuf-free", &0),
            ("argv-mem", &0),
            ("multi-mem", &self.queue_size),
            ("rbs", &0),
            ("rbp", &0),
            ("obl", &0),
            ("oll", &0),
            ("omem", &self.unsent),
            ("tot-mem", &(self.own_size + self.queue_size + self.unread + self.unsent)),
            ("events", &if self.unsent > 0 { "rw" } else { "r" }),
            ("cmd", &self.last_command.map_or("NULL", |spec| spec.name)),
            ("user", &self.user),
            ("redir", &Tracker::redirect_id(self.tracker)),
            ("resp", &if self.protocol == Protocol::Resp3 { 3 } else { 2 }),
            ("lib-name", &self.identity.library),
            ("lib-ver", &self.identity.library_version),
        ];
        write!(f, "id={}", self.id)?;
        fields.iter().try_for_each(|(name, value)| write!(f, " {name}={value}"))?;
        writeln!(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Normal,
    Subscriber,
    /// The two ends of replication, which never uses a client's connection.
    Replication,
}

impl Kind {
    fn parse(name: &[u8]) -> Result<Self, ClientError> {
        match &*Keyword::new(name) {
            b"NORMAL" => Ok(Self::Normal),
            b"PUBSUB" => Ok(Self::Subscriber),
            b"MASTER" | b"REPLICA" | b"SLAVE" => Ok(Self::Replication),
            _ => Err(ClientError::UnknownType(Excerpt::whole(name))),
        }
    }
}

/// A client must match every part that is given.
#[derive(Clone, Debug, Default)]
pub struct ClientFilter {
    ids: Option<BTreeSet<i64>>,
    kind: Option<Kind>,
    peer: Option<Vec<u8>>,
    local: Option<Vec<u8>>,
    user: Option<Name>,
    min_age_seconds: u64,
    spared_id: Option<i64>,
}

impl ClientFilter {
    pub fn of_list(mut args: Args<'_>) -> Result<Self, CommandError> {
        let mut filter = Self::default();
        match (args.keyword().as_deref(), args.rest()) {
            (None, _) => {}
            (Some(b"TYPE"), [name]) => filter.kind = Some(Kind::parse(name)?),
            (Some(b"ID"), ids @ [_, ..]) => {
                let ids: Option<_> = ids.iter().map(|id| parse_integer(id)).collect();
                filter.ids = Some(ids.ok_or(ClientError::InvalidId)?);
            }
            _ => return Err(CommandError::Syntax),
        }
        Ok(filter)
    }

    pub fn of_kill(mut args: Args<'_>, caller: i64, users: &Users) -> Result<Self, CommandError> {
        // The older form is just an address.
        if let [address] = args.rest() {
            return Ok(Self { peer: Some(address.to_vec()), ..Self::default() });
        }
        let mut filter = Self { spared_id: Some(caller), ..Self::default() };
        while let Some(option) = args.keyword() {
            let value = args.bytes()?;
            match &*option {
                b"ID" => {
                    let id = parse_integer(value).filter(|&id| id > 0);
                    filter.ids = Some([id.ok_or(ClientError::NotPositive("client-id"))?].into());
                }
                b"MAXAGE" => match parse_integer(value).ok_or(ClientError::MaxAge)? {
                    ..=0 => return Err(ClientError::NotPositive("maxage").into()),
                    seconds => filter.min_age_seconds = seconds as u64,
                },
                b"TYPE" => filter.kind = Some(Kind::parse(value)?),
                b"ADDR" => filter.peer = Some(value.to_vec()),
                b"LADDR" => filter.local = Some(value.to_vec()),
                b"USER" => {
                    let user =
                        users.get(value).ok_or_else(|| ClientError::NoSuchUser(Excerpt::whole(value)))?;
                    filter.user = Some(user.name().clone());
                }
                b"SKIPME" if value.eq_ignore_ascii_case(b"yes") => filter.spared_id = Some(caller),
                b"SKIPME" if value.eq_ignore_ascii_case(b"no") => filter.spared_id = None,
                _ => return Err(CommandError::Syntax),
            }
        }
        Ok(filter)
    }

    /// Answers the `CLIENT KILL` with these arguments.
    pub fn answer_kill(args: Args<'_>, killed: usize, reply: &mut Reply) -> Result<(), CommandError> {
        match (args.len(), killed) {
            (1, 0) => return Err(ClientError::NoSuchClient.into()),
            (1, _) => reply.ok(),
            _ => reply.count(killed),
        }
        Ok(())
    }

    pub fn matches(&self, client: &ClientRecord<'_>) -> bool {
        let is_at = |wanted: &Option<Vec<u8>>, address: SocketAddr| {
            wanted.as_ref().is_none_or(|wanted| wanted == address.to_string().as_bytes())
        };
        self.ids.as_ref().is_none_or(|ids| ids.contains(&client.id))
            && self.spared_id != Some(client.id)
            && self.kind.is_none_or(|kind| kind == client.kind())
            && self.user.as_ref().is_none_or(|user| user == client.user)
            && client.age_seconds >= self.min_age_seconds
            && is_at(&self.peer, client.peer)
            && is_at(&self.local, client.local)
    }
}
