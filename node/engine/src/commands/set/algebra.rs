//! Unions, intersections and differences.

use std::cmp::Reverse;

use levee_common::command::{Args, CommandError, SetError};
use levee_common::number::parse_integer;
use levee_common::resp::Reply;

use super::{reply_members, set_of};
use crate::commands::Outcome;
use crate::store::{Entry, Event, HANDFUL, Store};
use crate::value::set::{Member, Set};
use crate::value::{Limits, WrongType};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Union,
    Intersection,
    Difference,
}

/// The sets that an operation works on, in the order that costs least.
struct Operands<'a> {
    operation: Operation,
    sets: Vec<Set<'a>>,
}

impl<'a> Operands<'a> {
    fn read(store: &'a mut Store, operation: Operation, keys: &[&[u8]]) -> Result<Self, WrongType> {
        let mut checked = Ok(());
        store.for_each_key(
            keys,
            |key| key,
            |store, key| {
                if checked.is_ok() {
                    checked = set_of(store.get(key)).map(drop);
                }
            },
        );
        checked?;
        let mut sets: Vec<_> = keys.iter().map(|key| set_of(store.peek(key))).collect::<Result<_, _>>()?;
        match operation {
            Operation::Union => {}
            Operation::Intersection => sets.sort_by_key(|set| set.len()),
            Operation::Difference => sets[1..].sort_by_key(|set| Reverse(set.len())),
        }
        Ok(Self { operation, sets })
    }

    /// Whether to look up each member of the first set in the others, rather than go through all the sets.
    fn is_filter(&self) -> bool {
        match self.operation {
            Operation::Union => false,
            Operation::Intersection => true,
            Operation::Difference => {
                let lookups = self.sets[0].len().saturating_mul(self.sets.len() - 1);
                lookups / 4 <= self.sets.iter().map(|set| set.len()).sum()
            }
        }
    }

    /// Hands over the result in handfuls, for as long as `take` returns true.
    fn filter(&self, mut take: impl FnMut(&[Member<'a>]) -> bool) {
        in_handfuls(self.sets[0], |members| {
            for other in &self.sets[1..] {
                other.prefetch(members.iter().map(|member| &**member));
                members
                    .retain(|member| other.contains(member) == (self.operation == Operation::Intersection));
                if members.is_empty() {
                    break;
                }
            }
            take(members)
        });
    }

    fn build(&self, key: &[u8], limits: &Limits) -> Entry {
        if self.is_filter() {
            let mut kept = Vec::new();
            self.filter(|members| {
                kept.extend_from_slice(members);
                true
            });
            let members = kept.iter().map(|member| &**member);
            return Entry::of_members(key, members, limits).expect("they come from one set");
        }
        let is_union = self.operation == Operation::Union;
        let mut entry = Entry::with_room_for(key, if is_union { &self.sets } else { &[] }, limits);
        let mut result = entry.set_mut().expect("the entry holds a set");
        for (index, &set) in self.sets.iter().enumerate() {
            in_handfuls(set, |members| {
                result.view().prefetch(members.iter().map(|member| &**member));
                for member in members {
                    let _ = if is_union || index == 0 {
                        result.insert(member, limits)
                    } else {
                        result.remove(member)
                    };
                }
                true
            });
        }
        entry
    }
}

/// Goes on for as long as `take` returns true.
fn in_handfuls<'a>(set: Set<'a>, mut take: impl FnMut(&mut Vec<Member<'a>>) -> bool) {
    let (mut members, mut handful) = (set.iter(), Vec::with_capacity(HANDFUL));
    loop {
        handful.clear();
        members.by_ref().take(HANDFUL).for_each(|member| handful.push(member));
        if handful.is_empty() || !take(&mut handful) {
            return;
        }
    }
}

pub fn list(store: &mut Store, operation: Operation, args: Args<'_>, reply: &mut Reply) -> Outcome {
    let limits = store.limits;
    let operands = Operands::read(store, operation, args.rest())?;
    if operands.is_filter() {
        let (start, mut len) = (reply.defer(), 0);
        operands.filter(|members| {
            members.iter().for_each(|member| reply.bulk(member));
            len += members.len();
            true
        });
        reply.finish_with(start, |reply| reply.set(len));
    } else {
        reply_members(operands.build(b"", &limits).set()?, reply);
    }
    Ok(())
}

pub fn store(
    store: &mut Store,
    operation: Operation,
    event: Event,
    mut args: Args<'_>,
    reply: &mut Reply,
) -> Outcome {
    let (destination, limits) = (args.bytes()?, store.limits);
    let result = Operands::read(store, operation, args.rest())?.build(destination, &limits);
    let (len, mut key) = (result.set()?.len(), store.open(destination));
    if len > 0 {
        key.put(result);
        key.changed(event);
    } else {
        key.delete();
    }
    reply.count(len);
    Ok(())
}

pub fn count_common(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let natural = |word| parse_integer(word).and_then(|number| usize::try_from(number).ok());
    let key_count = natural(args.bytes()?).filter(|&count| count > 0).ok_or(SetError::KeyCount)?;
    let (keys, mut limit) = (args.several(key_count).ok_or(SetError::TooFewKeys)?, usize::MAX);
    while !args.is_empty() {
        if !args.accept("LIMIT") {
            return Err(CommandError::Syntax);
        }
        limit = match natural(args.bytes()?).ok_or(SetError::Limit)? {
            0 => usize::MAX,
            limit => limit,
        };
    }
    let mut count = 0;
    Operands::read(store, Operation::Intersection, keys)?.filter(|members| {
        count += members.len();
        count < limit
    });
    reply.count(count.min(limit));
    Ok(())
}
