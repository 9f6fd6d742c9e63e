//! Keeping a subscriber's confirmation back until the other members know of the subscription.
//!
//! Applications subscribe, and then have something published elsewhere. That works on Redis Cluster because
//! every message goes to every node. Here it works because the confirmation means that they all know.

use std::collections::VecDeque;

use super::{Peers, Revision};
use crate::client::{Mode, Serial};
use crate::{ClientId, Engine, UnixMillis};

/// What a silent member costs the subscribers of that moment. Later ones do not wait for it.
const PATIENCE_MILLIS: i64 = 500;

struct Hold {
    /// It may have disconnected since.
    client: Serial,
    revision: Revision,
    deadline: UnixMillis,
}

#[derive(Default)]
pub(super) struct Holds {
    /// Oldest first, which is also the order of revisions.
    queue: VecDeque<Hold>,
    /// Whether the newest hold's revision is still unsent.
    is_round_open: bool,
}

impl Holds {
    pub fn close_round(&mut self) {
        self.is_round_open = false;
    }
}

impl Peers {
    fn all_know(&self, revision: Revision) -> bool {
        self.sources.values().all(|source| !source.is_awaited || source.knows(revision))
    }

    #[inline]
    pub fn next_deadline(&self) -> UnixMillis {
        self.holds.queue.front().map_or(UnixMillis::NEVER, |hold| hold.deadline)
    }

    /// Whether a held client may subscribe to more, so that a pipeline of subscriptions waits only once.
    pub(crate) fn may_extend_hold(&self, client: Serial) -> bool {
        self.holds.is_round_open && self.holds.queue.back().is_some_and(|hold| hold.client == client)
    }
}

impl Engine {
    /// Withholds a client's output, and its further commands, until every subscription so far is known.
    pub(crate) fn hold_subscriber(&mut self, id: ClientId) {
        let (peers, client) = (&mut self.pubsub.peers, &mut self.clients[id]);
        if peers.all_know(peers.revision) {
            return;
        }
        if client.mode.contains(Mode::WITHHELD) {
            let earlier = peers.holds.queue.iter().rposition(|hold| hold.client == client.serial);
            earlier.map(|at| peers.holds.queue.remove(at));
        }
        client.mode.insert(Mode::WITHHELD);
        let deadline = UnixMillis(self.store.now().0 + PATIENCE_MILLIS);
        peers.holds.queue.push_back(Hold { client: client.serial, revision: peers.revision, deadline });
        (peers.holds.is_round_open, peers.has_output) = (true, true);
    }

    pub(super) fn release_subscribers(&mut self) {
        let peers = &mut self.pubsub.peers;
        while let Some(hold) = peers.holds.queue.front().filter(|hold| peers.all_know(hold.revision)) {
            if let Some(client) = self.clients.find(hold.client) {
                self.clients.attend(client).mode.remove(Mode::WITHHELD);
            }
            peers.holds.queue.pop_front();
        }
    }

    /// Stops waiting for the members that have kept a subscriber too long.
    pub(crate) fn time_out_holds(&mut self, now: UnixMillis) {
        let peers = &mut self.pubsub.peers;
        if let Some(hold) = peers.holds.queue.front().filter(|hold| hold.deadline.has_passed(now)) {
            peers.sources.values_mut().for_each(|source| source.is_awaited &= source.knows(hold.revision));
            self.release_subscribers();
        }
    }
}
