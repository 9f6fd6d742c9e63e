//! The patterns that keys are matched against.

use serde::{Deserialize, Serialize};

use crate::command::KeyFlags;
use crate::glob;

/// What is done to a key's value. Asking only whether it exists, or how big it is, is neither.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access(u8);

impl Access {
    pub const READ: Self = Self(1);
    pub const WRITE: Self = Self(2);
    pub const BOTH: Self = Self(3);
    /// More than any pattern gives.
    pub const UNATTAINABLE: Self = Self(4);

    pub fn needed_for(flags: KeyFlags) -> Self {
        let writes = flags.intersects(KeyFlags::INSERT | KeyFlags::UPDATE | KeyFlags::DELETE);
        Self(u8::from(flags.contains(KeyFlags::ACCESS)) | u8::from(writes) << 1)
    }

    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    #[inline]
    pub fn covers(self, needed: Self) -> bool {
        needed.0 & !self.0 == 0
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyPattern {
    pub text: Box<[u8]>,
    pub access: Access,
}

impl KeyPattern {
    pub fn to_rule(&self) -> Vec<u8> {
        let lead: &[u8] = match self.access {
            Access::READ => b"%R~",
            Access::WRITE => b"%W~",
            _ => b"~",
        };
        [lead, &self.text].concat()
    }
}

/// A pattern made ready for the usual case, a short prefix and a star, which then takes one comparison.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyMatcher {
    /// Up to eight of the bytes that a key must start with, and which bits those are.
    head: u64,
    mask: u64,
    is_decided_by_head: bool,
    pattern: KeyPattern,
}

impl KeyMatcher {
    pub fn new(pattern: KeyPattern) -> Self {
        let head = &pattern.text[..glob::literal_len(&pattern.text).min(8)];
        // A short key is padded with zeros, which no pattern has.
        let (mask, is_decided_by_head) =
            (first_eight(&[0xff; 8][..head.len()]), pattern.text[head.len()..] == *b"*");
        Self { head: first_eight(head), mask, is_decided_by_head, pattern }
    }

    #[inline(always)]
    pub fn allows(&self, key: &[u8], needed: Access) -> bool {
        self.pattern.access.covers(needed)
            && first_eight(key) & self.mask == self.head
            && (self.is_decided_by_head || glob::matches(&self.pattern.text, key))
    }

    pub fn allows_any_key(&self, needed: Access) -> bool {
        self.pattern.access.covers(needed) && *self.pattern.text == *b"*"
    }
}

#[inline(always)]
fn first_eight(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(eight) => u64::from_le_bytes(*eight),
        None => bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_compiled_pattern_matches_as_its_glob_does(
            text in r"a{0,9}[ab?\\]{0,2}\*?[ab]?",
            key in "a{0,9}[ab\0]{0,3}",
        ) {
            let matcher = KeyMatcher::new(KeyPattern { text: text.as_bytes().into(), access: Access::BOTH });
            let expected = glob::matches(text.as_bytes(), key.as_bytes());
            prop_assert_eq!(matcher.allows(key.as_bytes(), Access::READ), expected);
        }
    }
}
