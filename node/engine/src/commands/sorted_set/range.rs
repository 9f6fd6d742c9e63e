//! Listing, counting, storing and removing ranges.

use std::ops::Range;

use levee_common::command::{Args, CommandError, SortedSetError};
use levee_common::resp::Reply;

use super::bounds::{Bounds, By};
use super::{End, Layout, read, replace, report_removal};
use crate::commands::Outcome;
use crate::store::{Entry, Store};
use crate::value::sorted_set::SortedSet;

struct Query<'a> {
    key: &'a [u8],
    by: By,
    bounds: Bounds<'a>,
    from: End,
    /// Each has no end if it was given as negative.
    offset: usize,
    limit: usize,
    with_scores: bool,
}

impl<'a> Query<'a> {
    /// The older commands have their `form` in their names, and take no options for it.
    #[inline]
    fn parse(
        mut args: Args<'a>,
        form: Option<(By, End)>,
        may_show_scores: bool,
    ) -> Result<Self, CommandError> {
        let (key, first, last) = args.parse()?;
        let (mut by, mut from) = form.unzip();
        let (mut offset, mut limit, mut with_scores) = (0i64, -1i64, false);
        while let Some(option) = args.keyword() {
            match &*option {
                b"WITHSCORES" if may_show_scores => with_scores = true,
                b"LIMIT" if args.len() >= 2 => (offset, limit) = args.parse()?,
                b"REV" if from.is_none() => from = Some(End::Max),
                b"BYSCORE" if by.is_none() => by = Some(By::Score),
                b"BYLEX" if by.is_none() => by = Some(By::Member),
                _ => return Err(CommandError::Syntax),
            }
        }
        let (by, from) = (by.unwrap_or(By::Rank), from.unwrap_or(End::Min));
        let bounds = match (by, from) {
            (By::Rank, _) if limit != -1 => return Err(SortedSetError::LimitByRank.into()),
            (By::Member, _) if with_scores => return Err(SortedSetError::ScoresByMember.into()),
            (By::Score | By::Member, End::Max) => Bounds::parse(by, last, first)?,
            _ => Bounds::parse(by, first, last)?,
        };
        let [offset, limit] = [offset, limit].map(|number| usize::try_from(number).unwrap_or(usize::MAX));
        Ok(Self { key, by, bounds, from, offset, limit, with_scores })
    }

    #[inline]
    fn ranks(&self, set: SortedSet<'_>) -> Range<usize> {
        let ranks = self.bounds.ranks(set);
        let skipped = self.offset.min(ranks.len());
        let taken = self.limit.min(ranks.len() - skipped);
        match (self.by, self.from) {
            (By::Rank, End::Min) => ranks,
            (By::Rank, End::Max) => set.len() - ranks.end..set.len() - ranks.start,
            (_, End::Min) => ranks.start + skipped..ranks.start + skipped + taken,
            (_, End::Max) => ranks.end - skipped - taken..ranks.end - skipped,
        }
    }
}

pub fn list(store: &mut Store, form: Option<(By, End)>, args: Args<'_>, reply: &mut Reply) -> Outcome {
    let query = Query::parse(args, form, true)?;
    let set = read(store, query.key)?;
    Layout::new(query.with_scores, reply).write_all(set.range(query.ranks(set)), query.from, reply);
    Ok(())
}

pub fn save(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (target, query) = (args.bytes()?, Query::parse(args, None, false)?);
    let (limit, set) = (store.limits.sorted_set, read(store, query.key)?);
    let result = Entry::of_sorted_set(target, set.range(query.ranks(set)), limit);
    replace(store, target, result, "zrangestore", reply);
    Ok(())
}

pub fn count(store: &mut Store, by: By, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, min, max) = args.parse()?;
    reply.count(Bounds::parse(by, min, max)?.ranks(read(store, key)?).len());
    Ok(())
}

pub fn remove(store: &mut Store, by: By, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, min, max) = args.parse()?;
    let (bounds, mut key) = (Bounds::parse(by, min, max)?, store.open(key));
    let ranks = bounds.ranks(SortedSet::of(key.entry())?);
    reply.count(ranks.len());
    if let Some(entry) = key.entry_mut().filter(|_| !ranks.is_empty()) {
        entry.sorted_set_mut()?.remove_range(ranks);
        let event = match by {
            By::Rank => "zremrangebyrank",
            By::Score => "zremrangebyscore",
            By::Member => "zremrangebylex",
        };
        report_removal(&mut key, event);
    }
    Ok(())
}
