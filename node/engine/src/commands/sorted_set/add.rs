//! Adding members and changing their scores.

use levee_common::command::{Args, CommandError, SortedSetError};
use levee_common::number::parse_double;
use levee_common::resp::Reply;

use crate::commands::Outcome;
use crate::commands::members::handfuls;
use crate::store::{Entry, Event, EventClass, Store};
use crate::value::sorted_set::Scored;

bitflags::bitflags! {
    /// `ZADD`'s options, under their own names.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct Options: u8 {
        const NX = 1 << 0;
        const XX = 1 << 1;
        const GT = 1 << 2;
        const LT = 1 << 3;
        const CH = 1 << 4;
        const INCR = 1 << 5;
    }
}

impl Options {
    /// Reads options for as long as they are among `allowed`.
    #[inline]
    pub fn parse(args: &mut Args<'_>, allowed: Self) -> Self {
        let mut options = Self::empty();
        // Most requests go straight to a number.
        while let Some(word @ [b'A'..=b'z', ..]) = args.rest().first()
            && let Some((name, option)) =
                allowed.iter_names().find(|(name, _)| word.eq_ignore_ascii_case(name.as_bytes()))
        {
            args.accept(name);
            options |= option;
        }
        options
    }

    /// The score that a member should have, or `None` if the options leave it alone.
    #[inline]
    fn apply(self, old: Option<f64>, given: f64) -> Option<f64> {
        let Some(old) = old else { return (!self.contains(Self::XX)).then_some(given) };
        let new = if self.contains(Self::INCR) { old + given } else { given };
        let is_refused = self.contains(Self::NX)
            || (self.contains(Self::GT) && new <= old)
            || (self.contains(Self::LT) && new >= old);
        (!is_refused).then_some(new)
    }
}

pub fn add(store: &mut Store, is_increment: bool, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, mut options) = (args.bytes()?, Options::parse(&mut args, Options::all()));
    if is_increment {
        options |= Options::INCR;
    }
    let pairs = args.pairs().filter(|pairs| !pairs.is_empty()).ok_or(CommandError::Syntax)?;
    if options.contains(Options::NX | Options::XX) {
        return Err(SortedSetError::NewAndExisting.into());
    }
    if (options & (Options::NX | Options::GT | Options::LT)).bits().count_ones() > 1 {
        return Err(SortedSetError::Comparisons.into());
    }
    if options.contains(Options::INCR) && pairs.len() > 1 {
        return Err(SortedSetError::SeveralIncrements.into());
    }
    parse_each(pairs, parse_pair, |elements| add_all(store, key, options, elements, reply))
}

#[inline]
fn parse_pair<'a>(&[score, member]: &[&'a [u8]; 2]) -> Result<Scored<'a>, CommandError> {
    match parse_double(score) {
        Some(score) => Ok(Scored { member, score }),
        None => Err(CommandError::NotFloat),
    }
}

/// Parses all the groups of arguments before `action` sees any. A single group needs no allocation.
#[inline]
pub fn parse_each<'a, G>(
    groups: &[G],
    parse: impl Fn(&G) -> Result<Scored<'a>, CommandError>,
    action: impl FnOnce(&[Scored<'a>]) -> Outcome,
) -> Outcome {
    match groups {
        [only] => action(&[parse(only)?]),
        _ => action(&groups.iter().map(parse).collect::<Result<Vec<_>, _>>()?),
    }
}

pub fn add_all(
    store: &mut Store,
    key: &[u8],
    options: Options,
    elements: &[Scored<'_>],
    reply: &mut Reply,
) -> Outcome {
    let (limit, mut key) = (store.limits.sorted_set, store.open(key));
    let (mut added, mut rescored, mut last_score) = (0, 0, None);
    if key.exists() || !options.contains(Options::XX) {
        let mut set = key.or_insert_with(Entry::empty_sorted_set).sorted_set_mut()?;
        for (handful, upcoming) in handfuls(elements) {
            upcoming.inspect(|upcoming| set.read().prefetch(upcoming.iter().map(|element| element.member)));
            for element in handful {
                set.update(element.member, limit, |old| {
                    last_score = options.apply(old, element.score);
                    let new = last_score.filter(|&new| old != Some(new) && !new.is_nan())?;
                    *if old.is_some() { &mut rescored } else { &mut added } += 1;
                    Some(new)
                });
            }
        }
    }
    let is_increment = options.contains(Options::INCR);
    if added + rescored > 0 {
        key.changed(Event(EventClass::SORTED_SET, if is_increment { "zincr" } else { "zadd" }));
    }
    match last_score {
        _ if !is_increment => {
            reply.count(if options.contains(Options::CH) { added + rescored } else { added })
        }
        Some(score) if score.is_nan() => return Err(SortedSetError::NotANumber.into()),
        Some(score) => reply.double(score),
        None => reply.null(),
    }
    Ok(())
}
