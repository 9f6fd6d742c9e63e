//! Divides a transaction among the shards, and puts their replies back in the order of its commands.

use std::collections::BTreeMap;

use levee_common::command::Flags;
use levee_common::commit::Part;
use levee_common::resp::encode_request;
use levee_common::slot::Slot;

use crate::encoded::{take_length, take_reply};
use crate::error::Failure;
use crate::merge::Merge;
use crate::plan::{self, PUBLISH, Plan};
use crate::routes::{NodeId, Routes};
use crate::serve::Request;
use crate::split::Splitter;
use crate::transaction::{Watches, database_after};

/// One command in one part.
struct Piece {
    node: NodeId,
    follows_select: bool,
}

/// How a command's reply is made. It has no pieces if the router answers it.
struct Step {
    pieces: Vec<Piece>,
    merge: Merge,
    key_parts: Vec<u16>,
    writes: bool,
}

#[derive(Default)]
pub struct Division {
    /// In the order of the shards.
    nodes: Vec<NodeId>,
    steps: Vec<Step>,
    /// The digest of each part's slots, if a command is about all of them.
    pub digests: Vec<u64>,
}

/// Each part, with the database that its commands so far end in.
struct Parts<'a>(BTreeMap<NodeId, (Part, u8)>, &'a Routes);

impl Parts<'_> {
    fn at(&mut self, slot: Slot) -> &mut (Part, u8) {
        self.0.entry(self.1.owner(slot)).or_insert_with(|| (Part { slot, ..Part::default() }, 0))
    }

    fn add(&mut self, slot: Slot, database: u8, words: &[&[u8]]) -> Piece {
        let (node, (part, selected)) = (self.1.owner(slot), self.at(slot));
        let follows_select = std::mem::replace(selected, database) != database;
        if follows_select {
            encode_request(&mut part.commands, &["SELECT", &database.to_string()]);
        }
        encode_request(&mut part.commands, words);
        Piece { node, follows_select }
    }
}

/// Each request's plan, for a transaction that starts in `database`.
pub fn plans(requests: &[Request<'_>], mut database: u8, home: Slot) -> Result<Vec<Plan>, Failure> {
    let plan_next = |&request: &Request<'_>| {
        let plan = plan::plan(request.spec, request.words, database, home);
        database = database_after(request, database);
        plan
    };
    requests.iter().map(plan_next).collect()
}

impl Division {
    /// `None` if a watched key may have changed unseen.
    pub fn new(
        requests: &[Request<'_>],
        plans: &[Plan],
        absent: &[&[u8]],
        watches: &Watches,
        routes: &Routes,
    ) -> Option<(Self, Vec<Part>)> {
        if watches.are_lost || watches.slots.iter().any(|(&slot, &node)| routes.owner(slot) != node) {
            return None;
        }
        let (mut parts, mut splitter) = (Parts(BTreeMap::new(), routes), Splitter::default());
        // A message needs no shard of its own.
        let any_slot = plans
            .iter()
            .find_map(|plan| if let Plan::Forward { slot, .. } = plan { Some(*slot) } else { None });
        let steps = requests.iter().zip(plans).map(|(&Request { spec, words, .. }, &plan)| {
            let (mut pieces, mut key_parts) = (Vec::new(), Vec::new());
            match plan {
                Plan::Forward { slot, database } => pieces.push(parts.add(slot, database, words)),
                Plan::Home => {
                    let slot = any_slot.filter(|_| spec.command == PUBLISH).unwrap_or(routes.home);
                    pieces.push(parts.add(slot, 0, words));
                }
                Plan::Split { step, .. } => {
                    splitter.split(words, step, |slot, words| pieces.push(parts.add(slot, 0, words)));
                    key_parts = std::mem::take(&mut splitter.key_parts);
                }
                Plan::Everywhere(_) => {
                    pieces.extend(routes.shards.iter().map(|shard| parts.add(shard.slot, 0, words)))
                }
                Plan::Local | Plan::Listen { .. } | Plan::Errand | Plan::Atomic => {}
            }
            let merge = if let Plan::Split { merge, .. } | Plan::Everywhere(merge) = plan {
                merge
            } else {
                Merge::Unanimous
            };
            Step { pieces, merge, key_parts, writes: spec.is(Flags::WRITE) }
        });
        let steps = steps.collect();
        absent.iter().for_each(|key| parts.at(Slot::of_key(key)).0.absent.push(key.to_vec()));
        watches.slots.keys().for_each(|&slot| parts.at(slot).0.is_watched = true);
        let in_order =
            routes.shards.iter().filter_map(|shard| Some((shard.master, parts.0.remove(&shard.master)?.0)));
        let (nodes, parts) = in_order.unzip();
        let is_everywhere = plans.iter().any(|plan| matches!(plan, Plan::Everywhere(_)));
        let digests = routes.shards.iter().filter(|_| is_everywhere).map(|shard| shard.digest).collect();
        Some((Self { nodes, steps, digests }, parts))
    }

    /// The reply to each command, or `None` for one that the router is yet to answer.
    pub fn replies(&self, arrays: &[Option<Vec<u8>>]) -> Vec<Option<Vec<u8>>> {
        let lost = Failure::ReplyLost.encode();
        let mut unread = BTreeMap::from_iter(self.nodes.iter().zip(arrays).map(|(&node, array)| {
            let mut elements = array.as_deref().unwrap_or_default();
            take_length(&mut elements);
            (node, elements)
        }));
        let replies = self.steps.iter().map(|step| {
            let mut parts = Vec::from_iter(step.pieces.iter().map(|piece| {
                let elements = unread.entry(piece.node).or_default();
                piece.follows_select.then(|| take_reply(elements));
                take_reply(elements).unwrap_or(&lost)
            }));
            let mut reply = Vec::new();
            match parts[..] {
                [] => return None,
                _ if parts.contains(&&lost[..]) => reply.clone_from(&lost),
                _ => step.merge.apply(&mut parts, step.key_parts.iter().copied(), step.writes, &mut reply),
            }
            Some(reply)
        });
        replies.collect()
    }
}
