//! Reading a command's arguments by type.

use std::ops::{Deref, RangeInclusive};

use super::CommandError;
use crate::number::{parse_double, parse_integer};

/// A cursor over the arguments that follow a command's name.
#[derive(Clone, Copy, Debug)]
pub struct Args<'a> {
    rest: &'a [&'a [u8]],
}

/// A type that is read from one or more arguments.
pub trait FromArg<'a>: Sized {
    fn take(args: &mut Args<'a>) -> Result<Self, CommandError>;
}

impl<'a> Args<'a> {
    #[inline]
    pub fn new(rest: &'a [&'a [u8]]) -> Self {
        Self { rest }
    }

    /// The next argument. Arity was checked before, so running out means an option lacks its value.
    #[inline]
    pub fn bytes(&mut self) -> Result<&'a [u8], CommandError> {
        match self.rest.split_off_first() {
            Some(arg) => Ok(arg),
            None => Err(CommandError::Syntax),
        }
    }

    #[inline]
    pub fn parse<T: FromArg<'a>>(&mut self) -> Result<T, CommandError> {
        T::take(self)
    }

    /// Like [`parse`](Self::parse), or `None` if no argument is left.
    #[inline]
    pub fn optional<T: FromArg<'a>>(&mut self) -> Result<Option<T>, CommandError> {
        if self.rest.is_empty() { Ok(None) } else { self.parse().map(Some) }
    }

    /// The next argument as an integer, or an error that calls it `what`.
    #[inline]
    pub fn within(&mut self, what: &'static str, range: RangeInclusive<i64>) -> Result<i64, CommandError> {
        match parse_integer(self.bytes()?) {
            Some(number) if range.contains(&number) => Ok(number),
            _ => Err(CommandError::NotWithin(what, *range.start(), *range.end())),
        }
    }

    /// The next argument in upper case, to be matched against option names.
    #[inline]
    pub fn keyword(&mut self) -> Option<Keyword<'a>> {
        self.rest.split_off_first().map(|raw| Keyword::new(raw))
    }

    /// Skips the next argument if it is `word`, in any case.
    #[inline]
    pub fn accept(&mut self, word: &str) -> bool {
        let found = self.rest.first().is_some_and(|arg| arg.eq_ignore_ascii_case(word.as_bytes()));
        self.rest = &self.rest[usize::from(found)..];
        found
    }

    /// The next `count` arguments, if there are that many.
    pub fn several(&mut self, count: usize) -> Option<&'a [&'a [u8]]> {
        self.rest.split_off(..count)
    }

    #[inline]
    pub fn rest(self) -> &'a [&'a [u8]] {
        self.rest
    }

    /// The remaining arguments two by two, unless one would be left over.
    #[inline]
    pub fn pairs(self) -> Option<&'a [[&'a [u8]; 2]]> {
        let (pairs, left_over) = self.rest.as_chunks();
        left_over.is_empty().then_some(pairs)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.rest.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    /// Refuses arguments that nothing has read.
    #[inline]
    pub fn finish(self) -> Result<(), CommandError> {
        if self.rest.is_empty() { Ok(()) } else { Err(CommandError::Syntax) }
    }
}

impl<'a> FromArg<'a> for &'a [u8] {
    #[inline]
    fn take(args: &mut Args<'a>) -> Result<Self, CommandError> {
        args.bytes()
    }
}

impl FromArg<'_> for i64 {
    #[inline]
    fn take(args: &mut Args<'_>) -> Result<Self, CommandError> {
        match parse_integer(args.bytes()?) {
            Some(number) => Ok(number),
            None => Err(CommandError::NotInteger),
        }
    }
}

impl FromArg<'_> for f64 {
    #[inline]
    fn take(args: &mut Args<'_>) -> Result<Self, CommandError> {
        match parse_double(args.bytes()?) {
            Some(number) => Ok(number),
            None => Err(CommandError::NotFloat),
        }
    }
}

impl<'a, A: FromArg<'a>, B: FromArg<'a>> FromArg<'a> for (A, B) {
    #[inline]
    fn take(args: &mut Args<'a>) -> Result<Self, CommandError> {
        Ok((args.parse()?, args.parse()?))
    }
}

impl<'a, A: FromArg<'a>, B: FromArg<'a>, C: FromArg<'a>> FromArg<'a> for (A, B, C) {
    #[inline]
    fn take(args: &mut Args<'a>) -> Result<Self, CommandError> {
        Ok((args.parse()?, args.parse()?, args.parse()?))
    }
}

/// An argument in upper case. One too long to be an option's name reads as empty.
#[derive(Debug)]
pub struct Keyword<'a> {
    /// The argument as it was sent, for error messages.
    pub raw: &'a [u8],
    upper: [u8; 24],
}

impl<'a> Keyword<'a> {
    #[inline]
    pub fn new(raw: &'a [u8]) -> Self {
        let mut upper = [0; 24];
        upper.iter_mut().zip(raw).for_each(|(upper, byte)| *upper = byte.to_ascii_uppercase());
        Self { raw, upper }
    }
}

impl Deref for Keyword<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.upper.get(..self.raw.len()).unwrap_or_default()
    }
}
