//! A master for one epoch: its clients, its log, and its ends of moves.

use std::collections::BTreeMap;
use std::sync::Arc;

use levee_common::history::{Epoch, LogOffset};
use levee_common::resharding::MoveId;
use levee_common::ring::ShardId;
use levee_common::slot::Slot;
use levee_common::slot_set::SlotSet;
use levee_common::topology::Topology;
use levee_membership::metadata::Step;
use levee_membership::reshard::{self, Courier, Link as LinkState, Progress, Receipts};
use levee_membership::shard::Moment;

use crate::Plant;
use crate::ledger::{History, Ledger, Reply};
use crate::link::{Frame, Link, Millis, Pipe};

/// An empty history is a removal.
pub type Log = Vec<(Slot, History)>;

/// What a master can reach while it runs.
pub struct Turn<'a> {
    pub now: Millis,
    pub rng: &'a mut fastrand::Rng,
    pub plant: Option<Plant>,
    pub ledger: &'a Ledger,
    pub links: &'a mut BTreeMap<MoveId, Link>,
    /// The slots that have a key.
    pub keys: &'a [Slot],
    /// The longest that a frame takes at present.
    pub latency: Millis,
}

pub struct Master {
    pub shard: ShardId,
    pub epoch: Epoch,
    pub view: Arc<Topology>,
    pub news: Pipe<Arc<Topology>>,
    pub frozen_until: Millis,
    pub log: Log,
    pub data: BTreeMap<Slot, History>,
    /// How much of the log the in-sync replicas are known to have.
    pub confirmed: usize,
    /// Each with the length of the log that it rests on.
    pub replies: Vec<(usize, Reply)>,
    pub outgoing: Option<Outgoing>,
    incoming: BTreeMap<MoveId, (Receipts, (u64, u32))>,
    next: Option<Step>,
    pub longest_hold: Millis,
}

pub struct Outgoing {
    id: MoveId,
    pub courier: Courier,
    pub progress: Progress,
    unsent: Vec<Slot>,
    sent: u64,
    held_since: Option<Millis>,
}

fn moment(now: Millis) -> Moment {
    Moment(now * 1_000_000)
}

fn offset(len: usize) -> LogOffset {
    LogOffset(len as u64)
}

impl Master {
    pub fn new(shard: ShardId, view: Arc<Topology>, log: Log, now: Millis) -> Self {
        let (mut news, data) = (Pipe::default(), log.iter().cloned().collect());
        let (replies, outgoing, incoming, next) = Default::default();
        news.send(now, view.clone());
        let (epoch, frozen_until, confirmed, longest_hold) = (view.shards[&shard].epoch, now, 0, 0);
        Self {
            shard,
            epoch,
            view,
            news,
            frozen_until,
            log,
            data,
            confirmed,
            replies,
            outgoing,
            incoming,
            next,
            longest_hold,
        }
    }

    pub fn knows_it_is_deposed(&self) -> bool {
        self.view.shards.get(&self.shard).is_none_or(|shard| shard.epoch != self.epoch)
    }

    /// Returns what it wants proposed.
    pub fn run(&mut self, turn: &mut Turn<'_>) -> Option<Step> {
        // Like a real one, it may miss all but the newest.
        if let Some(view) = std::iter::from_fn(|| self.news.receive(turn.now)).last() {
            self.view = view;
            self.assign(turn);
        }
        if self.knows_it_is_deposed() {
            return None;
        }
        self.serve(turn);
        self.take_in(turn);
        self.send(turn);
        self.outgoing.as_ref().map_or(self.next.clone(), |outgoing| outgoing.courier.proposal())
    }

    fn write(&mut self, slot: Slot, history: History) {
        self.data.insert(slot, history.clone());
        self.log.push((slot, history));
    }

    fn drop_unless(&mut self, is_kept: impl Fn(Slot) -> bool) {
        let strays = self.data.iter().filter(|&(&slot, history)| !history.is_empty() && !is_kept(slot));
        Vec::from_iter(strays.map(|(&slot, _)| slot))
            .into_iter()
            .for_each(|slot| self.write(slot, History::new()));
    }

    fn assign(&mut self, turn: &mut Turn<'_>) {
        if self.knows_it_is_deposed() {
            return;
        }
        let (view, own) = (self.view.clone(), self.shard);
        let kept = if turn.plant == Some(Plant::DropsWhatArrives) {
            view.ring.slot_set(own)
        } else {
            view.kept_slots(own)
        };
        self.drop_unless(|slot| kept.contains(slot));
        self.incoming.retain(|&id, _| view.resharding.find(id).is_some());
        let record = view.resharding.moves.get(&own);
        self.outgoing.take_if(|outgoing| record.is_none_or(|record| record.id != outgoing.id));
        if let Some(record) = record.filter(|_| self.outgoing.is_none()) {
            let unsent = turn.keys.iter().copied().filter(|&slot| record.slots.contains(slot)).collect();
            let (id, courier) = (record.id, Courier::new(record.id, moment(turn.now)));
            self.outgoing = Some(Outgoing {
                id,
                courier,
                progress: Progress::default(),
                unsent,
                sent: 0,
                held_since: None,
            });
            turn.links.insert(id, Link::default());
        }
        self.next = reshard::next_debt(&view, own)
            .map(|(target, owed)| {
                let slots = Box::new(SlotSet::from_iter(owed.iter().take(turn.rng.usize(500..2000))));
                Step::Begin { source: own, epoch: self.epoch, target, slots, bytes: 0 }
            })
            .or(reshard::may_finish(&view, own).then_some(Step::Finish));
    }

    fn serve(&mut self, turn: &mut Turn<'_>) {
        let slot = turn.keys[turn.rng.usize(..turn.keys.len())];
        let is_moving = self.view.resharding.moves.get(&self.shard).is_some_and(|it| it.slots.contains(slot));
        let held_for = self.outgoing.as_ref().and_then(|it| it.held_since).map(|since| turn.now - since);
        let is_held = held_for.is_some_and(|span| match turn.plant {
            Some(Plant::NoHold) => false,
            Some(Plant::ImpatientHold) => span < 100,
            _ => true,
        });
        if self.view.ring.owner(slot) != self.shard || (is_moving && is_held) {
            return;
        }
        let mut history = self.data.get(&slot).cloned().unwrap_or_default();
        if turn.rng.bool() {
            history.push(turn.rng.u32(..));
            self.write(slot, history.clone());
            if let Some(outgoing) =
                self.outgoing.as_mut().filter(|it| is_moving && !it.unsent.contains(&slot))
            {
                outgoing.send(Frame::Key(slot, history.clone()), turn);
            }
        }
        self.replies.push((self.log.len(), turn.ledger.prepare(slot, history)));
    }

    fn take_in(&mut self, turn: &mut Turn<'_>) {
        let view = self.view.clone();
        for record in view.resharding.moves_to(self.shard) {
            let Some(link) = turn.links.get_mut(&record.id).filter(|link| !link.is_cut) else { continue };
            if !std::mem::replace(&mut link.is_accepted, true) {
                self.drop_unless(|slot| !record.slots.contains(slot));
            }
            let (mut receipts, told) = self.incoming.remove(&record.id).unwrap_or_default();
            let mut taken = told.0;
            while let Some(frame) = link.frames.receive(turn.now) {
                match frame {
                    Frame::Key(slot, history) => self.write(slot, history),
                    Frame::Mark(mark) => receipts.expect(mark, offset(self.log.len())),
                }
                taken += 1;
            }
            let copied = offset(if turn.plant == Some(Plant::ConfirmsEarly) {
                self.log.len()
            } else {
                self.confirmed
            });
            let receipt = (taken, receipts.confirm(copied, copied).unwrap_or(told.1));
            if receipt != told {
                link.receipts.send(turn.now + turn.rng.u64(..=turn.latency), receipt);
            }
            self.incoming.insert(record.id, (receipts, receipt));
        }
    }

    fn send(&mut self, turn: &mut Turn<'_>) {
        let Some(outgoing) = &mut self.outgoing else { return };
        let (link, progress) =
            (turn.links.get_mut(&outgoing.id).expect("it has dialled"), &mut outgoing.progress);
        while let Some(receipt) = link.receipts.receive(turn.now).filter(|_| !link.is_cut) {
            (progress.taken, progress.confirmed_mark) = receipt;
        }
        progress.link = match (link.is_known_cut, link.is_accepted) {
            (true, _) => LinkState::Broken,
            (false, true) => LinkState::Open,
            (false, false) => LinkState::Awaited,
        };
        if link.is_accepted && turn.rng.u8(..8) == 0 {
            match outgoing.unsent.pop() {
                Some(slot) => {
                    outgoing.send(Frame::Key(slot, self.data.get(&slot).cloned().unwrap_or_default()), turn)
                }
                None => outgoing.progress.is_copied = true,
            }
        }
        outgoing.progress.lag = (outgoing.sent - outgoing.progress.taken) as usize * 20_000;
        outgoing.progress.is_still = outgoing.held_since.is_some();
        let record = &self.view.resharding.moves[&self.shard];
        if let Some(mark) = outgoing.courier.review(record, &outgoing.progress, moment(turn.now)) {
            outgoing.send(Frame::Mark(mark), turn);
        }
        outgoing.held_since = outgoing.courier.holds().then(|| outgoing.held_since.unwrap_or(turn.now));
        self.longest_hold = self.longest_hold.max(outgoing.held_since.map_or(0, |since| turn.now - since));
    }
}

impl Outgoing {
    fn send(&mut self, frame: Frame, turn: &mut Turn<'_>) {
        let arrives_at = turn.now + turn.rng.u64(..=turn.latency);
        turn.links.get_mut(&self.id).expect("it has dialled").frames.send(arrives_at, frame);
        self.sent += 1;
    }
}
