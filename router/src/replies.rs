//! One client's replies: they arrive in any order, and leave in the order of the requests.

use std::collections::VecDeque;
use std::ops::Range;

use levee_common::resp::recycle;

use crate::buffer::Buffer;
use crate::link::{Dialect, Terms};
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
    pub terms: Terms,
    pub dialect: Dialect,
    /// Whether it is one of several whose replies are merged.
    pub is_part: bool,
}

/// What becomes of a request that has bounced.
pub enum Retry {
    Sent,
    Kept,
    /// With this reply.
    Failed(Vec<u8>),
}

/// Where the replies stood before a request.
#[derive(Clone, Copy)]
pub struct Mark {
    output: usize,
    entries: usize,
    gathers: usize,
    key_parts: usize,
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
    /// The request has not run, and is in the stash.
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
    /// At most this much of what is buffered is pushes.
    pub unread_pushes: usize,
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

    /// How many requests wait to be sent, or sent again.
    pub fn held(&self) -> usize {
        self.bounced
    }

    /// Whether requests have bounced, and no more can.
    pub fn is_ready_to_resend(&self) -> bool {
        self.bounced > 0 && self.awaited == 0
    }

    #[inline]
    pub fn buffered(&self) -> usize {
        self.output.len() + self.stashed
    }

    /// With the requests that links keep until they are answered.
    #[inline]
    pub fn size(&self) -> usize {
        self.buffered() + self.awaited_request_bytes
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.size() + self.entries.len() * self.estimate < BUDGET
    }

    /// The number that the next request will get.
    #[inline]
    pub fn next_sequence(&self) -> Sequence {
        self.sequence_at(self.entries.len())
    }

    /// Holds a place for the reply to the request of `size` bytes that was queued under the next number.
    #[inline]
    pub fn expect(&mut self, sent: Sent, size: usize) {
        self.awaited_request_bytes += size;
        self.awaited += 1;
        self.entries.push_back(Entry { sent, state: State::Awaited });
    }

    /// Keeps a request that cannot be sent yet, for [`resend`](Self::resend).
    pub fn hold(&mut self, sent: Sent, encode: impl FnOnce(&mut Vec<u8>)) {
        let start = self.stash.len();
        encode(&mut self.stash);
        (self.stashed, self.bounced) = (self.stashed + self.stash.len() - start, self.bounced + 1);
        self.entries.push_back(Entry { sent, state: State::Bounced(start..self.stash.len()) });
    }

    /// Declares the last `parts` requests to be one. `key_parts` tells which of them holds each key.
    pub fn gather(&mut self, merge: Merge, parts: usize, key_parts: &[u16]) {
        self.key_parts.extend(key_parts);
        self.gathers.push_back(Gather { merge, parts, keys: key_parts.len(), arrived: 0 });
        if self.stashed > 0 {
            self.release();
        }
    }

    /// Adds a reply that needed no node.
    pub fn push(&mut self, reply: &[u8]) {
        self.push_as(Sent::default(), reply);
    }

    pub fn push_as(&mut self, sent: Sent, reply: &[u8]) {
        if self.is_settled() && !sent.is_part {
            return self.output.push(reply);
        }
        let state = State::Arrived(self.stash(reply));
        self.entries.push_back(Entry { sent, state });
    }

    /// Adds an aggregate that the client has not asked for, under another `marker`.
    ///
    /// It never overtakes a reply that has arrived: an invalidation must follow the value that it is about.
    pub fn interject(&mut self, marker: u8, aggregate: &[u8], may_overtake_awaited: bool) {
        self.unread_pushes += aggregate.len();
        if self.is_settled() || (self.stashed == 0 && may_overtake_awaited) {
            self.output.push(&[marker]);
            self.output.push(&aggregate[1..]);
        } else {
            let start = self.stash.len();
            self.push(aggregate);
            self.stash[start] = marker;
        }
    }

    /// Sends the pushes that wait behind an errand, which has no reply in hand and may take any time.
    pub fn let_pushes_pass(&mut self) {
        for entry in self.entries.drain(1..) {
            if let State::Arrived(push) = entry.state {
                self.stashed -= push.len();
                self.output.push(&self.stash[push]);
            }
        }
    }

    /// Drops what the socket has taken.
    #[inline]
    pub fn consume(&mut self, written: usize) {
        self.output.consume(written);
        self.unread_pushes = self.unread_pushes.min(self.buffered());
    }

    pub fn mark(&self) -> Mark {
        let (output, entries) = (self.output.len(), self.entries.len());
        Mark { output, entries, gathers: self.gathers.len(), key_parts: self.key_parts.len() }
    }

    /// Sees to it that the one request since `mark` gets no reply.
    pub fn mute(&mut self, mark: Mark) {
        self.output.truncate(mark.output);
        self.gathers.truncate(mark.gathers);
        self.key_parts.truncate(mark.key_parts);
        self.entries.range_mut(mark.entries..).for_each(|entry| entry.sent.is_part = true);
        if let parts @ 1.. = self.entries.len() - mark.entries {
            self.gather(Merge::Discard, parts, &[]);
        }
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
        if self.entries.front().is_some_and(|next| matches!(next.state, State::Arrived(_))) {
            self.release();
        }
    }

    /// Keeps a request that may be sent again, for [`resend`](Self::resend).
    pub fn bounce(&mut self, sequence: Sequence, request: &[u8]) {
        let at = self.stop_awaiting(sequence, request);
        self.entries[at].state = State::Bounced(self.stash(request));
        self.bounced += 1;
    }

    /// Offers each bounced request to `retry`, in order. Returns whether any was kept.
    pub fn resend(&mut self, mut retry: impl FnMut(Sequence, Sent, &[u8]) -> Retry) -> bool {
        for at in 0..self.entries.len() {
            let Entry { sent, state: State::Bounced(ref request) } = self.entries[at] else { continue };
            let request = request.clone();
            self.entries[at].state = match retry(self.sequence_at(at), sent, &self.stash[request.clone()]) {
                Retry::Kept => continue,
                Retry::Failed(reply) => State::Arrived(self.stash(&reply)),
                Retry::Sent => {
                    self.awaited += 1;
                    self.awaited_request_bytes += request.len();
                    State::Awaited
                }
            };
            (self.stashed, self.bounced) = (self.stashed - request.len(), self.bounced - 1);
        }
        self.release();
        self.bounced > 0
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
            } else if !self.release_gather(sent.terms.writes) {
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
        let sequence = replies.next_sequence();
        replies.expect(sent, 0);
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
