//! Starting and ending subscriptions and tracking. [`crate::listening`] keeps them up.

use std::collections::BTreeSet;

use futures_util::future::try_join_all;
use levee_common::clients::{Scope, Tracker};
use levee_common::command::{Args, PubSubError};
use levee_common::glob::Pattern;
use levee_common::pubsub::Topic;
use levee_common::slot::Slot;

use super::calls::{Call, Via, encode};
use super::{Errand, OK, Outcome};
use crate::error::Failure;
use crate::lanes::track;
use crate::link::Dialect;
use crate::routes::NodeId;
use crate::session::Mode;

impl Errand {
    pub async fn subscribe(&self, topic: Topic, names: &[&[u8]]) -> Outcome {
        if topic == Topic::Pattern {
            Pattern::check_all(names)?;
        }
        let (home, new) = self.with(|shared, client| {
            if !client.session.mode.contains(Mode::SUBSCRIBED) {
                shared.tend(client);
            }
            let old = client.session.subscriptions.names(topic);
            (shared.routes.home, Vec::from_iter(names.iter().copied().filter(|&name| !old.contains(name))))
        })?;
        let confirmations = self.note_subscriptions(topic, true, names)?;
        let request_for = |names: &[&[u8]]| encode(&[&[topic.subscribe_word().as_bytes()], names].concat());
        let requests = match topic {
            Topic::ShardChannel => {
                names.iter().map(|name| (Slot::of_key(name), request_for(&[name]))).collect()
            }
            _ => vec![(home, request_for(names))],
        };
        let calls = requests.iter().map(async |(slot, request)| {
            Failure::check(self.call(Call::new(request, *slot).via(Via::Own)).await?)
        });
        if let Err(failure) = try_join_all(calls).await {
            if !new.is_empty() {
                self.unsubscribe(topic, &new).await?;
            }
            return Err(failure);
        }
        let hearing_events =
            Vec::from_iter(names.iter().copied().filter(|name| topic.could_hear_events(name)));
        if !hearing_events.is_empty() {
            self.link_to_masters()?;
            self.tell_own_links(&request_for(&hearing_events)).await?;
        }
        Ok(confirmations)
    }

    pub async fn unsubscribe(&self, topic: Topic, names: &[&[u8]]) -> Outcome {
        let all = self.with(|_, client| match names {
            [] => client.session.subscriptions.names(topic).clone(),
            _ => BTreeSet::new(),
        })?;
        let names = Vec::from_iter(names.iter().copied().chain(all.iter().map(|name| &name[..])));
        let confirmations = self.note_subscriptions(topic, false, &names)?;
        if !names.is_empty() {
            self.tell_own_links(&encode(&[&[topic.unsubscribe_word().as_bytes()], &names[..]].concat()))
                .await?;
        }
        Ok(confirmations)
    }

    /// Changes the router's own record, and returns what confirms that.
    fn note_subscriptions(&self, topic: Topic, adds: bool, names: &[&[u8]]) -> Outcome {
        let (mut reply, word) =
            (self.reply()?, if adds { topic.subscribe_word() } else { topic.unsubscribe_word() });
        self.with(|_, client| {
            let subscriptions = &mut client.session.subscriptions;
            for name in names.iter().map(|&name| Some(name)).chain(names.is_empty().then_some(None)) {
                let own = &mut subscriptions.0[topic as usize];
                name.map(|name| if adds { own.insert(name.into()) } else { own.remove(name) });
                reply.push(3);
                topic.confirm(word, name, |topic| subscriptions.names(topic).len(), &mut reply);
            }
            client.session.mode.set(Mode::SUBSCRIBED, !subscriptions.is_empty());
        })?;
        Ok(reply.bytes)
    }

    pub async fn set_tracking(&self, args: Args<'_>) -> Outcome {
        let mut redirect = None;
        let parsed = self.with(|_, client| {
            Tracker::parse(args, client.session.tracker.as_ref(), |id| redirect.replace(id).is_none())
        })?;
        if let Some(id) = redirect
            && !self.ask_about(id, move |worker| worker.clients.find(id).is_some()).await?
        {
            return Err(PubSubError::NoRedirectTarget.into());
        }
        let Some(mut tracker) = parsed? else { return self.stop_tracking() };
        let is_broadcast = tracker.scope == Scope::Broadcast;
        if is_broadcast {
            self.link_to_masters()?;
        }
        self.with(|shared, client| {
            let session = &mut client.session;
            session.links.iter().for_each(|&(_, link)| track(shared.links.schedule(link), &tracker));
            tracker.prefixes.extend(session.tracker.take().into_iter().flat_map(|old| old.prefixes));
            session.tracker = Some(tracker);
            session.mode.insert(Mode::TRACKING);
        })?;
        if is_broadcast {
            self.tell_own_links(&encode(&["PING"])).await?;
        }
        Ok(OK.into())
    }

    fn stop_tracking(&self) -> Outcome {
        self.with(|shared, client| {
            let session = &mut client.session;
            session.mode.remove(Mode::TRACKING | Mode::CACHING | Mode::CACHING_NEXT);
            if session.tracker.take().is_some() {
                session
                    .links
                    .iter()
                    .for_each(|&(_, id)| shared.links.schedule(id).post(&["CLIENT", "TRACKING", "OFF"]));
            }
            OK.into()
        })
    }

    /// Ends all that the nodes are doing for the client.
    pub async fn forget_client(&self) -> Result<(), Failure> {
        self.with(|shared, client| shared.end_transaction(client))?;
        self.stop_tracking()?;
        for topic in Topic::ALL {
            self.unsubscribe(topic, &[]).await?;
        }
        Ok(())
    }

    /// Those that are down are linked to when they are back.
    fn link_to_masters(&self) -> Result<(), Failure> {
        self.with(|shared, client| {
            for master in Vec::from_iter(shared.routes.shards.iter().map(|shard| shard.master)) {
                match shared.routes.outage(master) {
                    None => {
                        _ = shared.own_link(client, master, Dialect { database: 0, ..client.session.dialect })
                    }
                    Some(_) => _ = shared.untended.insert(client.id),
                }
            }
        })
    }

    /// A link that fails meanwhile is replaced by one that is set up from the router's record.
    async fn tell_own_links(&self, request: &[u8]) -> Result<(), Failure> {
        let nodes: Vec<NodeId> =
            self.with(|_, client| client.session.links.iter().map(|&(node, _)| node).collect())?;
        self.canvass(nodes, Call::new(request, Slot::default()).via(Via::Own)).await.map(drop)
    }
}
