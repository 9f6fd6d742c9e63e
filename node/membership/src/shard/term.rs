//! A master's time in office: its lease, its in-sync set, and handing over.

use std::collections::{BTreeMap, BTreeSet};

use levee_common::history::Epoch;
use levee_common::topology::{Durability, MemberId, Shard};

use super::timing::{HANDOVER_LIMIT, LEASE, PATIENCE, SILENCE};
use super::{Answer, Beacon, Condition, Fitness, Moment, Orders, Progress, Service, Stance};
use crate::metadata::Change;

#[derive(Clone, Debug)]
pub(super) struct Term {
    epoch: Epoch,
    /// The serial of its first duty. Earlier conditions are about another epoch's replicas.
    first_duty: u64,
    began_at: Moment,
    replicas: BTreeMap<MemberId, Replica>,
    joining: Option<Joining>,
    handover: Option<(MemberId, Moment)>,
    /// After one that was called off, commands get their turn.
    next_handover: Moment,
    /// When it last could release replies.
    working_at: Moment,
    pub is_healthy: bool,
}

#[derive(Clone, Copy, Debug)]
struct Replica {
    lease_until: Moment,
    /// When it last granted, or when silence began to count.
    heard_at: Moment,
    last_answer: Answer,
}

/// A replica that is waited for although Raft does not list it.
#[derive(Clone, Copy, Debug)]
struct Joining {
    member: MemberId,
    /// A proposal may commit however late, so the wait lasts until the shard's version has moved past this.
    proposed_at: Option<u64>,
}

/// What a decision rests on.
pub(super) struct Facts<'a> {
    pub now: Moment,
    pub shard: &'a Shard,
    pub condition: &'a Condition,
    /// Whether the condition answers the present duty.
    pub is_current: bool,
    /// Whether an earlier master may still hold a lease that this copy granted.
    pub is_bound: bool,
}

impl Facts<'_> {
    fn progress(&self, member: MemberId) -> Option<Progress> {
        self.condition.followers.get(&member).copied().filter(|_| self.is_current)
    }

    fn is_unfit(&self) -> bool {
        self.condition.fitness == Fitness::Unfit
    }
}

impl Term {
    pub fn new(epoch: Epoch, first_duty: u64, now: Moment) -> Self {
        let (replicas, joining, handover) = Default::default();
        let (began_at, next_handover, working_at) = (now, now, now);
        Self {
            epoch,
            first_duty,
            began_at,
            replicas,
            joining,
            handover,
            next_handover,
            working_at,
            is_healthy: false,
        }
    }

    /// Counting from the call means that a late grant cannot outlive the grantor's memory of it.
    pub fn hear(&mut self, from: MemberId, asked_at: Moment, answer: Answer, now: Moment) {
        let Some(replica) = self.replicas.get_mut(&from) else { return };
        replica.last_answer = answer;
        if matches!(answer, Answer::Heard(Beacon { epoch, stance: Stance::Ready { grants: true, .. }, .. }) if epoch == self.epoch)
        {
            (replica.lease_until, replica.heard_at) = (replica.lease_until.max(asked_at + LEASE), now);
        }
    }

    pub fn forgive_silence(&mut self, now: Moment) {
        self.working_at = now;
        self.replicas.values_mut().for_each(|replica| replica.heard_at = now);
    }

    pub fn required(&self, shard: &Shard) -> BTreeSet<MemberId> {
        shard.in_sync.iter().copied().chain(self.joining.map(|joining| joining.member)).collect()
    }

    /// Until when no replica can have taken this master's place.
    pub fn lease_until(&self, shard: &Shard) -> Moment {
        let leases = self.required(shard).into_iter().map(|member| self.replicas[&member].lease_until);
        leases.min().unwrap_or(Moment::NEVER)
    }

    pub fn orders(&self, shard: &Shard, durability: Durability, now: Moment) -> Orders {
        let service = match self.handover {
            _ if now - self.working_at >= PATIENCE => Service::Refused,
            Some(_) => Service::Paused,
            None => Service::Open,
        };
        Orders { epoch: self.epoch, required: self.required(shard), durability, service }
    }

    /// Brings the term up to date, and returns what should be proposed.
    pub fn review(&mut self, facts: &Facts<'_>) -> Option<Change> {
        let Facts { now, shard, .. } = *facts;
        self.replicas.retain(|member, _| shard.replicas.contains(member));
        for &member in &shard.replicas {
            let unheard = Replica { lease_until: Moment::PAST, heard_at: now, last_answer: Answer::Failed };
            self.replicas.entry(member).or_insert(unheard);
        }
        self.joining = self.joining.filter(|joining| match joining.proposed_at {
            Some(version) => version == shard.version,
            None => shard.replicas.contains(&joining.member) && !self.has_failed(joining.member, facts),
        });
        let failed = BTreeSet::from_iter(
            self.required(shard).into_iter().filter(|&member| self.has_failed(member, facts)),
        );
        let is_working = failed.is_empty() && now < self.lease_until(shard);
        // This head start lets it drop a replica that never grants, before the others lose patience with it.
        let is_new = now < self.began_at + LEASE;
        self.is_healthy = (is_working || is_new) && !facts.is_unfit();
        if is_working {
            self.working_at = now;
        }
        if self.handover.take_if(|(_, since)| now - *since >= HANDOVER_LIMIT || !is_working).is_some() {
            self.next_handover = now + HANDOVER_LIMIT;
        }
        if is_working {
            // While it is bound, a successor would have no grant of its own to wait out.
            return if facts.is_bound { None } else { self.hand_over(facts).or_else(|| self.admit(facts)) };
        }
        // An unfit master has no use for a smaller set, except to hand over.
        let rest = &shard.in_sync - &failed;
        let is_useful = !facts.is_unfit() || rest.iter().any(|&member| self.bids(member, now).is_some());
        (is_useful && !failed.is_empty()).then_some(Change::SetInSync(rest))
    }

    fn has_failed(&self, member: MemberId, facts: &Facts<'_>) -> bool {
        let replica = &self.replicas[&member];
        let has_given_up = match replica.last_answer {
            // When all are told to stop at once, the set should stay as it is.
            Answer::Heard(Beacon { stance: Stance::Unfit, .. }) => !facts.is_unfit(),
            // One that has not yet granted is probably taking its first image.
            Answer::Heard(Beacon { stance: Stance::Starting, .. }) => replica.lease_until > Moment::PAST,
            Answer::Refused | Answer::Wiped => true,
            Answer::Heard(_) | Answer::Failed => false,
        };
        let is_silent = facts.now - replica.heard_at >= SILENCE;
        // This verdict outlasts a change of duty, or refusing commands would itself seem to cure the shard.
        let is_lost = facts.condition.serial >= self.first_duty
            && facts.condition.followers.get(&member) == Some(&Progress::Lost);
        has_given_up || is_silent || is_lost
    }

    /// Whether a replica would like to take over, if it has just granted a lease.
    fn bids(&self, member: MemberId, now: Moment) -> Option<bool> {
        let Replica { last_answer, lease_until, .. } = self.replicas[&member];
        let Answer::Heard(Beacon { stance: Stance::Ready { grants, bids, .. }, .. }) = last_answer else {
            return None;
        };
        (grants && now < lease_until).then_some(bids)
    }

    /// Whether a replica answers without granting, and has not done so for long: it is about to catch up.
    pub fn expects_grant(&self, member: MemberId, now: Moment) -> bool {
        self.replicas.get(&member).is_some_and(|replica| {
            matches!(replica.last_answer, Answer::Heard(_))
                && self.bids(member, now).is_none()
                && now - replica.heard_at < SILENCE
        })
    }

    /// First waits for a replica, and then has Raft list it.
    fn admit(&mut self, facts: &Facts<'_>) -> Option<Change> {
        let Facts { now, shard, .. } = *facts;
        let Some(joining) = &mut self.joining else {
            let mut outsiders = shard.replicas.difference(&shard.in_sync).copied();
            let near = outsiders.find(|&member| {
                facts.progress(member) == Some(Progress::Near) && self.bids(member, now).is_some()
            });
            self.joining =
                near.filter(|_| self.handover.is_none()).map(|member| Joining { member, proposed_at: None });
            return None;
        };
        if facts.progress(joining.member) == Some(Progress::Covered) {
            joining.proposed_at = Some(shard.version);
        }
        joining.proposed_at.map(|_| Change::SetInSync(&shard.in_sync | &[joining.member].into()))
    }

    /// Pauses commands, lets every reply leave, and only then names the heir.
    fn hand_over(&mut self, facts: &Facts<'_>) -> Option<Change> {
        let Facts { now, shard, .. } = *facts;
        let Some((heir, _)) = self.handover.filter(|(heir, _)| shard.in_sync.contains(heir)) else {
            let heir = shard
                .in_sync
                .iter()
                .copied()
                .find(|&member| self.bids(member, now).is_some_and(|bids| bids || facts.is_unfit()));
            self.handover = heir.filter(|_| now >= self.next_handover).map(|heir| (heir, now));
            return None;
        };
        // Even an unfit master stays a candidate until its heir drops it, as the heir may have just lost its data.
        let in_sync = shard.candidates().filter(|&copy| copy != heir).collect();
        (facts.is_current && facts.condition.is_drained).then_some(Change::Promote { master: heir, in_sync })
    }
}
