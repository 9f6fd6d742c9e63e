//! Subscriptions and tracking: keeping them up on the right nodes, and passing on what those push.

use std::collections::BTreeSet;
use std::sync::Arc;

use levee_common::clients::{Scope, start_invalidation};
use levee_common::pubsub::{KEYEVENT, KEYSPACE, Topic};
use levee_common::resp::{Protocol, Reply, Value};
use levee_common::slot::Slot;

use crate::client::ClientId;
use crate::clients::Clients;
use crate::crew::Crew;
use crate::dispatch::{Conversation, Dispatcher};
use crate::link::{Dialect, Link, Waiter};
use crate::routes::{NodeId, Routes};
use crate::session::{Busy, Mode};
use crate::worker::Worker;

const SUNSUBSCRIBE: &[u8] = b">3\r\n$12\r\nsunsubscribe\r\n";

/// Channels and patterns are held on the home node, where the cluster brings every message. Those that could get
/// keyspace notifications are held on every master too, and a shard channel on its slot's.
#[derive(Debug, Default)]
pub struct Subscriptions(pub [BTreeSet<Box<[u8]>>; Topic::ALL.len()]);

impl Subscriptions {
    pub fn names(&self, topic: Topic) -> &BTreeSet<Box<[u8]>> {
        &self.0[topic as usize]
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(BTreeSet::is_empty)
    }

    fn nodes(&self, routes: &Routes) -> BTreeSet<NodeId> {
        let mut nodes = BTreeSet::new();
        for topic in [Topic::Channel, Topic::Pattern] {
            nodes.extend(self.names(topic).first().map(|_| routes.owner(routes.home)));
            if self.names(topic).iter().any(|name| topic.could_hear_events(name)) {
                nodes.extend(routes.shards.iter().map(|shard| shard.master));
            }
        }
        nodes.extend(self.names(Topic::ShardChannel).iter().map(|name| routes.owner(Slot::of_key(name))));
        nodes
    }

    /// Brings a link up to date with the routes. Returns false if something had to be left for later.
    pub fn establish(&self, link: &mut Link, is_new: bool, routes: &Routes) -> bool {
        let is_home = routes.owner(routes.home) == link.node;
        let was_home = std::mem::replace(&mut link.is_home, is_home);
        for topic in [Topic::Channel, Topic::Pattern] {
            let mut post = |word: &str, hears_events: bool| {
                let names =
                    self.names(topic).iter().filter(|name| topic.could_hear_events(name) == hears_events);
                let words = Vec::from_iter([word.as_bytes()].into_iter().chain(names.map(|name| &name[..])));
                if words.len() > 1 {
                    link.post(&words);
                }
            };
            if is_new {
                post(topic.subscribe_word(), true);
            }
            if is_home != was_home {
                post(if is_home { topic.subscribe_word() } else { topic.unsubscribe_word() }, false);
            }
        }
        let mut is_complete = true;
        for name in self.names(Topic::ShardChannel) {
            let slot = Slot::of_key(name);
            match routes.route(slot) {
                Ok(node) if node == link.node => {
                    link.speak(Dialect { database: 0, ..link.dialect });
                    link.post_as(Waiter::Nobody, slot, &[b"SSUBSCRIBE", &name[..]]);
                }
                Ok(_) => {}
                Err(_) => is_complete &= routes.owner(slot) != link.node,
            }
        }
        is_complete
    }
}

impl Dispatcher {
    /// Gives a client the links that it must listen on, or notes that it still lacks some.
    pub fn tend(&mut self, client: &mut Conversation) {
        let session = &client.session;
        let mut is_complete = true;
        for &(_, link) in &session.links {
            is_complete &= session.subscriptions.establish(self.links.schedule(link), false, &self.routes);
        }
        let mut nodes = session.subscriptions.nodes(&self.routes);
        if session.tracker.as_ref().is_some_and(|tracker| tracker.scope == Scope::Broadcast) {
            nodes.extend(self.routes.shards.iter().map(|shard| shard.master));
        }
        for node in nodes {
            match client.session.link_to(node) {
                Some(_) => {}
                None if self.routes.outage(node).is_some() => is_complete = false,
                None => _ = self.own_link(client, node, Dialect::default()),
            }
        }
        self.untended.extend((!is_complete).then_some(client.id));
    }
}

impl Worker {
    pub fn tend_listeners(&mut self) {
        for id in std::mem::take(&mut self.dispatcher.untended) {
            if let Some(client) = self.clients.get_mut(id) {
                self.dispatcher.tend(&mut client.conversation);
            }
        }
    }
}

/// Takes pushes from a client's own links to whoever is to get them.
pub struct Postman<'a> {
    pub clients: &'a mut Clients,
    pub crew: &'a Arc<Crew>,
}

impl Postman<'_> {
    pub fn deliver(self, id: ClientId, push: &[u8], is_from_home: bool, untended: &mut BTreeSet<ClientId>) {
        let Some(client) = self.clients.schedule(id).map(|client| &mut client.conversation) else { return };
        let is_steady =
            client.session.mode.contains(Mode::SUBSCRIBED) && client.session.busy != Some(Busy::Working);
        if push.starts_with(SUNSUBSCRIBE) {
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
