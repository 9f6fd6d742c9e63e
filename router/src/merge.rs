//! Makes one reply of the replies to a request's parts.

use levee_common::resp::Reply;

use crate::encoded::{integer_in, is_null, take_length, take_reply};
use crate::error::{Failure, is_error, text_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    /// Integers, or arrays that differ only in their integers.
    Each(Tally),
    /// Every part gives the same reply, unless one fails.
    Unanimous,
    /// Arrays, one after the other.
    Join,
    /// Arrays with an element for each key, put back in the order of the keys.
    ByKey,
    /// One of the replies that are not null, at random.
    AnyString,
    /// The reply that has the most to say.
    Longest,
    /// A reply that is not an error, or else the most telling error.
    OneSucceeded,
    /// The last part, unless another has failed for a reason that will not pass.
    Last,
    /// No reply at all.
    Discard,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tally {
    Sum,
    Min,
    Max,
}

impl Tally {
    pub fn of(self, left: i64, right: i64) -> i64 {
        match self {
            Self::Sum => left.saturating_add(right),
            Self::Min => left.min(right),
            Self::Max => left.max(right),
        }
    }
}

impl Merge {
    /// Appends the merged reply. For [`ByKey`](Self::ByKey), `key_parts` tells which part holds each key.
    pub fn apply(
        self,
        parts: &mut [&[u8]],
        key_parts: impl ExactSizeIterator<Item = u16>,
        writes: bool,
        out: &mut Vec<u8>,
    ) {
        if !matches!(self, Self::OneSucceeded | Self::Last | Self::Discard)
            && let Some(first_error) = parts.iter().copied().find(|part| is_error(part))
        {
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
        let chosen = match self {
            Self::Discard => return Some(()),
            Self::Unanimous => parts.first()?,
            Self::Last => parts.iter().find(|part| is_lasting_error(part)).or(parts.last())?,
            Self::Longest => parts.iter().max_by_key(|part| part.len())?,
            Self::OneSucceeded => {
                parts.iter().min_by_key(|part| (is_error(part), part.starts_with(b"-NO")))?
            }
            Self::AnyString => parts.iter().min_by_key(|part| (is_null(part), fastrand::u32(..)))?,
            Self::Each(tally) if parts.first()?.starts_with(b":") => return tally_next(tally, parts, reply),
            Self::Each(tally) => {
                let length = take_lengths(parts)? / parts.len();
                reply.array(length);
                return (0..length).try_for_each(|_| tally_next(tally, parts, reply));
            }
            Self::Join => {
                reply.array(take_lengths(parts)?);
                parts.iter().for_each(|elements| reply.bytes.extend_from_slice(elements));
                return Some(());
            }
            Self::ByKey => {
                reply.array(take_lengths(parts).filter(|&total| total == key_parts.len())?);
                for part in key_parts {
                    reply.bytes.extend_from_slice(take_reply(&mut parts[usize::from(part)])?);
                }
                return Some(());
            }
        };
        reply.bytes.extend_from_slice(chosen);
        Some(())
    }
}

fn is_lasting_error(reply: &[u8]) -> bool {
    is_error(reply) && !reply.starts_with(b"-CLUSTERDOWN ") && !reply.starts_with(b"-TRYAGAIN ")
}

fn take_lengths(arrays: &mut [&[u8]]) -> Option<usize> {
    arrays.iter_mut().try_fold(0usize, |total, array| total.checked_add(take_length(array)?))
}

fn tally_next(tally: Tally, parts: &mut [&[u8]], reply: &mut Reply) -> Option<()> {
    let (first, others) = parts.split_first_mut()?;
    let first = take_reply(first)?;
    let total = others.iter_mut().try_fold(integer_in(first), |total, part| {
        Some(total.zip(integer_in(take_reply(part)?)).map(|(total, next)| tally.of(total, next)))
    })?;
    match total {
        Some(total) => reply.integer(total),
        None => reply.bytes.extend_from_slice(first),
    }
    Some(())
}

/// One part's "not applied" must not speak for a write whose other parts were applied, or may have been.
#[cold]
fn merge_errors(first_error: &[u8], parts: &[&[u8]], writes: bool, out: &mut Vec<u8>) {
    if let Some(uncertain) = parts.iter().find(|part| Failure::is_uncertain(part)) {
        out.extend_from_slice(uncertain);
    } else if writes && !parts.iter().all(|part| is_error(part)) {
        out.extend(Failure::Partial(text_of(first_error)).encode());
    } else {
        out.extend_from_slice(first_error);
    }
}

#[cfg(test)]
mod tests {
    use levee_common::resp::ReplyScanner;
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
    fn integers_are_tallied_in_place() {
        let parts = ["*2\r\n$1\r\na\r\n:2\r\n", "*2\r\n$1\r\na\r\n:5\r\n"];
        assert_eq!(merged(Merge::Each(Tally::Min), &parts, &[], false), parts[0]);
        assert_eq!(merged(Merge::Each(Tally::Sum), &parts, &[], false), "*2\r\n$1\r\na\r\n:7\r\n");
    }

    #[test]
    fn a_write_is_called_unapplied_only_if_every_part_was() {
        let (ok, down, uncertain) = ("+OK\r\n", "-CLUSTERDOWN x\r\n", "-UNCERTAIN y\r\n");
        let write = |parts: &[&str]| merged(Merge::Unanimous, parts, &[], true);
        assert_eq!(write(&[down, down]), down);
        assert_eq!(write(&[down, uncertain]), uncertain);
        assert!(write(&[down, ok]).starts_with("-PARTIAL "));
        assert_eq!(merged(Merge::Each(Tally::Sum), &[":1\r\n", down], &[], false), down);
    }

    proptest! {
        #[test]
        fn any_replies_merge_into_exactly_one(
            merge in prop::sample::select(&[
                Merge::Each(Tally::Sum), Merge::Unanimous, Merge::Join, Merge::ByKey, Merge::AnyString, Merge::OneSucceeded,
            ][..]),
            parts in prop::array::uniform2(r"(:-?[0-9]{1,20}|\+OK|-ERR|\*-1|\*0|\*1\r\n_|\*2\r\n_\r\n\*0)\r\n"),
            key_parts in prop::collection::vec(0..2u16, 0..5),
        ) {
            let reply = merged(merge, &[&parts[0], &parts[1]], &key_parts, true);
            prop_assert_eq!(ReplyScanner::default().scan(reply.as_bytes()), Ok(Some(reply.len())));
        }
    }
}
