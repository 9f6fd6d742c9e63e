//! Which link a request takes, and how a new one is set up.

use levee_common::clients::{Scope, Tracker};

use crate::dispatch::{Conversation, Dispatcher};
use crate::link::{Dialect, Lane, Link, Waiter};
use crate::links::LinkId;
use crate::routes::NodeId;
use crate::session::Mode;

impl Dispatcher {
    /// The [usual link](Self::usual_link), ready for a request of the client's own.
    #[inline(always)]
    pub fn link_acting_for(
        &mut self,
        client: &mut Conversation,
        node: NodeId,
        dialect: Dialect,
    ) -> &mut Link {
        let (since, link) = (self.access.since, self.usual_link(client, node, dialect));
        link.act_for(client.session.login.user(), since);
        link
    }

    /// The link for a client's ordinary requests.
    #[inline(always)]
    pub fn usual_link(&mut self, client: &mut Conversation, node: NodeId, dialect: Dialect) -> &mut Link {
        if client.session.mode.intersects(Mode::ON_OWN_LINKS) {
            return self.own_link(client, node, dialect);
        }
        self.shared_link(node, dialect)
    }

    #[inline(always)]
    pub fn shared_link(&mut self, node: NodeId, dialect: Dialect) -> &mut Link {
        let id = self.links.shared(node, dialect).unwrap_or_else(|| self.open_shared(node, dialect));
        self.links.schedule(id)
    }

    #[cold]
    fn open_shared(&mut self, node: NodeId, dialect: Dialect) -> LinkId {
        let id = self.links.open(node, Lane::Shared, dialect);
        let link = self.links.schedule(id);
        if self.crew.settings.reads_from_replicas {
            link.post(&["READONLY"]);
        }
        if let Some(tracker) = self.near.tracker().filter(|_| dialect.database == 0) {
            track(link, &tracker);
        }
        id
    }

    /// A new one takes over what the client's last one to that node was doing, apart from watching.
    #[inline(never)]
    pub fn own_link(&mut self, client: &mut Conversation, node: NodeId, dialect: Dialect) -> &mut Link {
        let id = client.session.link_to(node).unwrap_or_else(|| {
            let id = self
                .links
                .take_spare(node)
                .unwrap_or_else(|| self.links.open(node, Lane::Once, Dialect::default()));
            client.session.links.push((node, id));
            let link = self.links.schedule(id);
            link.lane = Lane::Own(client.id);
            if let Some(tracker) = &client.session.tracker {
                track(link, tracker);
                if tracker.scope == Scope::Broadcast {
                    link.post_as(Waiter::Resumption, self.routes.home, &["PING"]);
                }
            }
            if client.session.mode.contains(Mode::MONITORING) {
                link.monitor(&client.session, self.access.since);
            }
            if !client.session.subscriptions.establish(link, true, &self.routes) {
                client.session.subscriptions.established = None;
                self.untended.insert(client.id);
            }
            id
        });
        let link = self.links.schedule(id);
        link.speak(dialect);
        link
    }

    /// Celery subscribes to a result and, without awaiting the confirmation, reads it over another connection.
    /// That read must not get a head start while a link is being opened.
    pub fn keep_spare_link(&mut self) {
        let home = self.routes.owner(self.routes.home);
        if self.routes.is_well(home) {
            self.links.keep_spare(home);
        }
    }

    /// For a request that must not wait behind any other, nor hold one up.
    pub fn link_for_once(&mut self, node: NodeId, dialect: Dialect) -> &mut Link {
        let id = self.links.open(node, Lane::Once, dialect);
        self.links.schedule(id)
    }
}

/// Turns tracking on, or adds to it. The router itself redirects the invalidations.
pub fn track(link: &mut Link, tracker: &Tracker) {
    let mut words: Vec<&[u8]> = vec![b"CLIENT", b"TRACKING", b"ON"];
    words.extend(match tracker.scope {
        Scope::Reads => None,
        Scope::OptIn => Some(&b"OPTIN"[..]),
        Scope::OptOut => Some(&b"OPTOUT"[..]),
        Scope::Broadcast => Some(&b"BCAST"[..]),
    });
    words.extend(tracker.no_loop.then_some(&b"NOLOOP"[..]));
    let named = tracker.prefixes.iter().filter(|prefix| !prefix.is_empty());
    let prefixes = Vec::from_iter(named.flat_map(|prefix| [b"PREFIX", &prefix[..]]));
    link.post(&[&words[..], &prefixes].concat());
    // Only a bare `BCAST` may add the empty prefix to others.
    if !prefixes.is_empty() && tracker.prefixes.contains(&[][..]) {
        link.post(&words);
    }
}
