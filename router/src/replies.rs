//! One client's replies: they arrive in any order, and leave in the order of the requests.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use levee_common::resp::recycle;
use levee_common::slot::Slot;

use crate::buffer::Buffer;
use crate::error::Failure;
use crate::link::Dialect;
use crate::merge::Merge;

/// The memory that a client's requests in flight and unread replies may take, before its next request waits.
///
/// A shared link must always be read, so the only way to slow a client is to send less on its behalf.
const BUDGET: usize = 2 << 20;
/// Each awaited reply is charged at the size of recent ones. These allow 64 at first, and 512 at most.
const FIRST_ESTIMATE: usize = BUDGET / 64;
const LEAST_ESTIMATE: usize = BUDGET / 512;
const STASH_SLACK: usize = 64 << 10;

/// A request's number on its connection. It wraps around.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sequence(u32);

/// What to remember of a request that goes to a node.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sent {
    /// `None` for one that goes to every shard.
    pub slot: Option<Slot>,
    pub dialect: Dialect,
    pub writes: bool,
    /// Whether it is one of several whose replies are merged.
    pub is_part: bool,
}

#[derive(Debug)]
struct Entry {
    sent: Sent,
    state: State,
}

#[derive(Debug)]
enum State {
    Awaited,
    /// The reply is in the stash.
    Arrived(Range<usize>),
    /// A node refused the request without running it, and it is in the stash.
    Bounced(Range<usize>),
}

/// Consecutive entries that make one reply.
#[derive(Debug)]
struct Gather {
    merge: Merge,
    parts: usize,
    /// How many of `key_parts` are its own.
    keys: usize,
    /// How many parts, from the first on, are known to have arrived.
    arrived: usize,
}

#[derive(Debug, Default)]
pub struct Replies {
    /// Replies whose turn has come, for the socket.
    pub output: Buffer,
    entries: VecDeque<Entry>,
    first: Sequence,
    gathers: VecDeque<Gather>,
    key_parts: VecDeque<u16>,
    /// Holds what arrives out of turn. The common reply, which is next in line, goes straight to `output`.
    stash: Vec<u8>,
    /// How much of the stash entries still point to.
    stashed: usize,
    spare_parts: Vec<&'static [u8]>,
    awaited: usize,
    bounced: usize,
    awaited_request_bytes: usize,
    estimate: usize,
}

impl Replies {
    pub fn new() -> Self {
        Self { estimate: FIRST_ESTIMATE, ..Self::default() }
    }

    /// Whether every request so far has its reply in `output`.
    #[inline]
    pub fn is_settled(&self) -> bool {
        self.entries.is_empty()
    }

    /// How many replies the nodes still owe.
    pub fn awaited(&self) -> usize {
        self.awaited
    }

    /// Whether requests have bounced, and no more can.
    pub fn is_ready_to_resend(&self) -> bool {
        self.bounced > 0 && self.awaited == 0
    }

    #[inline]
    pub fn buffered(&self) -> usize {
        self.output.len() + self.stashed
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.buffered() + self.awaited_request_bytes + self.entries.len() * self.estimate < BUDGET
    }

    /// Holds a place for a reply. `send` queues the request under its number, and returns its size.
    #[inline]
    pub fn expect(&mut self, sent: Sent, send: impl FnOnce(Sequence) -> usize) {
        self.awaited_request_bytes += send(self.sequence_at(self.entries.len()));
        self.awaited += 1;
        self.entries.push_back(Entry { sent, state: State::Awaited });
    }

    /// Declares the last `parts` requests to be one. `key_parts` tells which of them holds each key.
    pub fn gather(&mut self, merge: Merge, parts: usize, key_parts: &[u16]) {
        self.key_parts.extend(key_parts);
        self.gathers.push_back(Gather { merge, parts, keys: key_parts.len(), arrived: 0 });
    }

    /// Adds a reply that needed no node.
    pub fn push(&mut self, reply: &[u8]) {
        if self.is_settled() {
            return self.output.push(reply);
        }
        let state = State::Arrived(self.stash(reply));
        self.entries.push_back(Entry { sent: Sent::default(), state });
    }

    #[inline]
    pub fn arrive(&mut self, sequence: Sequence, request: &[u8], reply: &[u8]) {
        let at = self.stop_awaiting(sequence, request);
        self.estimate = (self.estimate - self.estimate / 8).max(reply.len()).max(LEAST_ESTIMATE);
        if at == 0 && !self.entries[0].sent.is_part {
            self.output.push(reply);
            self.advance(1);
        } else {
            self.entries[at].state = State::Arrived(self.stash(reply));
        }
        if self.stashed > 0
            && self.entries.front().is_some_and(|next| matches!(next.state, State::Arrived(_)))
        {
            self.release();
        }
    }

    /// Keeps a request that a node did not run, for [`resend`](Self::resend).
    pub fn bounce(&mut self, sequence: Sequence, request: &[u8], moved: Slot) {
        if self.entries[self.index_of(sequence)].sent.slot.is_none() {
            return self.arrive(sequence, request, &Failure::Unserved(moved).encode());
        }
        let at = self.stop_awaiting(sequence, request);
        self.entries[at].state = State::Bounced(self.stash(request));
        self.bounced += 1;
    }

    /// Offers each bounced request to `send`, in order. One that it declines is answered with an error.
    ///
    /// A node that gains a slot in the middle of a pipeline refuses a request and runs the next. Unless both
    /// only read, the first then fails, because running it late would swap them.
    pub fn resend(&mut self, mut send: impl FnMut(Sequence, Slot, Sent, &[u8]) -> bool) {
        let (mut last_run, mut last_write) = (HashMap::new(), HashMap::new());
        for (at, entry) in self.entries.iter().enumerate() {
            if let State::Arrived(_) = entry.state {
                last_run.insert(entry.sent.slot, at);
                last_write.extend(entry.sent.writes.then_some((entry.sent.slot, at)));
            }
        }
        for at in 0..self.entries.len() {
            let Entry { sent: sent @ Sent { slot: Some(slot), .. }, state: State::Bounced(ref request) } =
                self.entries[at]
            else {
                continue;
            };
            let request = request.clone();
            self.stashed -= request.len();
            let conflicts = if sent.writes { &last_run } else { &last_write };
            self.entries[at].state = if conflicts.get(&sent.slot).is_some_and(|&last| last > at) {
                State::Arrived(self.stash(&Failure::Overtaken(slot).encode()))
            } else if send(self.sequence_at(at), slot, sent, &self.stash[request.clone()]) {
                self.awaited += 1;
                self.awaited_request_bytes += request.len();
                State::Awaited
            } else {
                State::Arrived(self.stash(&Failure::Unserved(slot).encode()))
            };
        }
        self.bounced = 0;
        self.release();
    }

    /// Gives back memory that a burst left behind, keeping about `keep` bytes in each buffer.
    pub fn trim(&mut self, keep: usize) {
        self.output.trim(keep);
        if self.is_settled() {
            self.stash.shrink_to(keep);
            self.entries.shrink_to(keep / size_of::<Entry>());
            self.gathers.shrink_to(keep / size_of::<Gather>());
            self.key_parts.shrink_to(keep / size_of::<u16>());
            self.spare_parts.shrink_to(keep / size_of::<&[u8]>());
        }
    }

    /// Moves to `output` every reply whose turn has come.
    fn release(&mut self) {
        while let Some(Entry { sent, state: State::Arrived(reply) }) = self.entries.front() {
            if !sent.is_part {
                self.output.push(&self.stash[reply.clone()]);
                self.stashed -= reply.len();
                self.advance(1);
            } else if !self.release_gather(sent.writes) {
                break;
            }
        }
        if self.stashed == 0 {
            self.stash.clear();
        } else if self.stash.len() > self.stashed * 2 + STASH_SLACK {
            self.compact_stash();
        }
    }

    fn release_gather(&mut self, writes: bool) -> bool {
        let gather = &mut self.gathers[0];
        let unchecked = self.entries.range(gather.arrived..gather.parts);
        gather.arrived += unchecked.take_while(|part| matches!(part.state, State::Arrived(_))).count();
        let Some(gather) = self.gathers.pop_front_if(|gather| gather.arrived == gather.parts) else {
            return false;
        };
        let mut parts = recycle(std::mem::take(&mut self.spare_parts));
        for part in self.entries.range(..gather.parts) {
            if let State::Arrived(reply) = &part.state {
                parts.push(&self.stash[reply.clone()]);
                self.stashed -= reply.len();
            }
        }
        gather.merge.apply(&mut parts, self.key_parts.drain(..gather.keys), writes, self.output.tail());
        self.spare_parts = recycle(parts);
        self.advance(gather.parts);
        true
    }

    /// The stash of a client that streams without pause is never empty, and would otherwise only grow.
    #[cold]
    fn compact_stash(&mut self) {
        let old = std::mem::replace(&mut self.stash, Vec::with_capacity(self.stashed * 2));
        for entry in &mut self.entries {
            if let State::Arrived(span) | State::Bounced(span) = &mut entry.state {
                self.stash.extend_from_slice(&old[span.clone()]);
                *span = self.stash.len() - span.len()..self.stash.len();
            }
        }
    }

    #[inline]
    fn stash(&mut self, bytes: &[u8]) -> Range<usize> {
        self.stash.extend_from_slice(bytes);
        self.stashed += bytes.len();
        self.stash.len() - bytes.len()..self.stash.len()
    }

    #[inline]
    fn stop_awaiting(&mut self, sequence: Sequence, request: &[u8]) -> usize {
        self.awaited -= 1;
        self.awaited_request_bytes -= request.len();
        self.index_of(sequence)
    }

    #[inline]
    fn advance(&mut self, count: usize) {
        (0..count).for_each(|_| _ = self.entries.pop_front());
        self.first = self.sequence_at(count);
    }

    #[inline]
    fn sequence_at(&self, index: usize) -> Sequence {
        Sequence(self.first.0.wrapping_add(index as u32))
    }

    #[inline]
    fn index_of(&self, sequence: Sequence) -> usize {
        sequence.0.wrapping_sub(self.first.0) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expect(replies: &mut Replies, sent: Sent) -> Sequence {
        let sequence = replies.sequence_at(replies.entries.len());
        replies.expect(sent, |_| 0);
        sequence
    }

    #[test]
    fn replies_leave_in_order_however_they_arrive() {
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut replies = Replies { first: Sequence(u32::MAX - 100), ..Replies::new() };
            let (mut in_flight, mut expected) = (Vec::new(), String::new());
            for number in 0..3000 {
                let text = format!("+{number:0width$}\r\n", width = random.usize(..400));
                match random.usize(..4) {
                    0 => replies.push(text.as_bytes()),
                    1 => in_flight.push((expect(&mut replies, Sent::default()), text.clone())),
                    parts => {
                        let part = Sent { is_part: true, ..Sent::default() };
                        in_flight.extend((0..parts).map(|_| (expect(&mut replies, part), text.clone())));
                        replies.gather(Merge::Unanimous, parts, &[]);
                    }
                }
                expected += &text;
                while in_flight.len() > if number < 2999 { 20 } else { 0 } {
                    let (sequence, reply) = in_flight.swap_remove(random.usize(..in_flight.len()));
                    replies.arrive(sequence, b"", reply.as_bytes());
                }
                assert!(replies.stash.len() < 5 * STASH_SLACK, "seed {seed}");
            }
            assert!(*replies.output == *expected.as_bytes(), "seed {seed}");
            assert!(replies.is_settled() && replies.stash.is_empty(), "seed {seed}");
        }
    }

    #[test]
    fn big_replies_narrow_the_window() {
        let window_after = |reply: &[u8]| {
            let mut replies = Replies::new();
            for _ in 0..50 {
                let sequence = expect(&mut replies, Sent::default());
                replies.arrive(sequence, b"", reply);
                replies.output.consume(reply.len());
            }
            std::iter::from_fn(|| replies.has_room().then(|| expect(&mut replies, Sent::default()))).count()
        };
        assert_eq!(window_after(b"+OK\r\n"), 512);
        assert_eq!(window_after(&vec![0; BUDGET / 4]), 4);
        assert_eq!(window_after(&vec![0; BUDGET * 2]), 1);
    }
}
