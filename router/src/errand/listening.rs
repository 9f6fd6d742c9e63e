//! Starting and ending tracking, and the changes to subscriptions that are part of something else.

use levee_common::clients::limits::cost_of_name;
use levee_common::clients::{Scope, Tracker};
use levee_common::command::{Args, PubSubError};
use levee_common::pubsub::Topic;
use levee_common::slot::Slot;

use super::calls::{Call, Via, encode};
use super::{Errand, OK, Outcome};
use crate::error::Failure;
use crate::lanes::track;
use crate::link::Dialect;
use crate::listening::Change;
use crate::routes::NodeId;
use crate::session::Mode;

impl Errand {
    pub async fn listen(&self, change: Change<'_>) -> Outcome {
        if change.adds {
            self.with(|_, client| client.session.subscriptions.check_room(change.topic, change.names))??;
        }
        let confirmations = self.with(|shared, client| shared.change_subscriptions(client, change, false))?;
        self.await_own_links().await?;
        Ok(confirmations.bytes)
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
            // The few new prefixes join the old, which may be many.
            let mut all = session.tracker.take().map(|old| old.prefixes).unwrap_or_default();
            for prefix in tracker.prefixes {
                let cost = cost_of_name(&prefix);
                session.prefixes_size += if all.insert(prefix) { cost } else { 0 };
            }
            tracker.prefixes = all;
            session.tracker = Some(tracker);
            session.mode.insert(Mode::TRACKING);
        })?;
        if is_broadcast {
            self.await_own_links().await?;
        }
        Ok(OK.into())
    }

    fn stop_tracking(&self) -> Outcome {
        self.with(|shared, client| {
            let session = &mut client.session;
            session.mode.remove(Mode::TRACKING | Mode::CACHING | Mode::CACHING_NEXT);
            session.prefixes_size = 0;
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
            if self.with(|_, client| !client.session.subscriptions.names(topic).is_empty())? {
                self.listen(Change { topic, adds: false, names: &[] }).await?;
            }
        }
        Ok(())
    }

    /// Those that are down are linked to when they are back.
    pub fn link_to_masters(&self) -> Result<(), Failure> {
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

    /// Returns once the nodes have run what was posted to them.
    pub async fn await_own_links(&self) -> Result<(), Failure> {
        let nodes: Vec<NodeId> =
            self.with(|_, client| client.session.links.iter().map(|&(node, _)| node).collect())?;
        self.canvass(nodes, Call::new(&encode(&["PING"]), Slot::default()).via(Via::Own)).await.map(drop)
    }
}
