//! Finding a repeat among the members of a small collection.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::FixedState;

/// A member is compared with those before it only if one of them had the same twelve bits of hash.
#[inline]
pub fn are_distinct<'a, T>(elements: &'a [T], member_of: impl Fn(&'a T) -> &'a [u8]) -> bool {
    let mut seen = [0u64; 64];
    for (index, element) in elements.iter().enumerate() {
        let (member, mut hasher) = (member_of(element), FixedState::default().build_hasher());
        hasher.write(member);
        let hash = (hasher.finish() >> 32) as usize;
        let (word, bit) = (&mut seen[hash / 64 % 64], 1 << (hash % 64));
        if *word & bit != 0 && elements[..index].iter().any(|earlier| member_of(earlier) == member) {
            return false;
        }
        *word |= bit;
    }
    true
}
