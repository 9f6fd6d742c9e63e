//! Sorted-set commands.

pub(super) mod add;
mod algebra;
mod bounds;
mod input;
mod lookup;
mod pop;
mod range;
mod sample;

use levee_common::command::{Args, CommandError, SortedSetCommand};
use levee_common::number::parse_integer;
use levee_common::resp::Reply;

use self::algebra::Operation::{Difference, Intersection, Union};
use self::bounds::By;
use super::Outcome;
use crate::context::{Call, Context};
use crate::store::{Entry, Event, EventClass, MemberWords, OpenKey, Store};
use crate::value::sorted_set::{Scored, SortedSet};

/// The end of a set that a command starts from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    Min,
    Max,
}

#[inline]
pub fn run(command: SortedSetCommand, cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    use End::{Max, Min};
    use SortedSetCommand::*;
    let (store, mut args) = (&mut cx.engine.store, call.spec.args(call.request));
    match command {
        BZMPop => pop::pop_several_or_wait(cx, call, reply),
        BZPopMax => pop::pop_or_wait(cx, Max, call, reply),
        BZPopMin => pop::pop_or_wait(cx, Min, call, reply),
        ZAdd | ZIncrBy => add::add(store, command == ZIncrBy, args, reply),
        ZCard => read(store, args.bytes()?).map(|set| reply.count(set.len())),
        ZCount => range::count(store, By::Score, args, reply),
        ZDiff => algebra::list(store, Difference, call, reply),
        ZDiffStore => algebra::save(store, Difference, call, reply),
        ZInter => algebra::list(store, Intersection, call, reply),
        ZInterCard => algebra::count_shared(store, call, reply),
        ZInterStore => algebra::save(store, Intersection, call, reply),
        ZLexCount => range::count(store, By::Member, args, reply),
        ZMPop => pop::pop_several(store, args, reply),
        ZMScore => lookup::scores(store, args, reply),
        ZPopMax => pop::pop(store, Max, args, reply),
        ZPopMin => pop::pop(store, Min, args, reply),
        ZRandMember => sample::random(store, args, reply),
        ZRange => range::list(store, None, args, reply),
        ZRangeByLex => range::list(store, Some((By::Member, Min)), args, reply),
        ZRangeByScore => range::list(store, Some((By::Score, Min)), args, reply),
        ZRangeStore => range::save(store, args, reply),
        ZRank => lookup::rank(store, Min, call, reply),
        ZRem => lookup::remove(store, args, reply),
        ZRemRangeByLex => range::remove(store, By::Member, args, reply),
        ZRemRangeByRank => range::remove(store, By::Rank, args, reply),
        ZRemRangeByScore => range::remove(store, By::Score, args, reply),
        ZRevRange => range::list(store, Some((By::Rank, Max)), args, reply),
        ZRevRangeByLex => range::list(store, Some((By::Member, Max)), args, reply),
        ZRevRangeByScore => range::list(store, Some((By::Score, Max)), args, reply),
        ZRevRank => lookup::rank(store, Max, call, reply),
        ZScan => sample::scan(store, args, reply),
        ZScore => lookup::score(store, args, reply),
        ZUnion => algebra::list(store, Union, call, reply),
        ZUnionStore => algebra::save(store, Union, call, reply),
    }
}

/// Where options can move the members, their usual place.
#[inline]
pub fn member_words(command: SortedSetCommand) -> MemberWords {
    use SortedSetCommand::*;
    match command {
        ZRank | ZRevRank | ZScore => MemberWords::at(2),
        ZMScore | ZRem => MemberWords::every(1, 2),
        ZAdd | ZIncrBy => MemberWords::every(2, 3),
        _ => MemberWords::default(),
    }
}

#[inline(always)]
pub(super) fn read<'a>(store: &'a mut Store, key: &[u8]) -> Result<SortedSet<'a>, CommandError> {
    Ok(SortedSet::of(store.get(key))?)
}

/// Puts a command's result under its key, or deletes the key if the result is empty, and replies with its size.
pub(super) fn replace(store: &mut Store, key: &[u8], result: Entry, event: &'static str, reply: &mut Reply) {
    let (len, mut key) = (result.sorted_set().map_or(0, SortedSet::len), store.open(key));
    if len == 0 {
        key.delete();
    } else {
        key.put(result);
        key.changed(Event(EventClass::SORTED_SET, event));
    }
    reply.count(len);
}

/// Reports that members were removed, and deletes the key if they were the last.
#[inline]
fn report_removal(key: &mut OpenKey<'_>, event: &'static str) {
    key.changed(Event(EventClass::SORTED_SET, event));
    if SortedSet::of(key.entry()).is_ok_and(SortedSet::is_empty) {
        key.delete();
    }
}

/// How a reply lists elements.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    Members,
    /// Each member followed by its score.
    Flat,
    /// An array for each member and its score.
    Pairs,
}

impl Layout {
    #[inline]
    fn new(with_scores: bool, reply: &Reply) -> Self {
        match (with_scores, reply.is_resp3()) {
            (false, _) => Self::Members,
            (true, false) => Self::Flat,
            (true, true) => Self::Pairs,
        }
    }

    #[inline]
    fn items_per_element(self) -> usize {
        if self == Self::Flat { 2 } else { 1 }
    }

    #[inline(always)]
    fn write(self, element: Scored<'_>, reply: &mut Reply) {
        if self == Self::Pairs {
            reply.array(2);
        }
        reply.bulk(element.member);
        if self != Self::Members {
            reply.double(element.score);
        }
    }

    #[inline]
    fn write_all<'a>(
        self,
        mut elements: impl DoubleEndedIterator<Item = Scored<'a>> + ExactSizeIterator,
        from: End,
        reply: &mut Reply,
    ) {
        reply.array(elements.len() * self.items_per_element());
        while let Some(element) = if from == End::Min { elements.next() } else { elements.next_back() } {
            self.write(element, reply);
        }
    }
}

/// The next argument, if it is an integer of at least `least`.
fn at_least(least: usize, args: &mut Args<'_>) -> Result<Option<usize>, CommandError> {
    let number = parse_integer(args.bytes()?).and_then(|number| usize::try_from(number).ok());
    Ok(number.filter(|&number| number >= least))
}
