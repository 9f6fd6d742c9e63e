//! Takes what nodes push over a client's own links to whoever is to get it.

use std::collections::BTreeSet;
use std::sync::Arc;

use levee_common::clients::start_invalidation;
use levee_common::pubsub::{KEYEVENT, KEYSPACE, Topic};
use levee_common::resp::{Protocol, Reply, Value};

use crate::client::ClientId;
use crate::clients::Clients;
use crate::crew::Crew;
use crate::dispatch::Conversation;
use crate::session::Mode;
use crate::worker::Worker;

const SUNSUBSCRIBE: &[u8] = b">3\r\n$12\r\nsunsubscribe\r\n";

pub struct Postman<'a> {
    pub clients: &'a mut Clients,
    pub crew: &'a Arc<Crew>,
}

impl Postman<'_> {
    pub fn deliver(self, id: ClientId, push: &[u8], is_from_home: bool, untended: &mut BTreeSet<ClientId>) {
        let Some(client) = self.clients.schedule(id).map(|client| &mut client.conversation) else { return };
        let is_steady = client.session.mode.contains(Mode::SUBSCRIBED) && client.replies.is_settled();
        if push.starts_with(SUNSUBSCRIBE) {
            client.session.subscriptions.established = None;
            untended.insert(id);
        } else if (is_from_home && is_steady) || is_wanted(push, is_from_home, client) {
            client.push(push);
        }
    }

    /// Tells a tracking client that some keys are stale, or with `None` that all are.
    pub fn invalidate(self, id: ClientId, keys: Option<&[u8]>) {
        let Some(client) = self.clients.schedule(id).map(|client| &mut client.conversation) else { return };
        let Some(tracker) = &client.session.tracker else { return };
        let Some(receiver) = tracker.redirect else { return push_invalidation(client, keys, false) };
        let (keys, sender) = (keys.map(<[u8]>::to_vec), client.session.id);
        self.crew.post(self.crew.thread_of(receiver), move |worker| match worker.clients.find(receiver) {
            Some(receiver) => push_invalidation(&mut receiver.conversation, keys.as_deref(), true),
            None => {
                let crew = &worker.dispatcher.crew;
                crew.post(crew.thread_of(sender), move |worker| break_redirect(worker, sender));
            }
        });
    }
}

/// A pattern on another node than the home would repeat what the home sends, and a name may just have been dropped.
fn is_wanted(push: &[u8], is_from_home: bool, client: &Conversation) -> bool {
    let Ok(Some((Value::Push(items), _))) = Value::decode(push) else { return false };
    let (topic, name, channel) = match items[..] {
        [Value::Bulk(b"message"), Value::Bulk(channel), _] => (Topic::Channel, channel, channel),
        [Value::Bulk(b"smessage"), Value::Bulk(channel), _] => (Topic::ShardChannel, channel, channel),
        [_, Value::Bulk(pattern), Value::Bulk(channel), _] => (Topic::Pattern, pattern, channel),
        _ => return false,
    };
    let is_local =
        topic == Topic::ShardChannel || channel.starts_with(KEYSPACE) || channel.starts_with(KEYEVENT);
    (is_from_home || is_local) && client.session.subscriptions.names(topic).contains(name)
}

fn push_invalidation(client: &mut Conversation, keys: Option<&[u8]>, is_redirected: bool) {
    let mut frame = Reply::new(client.session.dialect.protocol);
    // RESP2 has no way to mix pushes with replies.
    if frame.is_resp3() || (is_redirected && client.session.mode.contains(Mode::SUBSCRIBED)) {
        start_invalidation(&mut frame);
        match keys {
            Some(keys) => frame.bytes.extend_from_slice(keys),
            None => frame.null(),
        }
        client.push(&frame.bytes);
    }
}

fn break_redirect(worker: &mut Worker, sender: i64) {
    let Some(client) = worker.clients.find(sender).map(|client| &mut client.conversation) else { return };
    if let Some(notice) = client.session.tracker.as_mut().map(|tracker| tracker.break_redirect())
        && client.session.dialect.protocol == Protocol::Resp3
    {
        client.push(notice.as_bytes());
    }
}
