//! What `SCAN` shares with the scans of collections.

use levee_common::command::{Args, CommandError, Keyword};
use levee_common::glob::Pattern;
use levee_common::resp::Reply;
pub use levee_common::scan::ScanCursor;

pub struct ScanOptions<'a> {
    pub count: usize,
    pattern: Option<Pattern<'a>>,
}

impl<'a> ScanOptions<'a> {
    /// Reads `COUNT` and `MATCH`, and leaves any other option to `other`.
    pub fn parse(
        mut args: Args<'a>,
        mut other: impl FnMut(Keyword<'a>, &mut Args<'a>) -> Result<(), CommandError>,
    ) -> Result<Self, CommandError> {
        let mut options = Self { count: 10, pattern: None };
        while let Some(option) = args.keyword() {
            match &*option {
                b"COUNT" => match args.parse::<i64>()? {
                    count @ 1.. => options.count = count as usize,
                    _ => return Err(CommandError::Syntax),
                },
                b"MATCH" => options.pattern = Some(args.parse()?),
                _ => other(option, &mut args)?,
            }
        }
        Ok(options)
    }

    pub fn matches(&self, name: &[u8]) -> bool {
        self.pattern.is_none_or(|pattern| pattern.lists(name))
    }
}

/// Replies with a page. `write` adds its elements, and returns the next cursor and how many it added.
pub fn reply_page(reply: &mut Reply, write: impl FnOnce(&mut Reply) -> (u64, usize)) {
    let start = reply.defer();
    let (cursor, len) = write(reply);
    reply.finish_with(start, |reply| {
        reply.array(2);
        reply.bulk_integer(cursor);
        reply.array(len);
    });
}
