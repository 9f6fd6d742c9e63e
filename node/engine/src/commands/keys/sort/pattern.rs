//! The patterns of `BY` and `GET`, which turn an element into a key, and perhaps a field of a hash.

use levee_common::slot::{Slot, hash_tag};

use crate::store::Store;

#[derive(Clone, Copy)]
pub enum Pattern<'a> {
    /// `#`, the element itself.
    Element,
    /// Without a `*`, it names nothing.
    Constant,
    /// `prefix*suffix`, or `prefix*suffix->field`.
    Key { prefix: &'a [u8], suffix: &'a [u8], field: Option<&'a [u8]> },
}

impl<'a> Pattern<'a> {
    pub fn parse(text: &'a [u8]) -> Self {
        let Some(star) = text.iter().position(|&byte| byte == b'*') else {
            return if text == b"#" { Self::Element } else { Self::Constant };
        };
        let (prefix, rest) = (&text[..star], &text[star + 1..]);
        match rest.windows(3).position(|window| window.starts_with(b"->")) {
            Some(arrow) => Self::Key { prefix, suffix: &rest[..arrow], field: Some(&rest[arrow + 2..]) },
            None => Self::Key { prefix, suffix: rest, field: None },
        }
    }

    /// Counts a read of the key that it makes of an element, and removes that key if it has expired.
    pub fn touch(self, store: &mut Store, element: &[u8], key: &mut Vec<u8>) {
        if let Self::Key { prefix, suffix, .. } = self {
            store.get(joined([prefix, element, suffix], key));
        }
    }

    /// The value that it names for an element. `key` is scratch space.
    pub fn value<'v>(self, store: &'v Store, element: &'v [u8], key: &mut Vec<u8>) -> Option<&'v [u8]> {
        match self {
            Self::Element => Some(element),
            Self::Constant => None,
            Self::Key { prefix, suffix, field } => {
                let entry = store.peek(joined([prefix, element, suffix], key))?;
                match field {
                    Some(field) => entry.hash(store.now()).ok()?.get(field),
                    None => entry.string().ok(),
                }
            }
        }
    }
}

fn joined<'k>(parts: [&[u8]; 3], key: &'k mut Vec<u8>) -> &'k [u8] {
    key.clear();
    parts.iter().for_each(|part| key.extend_from_slice(part));
    key
}

/// The one slot that a pattern's keys are in. As in Redis, nothing after a character of glob syntax counts.
pub fn slot_of(text: &[u8]) -> Option<Slot> {
    let literal = text.split(|byte| b"*?[\\".contains(byte)).next()?;
    (literal.len() == text.len() || hash_tag(literal).is_some()).then(|| Slot::of_key(literal))
}
