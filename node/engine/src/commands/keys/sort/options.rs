//! What a `SORT` asks for.

use std::ops::Range;

use levee_common::command::{AclError, Args, CommandError, KeysError};
use levee_common::slot::Slot;

use super::pattern::{self, Pattern};

pub struct Options<'a> {
    /// `None` keeps the collection's own order.
    pub by: Option<Pattern<'a>>,
    /// Never empty.
    pub gets: Vec<Pattern<'a>>,
    pub is_alphabetic: bool,
    pub is_descending: bool,
    pub target: Option<&'a [u8]>,
    offset: i64,
    count: i64,
}

impl<'a> Options<'a> {
    /// Patterns must keep to `slot`, if there is one.
    pub fn parse(
        mut args: Args<'a>,
        may_store: bool,
        may_use_patterns: bool,
        slot: Option<Slot>,
    ) -> Result<Self, CommandError> {
        let mut options = Self {
            by: Some(Pattern::Element),
            gets: Vec::new(),
            is_alphabetic: false,
            is_descending: false,
            target: None,
            offset: 0,
            count: -1,
        };
        let confined = |text, option| match Pattern::parse(text) {
            pattern
                if slot.is_some()
                    && !matches!(pattern, Pattern::Element)
                    && pattern::slot_of(text) != slot =>
            {
                Err(CommandError::from(KeysError::SortPatternAcrossSlots(option)))
            }
            _ if !may_use_patterns => Err(AclError::SortPattern(option).into()),
            pattern => Ok(pattern),
        };
        while let Some(option) = args.keyword() {
            match &*option {
                b"ASC" => options.is_descending = false,
                b"DESC" => options.is_descending = true,
                b"ALPHA" => options.is_alphabetic = true,
                b"LIMIT" if args.len() >= 2 => (options.offset, options.count) = args.parse()?,
                b"STORE" if may_store => options.target = Some(args.bytes()?),
                b"GET" => options.gets.push(confined(args.bytes()?, "GET")?),
                b"BY" => {
                    let text = args.bytes()?;
                    let by = text.contains(&b'*').then(|| confined(text, "BY")).transpose()?;
                    // Once sorting is off, a later pattern does not turn it back on.
                    options.by = options.by.and(by);
                }
                _ => return Err(CommandError::Syntax),
            }
        }
        if options.gets.is_empty() {
            options.gets.push(Pattern::Element);
        }
        Ok(options)
    }

    /// Which of `len` sorted elements are wanted.
    pub fn window(&self, len: usize) -> Range<usize> {
        let start = self.offset.clamp(0, len as i64) as usize;
        start..usize::try_from(self.count).map_or(len, |count| len.min(start + count))
    }
}
