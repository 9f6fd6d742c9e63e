//! Hot keys, by Space-Saving (Metwally and others, 2005): a new key takes over the least counter.

use super::KEPT;
use crate::UnixMillis;
use crate::structures::table::Hasher;

/// Counts fade by a factor of e in this time.
const FADING_SECONDS: f64 = 10.0;

#[derive(Default)]
struct Name {
    database: usize,
    key: Vec<u8>,
    /// How much of its count it took over.
    inherited: f64,
    /// One sample shows only that a key exists.
    is_repeated: bool,
}

pub(crate) struct HotKeys {
    hasher: Hasher,
    hashes: [u64; KEPT],
    counts: [f64; KEPT],
    names: Vec<Name>,
    /// The time that the counts cover, faded alike.
    seconds: f64,
    faded_at: Option<UnixMillis>,
}

impl Default for HotKeys {
    fn default() -> Self {
        let names = std::iter::repeat_with(Name::default).take(KEPT).collect();
        Self {
            hasher: Hasher::random(),
            hashes: [0; KEPT],
            counts: [0.0; KEPT],
            names,
            seconds: 0.0,
            faded_at: None,
        }
    }
}

impl HotKeys {
    pub fn note(&mut self, database: usize, key: &[u8], requests: f64) {
        let hash = self.hasher.hash(key).bits() ^ database as u64;
        let known = self.hashes.iter().position(|&other| other == hash);
        // Floats that are not negative sort as their bits do.
        let index =
            known.or_else(|| (0..KEPT).min_by_key(|&index| self.counts[index].to_bits())).unwrap_or(0);
        let name = &mut self.names[index];
        name.is_repeated = known.is_some();
        if known.is_none() {
            (self.hashes[index], name.database, name.inherited) = (hash, database, self.counts[index]);
            key.clone_into(&mut name.key);
        }
        self.counts[index] += requests;
    }

    pub fn fade(&mut self, now: UnixMillis) {
        let passed = self.faded_at.replace(now).map_or(0, |then| (now.0 - then.0).max(0)) as f64 / 1000.0;
        let left = (-passed / FADING_SECONDS).exp();
        self.counts.iter_mut().for_each(|count| *count *= left);
        self.names.iter_mut().for_each(|name| name.inherited *= left);
        self.seconds = (self.seconds + passed) * left;
    }

    /// Each with its database and its requests a second, hottest first.
    pub fn list(&self) -> Vec<(&[u8], usize, u64)> {
        let repeated = self.names.iter().zip(self.counts).filter(|(name, _)| name.is_repeated);
        let rate = |requests: f64| (requests / self.seconds.max(1.0)).round() as u64;
        let rated =
            repeated.map(|(name, count)| (&name.key[..], name.database, rate(count - name.inherited)));
        let mut keys: Vec<_> = rated.filter(|&(.., rate)| rate > 0).collect();
        keys.sort_by_key(|&(.., rate)| std::cmp::Reverse(rate));
        keys
    }
}
