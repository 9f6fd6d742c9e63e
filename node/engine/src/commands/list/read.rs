//! Reading lists.

use levee_common::command::{Args, CommandError, ListError};
use levee_common::resp::Reply;

use super::{at_least, directed, list_of, resolve, resolve_range};
use crate::commands::Outcome;
use crate::store::Store;
use crate::value::list::End;

pub fn index(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let list = list_of(store.get(args.bytes()?))?;
    let index = if list.is_empty() { None } else { resolve(args.parse()?, list.len()) };
    reply.bulk_or_null(index.and_then(|index| list.get(index)));
    Ok(())
}

pub fn range(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, first, last) = args.parse()?;
    let list = list_of(store.get(key))?;
    let range = resolve_range(first, last, list.len());
    reply.bulks(list.walk(End::Front, range.start).take(range.len()));
    Ok(())
}

pub fn position(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, element): (_, &[u8]) = args.parse()?;
    let (mut from, mut rank, mut count, mut reach) = (End::Front, 1, None, usize::MAX);
    let bound = |args: &mut Args<'_>, name| match at_least(0, args)? {
        Some(0) => Ok(usize::MAX),
        bound => bound.ok_or(CommandError::from(ListError::Negative(name))),
    };
    while let Some(option) = args.keyword() {
        match &*option {
            b"RANK" => (from, rank) = directed(&mut args)?,
            b"COUNT" => count = Some(bound(&mut args, "COUNT")?),
            b"MAXLEN" => reach = bound(&mut args, "MAXLEN")?,
            _ => return Err(CommandError::Syntax),
        }
        if rank == 0 {
            return Err(ListError::ZeroRank.into());
        }
    }
    let list = list_of(store.get(key))?;
    let mut indexes = (list.walk(from, 0).take(reach).enumerate())
        .filter(|&(_, candidate)| candidate == element)
        .map(|(steps, _)| if from == End::Front { steps } else { list.len() - 1 - steps })
        .skip(rank - 1);
    match count {
        Some(count) => {
            let start = reply.defer();
            let found = indexes.take(count).inspect(|&index| reply.count(index)).count();
            reply.finish_array(start, found);
        }
        None => match indexes.next() {
            Some(index) => reply.count(index),
            None => reply.null(),
        },
    }
    Ok(())
}
