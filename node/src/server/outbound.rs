//! Replies that the socket has not yet taken, or that must wait until the log is safe.

use std::collections::VecDeque;
use std::io::{self, IoSlice, Write};
use std::ops::Deref;

use levee_common::resp::{Reply, Value};
use levee_engine::log::{Dependency, LogOffset};
use levee_engine::store::Loan;

use super::buffers::Pool;

enum Chunk {
    Own(Vec<u8>),
    Lent(Loan),
}

impl Deref for Chunk {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Own(bytes) => bytes,
            Self::Lent(string) => string,
        }
    }
}

#[derive(Default)]
pub struct Outbound {
    chunks: VecDeque<Chunk>,
    /// How much of the first chunk is sent.
    sent: usize,
    len: usize,
    /// How many bytes may be sent. The rest are held.
    released: usize,
    /// The held bytes in order: the length of each run, and what it waits for.
    held: VecDeque<(usize, Dependency)>,
}

impl Outbound {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The bytes that it keeps, some of which may have been sent.
    #[inline]
    pub fn size(&self) -> usize {
        self.len + self.sent
    }

    /// Gives back room that nothing has come to fill.
    pub fn trim(&mut self) {
        if let Some(Chunk::Own(last)) = self.chunks.back_mut() {
            last.shrink_to(4 * last.len());
        }
    }

    #[inline]
    pub fn has_released(&self) -> bool {
        self.released > 0
    }

    #[inline]
    pub fn has_held(&self) -> bool {
        !self.held.is_empty()
    }

    /// Adds whole replies, which stay held if they rest on more of the log than is `safe`.
    #[inline]
    pub fn push(
        &mut self,
        mut replies: Vec<u8>,
        loans: Vec<(usize, Loan)>,
        dependency: Dependency,
        safe: LogOffset,
        pool: &mut Pool,
    ) {
        let len = replies.len() + loans.iter().map(|(_, string)| string.len()).sum::<usize>();
        if dependency.offset <= safe && self.held.is_empty() {
            self.released += len;
        } else if len > 0 {
            self.held.push_back((len, dependency));
        }
        self.len += len;
        if !loans.is_empty() {
            self.weave(&mut replies, loans);
        }
        match self.chunks.back_mut() {
            // Short replies to a slow reader share a buffer, or each would hold a whole one.
            Some(Chunk::Own(last)) if last.capacity() - last.len() >= replies.len() => {
                last.extend_from_slice(&replies)
            }
            _ if !replies.is_empty() => return self.chunks.push_back(Chunk::Own(replies)),
            _ => {}
        }
        pool.put(replies);
    }

    /// Adds the loans and what lies before each, and leaves only the rest in `replies`.
    #[cold]
    fn weave(&mut self, replies: &mut Vec<u8>, loans: Vec<(usize, Loan)>) {
        let mut woven = 0;
        for (position, string) in loans {
            self.chunks.extend([Chunk::Own(replies[woven..position].into()), Chunk::Lent(string)]);
            woven = position;
        }
        replies.drain(..woven);
    }

    #[inline]
    pub fn release(&mut self, safe: LogOffset) {
        while let Some((len, _)) = self.held.pop_front_if(|(_, dependency)| dependency.offset <= safe) {
            self.released += len;
        }
    }

    /// Releases everything, with `error` in place of each reply that might have acknowledged a write.
    #[cold]
    pub fn retract(&mut self, error: impl std::fmt::Display) {
        let bytes = Vec::from_iter(self.chunks.iter().map(Deref::deref)).concat();
        let (released, mut rest) = bytes[self.sent..].split_at(self.released);
        let mut output = Reply { bytes: released.into(), ..Reply::default() };
        for (len, dependency) in self.held.drain(..) {
            let mut run = rest.split_off(..len).unwrap_or_default();
            while let Some(Ok(Some((reply, size)))) = dependency.acknowledges.then(|| Value::decode(run)) {
                match reply {
                    Value::Push(_) => output.bytes.extend_from_slice(&run[..size]),
                    _ => output.error(&error),
                }
                run = &run[size..];
            }
            output.bytes.extend_from_slice(if dependency.acknowledges { &[] } else { run });
        }
        let len = output.bytes.len();
        *self = Self { chunks: [Chunk::Own(output.bytes)].into(), len, released: len, ..Self::default() };
    }

    /// Writes once, and returns how much the socket took.
    #[inline]
    pub fn write_to(&mut self, socket: &mut impl Write, pool: &mut Pool) -> io::Result<usize> {
        let written = match self.chunks.front() {
            Some(first) if self.sent + self.released > first.len() => {
                socket.write_vectored(&self.released_slices())?
            }
            Some(first) if self.released > 0 => socket.write(&first[self.sent..][..self.released])?,
            _ => 0,
        };
        (self.len, self.released, self.sent) =
            (self.len - written, self.released - written, self.sent + written);
        while let Some(chunk) = self.chunks.pop_front_if(|chunk| chunk.len() <= self.sent) {
            self.sent -= chunk.len();
            if let Chunk::Own(buffer) = chunk {
                pool.put(buffer);
            }
        }
        Ok(written)
    }

    fn released_slices(&self) -> Vec<IoSlice<'_>> {
        let (mut skipped, mut left) = (self.sent, self.released);
        let slices = self.chunks.iter().take(64).map(|chunk| {
            let unsent = &chunk[std::mem::take(&mut skipped)..];
            let len = unsent.len().min(left);
            left -= len;
            IoSlice::new(&unsent[..len])
        });
        slices.collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    #[derive(Clone, Debug)]
    enum Step {
        /// Replies that rest on so much more of the log than is safe.
        Push {
            replies: Vec<&'static str>,
            spare_room: usize,
            ahead: usize,
            acknowledges: bool,
        },
        Release(usize),
        Retract,
        Write(usize),
    }

    fn step() -> impl Strategy<Value = Step> {
        let reply =
            prop::sample::select(&["+OK\r\n", "$2\r\n\r\n\r\n", "*2\r\n:1\r\n_\r\n", ">1\r\n+news\r\n"][..]);
        prop_oneof![
            5 => (vec(reply, 0..4), 0..40usize, 0..3usize, any::<bool>()).prop_map(
                |(replies, spare_room, ahead, acknowledges)| Step::Push { replies, spare_room, ahead, acknowledges }
            ),
            2 => (0..3usize).prop_map(Step::Release),
            1 => Just(Step::Retract),
            3 => (0..60usize).prop_map(Step::Write),
        ]
    }

    proptest! {
        #[test]
        fn replies_leave_in_order_and_only_once_they_are_safe(steps in vec(step(), 0..60)) {
            let (mut outbound, mut pool, mut safe) = (Outbound::default(), Pool::default(), LogOffset(0));
            let (mut released, mut held) = (Vec::new(), VecDeque::<(&str, Dependency)>::new());
            for step in steps {
                match step {
                    Step::Push { replies, spare_room, ahead, acknowledges } => {
                        let dependency = Dependency { offset: safe.plus(ahead), acknowledges };
                        let mut chunk = replies.concat().into_bytes();
                        chunk.reserve_exact(spare_room);
                        outbound.push(chunk, Vec::new(), dependency, safe, &mut pool);
                        held.extend(replies.into_iter().map(|reply| (reply, dependency)));
                    }
                    Step::Release(bytes) => {
                        safe = safe.plus(bytes);
                        outbound.release(safe);
                    }
                    Step::Retract => {
                        outbound.retract("IOERR no");
                        for (reply, Dependency { acknowledges, .. }) in held.drain(..) {
                            let is_kept = !acknowledges || reply.starts_with('>');
                            released.extend(if is_kept { reply } else { "-IOERR no\r\n" }.bytes());
                        }
                    }
                    Step::Write(room) => {
                        let mut socket = vec![0; room];
                        let written = outbound.write_to(&mut &mut socket[..], &mut pool).unwrap();
                        prop_assert_eq!(written, room.min(released.len()));
                        prop_assert_eq!(&socket[..written], Vec::from_iter(released.drain(..written)));
                    }
                }
                while let Some((reply, _)) = held.pop_front_if(|(_, dependency)| dependency.offset <= safe) {
                    released.extend(reply.bytes());
                }
                prop_assert_eq!((outbound.has_released(), outbound.has_held()), (!released.is_empty(), !held.is_empty()));
                prop_assert_eq!(outbound.len(), released.len() + held.iter().map(|(reply, _)| reply.len()).sum::<usize>());
            }
        }
    }
}
