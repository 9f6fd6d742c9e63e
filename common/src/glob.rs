//! Redis's glob patterns: `*`, `?`, `[a-z]`, `[^a]` and `\` to escape.

use crate::command::{Args, CommandError, FromArg};

/// What follows a star is tried again at each byte of a name, and a class is read whole for every name.
const MAX_TAIL_LEN: usize = 512;

/// A client's pattern, which can be matched against any names in time proportional to their length.
#[derive(Clone, Copy, Debug)]
pub struct Pattern<'a>(&'a [u8]);

impl<'a> Pattern<'a> {
    pub fn checked(pattern: &'a [u8]) -> Result<Self, CommandError> {
        match pattern.iter().position(|byte| matches!(byte, b'*' | b'[')) {
            Some(at) if pattern.len() - at > MAX_TAIL_LEN => Err(CommandError::CostlyPattern(MAX_TAIL_LEN)),
            _ => Ok(Self(pattern)),
        }
    }

    pub fn check_all(patterns: &[&[u8]]) -> Result<(), CommandError> {
        patterns.iter().try_for_each(|pattern| Pattern::checked(pattern).map(drop))
    }

    /// Redis lists an empty name for a lone star, but not for a run of stars.
    pub fn lists(self, name: &[u8]) -> bool {
        if name.is_empty() { matches!(self.0, b"" | b"*") } else { self.matches(name) }
    }

    pub fn matches(self, text: &[u8]) -> bool {
        matches(self.0, text)
    }
}

impl<'a> FromArg<'a> for Pattern<'a> {
    fn take(args: &mut Args<'a>) -> Result<Self, CommandError> {
        Self::checked(args.bytes()?)
    }
}

/// Whether all of `text` matches. Takes at most `pattern.len() * text.len()` steps, and no stack.
pub fn matches(pattern: &[u8], text: &[u8]) -> bool {
    let (mut pattern, mut text) = (pattern, text);
    // Only the latest star ever needs another try: whatever an earlier one could swallow, it can too.
    let mut retry: Option<(&[u8], &[u8])> = None;
    loop {
        match (pattern, text) {
            ([b'*'], _) | ([], []) => return true,
            ([b'*', rest @ ..], _) => {
                pattern = rest;
                retry = Some((pattern, text));
            }
            (_, []) => return false,
            (_, [byte, after @ ..]) => match (match_one(pattern, *byte), retry) {
                (Some(rest), _) => (pattern, text) = (rest, after),
                (None, Some((after_star, [_, skipped @ ..]))) => {
                    (pattern, text) = (after_star, skipped);
                    retry = Some((pattern, text));
                }
                (None, _) => return false,
            },
        }
    }
}

/// The rest of the pattern, if its first element matches `byte`.
#[inline]
fn match_one(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    let (matched, rest) = match pattern {
        [] => return None,
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', class @ ..] => {
            let (found, rest) = search_class(class, byte);
            (!found, rest)
        }
        [b'[', class @ ..] => search_class(class, byte),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte, rest),
    };
    matched.then_some(rest)
}

/// Whether the class holds `byte`, and what follows the class. An unclosed class ends with the pattern.
fn search_class(mut class: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut found = false;
    loop {
        let (from, to, rest) = match class {
            [] => return (found, class),
            [b']', rest @ ..] => return (found, rest),
            [b'\\', literal, rest @ ..] => (literal, literal, rest),
            [from, b'-', to, rest @ ..] => (from.min(to), from.max(to), rest),
            [literal, rest @ ..] => (literal, literal, rest),
        };
        found |= (*from..=*to).contains(&byte);
        class = rest;
    }
}

/// How many of a glob pattern's first bytes stand for themselves.
pub fn literal_len(pattern: &[u8]) -> usize {
    pattern.iter().take_while(|byte| !matches!(byte, b'*' | b'?' | b'[' | b'\\')).count()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_element_matches_as_documented() {
        for (pattern, text, expected) in [
            ("h?llo", "hello", true),
            ("h*llo", "hllo", true),
            ("h[ae]llo", "hillo", false),
            ("h[^e]llo", "hallo", true),
            ("h[z-a]llo", "hbllo", true),
            (r"a\*", "a*", true),
            (r"a\*", "ab", false),
            (r"a\", r"a\", true),
            ("a[bc", "ac", true),
            ("[]", "a", false),
        ] {
            assert_eq!(matches(pattern.as_bytes(), text.as_bytes()), expected, "{pattern} on {text}");
        }
    }

    #[test]
    fn many_stars_do_not_explode() {
        assert!(!matches(format!("{}b", "a*".repeat(50_000)).as_bytes(), &[b'a'; 100_000]));
    }

    fn by_backtracking(pattern: &[u8], text: &[u8]) -> bool {
        match (pattern, text) {
            ([b'*', rest @ ..], _) => (0..=text.len()).any(|skip| by_backtracking(rest, &text[skip..])),
            (_, []) => pattern.is_empty(),
            (_, [byte, after @ ..]) => {
                match_one(pattern, *byte).is_some_and(|rest| by_backtracking(rest, after))
            }
        }
    }

    proptest! {
        #[test]
        fn one_retry_point_finds_what_backtracking_finds(pattern in r"[ab**?\[\]^\\-]{0,8}", text in "[ab]{0,6}") {
            let (pattern, text) = (pattern.as_bytes(), text.as_bytes());
            prop_assert_eq!(matches(pattern, text), by_backtracking(pattern, text));
        }
    }
}
