//! When a copy that is not leading proposes itself.

use std::collections::BTreeMap;

use levee_common::failover::Cause;
use levee_common::history::{Epoch, LogPosition};
use levee_common::topology::{MemberId, Shard};

use super::timing::{GATHERING, OVERDUE, ROUND, SILENCE};
use super::{Answer, Beacon, Moment, Stance};
use crate::metadata::Change;

/// What a copy has heard during one epoch.
#[derive(Clone, Debug)]
pub(super) struct Watch {
    /// When the master last said that it was healthy, or when silence began to count.
    calm_at: Moment,
    has_seen_master: bool,
    /// The last answers since then, each with the time of its call.
    answers: BTreeMap<MemberId, (Moment, Answer)>,
    vacant_since: Option<Moment>,
}

/// This copy's own case.
pub(super) struct Claim {
    pub me: MemberId,
    pub position: LogPosition,
    pub is_whole: bool,
    /// Whether it has had no master, nor been one, since its process started.
    pub is_newcomer: bool,
    /// From then on no master can release a reply on the strength of what an earlier run confirmed.
    pub unbound_at: Moment,
    /// An operator has told it not to wait for the master.
    pub is_forced: bool,
}

/// Another candidate, going by its last answer.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rival {
    /// Its position is final once nothing more can be acknowledged without this run of this copy.
    Ready {
        is_ahead: bool,
        is_whole: bool,
        is_final: bool,
    },
    /// It holds nothing, so waiting for it would mean waiting for an image.
    Empty,
    Starting,
    /// A replica whose answer may be on its way.
    Awaited,
    Absent,
}

impl Watch {
    pub fn new(now: Moment) -> Self {
        Self { calm_at: now, has_seen_master: false, answers: BTreeMap::new(), vacant_since: None }
    }

    pub fn calm(&mut self, now: Moment) {
        *self = Self { has_seen_master: true, ..Self::new(now) };
    }

    pub fn hear(&mut self, from: MemberId, asked_at: Moment, answer: Answer) {
        if asked_at >= self.calm_at {
            self.answers.insert(from, (asked_at, answer));
        }
    }

    /// When it starts to ask around.
    pub fn uneasy_at(&self) -> Moment {
        if self.has_seen_master { self.calm_at + OVERDUE } else { self.calm_at }
    }

    pub fn has_waited(&self, now: Moment) -> std::time::Duration {
        now - self.calm_at
    }

    fn is_vacant(&self, shard: &Shard, me: MemberId, now: Moment) -> bool {
        let has_resigned = self.answers.get(&shard.master).is_some_and(|(_, answer)| match answer {
            Answer::Refused | Answer::Wiped => true,
            Answer::Failed | Answer::Heard(Beacon { stance: Stance::Leading { .. }, .. }) => false,
            // In another epoch, one of the two has yet to hear from Raft.
            Answer::Heard(beacon) => {
                beacon.epoch == shard.epoch || beacon.epoch == Epoch::NONE && self.has_seen_master
            }
        });
        shard.master == me || has_resigned || now - self.calm_at >= SILENCE
    }

    /// Why the master is being replaced, going by its last answer. That tells nothing if it knows of the outcome already.
    pub fn grounds(&self, shard: &Shard, claim: &Claim) -> Option<Cause> {
        Some(match self.answers.get(&shard.master).map(|(_, answer)| answer) {
            _ if claim.is_forced => Cause::Forced,
            None | Some(Answer::Failed) => Cause::Silence,
            Some(Answer::Refused) => Cause::Crash,
            Some(Answer::Wiped) => Cause::Wiped,
            Some(Answer::Heard(beacon)) if beacon.epoch > shard.epoch => return None,
            Some(Answer::Heard(Beacon { stance: Stance::Leading { .. }, .. })) => Cause::Stuck,
            Some(Answer::Heard(_)) => Cause::Restart,
        })
    }

    /// The highest position wins, so that the others can follow it without a full copy.
    fn judge(&self, rival: MemberId, shard: &Shard, claim: &Claim) -> Rival {
        let rank = |member, position: LogPosition| {
            ((position.epoch != Epoch::NONE).then_some(position), member == shard.master, member)
        };
        let (asked_at, answer) = self.answers.get(&rival).copied().unwrap_or((Moment::PAST, Answer::Failed));
        match answer {
            Answer::Heard(beacon) => match beacon.stance {
                Stance::Ready { position, is_whole, .. } if beacon.version == shard.version => {
                    let is_blank = position.epoch == Epoch::NONE && claim.position.epoch != Epoch::NONE;
                    let is_ahead = rank(rival, position) > rank(claim.me, claim.position);
                    match asked_at >= claim.unbound_at {
                        true if is_blank => Rival::Empty,
                        is_final => Rival::Ready { is_ahead, is_whole, is_final },
                    }
                }
                Stance::Starting => Rival::Starting,
                _ => Rival::Absent,
            },
            Answer::Wiped => Rival::Empty,
            Answer::Failed if rival != shard.master => Rival::Awaited,
            Answer::Failed | Answer::Refused => Rival::Absent,
        }
    }

    pub fn review(&mut self, shard: &Shard, claim: &Claim, now: Moment) -> Option<Change> {
        if !claim.is_forced && !self.is_vacant(shard, claim.me, now) {
            self.vacant_since = None;
            return None;
        }
        let waited = now - *self.vacant_since.get_or_insert(now);
        let others = || shard.candidates().filter(|&other| other != claim.me);
        let rivals = Vec::from_iter(others().map(|other| self.judge(other, shard, claim)));
        let any = |test: fn(&Rival) -> bool| rivals.iter().any(test);

        // The first master holds whatever the cluster was formed with, and nothing has been acknowledged yet.
        let is_founder = shard.epoch == Epoch::NONE && shard.master == claim.me;
        let is_vouched_for =
            rivals.contains(&Rival::Ready { is_ahead: false, is_whole: true, is_final: true });
        let beats_all = !any(|rival| {
            !matches!(rival, Rival::Empty | Rival::Ready { is_ahead: false, is_final: true, .. })
        });
        let is_safe = claim.is_whole || is_founder || is_vouched_for || beats_all;

        let is_time = match claim.is_newcomer {
            _ if claim.is_forced => true,
            _ if any(|rival| matches!(rival, Rival::Ready { is_ahead: true, .. })) => waited >= GATHERING,
            true if rivals.contains(&Rival::Starting) => false,
            true => waited >= GATHERING || !any(|rival| matches!(rival, Rival::Awaited | Rival::Absent)),
            false => waited >= ROUND || !rivals.contains(&Rival::Awaited),
        };
        let ready = others().zip(&rivals).filter(|(_, rival)| matches!(rival, Rival::Ready { .. }));
        let in_sync = ready.map(|(other, _)| other).collect();
        (is_safe && is_time).then_some(Change::Promote { master: claim.me, in_sync })
    }
}
