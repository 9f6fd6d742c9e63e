//! A member with its score, stored once: the table owns it and the tree points to it.
#![allow(unsafe_code)]

use std::cmp::Ordering;

use crate::structures::Blob;
use crate::structures::blob::BlobAddress;
use crate::structures::table::Item;

const SCORE_SIZE: usize = size_of::<f64>();

/// A member and its score, which is never NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scored<'a> {
    pub member: &'a [u8],
    pub score: f64,
}

impl<'a> Scored<'a> {
    #[inline(always)]
    fn decode(bytes: &'a [u8]) -> Self {
        let (score, member) = bytes.split_first_chunk().expect("an element starts with its score");
        Self { member, score: f64::from_le_bytes(*score) }
    }

    /// By score, then by member.
    #[inline]
    pub fn order(&self, other: &Self) -> Ordering {
        Key::of(self.score).cmp(&Key::of(other.score)).then_with(|| self.member.cmp(other.member))
    }
}

/// A score as an integer that sorts the same way. Both zeros have one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(pub u64);

impl Key {
    #[inline(always)]
    pub fn of(score: f64) -> Self {
        let bits = (score + 0.0).to_bits();
        Self(bits ^ ((bits as i64 >> 63) as u64 | 1 << 63))
    }
}

pub struct Element(Blob);

impl Element {
    #[inline]
    pub fn new(scored: Scored<'_>) -> Self {
        Self(Blob::new(&[&scored.score.to_le_bytes(), scored.member]))
    }

    #[inline(always)]
    pub fn get(&self) -> Scored<'_> {
        Scored::decode(&self.0)
    }

    #[inline]
    pub fn set_score(&mut self, score: f64) {
        self.0[..SCORE_SIZE].copy_from_slice(&score.to_le_bytes());
    }

    /// # Safety
    /// The handle and its copies must not be read once the element has been dropped, and nothing read through
    /// them may be held while its score is set.
    #[inline(always)]
    pub unsafe fn handle(&self) -> Handle {
        Handle(self.0.address())
    }

    pub fn footprint(&self) -> usize {
        self.0.footprint()
    }
}

impl Item for Element {
    #[inline(always)]
    fn key(&self) -> &[u8] {
        &self.0[SCORE_SIZE..]
    }

    #[inline(always)]
    fn prefetch(&self) {
        Handle(self.0.address()).prefetch();
    }
}

/// Points to an element without owning it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Handle(BlobAddress);

impl Handle {
    #[inline(always)]
    pub fn get(&self) -> Scored<'_> {
        // SAFETY: the promise made to `Element::handle`. An element never resizes or moves its blob.
        Scored::decode(unsafe { self.0.bytes() })
    }

    #[inline(always)]
    pub fn key(&self) -> Key {
        Key::of(self.get().score)
    }

    #[inline(always)]
    pub fn prefetch(self) {
        // Most members are short, and a second cache line is then seldom needed.
        self.0.prefetch(40);
    }
}

/// A place between elements: after all with lower keys, and after those of its key whose members pass the test.
pub struct Boundary<F> {
    pub key: Key,
    pub follows_member: F,
}

impl<F: Fn(&[u8]) -> bool> Boundary<F> {
    #[inline(always)]
    pub fn follows(&self, handle: &Handle) -> bool {
        match handle.key().cmp(&self.key) {
            Ordering::Equal => (self.follows_member)(handle.get().member),
            order => order.is_lt(),
        }
    }
}

/// The place just after an element, or where it would go.
#[inline(always)]
pub fn just_after(handle: &Handle) -> Boundary<impl Fn(&[u8]) -> bool> {
    let Scored { member, score } = handle.get();
    Boundary { key: Key::of(score), follows_member: move |other: &[u8]| other <= member }
}
