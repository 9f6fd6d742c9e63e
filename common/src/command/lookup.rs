//! From a request's first words to its row.

use std::sync::LazyLock;

use super::{Command, CommandError, Spec};

/// Under a third full, so most names are found in the first bucket.
const BUCKETS: usize = 1024;

#[derive(Clone, Copy)]
struct Bucket {
    fingerprint: u64,
    /// Set if an equal fingerprint and length prove the name equal.
    fingerprint_is_name: bool,
    spec: &'static Spec,
    subcommands: &'static [Spec],
}

static INDEX: LazyLock<Box<[Option<Bucket>; BUCKETS]>> = LazyLock::new(|| {
    let mut index = Box::new([None; BUCKETS]);
    // A container's subcommands are the rows right after it.
    for rows in Command::FAMILIES.iter().flat_map(|family| family.chunk_by(|_, next| next.is_subcommand())) {
        let (spec, subcommands) = (&rows[0], &rows[1..]);
        let name = spec.name.as_bytes();
        let fingerprint = fingerprint(name);
        let fingerprint_is_name = name.len() <= 8 && name.iter().all(u8::is_ascii_alphabetic);
        let free = probe(fingerprint).find(|&at| index[at].is_none()).expect("the index has room");
        index[free] = Some(Bucket { fingerprint, fingerprint_is_name, spec, subcommands });
    }
    index
});

/// Up to eight of the name's bytes, with the bit set that turns a letter into lower case.
#[inline]
fn fingerprint(name: &[u8]) -> u64 {
    let bytes = match (name.first_chunk(), name.last_chunk(), name) {
        (Some(head), Some(tail), _) => {
            u64::from(u32::from_le_bytes(*head)) << 32 | u64::from(u32::from_le_bytes(*tail))
        }
        (_, _, [first, .., last]) => u64::from(*first) << 16 | u64::from(name[1]) << 8 | u64::from(*last),
        _ => 0,
    };
    bytes | u64::from_le_bytes([0x20; 8])
}

#[inline]
fn probe(fingerprint: u64) -> impl Iterator<Item = usize> {
    let home = (fingerprint.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - BUCKETS.ilog2())) as usize;
    (home..).map(|at| at % BUCKETS)
}

#[inline]
fn bucket(name: &[u8]) -> Option<&'static Bucket> {
    let (index, fingerprint) = (&**INDEX, fingerprint(name));
    probe(fingerprint).map_while(|at| index[at].as_ref()).find(|bucket| {
        bucket.fingerprint == fingerprint
            && bucket.spec.name.len() == name.len()
            && (bucket.fingerprint_is_name || name.eq_ignore_ascii_case(bucket.spec.name.as_bytes()))
    })
}

impl Bucket {
    fn subcommand(&self, name: &[u8]) -> Option<&'static Spec> {
        let prefix = self.spec.name.len() + 1;
        self.subcommands.iter().find(|spec| name.eq_ignore_ascii_case(&spec.name.as_bytes()[prefix..]))
    }
}

/// The command that a request names, if it also has the right number of arguments.
#[inline]
pub fn resolve(request: &[&[u8]]) -> Result<&'static Spec, CommandError> {
    let (name, args) = request.split_first().map_or((&b""[..], request), |(name, args)| (name, args));
    let bucket = bucket(name).ok_or_else(|| CommandError::unknown_command(name, args))?;
    let spec = match args.first() {
        Some(name) if !bucket.subcommands.is_empty() => {
            bucket.subcommand(name).ok_or_else(|| CommandError::unknown_subcommand(bucket.spec.name, name))?
        }
        _ => bucket.spec,
    };
    if spec.accepts(request.len()) { Ok(spec) } else { Err(CommandError::Arity(spec.name)) }
}

/// The row with a full name such as `get` or `client|list`, in any case.
pub fn find(full_name: &[u8]) -> Option<&'static Spec> {
    match memchr::memchr(b'|', full_name) {
        Some(bar) => bucket(&full_name[..bar])?.subcommand(&full_name[bar + 1..]),
        None => Some(bucket(full_name)?.spec),
    }
}

pub fn subcommands(container: &Spec) -> &'static [Spec] {
    bucket(container.name.as_bytes()).map_or(&[], |bucket| bucket.subcommands)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_found_by_its_name_alone() {
        for (index, spec) in Command::specs().enumerate() {
            assert_eq!(spec.command.index(), index);
            assert_eq!(spec.command.spec().name, spec.name);
            let upper = spec.name.to_ascii_uppercase().into_bytes();
            assert_eq!(find(&upper).map(|found| found.command), Some(spec.command));
            for at in 0..upper.len() {
                for bit in (0..8).map(|bit| 1 << bit) {
                    let mut near = upper.clone();
                    near[at] ^= bit;
                    assert!(find(&near).is_none_or(|found| near.eq_ignore_ascii_case(found.name.as_bytes())));
                }
            }
        }
    }

    #[test]
    fn refusals_quote_the_request() {
        let refusal = |line: &str| {
            resolve(&line.split(' ').map(str::as_bytes).collect::<Vec<_>>()).unwrap_err().to_string()
        };
        assert_eq!(refusal("nope"), "ERR unknown command 'nope'");
        assert_eq!(refusal("nope a b"), "ERR unknown command 'nope', with args beginning with: 'a' 'b' ");
        assert_eq!(refusal("GET"), "ERR wrong number of arguments for 'get' command");
        assert_eq!(refusal("object nope"), "ERR unknown subcommand 'nope'. Try OBJECT HELP.");
        assert_eq!(refusal("object encoding"), "ERR wrong number of arguments for 'object|encoding' command");
    }
}
