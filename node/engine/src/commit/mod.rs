//! A node's side of transactions across shards. [`levee_common::commit`] describes the protocol.
//!
//! All that outlives a step changes through a [`Record`], which the log and snapshots carry.

mod part;
mod record;
mod replies;
pub mod steps;

use std::collections::BTreeMap;

use levee_common::commit::{Recovery, Stamp, TxnId};
use levee_common::resp::Protocol;
use levee_common::slot::Slot;

pub(crate) use self::record::Record;
use self::replies::KeptReplies;
use crate::replication::Serving;
use crate::{ClientId, Engine, HoldId, UnixMillis};

/// How long an intent waits for a coordinator that is still connected.
const INTENT_PATIENCE_MS: i64 = 1000;
/// A decision holds nobody up, and only while it lasts can a coordinator that lost its answer have it again.
const DECISION_PATIENCE_MS: i64 = 10_000;
const RETRY_MS: i64 = 100;

/// A part that is prepared: it can no longer be refused, and its slots are held.
#[derive(Debug)]
struct Intent {
    decider: Slot,
    /// The time that its commands will see, so that what was checked then still holds.
    prepared_at: UnixMillis,
    protocol: Protocol,
    /// The encoded rights that its scripts run with. Empty for all.
    rights: Box<[u8]>,
    commands: Box<[u8]>,
    /// The sources of the scripts that they name by digest, which the cache may lose meanwhile.
    scripts: Vec<Box<[u8]>>,
    hold: HoldId,
    recover_at: UnixMillis,
}

/// A transaction that has committed here, and perhaps not yet in its other parts.
#[derive(Debug)]
struct Decision {
    others: Vec<Slot>,
    recover_at: UnixMillis,
}

/// One part of one attempt.
pub(crate) type PartId = (TxnId, Slot);

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    intents: BTreeMap<PartId, Intent>,
    intent_bytes: usize,
    decisions: BTreeMap<PartId, Decision>,
    /// No attempt with a stamp up to this can still be decided here.
    fence: Stamp,
    /// Up to this stamp, a decision may have been dropped before its coordinator heard of it.
    forgotten: Stamp,
    replies: KeptReplies,
    /// No later than any `recover_at`.
    review_at: Option<UnixMillis>,
    due: Vec<Recovery>,
}

impl Ledger {
    fn schedule(&mut self, at: UnixMillis) -> UnixMillis {
        self.review_at = Some(self.review_at.map_or(at, |other| other.min(at)));
        at
    }
}

impl Engine {
    /// Something for the node to carry out. The same comes again for as long as it is needed.
    #[inline]
    pub fn next_recovery(&mut self) -> Option<Recovery> {
        self.ledger.due.pop()
    }

    #[inline]
    pub(crate) fn next_ledger_review(&self) -> UnixMillis {
        self.ledger.review_at.filter(|_| self.gate.serving == Serving::Open).unwrap_or(UnixMillis::NEVER)
    }

    pub(crate) fn review_ledger(&mut self, now: UnixMillis) {
        if !self.next_ledger_review().has_passed(now) {
            return;
        }
        let (Ledger { intents, decisions, due, review_at, .. }, mut next) = (&mut self.ledger, None);
        let mut is_due = |at: &mut UnixMillis| {
            let is_due = at.has_passed(now);
            *at = if is_due { UnixMillis(now.0 + RETRY_MS) } else { *at };
            next = Some((*at).min(next.unwrap_or(UnixMillis::NEVER)));
            is_due
        };
        due.clear();
        for (&(id, slot), intent) in intents {
            due.extend(is_due(&mut intent.recover_at).then(|| Recovery::of_intent(id, slot, intent.decider)));
        }
        for (&(id, slot), Decision { others, recover_at }) in decisions {
            due.extend(is_due(recover_at).then(|| Recovery::of_decision(id, slot, others.clone())));
        }
        // Each review reads every record, so they are kept apart.
        *review_at = next.map(|next| next.max(UnixMillis(now.0 + RETRY_MS / 2)));
    }

    pub(crate) fn drop_old_replies(&mut self, now: UnixMillis) {
        self.ledger.replies.trim(now);
    }

    /// Stops waiting for a coordinator whose connection has gone.
    pub(crate) fn orphan_intent(&mut self, client: ClientId) {
        let prepared = self.clients[client].transaction.prepared.take();
        if let Some(intent) = prepared.and_then(|part| self.ledger.intents.get_mut(&part)) {
            intent.recover_at = UnixMillis::default();
            self.ledger.schedule(UnixMillis::default());
        }
    }

    /// For when the data goes too. The fence stays, as an abort is for good.
    pub(crate) fn clear_ledger(&mut self) {
        let Ledger { intents, fence, forgotten, .. } = std::mem::take(&mut self.ledger);
        (self.ledger.fence, self.ledger.forgotten) = (fence, forgotten);
        intents.into_values().for_each(|intent| self.release_slots(intent.hold));
    }
}
