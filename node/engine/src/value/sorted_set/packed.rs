//! A small sorted set in its entry: four columns, each with the elements in order.
//!
//! ```text
//! count: u16 | score width: u8 | a byte of each member's hash | each member's length | scores | members
//! ```
//!
//! So a member is found by one vectorised search of the hashes, and a score by bisection. All scores have the
//! width that the widest needs: integers of one, two or four bytes, or else doubles.

use std::hash::{BuildHasher, Hasher};
use std::ops::Range;

use foldhash::fast::FixedState;

use super::Scored;
use crate::store::PackedMut;

pub const MAX_LEN: usize = u16::MAX as usize;
pub const MAX_MEMBER_LEN: usize = u8::MAX as usize;
pub const EMPTY: &[u8] = &[0, 0, 1];
const HEADER_SIZE: usize = EMPTY.len();

#[inline(always)]
fn short_hash(member: &[u8]) -> u8 {
    let mut hasher = FixedState::default().build_hasher();
    hasher.write(member);
    (hasher.finish() >> 32) as u8
}

#[inline]
fn width_of(score: f64) -> usize {
    match score as i32 {
        integer if f64::from(integer) != score => 8,
        -0x80..0x80 => 1,
        -0x8000..0x8000 => 2,
        _ => 4,
    }
}

/// The score is in the first `width` bytes. As in Redis, minus zero loses its sign in a small set.
#[inline]
fn encode_score(score: f64, width: usize) -> [u8; 8] {
    if width == 8 { (score + 0.0).to_le_bytes() } else { (score as i64).to_le_bytes() }
}

#[inline]
fn total(lens: &[u8]) -> usize {
    lens.iter().map(|&len| u32::from(len)).sum::<u32>() as usize
}

/// Packs elements that are in order, and within [`MAX_LEN`] and [`MAX_MEMBER_LEN`].
pub fn encode<'a>(elements: impl ExactSizeIterator<Item = Scored<'a>> + Clone) -> Vec<u8> {
    let width = elements.clone().map(|element| width_of(element.score)).max().unwrap_or(1);
    let mut bytes = Vec::with_capacity(HEADER_SIZE + elements.len() * 32);
    bytes.extend((elements.len() as u16).to_le_bytes().into_iter().chain([width as u8]));
    bytes.extend(elements.clone().map(|element| short_hash(element.member)));
    bytes.extend(elements.clone().map(|element| element.member.len() as u8));
    elements
        .clone()
        .for_each(|element| bytes.extend_from_slice(&encode_score(element.score, width)[..width]));
    elements.for_each(|element| bytes.extend_from_slice(element.member));
    bytes
}

#[derive(Clone, Copy)]
pub struct Packed<'a> {
    /// The columns.
    bytes: &'a [u8],
    len: usize,
    width: usize,
}

impl<'a> Packed<'a> {
    #[inline(always)]
    pub const fn new(bytes: &'a [u8]) -> Self {
        let [low, high, width, bytes @ ..] = bytes else { panic!("a packed set starts with its header") };
        Self { bytes, len: u16::from_le_bytes([*low, *high]) as usize, width: *width as usize }
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    fn lens(self) -> &'a [u8] {
        &self.bytes[self.len..2 * self.len]
    }

    #[inline(always)]
    fn members(self) -> &'a [u8] {
        &self.bytes[(2 + self.width) * self.len..]
    }

    #[inline(always)]
    pub fn score_at(self, rank: usize) -> f64 {
        let scores = &self.bytes[2 * self.len..];
        match self.width {
            1 => (scores[rank] as i8).into(),
            2 => i16::from_le_bytes(scores.as_chunks().0[rank]).into(),
            4 => i32::from_le_bytes(scores.as_chunks().0[rank]).into(),
            _ => f64::from_le_bytes(scores.as_chunks().0[rank]),
        }
    }

    #[inline(always)]
    fn member_at(self, rank: usize) -> &'a [u8] {
        &self.members()[total(&self.lens()[..rank])..][..self.lens()[rank].into()]
    }

    #[inline]
    pub fn rank(self, member: &[u8]) -> Option<usize> {
        memchr::memchr_iter(short_hash(member), &self.bytes[..self.len])
            .find(|&rank| self.member_at(rank) == member)
    }

    /// See [`Ranking::count_before`](crate::structures::ranking::Ranking::count_before).
    #[inline]
    pub fn count_before(self, score: f64, follows_member: impl Fn(&[u8]) -> bool) -> usize {
        let lower = super::bisect(self.len, |rank| self.score_at(rank) < score);
        if lower == self.len || self.score_at(lower) != score {
            return lower;
        }
        let is_before = |rank| self.score_at(rank) == score && follows_member(self.member_at(rank));
        lower + super::bisect(self.len - lower, |offset| is_before(lower + offset))
    }

    #[inline]
    pub fn range(self, ranks: Range<usize>) -> Elements<'a> {
        let members =
            &self.members()[total(&self.lens()[..ranks.start])..][..total(&self.lens()[ranks.clone()])];
        Elements { set: self, ranks, members }
    }

    /// Where a rank's row starts in each column, counted from the start of the value.
    #[inline]
    fn row(self, rank: usize) -> [usize; 4] {
        let Self { len, width, .. } = self;
        [rank, len + rank, 2 * len + rank * width, (2 + width) * len + total(&self.lens()[..rank])]
            .map(|offset| HEADER_SIZE + offset)
    }
}

#[derive(Clone)]
pub struct Elements<'a> {
    set: Packed<'a>,
    ranks: Range<usize>,
    /// The members of just those ranks.
    members: &'a [u8],
}

impl<'a> Iterator for Elements<'a> {
    type Item = Scored<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Scored<'a>> {
        let rank = self.ranks.next()?;
        let member = self.members.split_off(..usize::from(self.set.lens()[rank]))?;
        Some(Scored { member, score: self.set.score_at(rank) })
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.ranks.size_hint()
    }
}

impl DoubleEndedIterator for Elements<'_> {
    #[inline(always)]
    fn next_back(&mut self) -> Option<Self::Item> {
        let rank = self.ranks.next_back()?;
        let member = self.members.split_off(self.members.len() - usize::from(self.set.lens()[rank])..)?;
        Some(Scored { member, score: self.set.score_at(rank) })
    }
}

impl ExactSizeIterator for Elements<'_> {}

/// Adds a member that is not in the set, and that keeps it within [`MAX_LEN`] and [`MAX_MEMBER_LEN`].
pub fn insert(bytes: &mut PackedMut<'_>, Scored { member, score }: Scored<'_>) {
    widen_for(bytes, score);
    let set = Packed::new(bytes);
    let (len, row) = (set.len, set.row(set.count_before(score, |other| other < member)));
    let cells =
        [&[short_hash(member)], &[member.len() as u8], &encode_score(score, set.width)[..set.width], member];
    // The last column makes room for the whole row, and the others move up into it.
    let mut shift = 2 + set.width;
    bytes.splice(row[3]..row[3], &[&[0; 10][..shift], member]);
    let bytes = &mut **bytes;
    for column in (0..3).rev() {
        bytes.copy_within(row[column]..row[column + 1], row[column] + shift);
        shift -= cells[column].len();
        bytes[row[column] + shift..][..cells[column].len()].copy_from_slice(cells[column]);
    }
    set_len(bytes, len + 1);
}

/// Gives the member at `rank` a new score. Only the rows between its old and new place move.
pub fn rescore(bytes: &mut PackedMut<'_>, rank: usize, Scored { member, score }: Scored<'_>) {
    widen_for(bytes, score);
    let set = Packed::new(bytes);
    let (from, to) = (set.row(rank), set.row(set.count_before(score, |other| other < member)));
    let cells =
        [&[short_hash(member)], &[member.len() as u8], &encode_score(score, set.width)[..set.width], member];
    let bytes = &mut **bytes;
    for ((from, mut to), cell) in from.into_iter().zip(to).zip(cells) {
        if to > from {
            bytes.copy_within(from + cell.len()..to, from);
            to -= cell.len();
        } else {
            bytes.copy_within(to..from, to + cell.len());
        }
        bytes[to..][..cell.len()].copy_from_slice(cell);
    }
}

pub fn remove(bytes: &mut PackedMut<'_>, ranks: Range<usize>) {
    let set = Packed::new(bytes);
    let (len, starts, ends) = (set.len, set.row(ranks.start), set.row(ranks.end));
    let mut kept = starts[0];
    for column in 0..3 {
        bytes.copy_within(ends[column]..starts[column + 1], kept);
        kept += starts[column + 1] - ends[column];
    }
    bytes.splice(kept..ends[3], &[]);
    set_len(bytes, len - ranks.len());
}

fn set_len(bytes: &mut [u8], len: usize) {
    bytes[..2].copy_from_slice(&(len as u16).to_le_bytes());
}

#[inline]
fn widen_for(bytes: &mut PackedMut<'_>, score: f64) {
    let (set, width) = (Packed::new(bytes), width_of(score));
    if width > set.width {
        let scores =
            (0..set.len).flat_map(|rank| encode_score(set.score_at(rank), width).into_iter().take(width));
        let (column, scores) = (set.row(0)[2]..set.row(0)[3], scores.collect::<Vec<u8>>());
        bytes.splice(column, &[&scores]);
        bytes[HEADER_SIZE - 1] = width as u8;
    }
}
