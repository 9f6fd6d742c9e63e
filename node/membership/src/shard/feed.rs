//! What a data thread knows of how far the copies have got.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use levee_common::history::{Epoch, History, LogOffset, LogPosition};
use levee_common::topology::MemberId;

use super::timing::{BLACKOUT, LAG_LIMIT, NEAR};
use super::{Moment, Progress};

/// A master's account of its replicas, for one epoch.
#[derive(Clone, Debug, Default)]
pub struct Feed {
    followers: BTreeMap<MemberId, Follower>,
    last_review: Moment,
}

#[derive(Clone, Debug)]
struct Follower {
    link: Link,
    acknowledged: LogOffset,
    /// The head when the master began to wait for it, if it does.
    required_from: Option<LogOffset>,
    /// Where the head was, and when. Lag is the time that it takes to get there.
    chase: (LogOffset, Moment),
    last_lap: Duration,
    progress: Progress,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Link {
    Down,
    Streaming,
    /// It needs an image, having a history of its own.
    Diverged,
    /// It needs an image, and holds nothing that a master wrote.
    Blank,
}

/// How a replica that has just connected is brought up to date.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    WithLog,
    /// Once [`Feed::may_send_image`] allows it.
    WithImage,
}

impl Feed {
    fn follower(&mut self, member: MemberId, head: LogOffset, now: Moment) -> &mut Follower {
        self.followers.entry(member).or_insert(Follower {
            link: Link::Down,
            acknowledged: LogOffset::default(),
            required_from: None,
            chase: (head, now),
            last_lap: Duration::MAX,
            progress: Progress::Behind,
        })
    }

    /// Waits for these replicas from now on, and for no others.
    pub fn require(&mut self, required: &BTreeSet<MemberId>, head: LogOffset, now: Moment) {
        for &member in required {
            self.follower(member, head, now).required_from.get_or_insert(head);
        }
        for (_, follower) in self.followers.iter_mut().filter(|(member, _)| !required.contains(member)) {
            follower.required_from = None;
        }
        self.review(head, now);
    }

    /// Takes a replica's word for where it is, in place of whatever it said before: it may have lost some.
    pub fn link(
        &mut self,
        member: MemberId,
        position: LogPosition,
        history: History<'_>,
        now: Moment,
    ) -> Start {
        let follower = self.follower(member, history.head, now);
        follower.last_lap = Duration::MAX;
        (follower.link, follower.acknowledged) = match position.epoch {
            _ if history.continues(position) => (Link::Streaming, position.offset),
            Epoch::NONE => (Link::Blank, LogOffset::default()),
            _ => (Link::Diverged, LogOffset::default()),
        };
        if follower.link == Link::Streaming { Start::WithLog } else { Start::WithImage }
    }

    pub fn unlink(&mut self, member: MemberId) {
        self.followers.entry(member).and_modify(|follower| follower.link = Link::Down);
    }

    /// A copy that may be promoted is not overwritten, unless it has nothing to lose.
    pub fn may_send_image(&self, member: MemberId) -> bool {
        let follower = &self.followers[&member];
        follower.required_from.is_none() || follower.link == Link::Blank
    }

    /// Notes that a replica has written this master's log up to `offset`.
    #[inline]
    pub fn acknowledge(&mut self, member: MemberId, offset: LogOffset) {
        if let Some(follower) = self.followers.get_mut(&member) {
            (follower.link, follower.acknowledged) = (Link::Streaming, offset);
        }
    }

    /// Up to where every required replica has the log.
    #[inline]
    pub fn confirmed(&self, head: LogOffset) -> LogOffset {
        let required = self.followers.values().filter(|follower| follower.required_from.is_some());
        required.fold(head, |least, follower| least.min(follower.acknowledged))
    }

    /// Judges each replica. Call it often, after reading their acknowledgements. Returns whether a verdict changed.
    #[inline]
    pub fn review(&mut self, head: LogOffset, now: Moment) -> bool {
        let away = now - std::mem::replace(&mut self.last_review, now);
        let mut has_changed = false;
        for follower in self.followers.values_mut() {
            let (goal, since) = &mut follower.chase;
            if away >= BLACKOUT {
                *since = now;
            }
            if follower.link == Link::Streaming && follower.acknowledged >= *goal {
                (follower.last_lap, follower.chase) = (now - *since, (head, now));
            }
            let lag = now - follower.chase.1;
            let progress = match (follower.required_from, follower.link) {
                (Some(_), link) if link == Link::Diverged || lag >= LAG_LIMIT => Progress::Lost,
                (Some(from), Link::Streaming) if follower.acknowledged >= from => Progress::Covered,
                (None, Link::Streaming) if lag.max(follower.last_lap) < NEAR => Progress::Near,
                _ => Progress::Behind,
            };
            has_changed |= std::mem::replace(&mut follower.progress, progress) != progress;
        }
        has_changed
    }

    pub fn verdicts(&self) -> BTreeMap<MemberId, Progress> {
        self.followers.iter().map(|(&member, follower)| (member, follower.progress)).collect()
    }
}

/// Whether a copy has every write that it ever confirmed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Integrity {
    Whole,
    Doubtful,
    /// It will have once it gets to where a master was when they met.
    WholeAt(LogOffset),
}

impl Integrity {
    pub fn meet_master_at(&mut self, head: LogOffset) {
        if *self != Self::Whole {
            *self = Self::WholeAt(head);
        }
    }

    /// Notes how much of that master's log is written. Returns whether this has made it whole.
    #[inline]
    pub fn reach(&mut self, offset: LogOffset) -> bool {
        let is_reached = matches!(*self, Self::WholeAt(goal) if offset >= goal);
        if is_reached {
            *self = Self::Whole;
        }
        is_reached
    }
}
