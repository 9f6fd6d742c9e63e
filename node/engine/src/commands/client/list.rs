//! `CLIENT LIST`, `CLIENT INFO` and `CLIENT KILL`.

use levee_common::clients::{ClientFilter, ClientFlags, ClientRecord};
use levee_common::command::Args;
use levee_common::resp::Reply;

use crate::ClientId;
use crate::client::{Client, Mode};
use crate::commands::Outcome;
use crate::context::Context;
use crate::pubsub::Topic;

pub fn list(cx: &Context<'_>, args: Args<'_>, reply: &mut Reply) -> Outcome {
    let filter = ClientFilter::of_list(args)?;
    reply.text(matching(cx, &filter).map(|(_, record)| record.to_string()).collect::<String>());
    Ok(())
}

pub fn kill(cx: &mut Context<'_>, args: Args<'_>, reply: &mut Reply) -> Outcome {
    let filter = ClientFilter::of_kill(args, cx.client().serial.0, cx.engine.access.users()?)?;
    let doomed: Vec<_> = matching(cx, &filter).map(|(id, _)| id).collect();
    for &id in &doomed {
        if id == cx.client {
            cx.client().mode.insert(Mode::CLOSING);
        } else {
            cx.engine.kill(id);
        }
    }
    ClientFilter::answer_kill(args, doomed.len(), reply)
}

fn matching<'a>(
    cx: &'a Context<'_>,
    filter: &ClientFilter,
) -> impl Iterator<Item = (ClientId, ClientRecord<'a>)> {
    cx.engine.clients.iter().map(|(id, _)| (id, record(cx, id))).filter(|(_, record)| filter.matches(record))
}

pub fn record<'a>(cx: &'a Context<'_>, id: ClientId) -> ClientRecord<'a> {
    let (client, now, socket) = (&cx.engine.clients[id], cx.engine.store.now(), cx.host.socket(id));
    let (profile, transaction) = (&client.profile, &client.transaction);
    ClientRecord {
        id: client.serial.0,
        peer: profile.endpoints.peer,
        local: profile.endpoints.local,
        descriptor: socket.map_or(-1, |socket| socket.descriptor),
        identity: &profile.identity,
        user: client.login.owner().name(),
        age_seconds: now.seconds_since(profile.connected_at),
        idle_seconds: now.seconds_since(client.last_active),
        flags: ClientFlags {
            is_monitor: client.mode.contains(Mode::MONITORING),
            is_blocked: client.mode.intersects(Mode::BLOCKED | Mode::PAUSED),
            watched_key_changed: transaction.watched_key_changed,
            is_closing: client.mode.contains(Mode::CLOSING),
            accepts_replica_reads: profile.accepts_replica_reads,
            no_evict: profile.no_evict,
            no_touch: client.mode.contains(Mode::NO_TOUCH),
        },
        database: client.database,
        protocol: client.reply.protocol,
        subscriptions: Topic::ALL.map(|topic| cx.engine.pubsub.count(id, topic)),
        tracker: cx.engine.tracking.tracker(id),
        queued: client.mode.contains(Mode::QUEUING).then(|| transaction.queue.len()),
        queue_size: transaction.queue.size(),
        watches: transaction.watches.len(),
        unread: socket.map_or(0, |socket| socket.unread),
        unsent: socket.map_or(0, |socket| socket.unsent),
        own_size: size_of::<Client>() + size_of_val(&**profile) + client.footprint.names,
        last_command: client.last_command,
    }
}
