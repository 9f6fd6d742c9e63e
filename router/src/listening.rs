//! Subscriptions: changing them, and keeping them and broadcast tracking up on the right nodes.

use std::collections::BTreeSet;

use levee_common::clients::limits::{Quota, cost_of_name};
use levee_common::command::CommandError;
use levee_common::pubsub::Topic;
use levee_common::resp::{Reply, encode_request};
use levee_common::slot::Slot;

use crate::dispatch::{Conversation, Dispatcher};
use crate::link::{Dialect, Link, Waiter};
use crate::replies::Sent;
use crate::routes::{NodeId, Routes};
use crate::session::Mode;
use crate::worker::Worker;

/// A command that subscribes or unsubscribes.
#[derive(Clone, Copy)]
pub struct Change<'a> {
    pub topic: Topic,
    pub adds: bool,
    /// None stands for all.
    pub names: &'a [&'a [u8]],
}

/// Channels and patterns are held on the home node, where the cluster brings every message. Those that could get
/// keyspace notifications are held on every master too, and a shard channel on its slot's.
#[derive(Debug, Default)]
pub struct Subscriptions {
    by_topic: [BTreeSet<Box<[u8]>>; Topic::ALL.len()],
    /// What the names cost.
    pub size: usize,
    /// The routes' revision and home that the client's links are known to be up to date with.
    pub established: Option<(u64, Slot)>,
}

impl Subscriptions {
    pub fn names(&self, topic: Topic) -> &BTreeSet<Box<[u8]>> {
        &self.by_topic[topic as usize]
    }

    pub fn is_empty(&self) -> bool {
        self.by_topic.iter().all(BTreeSet::is_empty)
    }

    pub fn check_room(&self, topic: Topic, names: &[&[u8]]) -> Result<(), CommandError> {
        let held = self.names(topic);
        Quota::Subscriptions(topic).admit(held.len(), names, |name| !held.contains(**name))
    }

    fn change(&mut self, topic: Topic, name: &[u8], adds: bool) {
        let held = &mut self.by_topic[topic as usize];
        match adds {
            true if held.insert(name.into()) => self.size += cost_of_name(name),
            false if held.remove(name) => self.size -= cost_of_name(name),
            _ => {}
        }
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
    /// Changes the router's record, tells the nodes, and returns the confirmations.
    ///
    /// If `is_awaited`, the client's replies get a part for each node that is well. A node that is not gets the
    /// subscriptions from the record, once it is.
    pub fn change_subscriptions(
        &mut self,
        client: &mut Conversation,
        change: Change<'_>,
        is_awaited: bool,
    ) -> Reply {
        let Change { topic, adds, names } = change;
        if !client.session.mode.intersects(Mode::SUBSCRIBED | Mode::RESUBSCRIBING) {
            self.tend(client);
        }
        let (session, word) =
            (&mut client.session, if adds { topic.subscribe_word() } else { topic.unsubscribe_word() });
        let all = if names.is_empty() { session.subscriptions.names(topic).clone() } else { BTreeSet::new() };
        let names = Vec::from_iter(names.iter().copied().chain(all.iter().map(|name| &name[..])));
        let mut reply = Reply::new(session.dialect.protocol);
        for name in names.iter().map(|&name| Some(name)).chain(names.is_empty().then_some(None)) {
            name.inspect(|name| session.subscriptions.change(topic, name, adds));
            reply.push(3);
            topic.confirm(word, name, |topic| session.subscriptions.names(topic).len(), &mut reply);
        }
        session.mode.set(Mode::SUBSCRIBED, !session.subscriptions.is_empty());
        session.mode.insert(Mode::RESUBSCRIBING);

        for (slot, names) in self.whom_to_tell(client, Change { names: &names, ..change }) {
            let (node, words) = (self.routes.owner(slot), [&[word.as_bytes()], &names[..]].concat());
            let dialect = Dialect { database: 0, ..client.session.dialect };
            if is_awaited && self.routes.is_well(node) {
                let sent = Sent { terms: slot.into(), dialect, is_part: true };
                self.send_to(node, client, sent, |out| encode_request(out, &words));
            } else if self.routes.outage(node).is_none() || client.session.link_to(node).is_some() {
                self.own_link(client, node, dialect).post_as(Waiter::Nobody, slot, &words);
            } else {
                self.untended.insert(client.id);
            }
        }
        self.keep_spare_link();
        reply
    }

    /// The names for each master, which a slot stands for.
    fn whom_to_tell<'a>(&self, client: &Conversation, change: Change<'a>) -> Vec<(Slot, Vec<&'a [u8]>)> {
        let (Change { topic, adds, names }, routes) = (change, &self.routes);
        if adds && topic == Topic::ShardChannel {
            return names.iter().map(|&name| (Slot::of_key(name), vec![name])).collect();
        }
        let by_shard = routes.shards.iter().map(|shard| {
            let is_told = |name: &&[u8]| match adds {
                true => shard.master == routes.owner(routes.home) || topic.could_hear_events(name),
                false => client.session.link_to(shard.master).is_some(),
            };
            (shard.slot, Vec::from_iter(names.iter().copied().filter(is_told)))
        });
        by_shard.filter(|(_, names)| !names.is_empty()).collect()
    }

    /// Gives a client the links that it must listen on, or notes that it still lacks some.
    pub fn tend(&mut self, client: &mut Conversation) {
        let (session, current) = (&mut client.session, Some((self.routes.revision(), self.routes.home)));
        let mut is_complete = true;
        for &(_, link) in session.links.iter().filter(|_| session.subscriptions.established != current) {
            is_complete &= session.subscriptions.establish(self.links.schedule(link), false, &self.routes);
        }
        session.subscriptions.established = current.filter(|_| is_complete);
        let mut nodes = session.subscriptions.nodes(&self.routes);
        if session.listens_to_all() {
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
