//! Commands on sets.

mod algebra;
mod read;
mod write;

use levee_common::command::{Args, SetCommand};
use levee_common::resp::Reply;

use self::algebra::Operation;
use super::Outcome;
use crate::context::Context;
use crate::store::{Entry, Event, EventClass, MemberWords};
use crate::value::WrongType;
use crate::value::set::Set;

pub fn run(command: SetCommand, cx: &mut Context<'_>, args: Args<'_>, reply: &mut Reply) -> Outcome {
    use SetCommand::*;
    let store = &mut cx.engine.store;
    match command {
        SAdd => write::add(store, args, reply),
        SCard => read::count(store, args, reply),
        SDiff => algebra::list(store, Operation::Difference, args, reply),
        SDiffStore => algebra::store(store, Operation::Difference, event("sdiffstore"), args, reply),
        SInter => algebra::list(store, Operation::Intersection, args, reply),
        SInterCard => algebra::count_common(store, args, reply),
        SInterStore => algebra::store(store, Operation::Intersection, event("sinterstore"), args, reply),
        SIsMember => read::has(store, args, reply),
        SMembers => read::list(store, args, reply),
        SMIsMember => read::has_each(store, args, reply),
        SMove => write::transfer(store, args, reply),
        SPop => write::pop(store, args, reply),
        SRandMember => read::pick(store, args, reply),
        SRem => write::remove(store, args, reply),
        SScan => read::scan(store, args, reply),
        SUnion => algebra::list(store, Operation::Union, args, reply),
        SUnionStore => algebra::store(store, Operation::Union, event("sunionstore"), args, reply),
    }
}

#[inline]
pub fn member_words(command: SetCommand) -> MemberWords {
    use SetCommand::*;
    match command {
        SAdd | SIsMember | SMIsMember | SRem => MemberWords::every(1, 2),
        _ => MemberWords::default(),
    }
}

const fn event(name: &'static str) -> Event {
    Event(EventClass::SET, name)
}

#[inline(always)]
fn set_of(entry: Option<&Entry>) -> Result<Set<'_>, WrongType> {
    entry.map_or(Ok(Set::EMPTY), Entry::set)
}

fn reply_members(set: Set<'_>, reply: &mut Reply) {
    reply.set(set.len());
    set.iter().for_each(|member| reply.bulk(member));
}
