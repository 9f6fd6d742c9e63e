//! Warm-ups: leases on all the keys with some prefixes at once.
//!
//! As with a fill's token, nothing is logged, and whatever might have let a write pass unseen ends them.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;
use levee_common::command::CacheError;

use crate::UnixMillis;

/// One more ends the one that has been idle for longest.
const MAX_WARM_UPS: usize = 16;
const MAX_PREFIXES: usize = 64;
const MAX_PREFIX_LEN: usize = 1024;
/// Together 4 MB, in which a million written keys make about one other in a thousand seem written.
const PAGES: usize = 1024;
const PAGE_WORDS: usize = 512;

/// The client chooses it, so that every master knows a warm-up by the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WarmUpId(pub i64);

#[derive(Debug)]
pub struct Prefixes(Vec<Box<[u8]>>);

impl Prefixes {
    pub fn new(words: &[&[u8]]) -> Result<Self, CacheError> {
        if words.len() > MAX_PREFIXES || words.iter().any(|word| word.len() > MAX_PREFIX_LEN) {
            return Err(CacheError::Prefixes(MAX_PREFIXES, MAX_PREFIX_LEN));
        }
        Ok(Self(words.iter().map(|&word| word.into()).collect()))
    }

    #[inline]
    pub fn cover(&self, key: &[u8]) -> bool {
        self.0.iter().any(|prefix| key.starts_with(prefix))
    }

    pub fn overlap(&self, other: &Self) -> bool {
        self.0.iter().any(|prefix| other.cover(prefix)) || other.0.iter().any(|prefix| self.cover(prefix))
    }
}

/// A Bloom filter. It is never too full to be safe, as an error only leaves a key cold.
#[derive(Debug)]
struct Written {
    hasher: RandomState,
    /// Each is made when it is first needed.
    pages: Box<[Option<Box<[u64; PAGE_WORDS]>>]>,
}

impl Written {
    /// A key's page, its word there, and its bits in that.
    #[inline]
    fn locate(&self, key: &[u8]) -> (usize, usize, u64) {
        let hash = self.hasher.hash_one(key);
        let bits = (0..4).fold(0, |bits, index| bits | 1 << (hash >> (40 + 6 * index) & 63));
        (hash as usize % PAGES, hash as usize / PAGES % PAGE_WORDS, bits)
    }

    fn add(&mut self, key: &[u8]) {
        let (page, word, bits) = self.locate(key);
        self.pages[page].get_or_insert_with(|| Box::new([0; PAGE_WORDS]))[word] |= bits;
    }

    #[inline]
    fn may_have(&self, key: &[u8]) -> bool {
        let (page, word, bits) = self.locate(key);
        self.pages[page].as_ref().is_some_and(|page| page[word] & bits == bits)
    }
}

#[derive(Debug)]
pub struct WarmUp {
    id: WarmUpId,
    pub database: usize,
    pub prefixes: Prefixes,
    idle_millis: i64,
    last_use: UnixMillis,
    written: Written,
}

impl WarmUp {
    pub fn new(id: WarmUpId, database: usize, prefixes: Prefixes, idle_millis: i64, now: UnixMillis) -> Self {
        let written = Written { hasher: RandomState::default(), pages: vec![None; PAGES].into() };
        Self { id, database, prefixes, idle_millis, last_use: now, written }
    }

    pub fn has_lapsed(&self, now: UnixMillis) -> bool {
        now.0 - self.last_use.0 > self.idle_millis
    }
}

#[derive(Debug, Default)]
pub struct WarmUps(Vec<WarmUp>);

impl WarmUps {
    /// One without prefixes only tells whether its master has stayed as it was.
    pub fn watch_any_key(&self) -> bool {
        self.0.iter().any(|warm_up| !warm_up.prefixes.0.is_empty())
    }

    /// One that has begun already goes on as it was, so the request may be repeated.
    pub fn begin(&mut self, new: WarmUp) {
        if self.0.iter().any(|old| (old.id, old.database) == (new.id, new.database)) {
            return;
        }
        if self.0.len() == MAX_WARM_UPS {
            self.0.sort_by_key(|warm_up| warm_up.last_use);
            self.0.remove(0);
        }
        self.0.push(new);
    }

    /// Returns whether it had lasted.
    pub fn end(&mut self, id: WarmUpId, database: usize) -> bool {
        self.0.extract_if(.., |warm_up| (warm_up.id, warm_up.database) == (id, database)).count() > 0
    }

    pub fn forget(&mut self, is_void: impl Fn(&WarmUp) -> bool) {
        self.0.retain(|warm_up| !is_void(warm_up));
    }

    pub fn note_write(&mut self, database: usize, key: &[u8]) {
        let concerned = self.0.iter_mut().filter(|it| it.database == database && it.prefixes.cover(key));
        concerned.for_each(|warm_up| warm_up.written.add(key));
    }

    /// Whether it is certain that no write has named the key since the warm-up began.
    #[inline]
    pub fn is_untouched(
        &mut self,
        id: WarmUpId,
        database: usize,
        key: &[u8],
        now: UnixMillis,
    ) -> Result<bool, CacheError> {
        let found = self.0.iter_mut().find(|warm_up| (warm_up.id, warm_up.database) == (id, database));
        let warm_up = found.ok_or(CacheError::NoWarmUp)?;
        if !warm_up.prefixes.cover(key) {
            return Err(CacheError::Unwatched);
        }
        warm_up.last_use = now;
        Ok(!warm_up.written.may_have(key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_written_key_is_remembered_and_few_others() {
        let (mut warm_ups, id, now) = (WarmUps::default(), WarmUpId(1), UnixMillis(0));
        warm_ups.begin(WarmUp::new(id, 0, Prefixes::new(&[b"k"]).unwrap(), 1000, now));
        let keys = |range: std::ops::Range<u32>| range.map(|number| format!("k{number}").into_bytes());
        keys(0..200_000).for_each(|key| warm_ups.note_write(0, &key));
        let mut touched =
            |range| keys(range).filter(|key| !warm_ups.is_untouched(id, 0, key, now).unwrap()).count();
        assert_eq!(touched(0..200_000), 200_000);
        assert!(touched(200_000..300_000) < 50);
    }
}
