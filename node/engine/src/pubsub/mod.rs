//! Who listens to which channel, on this node and on the others.

mod delivery;
pub mod notifications;
pub mod peers;

use std::collections::BTreeMap;

use foldhash::HashMap;
use levee_common::clients::limits::{Quota, cost_of_name};
use levee_common::command::CommandError;
pub use levee_common::pubsub::Topic;
use levee_common::resp::Reply;
use levee_common::slot::Slot;

use self::peers::Peers;
use crate::client::Mode;
use crate::store::EventClass;
use crate::structures::{PrefixMap, Rosters, Seat};
use crate::{ClientId, Engine};

/// One client's names for each topic, with the slot in which each was admitted.
type Subscriptions = [BTreeMap<Box<[u8]>, Slot>; Topic::ALL.len()];

pub struct PubSub {
    pub channels: Rosters,
    pub shard_channels: Rosters,
    pub patterns: PrefixMap<Vec<ClientId>>,
    subscribers: HashMap<ClientId, Subscriptions>,
    /// How many of the channels and patterns could hear a keyspace notification.
    event_topics: usize,
    /// The events that are to be published, if anybody could hear them.
    pub notified: EventClass,
    pub peers: Peers,
    /// The message being delivered.
    frame: Reply,
    /// The channel of the notification being delivered.
    event_channel: Vec<u8>,
}

impl Default for PubSub {
    fn default() -> Self {
        Self {
            channels: Rosters::default(),
            shard_channels: Rosters::default(),
            patterns: PrefixMap::of_patterns(),
            subscribers: HashMap::default(),
            event_topics: 0,
            notified: EventClass::empty(),
            peers: Peers::default(),
            frame: Reply::default(),
            event_channel: Vec::new(),
        }
    }
}

impl PubSub {
    pub fn subscriber_count(&self) -> usize {
        self.subscribers.len()
    }

    pub fn count(&self, client: ClientId, topic: Topic) -> usize {
        self.subscribers.get(&client).map_or(0, |subscriptions| subscriptions[topic as usize].len())
    }

    pub fn check_room(&self, client: ClientId, topic: Topic, names: &[&[u8]]) -> Result<(), CommandError> {
        let held = self.subscribers.get(&client).map(|subscriptions| &subscriptions[topic as usize]);
        let is_new = |name: &&&[u8]| held.is_none_or(|held| !held.contains_key(**name));
        Quota::Subscriptions(topic).admit(held.map_or(0, BTreeMap::len), names, is_new)
    }

    pub fn names(&self, client: ClientId, topic: Topic) -> Vec<Box<[u8]>> {
        let names = self.subscribers.get(&client).map(|subscriptions| subscriptions[topic as usize].keys());
        names.into_iter().flatten().cloned().collect()
    }
}

impl Engine {
    pub(crate) fn subscribe(&mut self, client: ClientId, topic: Topic, name: &[u8]) {
        let pubsub = &mut self.pubsub;
        let names = &mut pubsub.subscribers.entry(client).or_default()[topic as usize];
        if names.insert(name.into(), self.store.slot()).is_some() {
            return;
        }
        self.clients[client].mode.insert(Mode::SUBSCRIBED);
        self.clients[client].footprint.names += cost_of_name(name);
        let seat = Seat { client: client.0 as u32, stamp: 0 };
        let is_first = match topic {
            Topic::Channel => pubsub.channels.join(name, seat),
            Topic::ShardChannel => pubsub.shard_channels.join(name, seat),
            Topic::Pattern => {
                let clients = pubsub.patterns.get_or_default(name);
                clients.push(client);
                clients.len() == 1
            }
        };
        if is_first {
            self.interest_changed(topic, name, true);
        }
    }

    pub(crate) fn unsubscribe(&mut self, client: ClientId, topic: Topic, name: &[u8]) {
        let pubsub = &mut self.pubsub;
        let Some(subscriptions) = pubsub.subscribers.get_mut(&client) else { return };
        if subscriptions[topic as usize].remove(name).is_none() {
            return;
        }
        self.clients[client].footprint.names -= cost_of_name(name);
        if subscriptions.iter().all(BTreeMap::is_empty) {
            pubsub.subscribers.remove(&client);
            self.clients[client].mode.remove(Mode::SUBSCRIBED);
        }
        let was_last = match topic {
            Topic::Channel => pubsub.channels.leave(name, client.0 as u32),
            Topic::ShardChannel => pubsub.shard_channels.leave(name, client.0 as u32),
            Topic::Pattern => pubsub.patterns.retain(name, |clients| {
                clients.retain(|&other| other != client);
                !clients.is_empty()
            }),
        };
        if was_last {
            self.interest_changed(topic, name, false);
        }
    }

    pub(crate) fn unsubscribe_from_all(&mut self, client: ClientId) {
        for topic in Topic::ALL {
            self.pubsub.names(client, topic).iter().for_each(|name| self.unsubscribe(client, topic, name));
        }
    }

    /// Ends the subscriptions to shard channels that are now another node's, and tells their clients.
    pub(crate) fn unsubscribe_from_slots(&mut self, is_lost: impl Fn(Slot) -> bool) {
        let topic = Topic::ShardChannel;
        let mut ended = Vec::new();
        for (&client, subscriptions) in &self.pubsub.subscribers {
            let lost = subscriptions[topic as usize].iter().filter(|&(_, &slot)| is_lost(slot));
            ended.extend(lost.map(|(name, _)| (client, name.clone())));
        }
        for (client, name) in ended {
            self.unsubscribe(client, topic, &name);
            let mut notice = Reply::default();
            notice.array(3);
            let count = |topic| self.pubsub.count(client, topic);
            topic.confirm(topic.unsubscribe_word(), Some(&name), count, &mut notice);
            self.clients.push(client, &notice.bytes);
        }
    }

    /// A name has got its first subscriber on this node, or lost its last.
    fn interest_changed(&mut self, topic: Topic, name: &[u8], is_wanted: bool) {
        if topic == Topic::ShardChannel {
            return;
        }
        self.pubsub.peers.announce(topic, name, is_wanted);
        if topic.could_hear_events(name) {
            let count = self.pubsub.event_topics;
            self.pubsub.event_topics = if is_wanted { count + 1 } else { count - 1 };
            self.choose_notifications();
        }
    }
}
