//! Chooses the slots that change hands when one shard, the *pivot*, joins, leaves or changes weight.
//!
//! Slots move one at a time, always between the pivot and a *partner*, and all in one direction. Each goes to or
//! from the partner that is furthest from its share, with one bias: moving a border that the two already have
//! costs nothing, while any other move opens a new arc. So a partner without a border is served only once it
//! lags those with one by more than the trade's *patience*, and then it catches up in a single arc.

use std::collections::BTreeMap;
use std::ops::Range;

use super::share::Share;
use super::{MAX_ARCS, Ring, RingError, ShardId, TOLERANCE};
use crate::slot::SLOT_COUNT;

/// Tried in turn until both limits hold. More patience saves arcs now; less leaves more slack for later changes.
const PATIENCES: [f64; 7] = [0.05, 0.06, 0.07, 0.08, 0.10, 0.03, 0.0];

/// The extra bias of a taker with [`MAX_ARCS`] arcs: it stocks up wherever it has a border, to need no more.
const CROWDED_BIAS: f64 = 0.2;

/// The ring with `weights`, which differ from those of `ring` only for `pivot`.
pub fn trade(ring: &Ring, weights: BTreeMap<ShardId, u32>, pivot: ShardId) -> Result<Ring, RingError> {
    let shares: BTreeMap<_, _> = weights.keys().copied().zip(Share::of_each(&weights)?).collect();
    let mut best: Option<((usize, usize), Ring)> = None;
    for patience in PATIENCES {
        let owners = Trade::new(ring, &shares, pivot).settle(patience);
        let candidate = Ring::from_owners(weights.clone(), owners)?;
        let faults = faults(&candidate, &shares);
        if faults == (0, 0) {
            return Ok(candidate);
        }
        if best.as_ref().is_none_or(|(fewest, _)| faults < *fewest) {
            best = Some((faults, candidate));
        }
    }
    Ok(best.expect("there is a patience to try").1)
}

/// How many shards are off their share, then how many arcs are over the limit: balance matters more.
fn faults(ring: &Ring, shares: &BTreeMap<ShardId, Share>) -> (usize, usize) {
    let mut held = BTreeMap::<ShardId, (usize, usize)>::new();
    for arc in ring.arcs() {
        let (slots, arcs) = held.entry(arc.owner).or_default();
        *slots += arc.slot_count();
        *arcs += 1;
    }
    let unbalanced = held.iter().filter(|(shard, (slots, _))| !shares[shard].is_met_by(*slots)).count();
    (unbalanced, held.values().map(|(_, arcs)| arcs.saturating_sub(MAX_ARCS)).sum())
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    ToPivot,
    FromPivot,
}

struct Partner {
    id: ShardId,
    share: Share,
    slots: usize,
    arcs: usize,
    /// Slots on a border with the pivot, which can change hands without opening an arc. Some may be stale.
    borders: Vec<usize>,
    urgency: f64,
}

impl Partner {
    /// From 0 to 1 as its arcs near the limit, rising slowly at first.
    fn crowding(&self) -> f64 {
        let fill = self.arcs as f64 / MAX_ARCS as f64;
        fill * fill
    }

    /// How much the next slot would help it. Being outside the tolerance, now or after, outweighs all else.
    fn assess(&mut self, direction: Direction) {
        let (now, after) = match direction {
            Direction::ToPivot => {
                (self.share.surplus(self.slots), self.share.surplus(self.slots.saturating_sub(1)))
            }
            Direction::FromPivot => (-self.share.surplus(self.slots), -self.share.surplus(self.slots + 1)),
        };
        self.urgency = (now + after) / 2.0 + f64::from(now > TOLERANCE) - f64::from(after < -TOLERANCE);
    }
}

struct Trade<'a> {
    before: &'a Ring,
    owners: Vec<ShardId>,
    pivot: ShardId,
    direction: Direction,
    slots_to_move: usize,
    /// In id order.
    partners: Vec<Partner>,
}

impl<'a> Trade<'a> {
    fn new(before: &'a Ring, shares: &BTreeMap<ShardId, Share>, pivot: ShardId) -> Self {
        let (held, due) = (before.slot_count(pivot), shares.get(&pivot).map_or(0, |share| share.rounded()));
        let partners = shares.iter().filter(|(id, _)| **id != pivot);
        let mut trade = Self {
            before,
            owners: before.owners.to_vec(),
            pivot,
            direction: if held < due { Direction::ToPivot } else { Direction::FromPivot },
            slots_to_move: held.abs_diff(due),
            partners: partners
                .map(|(&id, &share)| Partner {
                    id,
                    share,
                    slots: 0,
                    arcs: 0,
                    borders: Vec::new(),
                    urgency: 0.0,
                })
                .collect(),
        };
        for arc in before.arcs() {
            match trade.partner_index(arc.owner) {
                Some(index) => {
                    trade.partners[index].slots += arc.slot_count();
                    trade.partners[index].arcs += 1;
                }
                None => [arc.first, arc.last].into_iter().for_each(|end| trade.note_borders(end.index())),
            }
        }
        trade.partners.iter_mut().for_each(|partner| partner.assess(trade.direction));
        trade
    }

    fn settle(mut self, patience: f64) -> Vec<ShardId> {
        let mut left = self.slots_to_move;
        while left > 0 {
            let index = self.next_partner(patience);
            let slot = self.partners[index].borders.pop().unwrap_or_else(|| self.open_arc(index));
            left -= usize::from(self.hand_over(slot, index));
        }
        self.owners
    }

    fn next_partner(&self, patience: f64) -> usize {
        let mut best = (0, f64::MIN);
        for (index, partner) in self.partners.iter().enumerate() {
            let bias =
                if self.direction == Direction::FromPivot { partner.crowding() * CROWDED_BIAS } else { 0.0 };
            let priority = partner.urgency + if partner.borders.is_empty() { -patience - bias } else { bias };
            if priority > best.1 {
                best = (index, priority);
            }
        }
        best.0
    }

    /// Returns false if the slot has changed hands already.
    fn hand_over(&mut self, slot: usize, index: usize) -> bool {
        let partner = &mut self.partners[index];
        match self.direction {
            Direction::ToPivot if self.owners[slot] == partner.id => {
                self.owners[slot] = self.pivot;
                partner.slots -= 1;
            }
            Direction::FromPivot if self.owners[slot] == self.pivot => {
                self.owners[slot] = partner.id;
                partner.slots += 1;
            }
            _ => return false,
        }
        partner.assess(self.direction);
        self.note_borders(slot);
        true
    }

    /// Records the borders between the pivot and a partner on either side of `slot`.
    fn note_borders(&mut self, slot: usize) {
        for beside in neighbours(slot) {
            let (pivots, partners) =
                if self.owners[slot] == self.pivot { (slot, beside) } else { (beside, slot) };
            if self.owners[pivots] == self.pivot
                && let Some(index) = self.partner_index(self.owners[partners])
            {
                let movable = if self.direction == Direction::ToPivot { partners } else { pivots };
                self.partners[index].borders.push(movable);
            }
        }
    }

    /// The first slot of a new arc, for a partner that has no border with the pivot.
    fn open_arc(&self, index: usize) -> usize {
        let slot = match self.direction {
            // An end splits nothing, and the new arc can grow into the shard beyond it too.
            Direction::ToPivot => self
                .runs_of(self.partners[index].id)
                .flat_map(|run| [run.start, run.end - 1])
                .max_by(|&a, &b| self.urgency_beside(a).total_cmp(&self.urgency_beside(b))),
            // The middle leaves the borders at both ends to the partners that have them.
            Direction::FromPivot => {
                self.runs_of(self.pivot).max_by_key(Range::len).map(|run| run.start.midpoint(run.end))
            }
        };
        slot.expect("a shard that has to give owns a slot")
    }

    fn urgency_beside(&self, slot: usize) -> f64 {
        let others = neighbours(slot).map(|beside| self.owners[beside]).filter(|&id| id != self.owners[slot]);
        let urgencies = others.filter_map(|id| Some(self.partners[self.partner_index(id)?].urgency));
        urgencies.fold(f64::MIN, f64::max)
    }

    /// What is left of the arcs that `giver` started with.
    fn runs_of(&self, giver: ShardId) -> impl Iterator<Item = Range<usize>> {
        self.before.arcs_of(giver).flat_map(move |arc| {
            let mut end = arc.first.index();
            self.owners[end..=arc.last.index()].chunk_by(ShardId::eq).filter_map(move |run| {
                end += run.len();
                (run[0] == giver).then_some(end - run.len()..end)
            })
        })
    }

    fn partner_index(&self, shard: ShardId) -> Option<usize> {
        self.partners.binary_search_by_key(&shard, |partner| partner.id).ok()
    }
}

fn neighbours(slot: usize) -> impl Iterator<Item = usize> {
    [slot.wrapping_sub(1), slot + 1].into_iter().filter(|&beside| beside < SLOT_COUNT)
}
