//! A client's queued commands and watched keys. The nodes hear of the commands only at `EXEC`.

use std::collections::{BTreeMap, BTreeSet};

use levee_common::clients::limits::Quota;
use levee_common::clients::{Scope, Tracker};
use levee_common::command::{
    ClientCommand, Command, CommandError, ConnectionCommand, Flags, TransactionError,
};
use levee_common::slot::Slot;

use crate::dispatch::{Conversation, Dispatcher};
use crate::error::Failure;
use crate::local::database_index;
use crate::plan::{MSETNX, PUBLISH, Plan};
use crate::replies::Sent;
use crate::routes::NodeId;
use crate::serve::Request;
use crate::session::Mode;

const KEPT_BYTES: usize = 2048;

#[derive(Debug, Default)]
pub struct Transaction {
    pub queue: Queue,
    pub watches: Watches,
}

#[derive(Debug, Default)]
pub struct Queue {
    /// Encoded, one after the other.
    pub requests: Vec<u8>,
    pub len: u32,
    /// The one that the next command would run in.
    pub database: u8,
    pub writes: bool,
    pub has_spanning_msetnx: bool,
    /// A command was refused while it was being queued.
    pub is_spoilt: bool,
    reach: Reach,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Reach {
    #[default]
    Nowhere,
    /// One node can run it all, as it is.
    Within(Slot),
    Wider,
}

#[derive(Debug, Default)]
pub struct Watches {
    pub keys: BTreeSet<(u8, Box<[u8]>)>,
    /// What the keys cost.
    pub size: usize,
    /// Where `WATCH` was sent for each slot.
    pub slots: BTreeMap<Slot, NodeId>,
    /// Whether a change may have gone unseen.
    pub are_lost: bool,
}

impl Queue {
    /// Only an errand checks the commands again.
    pub fn require_errand(&mut self) {
        self.reach = Reach::Wider;
    }
}

impl Transaction {
    pub fn is_watching(&self) -> bool {
        !self.watches.slots.is_empty()
    }

    pub fn lose_watches_on(&mut self, node: NodeId) {
        self.watches.are_lost |= self.watches.slots.values().any(|&watcher| watcher == node);
    }

    /// The slot of a transaction that needs no more than `MULTI` and `EXEC` on a shared link.
    pub fn sole_slot(&self) -> Option<Slot> {
        let Reach::Within(slot) = self.queue.reach else { return None };
        (!self.queue.is_spoilt && !self.is_watching() && !self.watches.are_lost).then_some(slot)
    }
}

/// The database that the commands after a request run in.
pub fn database_after(Request { spec, words, .. }: Request<'_>, database: u8) -> u8 {
    let is_select = spec.command == Command::Connection(ConnectionCommand::Select);
    is_select.then(|| database_index(spec.args(words)).ok()).flatten().unwrap_or(database)
}

impl Dispatcher {
    pub fn enqueue(
        &self,
        client: &mut Conversation,
        request: Request<'_>,
        plan: Plan,
    ) -> Result<(), Failure> {
        let (Request { spec, words, encoded }, session) = (request, &mut client.session);
        let queue = &mut session.transaction.queue;
        if queue.requests.len() + encoded.len() > self.crew.settings.limits.request_bytes() {
            return Err(TransactionError::TooLarge.into());
        }
        if queue.len as usize >= Quota::QueuedCommands.most() {
            return Err(CommandError::TooMany(Quota::QueuedCommands).into());
        }
        queue.reach = match (plan, queue.reach) {
            (Plan::Atomic, _) if spec.command == MSETNX => {
                queue.has_spanning_msetnx = true;
                Reach::Wider
            }
            (Plan::Atomic, _) => return Err(TransactionError::NotAllowedInside.into()),
            _ if spec.is(Flags::NO_MULTI) => return Err(TransactionError::NotAllowedInside.into()),
            (_, reach) if spec.command == PUBLISH => reach,
            (Plan::Forward { slot, database }, reach)
                if (reach == Reach::Nowhere || reach == Reach::Within(slot))
                    && database == session.dialect.database
                    && !self.may_lack_script(slot, spec, words) =>
            {
                Reach::Within(slot)
            }
            _ => Reach::Wider,
        };
        if !queue.is_spoilt {
            queue.requests.extend_from_slice(encoded);
            (queue.len, queue.database) = (queue.len + 1, database_after(request, queue.database));
            queue.writes |= spec.is(Flags::WRITE | Flags::MAY_REPLICATE);
        }
        // This covers the commands before it too. Tracking too much is harmless.
        let tracker = session.tracker.as_ref().filter(|tracker| tracker.scope == Scope::OptIn);
        if spec.command == Command::Client(ClientCommand::Caching)
            && Tracker::check_caching(tracker, spec.args(words)).is_ok()
        {
            session.mode.insert(Mode::CACHING);
        }
        Ok(())
    }

    pub fn relay_transaction(&mut self, client: &mut Conversation, mut sent: Sent) {
        let (preamble, mut queue) =
            (client.session.preamble(), std::mem::take(&mut client.session.transaction.queue));
        sent.terms.preamble += 1 + queue.len;
        sent.terms.writes = queue.writes;
        self.send(client, sent, |out| {
            let pieces = [preamble, b"*1\r\n$5\r\nMULTI\r\n", &queue.requests, b"*1\r\n$4\r\nEXEC\r\n"];
            pieces.iter().for_each(|piece| out.extend_from_slice(piece));
        });
        client.session.mode.remove(Mode::QUEUING);
        queue.requests.clear();
        queue.requests.shrink_to(KEPT_BYTES);
        client.session.transaction.queue.requests = queue.requests;
    }

    pub fn unwatch(&mut self, client: &mut Conversation) {
        let watches = std::mem::take(&mut client.session.transaction.watches);
        for node in BTreeSet::from_iter(watches.slots.into_values()) {
            client.session.link_to(node).inspect(|&link| self.links.schedule(link).post(&["UNWATCH"]));
        }
    }

    pub fn end_transaction(&mut self, client: &mut Conversation) {
        client.session.mode.remove(Mode::QUEUING);
        client.session.transaction.queue = Queue::default();
        self.unwatch(client);
    }
}
