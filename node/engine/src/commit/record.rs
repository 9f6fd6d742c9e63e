//! Changes to the ledger, written as `TXN RECORD` commands.

use levee_common::command::{Args, CommandError, TransactionError};
use levee_common::commit::{SlotList, Stamp};
use levee_common::resp::{Protocol, encode_request};
use levee_common::slot::Slot;

use super::part::for_each_request;
use super::{DECISION_PATIENCE_MS, Decision, INTENT_PATIENCE_MS, Intent, PartId};
use crate::holds::Reach;
use crate::{Engine, UnixMillis};

/// Longer replies stay out of the log, and so do not survive their master.
const MAX_LOGGED_REPLIES: usize = 4096;
const EVERY_SLOT: &str = "ALL";

pub enum Record<'a> {
    Intent {
        part: PartId,
        decider: Slot,
        prepared_at: UnixMillis,
        protocol: Protocol,
        reach: Reach,
        rights: &'a [u8],
        commands: &'a [u8],
        scripts: Vec<&'a [u8]>,
    },
    /// An intent has ended. Any effects are logged just before, and there are no replies without them.
    Ended {
        part: PartId,
        replies: &'a [u8],
    },
    Decision {
        part: PartId,
        others: Vec<Slot>,
        replies: &'a [u8],
    },
    Forgotten(PartId),
    /// Raises both marks to at least these.
    Marks {
        fence: Stamp,
        forgotten: Stamp,
    },
    Cleared,
}

impl<'a> Record<'a> {
    /// From the words after `TXN RECORD`.
    pub fn parse(mut args: Args<'a>) -> Result<Self, CommandError> {
        let record = match args.bytes()? {
            b"INTENT" => {
                let (part, decider, prepared_at) = (args.parse()?, args.parse()?, UnixMillis(args.parse()?));
                let protocol = if args.bytes()? == b"3" { Protocol::Resp3 } else { Protocol::Resp2 };
                let reach = match args.accept(EVERY_SLOT) {
                    true => Reach::Everything,
                    false => Reach::of(args.parse::<SlotList>()?.0),
                };
                let rights = if args.accept("AS") { args.bytes()? } else { &[] };
                let (commands, scripts) = (args.bytes()?, args.rest().into());
                return Ok(Self::Intent {
                    part,
                    decider,
                    prepared_at,
                    protocol,
                    reach,
                    rights,
                    commands,
                    scripts,
                });
            }
            b"ENDED" => Self::Ended { part: args.parse()?, replies: args.bytes()? },
            b"DECISION" => {
                let (part, SlotList(others), replies) = args.parse()?;
                Self::Decision { part, others, replies }
            }
            b"FORGOTTEN" => Self::Forgotten(args.parse()?),
            b"MARKS" => Self::Marks { fence: args.parse()?, forgotten: args.parse()? },
            b"CLEARED" => Self::Cleared,
            _ => return Err(TransactionError::Malformed("record").into()),
        };
        args.finish().map(|()| record)
    }

    fn spell(&self, write: impl FnOnce(&[&[u8]])) {
        let short = |replies: &'a [u8]| vec![if replies.len() <= MAX_LOGGED_REPLIES { replies } else { &[] }];
        let (text, payloads) = match self {
            Self::Intent {
                part: (id, slot),
                decider,
                prepared_at,
                protocol,
                reach,
                rights,
                commands,
                scripts,
            } => {
                let version = if *protocol == Protocol::Resp3 { 3 } else { 2 };
                let reach =
                    reach.slots().map_or(EVERY_SLOT.into(), |slots| SlotList(slots.into()).to_string());
                let text = format!("INTENT {id} {slot} {decider} {} {version} {reach}", prepared_at.0);
                let rights: &[&[u8]] = if rights.is_empty() { &[] } else { &[b"AS", rights] };
                (text, [rights, &[*commands], &scripts[..]].concat())
            }
            Self::Ended { part: (id, slot), replies } => (format!("ENDED {id} {slot}"), short(replies)),
            Self::Decision { part: (id, slot), others, replies } => {
                (format!("DECISION {id} {slot} {}", SlotList(others.clone())), short(replies))
            }
            Self::Forgotten((id, slot)) => (format!("FORGOTTEN {id} {slot}"), Vec::new()),
            Self::Marks { fence, forgotten } => (format!("MARKS {} {}", fence.0, forgotten.0), Vec::new()),
            Self::Cleared => ("CLEARED".into(), Vec::new()),
        };
        let words = ["TXN", "RECORD"].into_iter().chain(text.split(' ')).map(str::as_bytes);
        write(&Vec::from_iter(words.chain(payloads)));
    }

    fn encode(&self, bytes: &mut Vec<u8>) {
        self.spell(|words| encode_request(bytes, words));
    }
}

impl Engine {
    /// Logs a record and applies it.
    pub(crate) fn enter(&mut self, record: Record<'_>) {
        if self.store.changes.effects.enabled {
            record.spell(|words| self.store.changes.effects.append(0, words));
        }
        self.change_ledger(record);
    }

    fn change_ledger(&mut self, record: Record<'_>) {
        let now = self.store.present();
        match record {
            // Only a cluster could say what became of a transaction.
            _ if self.cluster.is_none() => {}
            Record::Intent { part, decider, prepared_at, protocol, reach, rights, commands, scripts } => {
                self.take_intent(part);
                // Whoever inherits it has no connection to its coordinator.
                let is_inherited = self.gate.is_replaying() || self.gate.is_loading;
                let recover_at = UnixMillis(if is_inherited { 0 } else { now.0 + INTENT_PATIENCE_MS });
                let hold = self.hold(reach);
                let (commands, scripts) = (commands.into(), scripts.into_iter().map(Box::from).collect());
                let intent = Intent {
                    decider,
                    prepared_at,
                    protocol,
                    rights: rights.into(),
                    commands,
                    scripts,
                    hold,
                    recover_at,
                };
                self.ledger.schedule(recover_at);
                self.ledger.intent_bytes += intent.commands.len();
                self.ledger.intents.insert(part, intent);
            }
            Record::Ended { part, replies } => {
                self.take_intent(part);
                self.ledger.replies.keep(part, replies, now);
            }
            Record::Decision { part, others, replies } => {
                let recover_at = self.ledger.schedule(UnixMillis(now.0 + DECISION_PATIENCE_MS));
                self.ledger.decisions.insert(part, Decision { others, recover_at });
                self.ledger.replies.keep(part, replies, now);
            }
            Record::Forgotten(part) => _ = self.ledger.decisions.remove(&part),
            Record::Marks { fence, forgotten } => {
                self.ledger.fence = self.ledger.fence.max(fence);
                self.ledger.forgotten = self.ledger.forgotten.max(forgotten);
            }
            Record::Cleared => self.clear_ledger(),
        }
    }

    /// Removes an intent and frees its slots, unlogged.
    pub(super) fn take_intent(&mut self, part: PartId) -> Option<(Intent, Reach)> {
        let intent = self.ledger.intents.remove(&part)?;
        let reach = self.reach_of_hold(intent.hold);
        self.ledger.intent_bytes -= intent.commands.len();
        self.release_slots(intent.hold);
        Some((intent, reach))
    }

    /// The decisions that must go with some slots to their new shard, as commands for the log there.
    ///
    /// They are final once the slots are [held alone](Self::holds_alone), and no intent is left on them by then.
    /// Once they have settled, copies that stay behind or that an abandoned move leaves are harmless and go by themselves.
    pub fn export_decisions(&self, is_moving: impl Fn(Slot) -> bool) -> Vec<u8> {
        let (ledger, mut bytes) = (&self.ledger, Vec::new());
        if ledger.fence > Stamp::default() {
            Record::Marks { fence: ledger.fence, forgotten: ledger.forgotten }.encode(&mut bytes);
        }
        for (&part, Decision { others, .. }) in ledger.decisions.iter().filter(|(part, _)| is_moving(part.1))
        {
            let replies = ledger.replies.get(part).unwrap_or_default();
            Record::Decision { part, others: others.clone(), replies }.encode(&mut bytes);
        }
        bytes
    }

    /// The whole ledger, for a snapshot.
    pub(crate) fn ledger_image(&self) -> Vec<u8> {
        let mut bytes = self.export_decisions(|_| true);
        for (&part, intent) in &self.ledger.intents {
            let Intent {
                decider, prepared_at, protocol, ref rights, ref commands, ref scripts, hold, ..
            } = *intent;
            let (reach, scripts) = (self.reach_of_hold(hold), scripts.iter().map(|it| &**it).collect());
            Record::Intent { part, decider, prepared_at, protocol, reach, rights, commands, scripts }
                .encode(&mut bytes);
        }
        bytes
    }

    pub(crate) fn restore_ledger(&mut self, image: &[u8]) -> Result<(), CommandError> {
        for_each_request(image, |request| match request {
            [b"TXN", b"RECORD", words @ ..] => {
                Record::parse(Args::new(words)).map(|it| self.change_ledger(it))
            }
            _ => Err(TransactionError::Malformed("record").into()),
        })
    }
}
