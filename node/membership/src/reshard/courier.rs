//! A source's part in one move: when to mark its stream, when to hold the slots, and what to propose.

use std::time::Duration;

use levee_common::resharding::{Move, MoveId};

use super::{Mark, MarkKind};
use crate::metadata::Step;
use crate::shard::Moment;

/// How long slots are first held for the target's answer. Each try that fails doubles it, for slow links.
const FIRST_HOLD: Duration = Duration::from_millis(20);
const LONGEST_HOLD: Duration = Duration::from_millis(640);
/// With so few bytes on their way, the handoff will be short.
const NEAR_BYTES: usize = 64 << 10;
/// A target that has not got so near by then never will, unless writes stop.
const CHASE_LIMIT: Duration = Duration::from_secs(1);
/// Raft's answer is no proof of a quorum for longer than this.
const ANNOUNCEMENT_LIFE: Duration = Duration::from_millis(200);
/// A move is given up if its link does not open in this time, or its target says nothing.
const DIAL_LIMIT: Duration = Duration::from_secs(2);
const SILENCE_LIMIT: Duration = Duration::from_secs(20);
const COSTLY_SILENCE_LIMIT: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Link {
    #[default]
    Awaited,
    Open,
    /// It has ended, or the keys were flushed on one side.
    Broken,
    /// The target cannot take the keys, for this reason.
    Refused(String),
}

/// What the data thread knows of a move.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub link: Link,
    /// Whether every key is in the stream, so that only later writes remain.
    pub is_copied: bool,
    /// The bytes of the stream that the target has yet to take in.
    pub lag: usize,
    /// Whether writers are waiting for the stream to get on.
    pub is_costly: bool,
    pub taken: u64,
    pub confirmed_mark: u32,
    /// Whether the slots are held as asked, nothing else can change them any more, and a failover would keep them so.
    pub is_still: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Phase {
    Copying,
    /// Waiting for the target's disk.
    Syncing,
    Chasing,
    Announcing,
    Stilling,
    Confirming,
    Committing,
    Aborting(Option<String>),
}

#[derive(Debug)]
pub struct Courier {
    id: MoveId,
    phase: Phase,
    since: Moment,
    last_mark: u32,
    handoffs: u32,
    hold_limit: Duration,
    /// How far the target had got, and when it last owed no news.
    heard: (u64, Moment),
}

impl Courier {
    /// It lasts until the topology no longer has the move.
    pub fn new(id: MoveId, now: Moment) -> Self {
        let (phase, hold_limit) = (Phase::Copying, FIRST_HOLD);
        Self { id, phase, since: now, last_mark: 0, handoffs: 0, hold_limit, heard: (0, now) }
    }

    /// Call it often, and then act on the other methods. Returns a mark to send after all that is in the stream.
    pub fn review(&mut self, record: &Move, progress: &Progress, now: Moment) -> Option<Mark> {
        use Phase::*;
        let (waited, is_confirmed) = (now - self.since, progress.confirmed_mark == self.last_mark);
        if progress.taken != self.heard.0 || (progress.lag == 0 && is_confirmed) {
            self.heard = (progress.taken, now);
        }
        let patience = if progress.is_costly { COSTLY_SILENCE_LIMIT } else { SILENCE_LIMIT };
        // After a try that has failed, commands get their turn.
        let has_rested = self.handoffs == 0 || waited >= 2 * self.hold_limit;
        let next = match (&self.phase, &progress.link) {
            (Committing | Aborting(_), _) => return None,
            (_, Link::Refused(reason)) => Aborting(Some(reason.clone())),
            (_, Link::Broken) => Aborting(None),
            (_, Link::Awaited) if waited >= DIAL_LIMIT => Aborting(None),
            (_, Link::Awaited) => return None,
            _ if now - self.heard.1 >= patience => Aborting(None),
            (Copying, _) if progress.is_copied => Syncing,
            (Syncing, _) if is_confirmed => Chasing,
            (Chasing, _) if has_rested && (progress.lag <= NEAR_BYTES || waited >= CHASE_LIMIT) => Announcing,
            (Announcing, _) if record.handoffs >= self.handoffs => {
                if waited <= ANNOUNCEMENT_LIFE + self.hold_limit { Stilling } else { Chasing }
            }
            (Stilling, _) if progress.is_still => Confirming,
            (Confirming, _) if is_confirmed => Committing,
            (Stilling | Confirming, _) if waited >= self.hold_limit => Chasing,
            _ => return None,
        };
        self.enter(next, now)
    }

    fn enter(&mut self, next: Phase, now: Moment) -> Option<Mark> {
        match (&self.phase, &next) {
            (_, Phase::Announcing) => self.handoffs += 1,
            (Phase::Announcing | Phase::Stilling | Phase::Confirming, Phase::Chasing) => {
                self.hold_limit = LONGEST_HOLD.min(self.hold_limit * 2);
            }
            _ => {}
        }
        // The limit is for the whole time that the slots are held.
        self.since = if next == Phase::Confirming { self.since } else { now };
        self.phase = next;
        let kind = match self.phase {
            Phase::Syncing => MarkKind::Copied,
            Phase::Confirming => MarkKind::Handoff,
            _ => return None,
        };
        self.last_mark += 1;
        Some(Mark { number: self.last_mark, kind })
    }

    /// Whether the slots' reads and writes must wait.
    pub fn holds(&self) -> bool {
        matches!(self.phase, Phase::Stilling | Phase::Confirming | Phase::Committing)
    }

    pub fn is_committing(&self) -> bool {
        self.phase == Phase::Committing
    }

    pub fn has_given_up(&self) -> bool {
        matches!(self.phase, Phase::Aborting(_))
    }

    /// What to keep proposing, for as long as it is returned.
    pub fn proposal(&self) -> Option<Step> {
        match &self.phase {
            Phase::Announcing => Some(Step::Announce { id: self.id, handoffs: self.handoffs }),
            Phase::Committing => Some(Step::Commit(self.id)),
            Phase::Aborting(None) => Some(Step::Abort(self.id)),
            Phase::Aborting(Some(reason)) => Some(Step::Fail(self.id, reason.clone())),
            _ => None,
        }
    }
}
