//! `CLIENT LIST` and `CLIENT INFO`.

use levee_common::command::{Args, ClientError, CommandError, Excerpt, Keyword};
use levee_common::handshake::DEFAULT_USER;
use levee_common::number::parse_integer;
use levee_common::resp::Reply;

use super::tracking::redirect_id;
use crate::ClientId;
use crate::client::{Client, Mode, Serial};
use crate::commands::Outcome;
use crate::context::Context;
use crate::pubsub::Topic;
use crate::tracking::{Scope, Tracker};

/// The types that `CLIENT LIST` and `CLIENT KILL` select by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Normal,
    Subscriber,
    /// The two ends of replication, which never uses a client's connection.
    Replication,
}

impl Kind {
    pub fn parse(name: &[u8]) -> Result<Self, ClientError> {
        match &*Keyword::new(name) {
            b"NORMAL" => Ok(Self::Normal),
            b"PUBSUB" => Ok(Self::Subscriber),
            b"MASTER" | b"REPLICA" | b"SLAVE" => Ok(Self::Replication),
            _ => Err(ClientError::UnknownType(Excerpt::whole(name))),
        }
    }

    pub fn of(client: &Client) -> Self {
        if client.mode.contains(Mode::SUBSCRIBED) { Self::Subscriber } else { Self::Normal }
    }
}

pub fn list(cx: &mut Context<'_>, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let clients = &cx.engine.clients;
    let chosen: Vec<_> = match (args.keyword().as_deref(), args.rest()) {
        (None, _) => clients.iter().map(|(id, _)| id).collect(),
        (Some(b"TYPE"), [name]) => {
            let kind = Kind::parse(name)?;
            clients.iter().filter(|(_, client)| Kind::of(client) == kind).map(|(id, _)| id).collect()
        }
        (Some(b"ID"), serials @ [_, ..]) => {
            let serials: Option<Vec<_>> =
                serials.iter().map(|serial| parse_integer(serial).map(Serial)).collect();
            serials
                .ok_or(ClientError::InvalidId)?
                .into_iter()
                .filter_map(|serial| clients.find(serial))
                .collect()
        }
        _ => return Err(CommandError::Syntax),
    };
    reply.text(chosen.into_iter().map(|id| describe(cx, id)).collect::<String>());
    Ok(())
}

pub fn describe(cx: &Context<'_>, id: ClientId) -> String {
    let (client, now, socket) = (&cx.engine.clients[id], cx.engine.store.now(), cx.host.socket(id));
    let (profile, queue) = (&client.profile, &client.transaction.queue);
    let (unread, unsent) = socket.map_or((0, 0), |socket| (socket.unread, socket.unsent));
    let (pubsub, tracker) = (&cx.engine.pubsub, cx.engine.tracking.tracker(id));
    let fields: &[(&str, &dyn std::fmt::Display)] = &[
        ("id", &client.serial.0),
        ("addr", &profile.endpoints.peer),
        ("laddr", &profile.endpoints.local),
        ("fd", &socket.map_or(-1, |socket| socket.descriptor)),
        ("name", &profile.identity.name),
        ("age", &now.seconds_since(profile.connected_at)),
        ("idle", &now.seconds_since(client.last_active)),
        ("flags", &flags(client, tracker)),
        ("db", &client.database),
        ("sub", &pubsub.count(id, Topic::Channel)),
        ("psub", &pubsub.count(id, Topic::Pattern)),
        ("ssub", &pubsub.count(id, Topic::ShardChannel)),
        ("multi", &if client.mode.contains(Mode::QUEUING) { queue.len() as i64 } else { -1 }),
        ("watch", &client.transaction.watches.len()),
        ("qbuf", &unread),
        // Client libraries insist on these, though a connection here has no buffer of its own to report on.
        ("qbuf-free", &0),
        ("argv-mem", &0),
        ("multi-mem", &queue.size()),
        ("rbs", &0),
        ("rbp", &0),
        ("obl", &0),
        ("oll", &0),
        ("omem", &unsent),
        ("tot-mem", &(size_of::<Client>() + size_of_val(&**profile) + queue.size() + unread + unsent)),
        ("events", &if unsent > 0 { "rw" } else { "r" }),
        ("cmd", &client.last_command.map_or("NULL", |spec| spec.name)),
        ("user", &DEFAULT_USER),
        ("redir", &redirect_id(tracker)),
        ("resp", &if client.reply.is_resp3() { 3 } else { 2 }),
        ("lib-name", &profile.identity.library),
        ("lib-ver", &profile.identity.library_version),
    ];
    fields.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ") + "\n"
}

fn flags(client: &Client, tracker: Option<&Tracker>) -> String {
    let flags = [
        ('P', client.mode.contains(Mode::SUBSCRIBED)),
        ('x', client.mode.contains(Mode::QUEUING)),
        ('b', client.mode.intersects(Mode::BLOCKED | Mode::PAUSED)),
        ('t', tracker.is_some()),
        ('R', tracker.is_some_and(|tracker| tracker.is_redirect_broken)),
        ('B', tracker.is_some_and(|tracker| tracker.scope == Scope::Broadcast)),
        ('d', client.transaction.watched_key_changed),
        ('c', client.mode.contains(Mode::CLOSING)),
        ('r', client.profile.accepts_replica_reads),
        ('e', client.profile.no_evict),
        ('T', client.mode.contains(Mode::NO_TOUCH)),
    ];
    let letters: String = flags.into_iter().filter_map(|(letter, is_set)| is_set.then_some(letter)).collect();
    if letters.is_empty() { "N".into() } else { letters }
}
