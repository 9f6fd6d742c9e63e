//! Takes a request with keys in several slots apart.

use levee_common::resp::recycle;
use levee_common::slot::Slot;

/// Its buffers are reused, so that no request allocates.
#[derive(Default)]
pub struct Splitter {
    /// Which part of the last request holds each of its keys.
    pub key_parts: Vec<u16>,
    keys_by_slot: Vec<(Slot, u32)>,
    spare_words: Vec<&'static [u8]>,
}

impl Splitter {
    /// Calls `take` with a request for each slot among the keys, which are `step` words apart, and counts them.
    ///
    /// Keys that share a slot stay in one request and in their order, so a hash tag still makes them atomic.
    #[inline]
    pub fn split(&mut self, request: &[&[u8]], step: usize, mut take: impl FnMut(Slot, &[&[u8]])) -> usize {
        let (name, args) = (request[0], &request[1..]);
        self.keys_by_slot.clear();
        self.keys_by_slot.extend(args.iter().step_by(step).map(|key| Slot::of_key(key)).zip(0..));
        self.keys_by_slot.sort_unstable();
        self.key_parts.resize(self.keys_by_slot.len(), 0);

        let (mut words, mut parts) = (recycle(std::mem::take(&mut self.spare_words)), 0);
        for keys in self.keys_by_slot.chunk_by(|(left, _), (right, _)| left == right) {
            words.clear();
            words.push(name);
            for &(_, key) in keys {
                words.extend_from_slice(&args[key as usize * step..][..step]);
                self.key_parts[key as usize] = parts;
            }
            take(keys[0].0, &words);
            parts += 1;
        }
        self.spare_words = recycle(words);
        parts.into()
    }
}
