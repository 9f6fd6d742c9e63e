//! The sparse form: runs of registers that have the same rank.
//!
//! ```text
//! 00nnnnnn             n + 1 zeros
//! 01nnnnnn nnnnnnnn    n + 1 zeros, a wide run
//! 1rrrrrnn             n + 1 registers of rank r + 1
//! ```

use std::ops::{Deref, Range};

use levee_common::command::HyperLogLogError::{self, Corrupt};

use super::REGISTERS;
use super::hash::Observation;

const MAX_RANK: u8 = 32;
const MAX_RANKED_LEN: usize = 4;
const MAX_NARROW_LEN: usize = 64;
/// How many runs Redis tries to join after a change. Doing just the same keeps the bytes the same.
const JOIN_STEPS: usize = 5;

#[derive(Clone, Copy)]
struct Run {
    rank: u8,
    len: usize,
    /// In bytes.
    size: usize,
}

impl Run {
    #[inline(always)]
    fn first_of(bytes: &[u8]) -> Option<Self> {
        let (rank, len, size) = match *bytes {
            [byte @ 0..0x40, ..] => (0, byte.into(), 1),
            [byte @ 0x80..=0xff, ..] => ((byte >> 2 & 31) + 1, usize::from(byte & 3), 1),
            [high, low, ..] => (0, usize::from(high & 63) << 8 | usize::from(low), 2),
            _ => return None,
        };
        Some(Self { rank, len: len + 1, size })
    }
}

/// Where a run starts.
#[derive(Clone, Copy, Default)]
struct Start {
    byte: usize,
    register: usize,
}

/// A run at or a little before the one that holds `register`, found eight bytes at a time without branching on
/// their kinds.
#[inline]
fn skip_towards(runs: &[u8], register: usize) -> Start {
    const EACH_BYTE: u64 = u64::MAX / 0xff;
    const EACH_PAIR: u64 = u64::MAX / 0xffff;
    let sum_of_bytes = |word: u64| (word.wrapping_mul(EACH_BYTE) >> 56) as usize;
    // Sets of bytes have the lowest bit of each. `carried` is 1 if the word starts in the middle of a wide run.
    let (mut start, mut passed, mut carried) = (Start::default(), 0, 0);
    for (index, word) in runs.as_chunks().0.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let like_wide = word >> 6 & !(word >> 7) & EACH_BYTE & !carried;
        // With three in a row the kinds are not decided locally. That takes two wide runs side by side.
        if like_wide & like_wide << 8 & like_wide << 16 != 0 {
            break;
        }
        let wide = like_wide & !(like_wide << 8);
        let second = wide << 8 | carried;
        let ranked = word >> 7 & EACH_BYTE & !second;
        let low = word & !(wide * 0xff) & !(ranked * 0xfc);
        let pairs = (low & (EACH_PAIR * 0xff)) + (low >> 8 & (EACH_PAIR * 0xff));
        passed += (pairs.wrapping_mul(EACH_PAIR) >> 48) as usize + (sum_of_bytes(word & (wide * 63)) << 8);
        passed += 8 - sum_of_bytes(second);
        if passed > register {
            break;
        }
        carried = wide >> 56;
        let unfinished = carried as usize * (((word >> 56 & 63) << 8) as usize + 1);
        start = Start { byte: 8 * (index + 1) - carried as usize, register: passed - unfinished };
    }
    start
}

/// The run that holds a register, or else where the runs give out.
#[inline]
fn seek(runs: &[u8], register: usize) -> (Start, Option<Run>) {
    let mut start = skip_towards(runs, register);
    loop {
        match Run::first_of(&runs[start.byte..]) {
            Some(run) if start.register + run.len <= register => {
                start = Start { byte: start.byte + run.size, register: start.register + run.len };
            }
            found => return (start, found),
        }
    }
}

/// Whether the runs cover every register and no more.
pub fn is_whole(runs: &[u8]) -> bool {
    let (end, _) = seek(runs, REGISTERS);
    (end.byte, end.register) == (runs.len(), REGISTERS)
}

/// Visits each run's registers and rank.
#[inline]
pub fn for_each_run(
    mut runs: &[u8],
    mut visit: impl FnMut(Range<usize>, u8),
) -> Result<(), HyperLogLogError> {
    let mut register = 0;
    while let Some(run) = Run::first_of(runs).filter(|run| register + run.len <= REGISTERS) {
        visit(register..register + run.len, run.rank);
        (runs, register) = (&runs[run.size..], register + run.len);
    }
    if runs.is_empty() && register == REGISTERS { Ok(()) } else { Err(Corrupt) }
}

pub enum Raise {
    /// These bytes must become those.
    Edit(Range<usize>, Patch),
    NeedsDense,
}

/// How to raise a register with at most `room` more bytes. `None` if it is high enough.
#[inline]
pub fn raise(runs: &[u8], seen: Observation, room: usize) -> Result<Option<Raise>, HyperLogLogError> {
    let (start, run) = seek(runs, seen.register);
    let run = run.ok_or(Corrupt)?;
    Ok((run.rank < seen.rank).then(|| split(runs, start, run, seen, room)))
}

fn split(runs: &[u8], start: Start, run: Run, seen: Observation, room: usize) -> Raise {
    if seen.rank > MAX_RANK {
        return Raise::NeedsDense;
    }
    let from = start.register.checked_sub(1).map_or(0, |previous| seek(runs, previous).0.byte);
    let (end, before) = (start.byte + run.size, seen.register - start.register);
    let mut patch = Patch::default();
    patch.extend(&runs[from..start.byte]);
    patch.push(run.rank, before);
    patch.push(seen.rank, 1);
    patch.push(run.rank, run.len - before - 1);
    if patch.len > end - from + room {
        return Raise::NeedsDense;
    }
    let to = runs.len().min(end + 2 * JOIN_STEPS);
    patch.extend(&runs[end..to]);
    patch.join_runs();
    Raise::Edit(from..to, patch)
}

/// The run before a changed one, what that became, and enough of what follows to join runs.
#[derive(Default)]
pub struct Patch {
    bytes: [u8; 2 + 5 + 2 * JOIN_STEPS],
    len: usize,
}

impl Patch {
    fn extend(&mut self, bytes: &[u8]) {
        self.bytes[self.len..][..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
    }

    fn push(&mut self, rank: u8, len: usize) {
        match (rank, len.checked_sub(1)) {
            (_, None) => {}
            (0, Some(n @ ..MAX_NARROW_LEN)) => self.extend(&[n as u8]),
            (0, Some(n)) => self.extend(&(0x4000 | n as u16).to_be_bytes()),
            (_, Some(n)) => self.extend(&[0x80 | (rank - 1) << 2 | n as u8]),
        }
    }

    fn join_runs(&mut self) {
        let mut at = 0;
        for _ in 0..JOIN_STEPS {
            let Some(run) = Run::first_of(&self[at..]) else { return };
            match Run::first_of(&self[at + run.size..]) {
                Some(next)
                    if run.rank > 0 && next.rank == run.rank && run.len + next.len <= MAX_RANKED_LEN =>
                {
                    self.bytes[at] += next.len as u8;
                    self.bytes.copy_within(at + 2.., at + 1);
                    self.len -= 1;
                }
                _ => at += run.size,
            }
        }
    }
}

impl Deref for Patch {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}
