//! Patterns or prefixes, filed by the bytes that a text must start with to match them.
//!
//! A search takes one lookup for each distinct length of those starts, however many names there are.

use levee_common::glob::literal_len;
use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};

#[derive(Debug)]
pub struct PrefixMap<V> {
    by_fixed_len: BTreeMap<usize, BTreeMap<Box<[u8]>, V>>,
    fixed_len: fn(&[u8]) -> usize,
}

impl<V: Default> PrefixMap<V> {
    pub fn of_patterns() -> Self {
        Self { by_fixed_len: BTreeMap::new(), fixed_len: literal_len }
    }

    pub fn of_prefixes() -> Self {
        Self { by_fixed_len: BTreeMap::new(), fixed_len: <[u8]>::len }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.by_fixed_len.is_empty()
    }

    pub fn len(&self) -> usize {
        self.by_fixed_len.values().map(BTreeMap::len).sum()
    }

    pub fn get_or_default(&mut self, name: &[u8]) -> &mut V {
        self.by_fixed_len.entry((self.fixed_len)(name)).or_default().entry(name.into()).or_default()
    }

    /// Changes a name's value, and drops it unless `keep` says to keep it. Returns whether it was dropped.
    pub fn retain(&mut self, name: &[u8], keep: impl FnOnce(&mut V) -> bool) -> bool {
        let len = (self.fixed_len)(name);
        let Some(names) = self.by_fixed_len.get_mut(&len) else { return false };
        if names.get_mut(name).is_none_or(keep) {
            return false;
        }
        names.remove(name);
        if names.is_empty() {
            self.by_fixed_len.remove(&len);
        }
        true
    }

    /// The names whose fixed part starts `text`.
    #[inline]
    pub fn candidates<'a>(&'a self, text: &[u8]) -> impl Iterator<Item = (&'a [u8], &'a V)> {
        self.by_fixed_len.range(..=text.len()).flat_map(move |(&len, names)| {
            let start = &text[..len];
            (names.range::<[u8], _>((Included(start), Unbounded)).map(|(name, value)| (&name[..], value)))
                .take_while(move |(name, _)| name.starts_with(start))
        })
    }

    /// The names that follow `last`, or all of them, in an order that no change disturbs.
    pub fn names_after<'a>(&'a self, last: Option<&'a [u8]>) -> impl Iterator<Item = &'a [u8]> {
        let first_len = last.map_or(0, self.fixed_len);
        self.by_fixed_len.range(first_len..).flat_map(move |(&len, names)| {
            let from = last.filter(|_| len == first_len).map_or(Unbounded, Excluded);
            names.range::<[u8], _>((from, Unbounded)).map(|(name, _)| &name[..])
        })
    }
}

#[cfg(test)]
mod tests {
    use levee_common::glob;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn every_matching_pattern_is_a_candidate(
            patterns in prop::collection::btree_set(r"[aabb*?\[\]\\]{0,4}", 0..30),
            text in "[ab*]{0,4}",
        ) {
            let mut map = PrefixMap::<()>::of_patterns();
            patterns.iter().for_each(|pattern| *map.get_or_default(pattern.as_bytes()) = ());
            let matches = |pattern: &&[u8]| glob::matches(pattern, text.as_bytes());
            let mut found: Vec<_> = map.candidates(text.as_bytes()).map(|(name, ())| name).filter(matches).collect();
            found.sort();
            prop_assert_eq!(found, patterns.iter().map(String::as_bytes).filter(matches).collect::<Vec<_>>());

            let walk = std::iter::successors(map.names_after(None).next(), |&last| map.names_after(Some(last)).next());
            prop_assert_eq!(walk.count(), patterns.len());
            prop_assert!(patterns.iter().all(|pattern| map.retain(pattern.as_bytes(), |()| false)));
            prop_assert!(map.is_empty());
        }
    }
}
