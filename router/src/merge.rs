//! Makes one reply of the replies to a request's parts.

use levee_common::command::{Flags, Spec};
use levee_common::number::parse_integer;
use levee_common::resp::{Reply, ReplyScanner};

use crate::error::Failure;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    /// Integers, added up.
    Sum,
    /// Every part gives the same reply, unless one fails.
    Unanimous,
    /// Arrays of 0 and 1, with a 1 where every part has one.
    And,
    /// Arrays, one after the other.
    Join,
    /// Arrays with an element for each key, put back in the order of the keys.
    ByKey,
}

impl Merge {
    /// The table's rule for a command, if it is one that the router knows.
    pub fn of(spec: &Spec) -> Option<Self> {
        const OTHER: Flags = Flags::AGG_MIN.union(Flags::ONE_SUCCEEDED).union(Flags::SPECIAL_RESPONSE);
        match () {
            () if spec.is(OTHER) => None,
            () if spec.is(Flags::AGG_SUM) => Some(Self::Sum),
            () if spec.is(Flags::AGG_LOGICAL_AND) => Some(Self::And),
            () if spec.is(Flags::ALL_SUCCEEDED) => Some(Self::Unanimous),
            () if spec.is(Flags::MULTI_SHARD) => Some(Self::ByKey),
            () => Some(Self::Join),
        }
    }

    /// Appends the merged reply. For [`ByKey`](Self::ByKey), `key_parts` tells which part holds each key.
    pub fn apply(
        self,
        parts: &mut [&[u8]],
        key_parts: impl ExactSizeIterator<Item = u16>,
        writes: bool,
        out: &mut Vec<u8>,
    ) {
        if let Some(first_error) = parts.iter().copied().find(|part| is_error(part)) {
            return merge_errors(first_error, parts, writes, out);
        }
        let start = out.len();
        let mut reply = Reply { bytes: std::mem::take(out), ..Reply::default() };
        let merged = self.combine(parts, key_parts, &mut reply);
        *out = reply.bytes;
        if merged.is_none() {
            out.truncate(start);
            out.extend(Failure::Unmergeable.encode());
        }
    }

    fn combine(
        self,
        parts: &mut [&[u8]],
        key_parts: impl ExactSizeIterator<Item = u16>,
        reply: &mut Reply,
    ) -> Option<()> {
        match self {
            Self::Unanimous => reply.bytes.extend_from_slice(parts.first()?),
            Self::Sum => reply.count(take_headers(b':', parts)?),
            Self::And => {
                let length = take_headers(b'*', parts)? / parts.len().max(1);
                reply.array(length);
                for _ in 0..length {
                    reply.count((take_headers(b':', parts)? == parts.len()).into());
                }
            }
            Self::Join => {
                reply.array(take_headers(b'*', parts)?);
                parts.iter().for_each(|elements| reply.bytes.extend_from_slice(elements));
            }
            Self::ByKey => {
                reply.array(take_headers(b'*', parts).filter(|&total| total == key_parts.len())?);
                for part in key_parts {
                    let elements = &mut parts[usize::from(part)];
                    let size = ReplyScanner::default().scan(elements).ok()??;
                    reply.bytes.extend_from_slice(elements.split_off(..size)?);
                }
            }
        }
        Some(())
    }
}

fn is_error(reply: &[u8]) -> bool {
    matches!(reply, [b'-' | b'!', ..])
}

/// Strips each part's first line, and adds up the numbers on them.
fn take_headers(marker: u8, parts: &mut [&[u8]]) -> Option<usize> {
    parts.iter_mut().try_fold(0usize, |total, part| {
        let line = part.split_off(..=part.iter().position(|&byte| byte == b'\n')?)?;
        let number = parse_integer(line.strip_prefix(&[marker])?.strip_suffix(b"\r\n")?)?;
        total.checked_add(number.try_into().ok()?)
    })
}

/// One part's "not applied" must not speak for a write whose other parts were applied, or may have been.
#[cold]
fn merge_errors(first_error: &[u8], parts: &[&[u8]], writes: bool, out: &mut Vec<u8>) {
    if let Some(uncertain) = parts.iter().find(|part| Failure::is_uncertain(part)) {
        out.extend_from_slice(uncertain);
    } else if writes && !parts.iter().all(|part| is_error(part)) {
        out.extend(Failure::Partial(String::from_utf8_lossy(&first_error[1..]).trim_end()).encode());
    } else {
        out.extend_from_slice(first_error);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn merged(merge: Merge, parts: &[&str], key_parts: &[u16], writes: bool) -> String {
        let (mut parts, mut out): (Vec<_>, _) =
            (parts.iter().map(|part| part.as_bytes()).collect(), Vec::new());
        merge.apply(&mut parts, key_parts.iter().copied(), writes, &mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn elements_return_to_the_order_of_their_keys() {
        let parts = ["*2\r\n$1\r\na\r\n_\r\n", "*1\r\n$1\r\nb\r\n"];
        assert_eq!(merged(Merge::ByKey, &parts, &[0, 1, 0], false), "*3\r\n$1\r\na\r\n$1\r\nb\r\n_\r\n");
    }

    #[test]
    fn a_script_exists_only_if_every_shard_has_it() {
        let parts = ["*3\r\n:1\r\n:1\r\n:0\r\n", "*3\r\n:1\r\n:0\r\n:0\r\n"];
        assert_eq!(merged(Merge::And, &parts, &[], false), parts[1]);
    }

    #[test]
    fn a_write_is_called_unapplied_only_if_every_part_was() {
        let (ok, down, uncertain) = ("+OK\r\n", "-CLUSTERDOWN x\r\n", "-UNCERTAIN y\r\n");
        let write = |parts: &[&str]| merged(Merge::Unanimous, parts, &[], true);
        assert_eq!(write(&[down, down]), down);
        assert_eq!(write(&[down, uncertain]), uncertain);
        assert!(write(&[down, ok]).starts_with("-PARTIAL "));
        assert_eq!(merged(Merge::Sum, &[":1\r\n", down], &[], false), down);
    }

    proptest! {
        #[test]
        fn any_replies_merge_into_exactly_one(
            merge in prop::sample::select(&[Merge::Sum, Merge::Unanimous, Merge::And, Merge::Join, Merge::ByKey][..]),
            parts in prop::array::uniform2(r"(:-?[0-9]{1,20}|\+OK|-ERR|\*-1|\*0|\*1\r\n_|\*2\r\n_\r\n\*0)\r\n"),
            key_parts in prop::collection::vec(0..2u16, 0..5),
        ) {
            let reply = merged(merge, &[&parts[0], &parts[1]], &key_parts, true);
            prop_assert_eq!(ReplyScanner::default().scan(reply.as_bytes()), Ok(Some(reply.len())));
        }
    }
}
