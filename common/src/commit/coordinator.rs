//! The router's side of a transaction across shards.

use std::collections::VecDeque;

use super::wire::step;
use super::{Answer, SlotList, Stamp, TxnId};
use crate::slot::Slot;

const MAX_ATTEMPTS: u32 = 6;
/// How often a step that can safely be repeated is sent again after its connection was lost.
const MAX_RESENDS: u32 = 3;
/// A node's errors that mean "not applied, and not here or not now".
const PASSING: [&[u8]; 5] = [b"-MOVED ", b"-TRYAGAIN ", b"-CLUSTERDOWN ", b"-LOADING ", b"-READONLY "];
/// The one error after which a step may have been applied.
const UNLOGGED: &[u8] = b"-IOERR ";
const CONTENDED: &[u8] = b"-TRYAGAIN The transaction was interrupted each time, and nothing was applied\r\n";
const SCATTERED: &[u8] = b"-TRYAGAIN The transaction's slots are moving, and nothing was applied\r\n";

/// What one shard does in a transaction.
#[derive(Clone, Debug, Default)]
pub struct Part {
    /// Any slot of the shard, best one that the commands use. It is held with theirs.
    pub slot: Slot,
    /// Requests as RESP arrays, each within one slot, and at most 512 MB in all. They start in database 0.
    /// None may change the connection, apart from `SELECT`, whose effect ends with the part.
    pub commands: Vec<u8>,
    /// If any of these keys exists, nothing is applied anywhere.
    pub absent: Vec<Vec<u8>>,
    /// Whether the client has sent `WATCH` to this shard. A shard with only that is a part too.
    pub is_watched: bool,
}

/// For the master of `slot`, on the client's own connection to that part's shard.
#[derive(Debug)]
pub struct Request {
    pub part: usize,
    pub slot: Slot,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Each part's array of replies, as `EXEC` gives it. `None` if the part is or will be applied, but its
    /// replies could not be had.
    Committed(Vec<Option<Vec<u8>>>),
    /// Nothing was applied, as a watched key has changed or its connection was lost.
    Conflict,
    /// Nothing was applied, as a key that had to be absent exists.
    Exists,
    /// Nothing was applied, and this error reply says why.
    Refused(Vec<u8>),
    /// Nothing was applied, and new parts from a newer topology may succeed. Otherwise this is the error reply.
    StartOver(Vec<u8>),
    /// It is applied on all shards or on none.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Preparing,
    Deciding,
    /// The decider's answer was lost.
    Asking,
    Committing,
    Aborting,
    Closing,
}

#[derive(Debug, Default)]
struct Progress {
    is_awaited: bool,
    may_have_intent: bool,
    resends: u32,
    replies: Option<Vec<u8>>,
}

/// Takes one transaction from its parts to its [`Outcome`]. To drive it:
///
/// 1. Give [`new`](Self::new) a part for each shard, **in the order of the shards' ids**, which is what
///    prevents deadlock. Best wait until all those shards are reachable, as slots are held from then on.
/// 2. Send every [`next_request`](Self::next_request). A part has at most one outstanding. Its connection must
///    be the client's own (the step may wait there), in database 0 and the client's protocol.
/// 3. Answer each request once, and go back to 2:
///    - with [`on_reply`](Self::on_reply), for one whole reply that is not a push;
///    - with [`on_lost`](Self::on_lost), if it may have been sent and no reply will come. Never resend it.
///
///    A request that got `MOVED`, `TRYAGAIN`, `CLUSTERDOWN`, `LOADING` or `READONLY`, or was never sent, may
///    be sent to the slot's master on any connection, as often as patience lasts. That holds for watched parts
///    too, provided that a new connection watches nothing: the node then answers with a conflict. To give up,
///    pass such an error to `on_reply`. While [`is_undecided`](Self::is_undecided), best do so at once: that
///    frees the other shards' slots, and ends in [`Outcome::StartOver`].
/// 4. Answer the client as soon as [`take_outcome`](Self::take_outcome) has one, and go on until
///    [`is_finished`](Self::is_finished). Steps leave `WATCH` alone, so send `UNWATCH` unless starting over.
///
/// It may be dropped at any moment. The nodes then finish or abort the transaction themselves: at once if the
/// connections are closed, and otherwise after a second.
#[derive(Debug)]
pub struct Coordinator {
    parts: Vec<Part>,
    progress: Vec<Progress>,
    id: TxnId,
    attempt: u32,
    phase: Phase,
    /// Whether this attempt has failed, and the highest fence that any has met.
    has_failed: bool,
    fence: Stamp,
    /// Whether there is to be no further attempt.
    is_final: bool,
    outcome: Option<Outcome>,
    requests: VecDeque<Request>,
}

impl Coordinator {
    /// `id` is the time and a random number. There must be at least one part.
    pub fn new(parts: Vec<Part>, id: TxnId) -> Self {
        assert!(!parts.is_empty(), "a transaction has a part");
        let mut coordinator = Self {
            progress: parts.iter().map(|_| Progress::default()).collect(),
            parts,
            id,
            attempt: 1,
            phase: Phase::Preparing,
            has_failed: false,
            fence: Stamp::default(),
            is_final: false,
            outcome: None,
            requests: VecDeque::new(),
        };
        coordinator.advance();
        coordinator
    }

    pub fn next_request(&mut self) -> Option<Request> {
        self.requests.pop_front()
    }

    /// Yields it once.
    pub fn take_outcome(&mut self) -> Option<Outcome> {
        self.outcome.take()
    }

    /// Whether the outstanding requests are ones whose refusal calls the transaction off.
    pub fn is_undecided(&self) -> bool {
        matches!(self.phase, Phase::Preparing | Phase::Deciding)
    }

    /// Whether it has reached its outcome, and no request is outstanding.
    pub fn is_finished(&self) -> bool {
        self.progress.iter().all(|progress| !progress.is_awaited)
    }

    pub fn on_reply(&mut self, part: usize, reply: &[u8]) {
        if reply.starts_with(UNLOGGED) && self.phase == Phase::Deciding {
            return self.on_lost(part);
        }
        self.progress[part].is_awaited = false;
        match (self.phase, Answer::parse(reply)) {
            (Phase::Preparing, Some(Answer::Prepared)) | (Phase::Aborting | Phase::Closing, _) => {}
            (Phase::Deciding | Phase::Asking | Phase::Committing, Some(Answer::Committed(replies))) => {
                self.progress[part].may_have_intent = false;
                self.progress[part].replies = replies.map(<[u8]>::to_vec);
            }
            (Phase::Deciding | Phase::Asking, Some(Answer::Aborted(fence))) => {
                (self.has_failed, self.fence) = (true, self.fence.max(fence));
            }
            (Phase::Asking, _) => self.leave_to_nodes(),
            (Phase::Committing, _) => {}
            (Phase::Preparing | Phase::Deciding, answer) => {
                self.progress[part].may_have_intent &= reply.starts_with(UNLOGGED);
                self.has_failed = true;
                match answer {
                    Some(Answer::Busy) => {}
                    Some(Answer::Conflict) => self.end(Outcome::Conflict),
                    Some(Answer::Exists) => self.end(Outcome::Exists),
                    Some(Answer::Scattered) => self.end(Outcome::StartOver(SCATTERED.into())),
                    _ if PASSING.iter().any(|code| reply.starts_with(code)) => {
                        self.end(Outcome::StartOver(reply.into()))
                    }
                    _ => self.end(Outcome::Refused(reply.into())),
                }
            }
        }
        self.advance();
    }

    pub fn on_lost(&mut self, part: usize) {
        let progress = &mut self.progress[part];
        (progress.is_awaited, progress.resends) = (false, progress.resends + 1);
        let may_resend = progress.resends <= MAX_RESENDS;
        match self.phase {
            // Sent again, it could leave a second intent, after the first has been applied.
            Phase::Preparing => self.has_failed = true,
            // A transaction on one shard leaves no decision to ask about.
            Phase::Deciding | Phase::Asking if self.parts.len() == 1 || !may_resend => self.leave_to_nodes(),
            Phase::Deciding | Phase::Asking => {
                self.phase = Phase::Asking;
                self.send(part, "QUERY");
            }
            Phase::Committing if may_resend => self.send(part, "COMMIT"),
            Phase::Committing | Phase::Aborting | Phase::Closing => {}
        }
        self.advance();
    }

    fn decider(&self) -> usize {
        self.parts.len() - 1
    }

    /// Goes on to the next requests, once all are answered.
    fn advance(&mut self) {
        while self.is_finished() {
            match self.phase {
                Phase::Preparing | Phase::Deciding | Phase::Asking if self.has_failed => {
                    self.send_to_prepared(Phase::Aborting, "ABORT")
                }
                Phase::Preparing => self.prepare_or_decide(),
                Phase::Deciding | Phase::Asking => self.send_to_prepared(Phase::Committing, "COMMIT"),
                Phase::Committing => self.conclude(),
                Phase::Aborting if self.is_final || self.attempt == MAX_ATTEMPTS => {
                    self.end(Outcome::StartOver(CONTENDED.into()));
                    self.phase = Phase::Closing;
                }
                Phase::Aborting => {
                    self.id.stamp = Stamp(self.id.stamp.max(self.fence).0 + 1);
                    (self.attempt, self.phase, self.has_failed) = (self.attempt + 1, Phase::Preparing, false);
                    self.progress.fill_with(Progress::default);
                }
                Phase::Closing => return,
            }
        }
    }

    /// The first attempt prepares all parts at once, and so must not wait for slots. Later ones go in order.
    fn prepare_or_decide(&mut self) {
        let (decider, slots) = (self.decider(), self.parts.iter().map(|part| part.slot));
        let Some(next) = self.progress[..decider].iter().position(|progress| !progress.may_have_intent)
        else {
            self.phase = Phase::Deciding;
            return self.send_part(decider, "DECIDE", SlotList(slots.take(decider).collect()), false);
        };
        let parts = if self.attempt == 1 { next..decider } else { next..next + 1 };
        for part in parts.clone() {
            self.progress[part].may_have_intent = true;
            self.send_part(part, "PREPARE", self.parts[decider].slot, parts.len() > 1);
        }
    }

    fn conclude(&mut self) {
        let replies = self.progress.iter_mut().map(|progress| progress.replies.take()).collect();
        self.end(Outcome::Committed(replies));
        self.phase = Phase::Closing;
        if self.parts.len() > 1 && self.progress.iter().all(|progress| !progress.may_have_intent) {
            self.send(self.decider(), "FORGET");
        }
    }

    fn leave_to_nodes(&mut self) {
        self.end(Outcome::Unknown);
        self.phase = Phase::Closing;
    }

    /// The first outcome stands.
    fn end(&mut self, outcome: Outcome) {
        if !std::mem::replace(&mut self.is_final, true) {
            self.outcome = Some(outcome);
        }
    }

    fn send_to_prepared(&mut self, phase: Phase, verb: &str) {
        self.phase = phase;
        for part in 0..self.decider() {
            if self.progress[part].may_have_intent {
                self.send(part, verb);
            }
        }
    }

    fn send_part(&mut self, index: usize, verb: &str, others: impl ToString, is_hasty: bool) {
        let (part, others) = (&self.parts[index], others.to_string());
        let options =
            [("WATCHED", part.is_watched), ("NOWAIT", is_hasty), ("ABSENT", !part.absent.is_empty())];
        let mut words = vec![others.as_bytes(), &part.commands];
        words.extend(options.into_iter().filter(|(_, applies)| *applies).map(|(word, _)| word.as_bytes()));
        words.extend(part.absent.iter().map(Vec::as_slice));
        self.enqueue(index, step(verb, self.id, part.slot, &words));
    }

    fn send(&mut self, part: usize, verb: &str) {
        self.enqueue(part, step(verb, self.id, self.parts[part].slot, &[]));
    }

    fn enqueue(&mut self, part: usize, bytes: Vec<u8>) {
        self.progress[part].is_awaited = true;
        self.requests.push_back(Request { part, slot: self.parts[part].slot, bytes });
    }
}
