//! Finding a repeat among the members of a small collection.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::FixedState;

/// A member is compared with those before it only if one of them had the same twelve bits of hash.
#[inline]
pub fn are_distinct<'a>(members: impl Iterator<Item = &'a [u8]> + Clone) -> bool {
    let mut seen = [0u64; 64];
    members.clone().enumerate().all(|(index, member)| {
        let mut hasher = FixedState::default().build_hasher();
        hasher.write(member);
        let hash = (hasher.finish() >> 32) as usize;
        let (word, bit) = (&mut seen[hash / 64 % 64], 1 << (hash % 64));
        let is_suspect = std::mem::replace(word, *word | bit) & bit != 0;
        !is_suspect || members.clone().take(index).all(|earlier| earlier != member)
    })
}
