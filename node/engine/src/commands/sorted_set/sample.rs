//! Reading some of a set, in no particular order: at random, or a page at a time.

use foldhash::{HashSet, HashSetExt};
use levee_common::command::{Args, CommandError, SortedSetError};
use levee_common::number::DoubleDigits;
use levee_common::resp::{MAX_BULK_LEN, Reply};

use super::{End, Layout, read};
use crate::commands::Outcome;
use crate::commands::scan::{ScanCursor, ScanOptions, reply_page};
use crate::store::Store;
use crate::structures::table::Cursor;
use crate::value::sorted_set::SortedSet;

pub fn random(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, count) = (args.bytes()?, args.optional::<i64>()?);
    if count == Some(i64::MIN) {
        return Err(CommandError::OutOfRange(-i64::MAX, i64::MAX));
    }
    let layout = Layout::new(args.accept("WITHSCORES"), reply);
    args.finish()?;
    if layout != Layout::Members && count.is_some_and(|count| count.abs() > i64::MAX / 2) {
        return Err(SortedSetError::TooMany.into());
    }
    let (mut random, set) = (store.random.fork(), read(store, key)?);
    match count.map(|count| (count < 0, count.unsigned_abs() as usize)) {
        None if set.is_empty() => reply.null(),
        None => reply.bulk(set.at(random.usize(..set.len())).member),
        Some(_) if set.is_empty() => reply.array(0),
        Some((true, count)) => pick_with_repeats(set, count, layout, &mut random, reply)?,
        Some((false, count)) if count >= set.len() => layout.write_all(set.iter(), End::Max, reply),
        Some((false, count)) => {
            // Floyd's sampling: one draw for each pick, however few ranks are left.
            let mut picked = HashSet::with_capacity(count);
            layout.start(count, reply);
            for last in set.len() - count..set.len() {
                let rank = Some(random.usize(..=last)).filter(|rank| !picked.contains(rank)).unwrap_or(last);
                picked.insert(rank);
                layout.write(set.at(rank), reply);
            }
        }
    }
    Ok(())
}

/// The count alone sets the size of this reply, so it is refused beyond that of the largest string.
fn pick_with_repeats(
    set: SortedSet<'_>,
    count: usize,
    layout: Layout,
    random: &mut fastrand::Rng,
    reply: &mut Reply,
) -> Outcome {
    /// After so many picks, the reply's size is forecast.
    const TRIAL: usize = 1024;
    let start = reply.bytes.len();
    layout.start(count, reply);
    for picks in 1..=count {
        layout.write(set.at(random.usize(..set.len())), reply);
        let size = reply.bytes.len() - start;
        if size > MAX_BULK_LEN || (picks == TRIAL && size / TRIAL > MAX_BULK_LEN / count) {
            return Err(SortedSetError::TooMany.into());
        }
    }
    Ok(())
}

pub fn scan(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, ScanCursor(cursor)) = args.parse()?;
    let set = read(store, key)?;
    if set.is_empty() {
        reply_page(reply, |_| (0, 0));
        return Ok(());
    }
    let options = ScanOptions::parse(args, |option, _| {
        Err(if &*option == b"NOVALUES" { SortedSetError::NoValues.into() } else { CommandError::Syntax })
    })?;
    reply_page(reply, |reply| {
        let (mut cursor, mut visited, mut listed) = (Cursor(cursor % Cursor::END.0), 0, 0);
        while cursor != Cursor::END && visited < options.count {
            cursor = set.scan(cursor, options.count - visited, |element| {
                visited += 1;
                if options.matches(element.member) {
                    listed += 2;
                    reply.bulk(element.member);
                    reply.bulk(DoubleDigits::new().of(element.score));
                }
            });
        }
        (cursor.0 % Cursor::END.0, listed)
    });
    Ok(())
}
