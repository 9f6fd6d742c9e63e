//! An ordered map for keys that mostly arrive in order and leave in order.
//!
//! A B-tree fed rising keys stays half empty, and its smallest node has room for eleven. Here appends fill
//! each chunk to the brim, a small map is one small chunk, and the tree has only a key for each chunk.

use std::borrow::Borrow;
use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::ops::Bound;

use super::heap::Charge;
use super::reclaim;

const CHUNK_LEN: usize = if cfg!(test) { 4 } else { 64 };

type Chunk<K, V> = VecDeque<(K, V)>;

#[derive(Clone)]
pub struct ChunkedMap<K: 'static, V: 'static> {
    /// Each under a bound that none of its keys exceeds, and all the next chunk's do. None is empty.
    earlier: BTreeMap<K, Chunk<K, V>>,
    /// Empty only if the map is.
    last: Chunk<K, V>,
    len: usize,
    charge: Charge,
}

impl<K, V> Default for ChunkedMap<K, V> {
    fn default() -> Self {
        Self { earlier: BTreeMap::new(), last: Chunk::new(), len: 0, charge: Charge::default() }
    }
}

/// Where `key` is, or would go.
#[inline]
fn search<K: Borrow<Q>, Q: Ord + ?Sized, V>(chunk: &Chunk<K, V>, key: &Q) -> Result<usize, usize> {
    chunk.binary_search_by(|(other, _)| other.borrow().cmp(key))
}

#[inline]
fn from_key<Q: ?Sized>(key: &Q) -> (Bound<&Q>, Bound<&Q>) {
    (Bound::Included(key), Bound::Unbounded)
}

impl<K: Ord + Clone, V> ChunkedMap<K, V> {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Chunks have about a quarter to spare.
    #[inline]
    fn set_len(&mut self, len: usize) {
        self.len = len;
        self.charge.set(len * size_of::<(K, V)>() * 5 / 4);
    }

    pub fn chunk_count(&self) -> usize {
        self.earlier.len() + 1
    }

    /// Whether `key` is known to belong to the last chunk without a search of the tree.
    #[inline]
    fn is_recent<Q: Ord + ?Sized>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.earlier.is_empty() || self.last[0].0.borrow() <= key
    }

    #[inline]
    fn chunk_of<Q: Ord + ?Sized>(&self, key: &Q) -> &Chunk<K, V>
    where
        K: Borrow<Q>,
    {
        if self.is_recent(key) {
            return &self.last;
        }
        self.earlier.range::<Q, _>(from_key(key)).next().map_or(&self.last, |(_, chunk)| chunk)
    }

    /// The chunk that `key` belongs in, with its bound unless it is the last.
    #[inline]
    fn chunk_of_mut<Q: Ord + ?Sized>(&mut self, key: &Q) -> (Option<&K>, &mut Chunk<K, V>)
    where
        K: Borrow<Q>,
    {
        if self.is_recent(key) {
            return (None, &mut self.last);
        }
        let earlier = self.earlier.range_mut::<Q, _>(from_key(key)).next();
        earlier.map_or((None, &mut self.last), |(bound, chunk)| (Some(bound), chunk))
    }

    #[inline]
    pub fn get_key_value<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&(K, V)>
    where
        K: Borrow<Q>,
    {
        let chunk = self.chunk_of(key);
        chunk.get(search(chunk, key).ok()?)
    }

    #[inline]
    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.get_key_value(key).map(|(_, value)| value)
    }

    #[inline]
    pub fn get_mut<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        let (_, chunk) = self.chunk_of_mut(key);
        let at = search(chunk, key).ok()?;
        Some(&mut chunk[at].1)
    }

    /// Returns the value that the key had.
    #[inline]
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        match self.last.back() {
            Some((highest, _)) if *highest >= key => return self.insert_among(key, value),
            Some((highest, _)) if self.last.len() == CHUNK_LEN => {
                let bound = highest.clone();
                self.earlier.insert(bound, mem::replace(&mut self.last, Chunk::with_capacity(CHUNK_LEN)));
            }
            _ => make_room(&mut self.last),
        }
        self.last.push_back((key, value));
        self.set_len(self.len + 1);
        None
    }

    fn insert_among(&mut self, key: K, value: V) -> Option<V> {
        let (_, chunk) = self.chunk_of_mut(&key);
        match search(chunk, &key) {
            Ok(at) => Some(mem::replace(&mut chunk[at].1, value)),
            Err(_) if chunk.len() == CHUNK_LEN => {
                let lower: Chunk<K, V> = chunk.drain(..CHUNK_LEN / 2).collect();
                self.earlier.insert(lower[lower.len() - 1].0.clone(), lower);
                self.insert_among(key, value)
            }
            Err(at) => {
                make_room(chunk);
                chunk.insert(at, (key, value));
                self.set_len(self.len + 1);
                None
            }
        }
    }

    #[inline]
    pub fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let (bound, chunk) = self.chunk_of_mut(key);
        let (_, value) = chunk.remove(search(chunk, key).ok()?)?;
        match bound {
            Some(bound) if chunk.is_empty() => {
                let bound = bound.clone();
                self.earlier.remove::<K>(&bound);
            }
            // Stragglers must not hold on to whole chunks.
            Some(_) if chunk.len() * 4 <= chunk.capacity() => chunk.shrink_to_fit(),
            None if chunk.is_empty() => {
                if let Some((_, previous)) = self.earlier.pop_last() {
                    self.last = previous;
                }
            }
            _ => {}
        }
        self.set_len(self.len - 1);
        Some(value)
    }

    /// Removes the `count` lowest keys. Whole chunks of them are freed later.
    pub fn remove_first(&mut self, mut count: usize) {
        self.set_len(self.len - count);
        let mut chunks = Vec::new();
        while let Some(first) = self.earlier.first_entry().filter(|first| first.get().len() <= count) {
            count -= first.get().len();
            chunks.push(first.remove());
        }
        self.earlier.values_mut().next().unwrap_or(&mut self.last).drain(..count);
        if chunks.len() > 1 {
            reclaim::defer(chunks.into_iter());
        }
    }

    #[inline]
    pub fn first(&self) -> Option<&(K, V)> {
        self.earlier.first_key_value().map_or(&self.last, |(_, chunk)| chunk).front()
    }

    #[inline]
    pub fn first_mut(&mut self) -> Option<&mut V> {
        self.earlier.values_mut().next().unwrap_or(&mut self.last).front_mut().map(|(_, value)| value)
    }

    #[inline]
    pub fn last(&self) -> Option<&(K, V)> {
        self.last.back()
    }

    /// The key may be raised, but not lowered.
    #[inline]
    pub fn last_mut(&mut self) -> Option<&mut (K, V)> {
        self.last.back_mut()
    }

    pub fn iter(&self) -> impl Iterator<Item = &(K, V)> {
        self.earlier.values().flatten().chain(&self.last)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.earlier.values_mut().flatten().chain(&mut self.last).map(|(_, value)| value)
    }

    /// The keys that are not below `key`, rising.
    #[inline]
    pub fn up_from(&self, key: K) -> impl Iterator<Item = &(K, V)> {
        let earlier = if self.is_recent(&key) { Default::default() } else { self.earlier.range(&key..) };
        let chunks = earlier.map(|(_, chunk)| chunk).chain([&self.last]);
        chunks.flat_map(move |chunk| chunk.range(chunk.partition_point(|(other, _)| *other < key)..))
    }

    /// The keys below `key`, falling.
    pub fn below(&self, key: K) -> impl Iterator<Item = &(K, V)> {
        let chunk = self.chunk_of(&key);
        let nearest = chunk.range(..chunk.partition_point(|(other, _)| *other < key));
        self.earlier.range(..key).flat_map(|(_, chunk)| chunk).chain(nearest).rev()
    }

    /// The bytes that the map takes, with what its keys and values own estimated from up to `samples` of them.
    pub fn estimate_footprint(&self, samples: usize, footprint_of: impl Fn(&K, &V) -> usize) -> usize {
        let sampled = samples.min(self.len).max(1);
        let owned: usize = self.iter().take(sampled).map(|(key, value)| footprint_of(key, value)).sum();
        let slots = self.len - self.last.len() + self.last.capacity();
        let tree = 2 * self.earlier.len() * size_of::<(K, Chunk<K, V>)>();
        tree + slots * size_of::<(K, V)>() + owned * self.len / sampled
    }
}

/// Doubles from one, where a deque would start at four.
#[inline]
fn make_room<T>(chunk: &mut VecDeque<T>) {
    if chunk.len() == chunk.capacity() {
        chunk.reserve_exact(chunk.len().clamp(1, CHUNK_LEN - chunk.len()));
    }
}

impl<K, V> Drop for ChunkedMap<K, V> {
    fn drop(&mut self) {
        if !self.earlier.is_empty() {
            reclaim::defer(mem::take(&mut self.earlier).into_values());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use super::*;

    #[test]
    fn it_behaves_like_a_tree() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut map, mut model) = (ChunkedMap::default(), BTreeMap::new());
        for step in 0..30_000u32 {
            let key = step / 20 + random.u32(..80);
            match random.u8(..20) + u8::from(step / 1000 % 2 == 0) * 6 {
                0..12 => assert_eq!(map.insert(key, step), model.insert(key, step)),
                12 => {
                    let count = random.usize(..=model.len().min(12));
                    map.remove_first(count);
                    model = model.into_iter().skip(count).collect();
                }
                _ => assert_eq!(map.remove(&key), model.remove(&key)),
            }
            let pair = |(key, value): (&u32, &u32)| (*key, *value);
            let key = step / 20 + random.u32(..80);
            assert_eq!((map.len(), map.get(&key)), (model.len(), model.get(&key)), "step {step}");
            assert_eq!(map.first().copied(), model.first_key_value().map(pair), "step {step}");
            assert_eq!(map.last().copied(), model.last_key_value().map(pair), "step {step}");
            assert!(map.up_from(key).copied().eq(model.range(key..).map(pair)), "step {step}");
            assert!(map.below(key).copied().eq(model.range(..key).rev().map(pair)), "step {step}");
        }
    }

    #[test]
    fn appends_fill_their_chunks_and_freeing_goes_a_chunk_at_a_time() {
        let (mut map, witness) = (ChunkedMap::default(), Rc::new(()));
        for key in 0..100 * CHUNK_LEN {
            map.insert(key, witness.clone());
        }
        assert_eq!(map.chunk_count(), 100);
        map.remove_first(50 * CHUNK_LEN);
        drop(map);
        let mut alive = 99 * CHUNK_LEN;
        assert_eq!(Rc::strong_count(&witness) - 1, alive);
        while reclaim::step() {
            assert!(mem::replace(&mut alive, Rc::strong_count(&witness) - 1) - alive <= CHUNK_LEN);
        }
        assert_eq!(alive, 0);
    }
}
