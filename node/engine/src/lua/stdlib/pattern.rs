//! Lua 5.1's patterns, matched with bounded recursion, and accounting for each step so that a kill is heard.

use std::ops::Range;

use crate::lua::{Raise, Run};

const MAX_CAPTURES: usize = 32;
/// Each quantifier or capture that is under way takes a level.
const MAX_LEVELS: usize = 400;

#[derive(Clone, Copy)]
pub enum Capture {
    Open(u32),
    Closed(u32, u32),
    /// `()`, which captures where it stands.
    Position(u32),
}

pub struct Matcher<'a> {
    pub subject: &'a [u8],
    pattern: &'a [u8],
    captures: [Capture; MAX_CAPTURES],
    count: usize,
}

/// Where a match ends.
type End = Result<Option<usize>, Raise>;

impl<'a> Matcher<'a> {
    pub fn new(subject: &'a [u8], pattern: &'a [u8]) -> Self {
        Self { subject, pattern, captures: [Capture::Open(0); MAX_CAPTURES], count: 0 }
    }

    /// Those of the last match.
    pub fn captures(&self) -> &[Capture] {
        &self.captures[..self.count]
    }

    pub fn match_at(&mut self, run: &mut Run<'_>, start: usize) -> End {
        self.count = 0;
        self.rest(run, start, self.pattern, 0)
    }

    /// The first match that starts at or after `start`.
    pub fn find(
        &mut self,
        run: &mut Run<'_>,
        start: usize,
        is_anchored: bool,
    ) -> Result<Option<Range<usize>>, Raise> {
        for start in start..=if is_anchored { start } else { self.subject.len() } {
            if let Some(end) = self.match_at(run, start)? {
                return Ok(Some(start..end));
            }
        }
        Ok(None)
    }

    fn rest(&mut self, run: &mut Run<'_>, mut at: usize, mut pattern: &[u8], level: usize) -> End {
        if level > MAX_LEVELS {
            return Err(Raise::message("pattern too complex"));
        }
        loop {
            run.spend(1)?;
            let (next, rest) = match pattern {
                [] => return Ok(Some(at)),
                [b'$'] => return Ok((at == self.subject.len()).then_some(at)),
                [b'(', b')', rest @ ..] => {
                    return self.open(run, Capture::Position(at as u32), at, rest, level);
                }
                [b'(', rest @ ..] => return self.open(run, Capture::Open(at as u32), at, rest, level),
                [b')', rest @ ..] => return self.close(run, at, rest, level),
                [b'%', b'b' | b'f' | b'0'..=b'9', ..] => self.special(run, at, &pattern[1..])?,
                _ => {
                    let (class, rest) = split_class(pattern)?;
                    match rest {
                        [b'?', rest @ ..] => {
                            if self.accepts(run, class, at)?
                                && let Some(end) = self.rest(run, at + 1, rest, level + 1)?
                            {
                                return Ok(Some(end));
                            }
                            (Some(at), rest)
                        }
                        [b'*', rest @ ..] => return self.longest(run, class, at..at, rest, level),
                        [b'+', rest @ ..] => return self.longest(run, class, at..at + 1, rest, level),
                        [b'-', rest @ ..] => return self.shortest(run, class, at, rest, level),
                        _ => (self.accepts(run, class, at)?.then_some(at + 1), rest),
                    }
                }
            };
            let Some(next) = next else { return Ok(None) };
            (at, pattern) = (next, rest);
        }
    }

    #[inline]
    fn accepts(&self, run: &mut Run<'_>, class: &[u8], at: usize) -> Result<bool, Raise> {
        run.spend(class.len())?;
        Ok(self.subject.get(at).is_some_and(|&byte| class_has(class, byte)))
    }

    /// Repeats `class` as often as lets the rest match, and at least over `least`.
    fn longest(
        &mut self,
        run: &mut Run<'_>,
        class: &[u8],
        least: Range<usize>,
        rest: &[u8],
        level: usize,
    ) -> End {
        let mut most = least.start;
        while self.accepts(run, class, most)? {
            most += 1;
        }
        for at in (least.end..=most).rev() {
            if let Some(end) = self.rest(run, at, rest, level + 1)? {
                return Ok(Some(end));
            }
        }
        Ok(None)
    }

    fn shortest(&mut self, run: &mut Run<'_>, class: &[u8], mut at: usize, rest: &[u8], level: usize) -> End {
        loop {
            match self.rest(run, at, rest, level + 1)? {
                None if self.accepts(run, class, at)? => at += 1,
                end => return Ok(end),
            }
        }
    }

    fn open(&mut self, run: &mut Run<'_>, capture: Capture, at: usize, rest: &[u8], level: usize) -> End {
        *self.captures.get_mut(self.count).ok_or_else(|| Raise::message("too many captures"))? = capture;
        self.count += 1;
        let end = self.rest(run, at, rest, level + 1)?;
        self.count -= usize::from(end.is_none());
        Ok(end)
    }

    fn close(&mut self, run: &mut Run<'_>, at: usize, rest: &[u8], level: usize) -> End {
        let innermost = self.captures().iter().enumerate().rev().find_map(|(index, capture)| match capture {
            Capture::Open(start) => Some((index, *start)),
            _ => None,
        });
        let (index, start) = innermost.ok_or_else(|| Raise::message("invalid pattern capture"))?;
        self.captures[index] = Capture::Closed(start, at as u32);
        let end = self.rest(run, at, rest, level + 1)?;
        if end.is_none() {
            self.captures[index] = Capture::Open(start);
        }
        Ok(end)
    }

    /// Matches `%bxy`, `%f[set]` or `%1`, given without the `%`. Returns its end, and the rest of the pattern.
    #[inline(never)]
    fn special<'p>(
        &self,
        run: &mut Run<'_>,
        at: usize,
        item: &'p [u8],
    ) -> Result<(Option<usize>, &'p [u8]), Raise> {
        let ahead = &self.subject[at..];
        match *item {
            [b'b', open, close, ref rest @ ..] => {
                if ahead.first() != Some(&open) {
                    return Ok((None, rest));
                }
                let mut depth = 1;
                let last = ahead[1..].iter().position(|&byte| {
                    depth += if byte == close { -1 } else { i64::from(byte == open) };
                    depth == 0
                });
                run.spend(last.unwrap_or(ahead.len()))?;
                Ok((last.map(|last| at + last + 2), rest))
            }
            [b'b', ..] => Err(Raise::message("unbalanced pattern")),
            [b'f', b'[', ..] => {
                let (set, rest) = split_class(&item[1..])?;
                run.spend(set.len())?;
                let has = |byte: Option<&u8>| class_has(set, byte.copied().unwrap_or(0));
                Ok(((!has(self.subject[..at].last()) && has(ahead.first())).then_some(at), rest))
            }
            [b'f', ..] => Err(Raise::message("missing '[' after '%f' in pattern")),
            _ => match self.captures().get(usize::from(item[0].wrapping_sub(b'1'))) {
                Some(&Capture::Closed(start, end)) => {
                    let text = &self.subject[start as usize..end as usize];
                    run.spend(text.len() / 8)?;
                    Ok((ahead.starts_with(text).then_some(at + text.len()), &item[1..]))
                }
                Some(Capture::Position(_)) => Ok((None, &item[1..])),
                _ => Err(Raise::message("invalid capture index")),
            },
        }
    }
}

/// Splits off what stands for one character: itself, `.`, an escape or a set.
#[inline]
fn split_class(pattern: &[u8]) -> Result<(&[u8], &[u8]), Raise> {
    let len = match pattern {
        [b'%'] => return Err(Raise::message("malformed pattern (ends with '%')")),
        [b'%', ..] => 2,
        [b'[', rest @ ..] => {
            // The first member may be `]`.
            let mut at = 1 + usize::from(rest.first() == Some(&b'^'));
            loop {
                at += if pattern.get(at) == Some(&b'%') { 2 } else { 1 };
                match pattern.get(at) {
                    Some(b']') => break at + 1,
                    Some(_) => {}
                    None => return Err(Raise::message("malformed pattern (missing ']')")),
                }
            }
        }
        _ => 1,
    };
    Ok(pattern.split_at(len))
}

#[inline]
fn class_has(class: &[u8], byte: u8) -> bool {
    match *class {
        [b'.'] => true,
        [literal] => literal == byte,
        [b'%', letter] => escape_has(letter, byte),
        [_, b'^', ref members @ ..] => !set_has(members, byte),
        _ => set_has(&class[1..], byte),
    }
}

/// `members` ends with the closing bracket.
fn set_has(mut members: &[u8], byte: u8) -> bool {
    loop {
        let (found, len) = match *members {
            [] | [_] => return false,
            [b'%', letter, ..] => (escape_has(letter, byte), 2),
            [low, b'-', high, _, ..] => ((low..=high).contains(&byte), 3),
            [literal, ..] => (literal == byte, 1),
        };
        if found {
            return true;
        }
        members = &members[len..];
    }
}

#[inline]
fn escape_has(letter: u8, byte: u8) -> bool {
    let found = match letter.to_ascii_lowercase() {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        b's' => matches!(byte, b' ' | b'\t'..=b'\r'),
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return letter == byte,
    };
    found == letter.is_ascii_lowercase()
}
