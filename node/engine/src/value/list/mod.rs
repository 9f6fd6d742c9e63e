//! Lists. A small one is a count byte and a [run](run) in its entry; a big one is a deque of runs.

mod big;
mod build;
mod chunk;
mod edit;
mod run;
#[cfg(test)]
mod tests;

use std::collections::vec_deque;

pub use self::big::BigList;
pub use self::build::ListBuilder;
use self::chunk::Chunk;
pub use self::edit::ListMut;
use self::run::Run;
use super::{Limits, Object, Type, WrongType};
use crate::store::{Entry, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Front,
    Back,
}

impl End {
    #[inline(always)]
    pub fn opposite(self) -> Self {
        match self {
            Self::Front => Self::Back,
            Self::Back => Self::Front,
        }
    }
}

/// How much a run may hold.
#[derive(Clone, Copy, Debug)]
pub struct ChunkLimit {
    elements: usize,
    bytes: usize,
}

impl ChunkLimit {
    #[inline]
    pub fn of(limits: &Limits) -> Self {
        /// What a blob adds to its bytes, so that a full chunk is a power of two.
        const HEADER: usize = 5;
        let (elements, bytes) = match limits.list_chunk {
            count @ 0.. => (count.clamp(1, u16::MAX.into()) as usize, 8192),
            size => (u16::MAX.into(), 2048 << -size.max(-5)),
        };
        Self { elements, bytes: bytes - HEADER }
    }

    /// The limit of a packed list. A push or pop may move all of one, so it is kept short.
    #[inline(always)]
    fn packed(self) -> Self {
        Self { elements: self.elements.min(u8::MAX.into()), bytes: 1024 }
    }

    #[inline(always)]
    fn admits(self, elements: usize, bytes: usize) -> bool {
        elements <= self.elements && bytes <= self.bytes
    }
}

/// A list in either form. The default is an empty one, which is what a missing key reads as.
#[derive(Clone, Copy)]
pub struct List<'a>(Form<'a>);

#[derive(Clone, Copy)]
enum Form<'a> {
    Packed(Run<'a>),
    Big(&'a BigList),
}

impl Default for List<'_> {
    fn default() -> Self {
        Self(Form::Packed(Run::default()))
    }
}

#[inline(always)]
fn packed_run(bytes: &[u8]) -> Run<'_> {
    Run { len: bytes[0].into(), bytes: &bytes[1..] }
}

impl Entry {
    /// A list that must be given an element before the command ends.
    pub fn empty_list(key: &[u8]) -> Self {
        Self::packed(key, Type::List, &[0], None)
    }

    #[inline(always)]
    pub fn list(&self) -> Result<List<'_>, WrongType> {
        match self.value() {
            Value::Packed(Type::List, bytes) => Ok(List(Form::Packed(packed_run(bytes)))),
            Value::Object(Object::List(big)) => Ok(List(Form::Big(big))),
            _ => Err(WrongType),
        }
    }
}

impl<'a> List<'a> {
    #[inline(always)]
    pub fn len(self) -> usize {
        match self.0 {
            Form::Packed(run) => run.len,
            Form::Big(big) => big.len(),
        }
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(self, index: usize) -> Option<&'a [u8]> {
        self.walk(End::Front, index).next()
    }

    pub fn iter(self) -> Elements<'a> {
        self.walk(End::Front, 0)
    }

    /// The elements from one end to the other, apart from the first `skip`, which cost next to nothing.
    #[inline(always)]
    pub fn walk(self, from: End, skip: usize) -> Elements<'a> {
        let left = self.len().saturating_sub(skip);
        let (run, chunks) = match self.0 {
            _ if left == 0 => Default::default(),
            Form::Packed(run) => (run.skip(from, skip), Default::default()),
            Form::Big(big) if from == End::Front => {
                let (at, index) = big.locate(skip);
                (big.chunks[at].run().skip(from, index), big.chunks.range(at + 1..))
            }
            Form::Big(big) => {
                let (at, index) = big.locate(left - 1);
                let run = big.chunks[at].run();
                (run.skip(from, run.len - 1 - index), big.chunks.range(..at))
            }
        };
        Elements { run, chunks, from, left }
    }
}

#[derive(Clone)]
pub struct Elements<'a> {
    run: Run<'a>,
    chunks: vec_deque::Iter<'a, Chunk>,
    from: End,
    left: usize,
}

impl<'a> Iterator for Elements<'a> {
    type Item = &'a [u8];

    #[inline(always)]
    fn next(&mut self) -> Option<&'a [u8]> {
        if self.run.len == 0 {
            self.run =
                if self.from == End::Front { self.chunks.next() } else { self.chunks.next_back() }?.run();
        }
        self.left -= 1;
        Some(self.run.take(self.from))
    }

    #[inline(always)]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Elements<'_> {}
