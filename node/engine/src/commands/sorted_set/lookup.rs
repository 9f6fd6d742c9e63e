//! Reading and removing members by name.

use levee_common::command::{Args, CommandError};
use levee_common::resp::Reply;

use super::{End, read, report_removal};
use crate::commands::Outcome;
use crate::commands::members::handfuls;
use crate::context::Call;
use crate::store::Store;

#[inline]
fn write_score(score: Option<f64>, reply: &mut Reply) {
    match score {
        Some(score) => reply.double(score),
        None => reply.null(),
    }
}

pub fn score(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, member) = args.parse()?;
    write_score(read(store, key)?.score(member), reply);
    Ok(())
}

pub fn scores(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let set = read(store, args.bytes()?)?;
    reply.array(args.len());
    for (members, upcoming) in handfuls(args.rest()) {
        upcoming.inspect(|upcoming| set.prefetch(upcoming.iter().copied()));
        members.iter().for_each(|member| write_score(set.score(member), reply));
    }
    Ok(())
}

pub fn rank(store: &mut Store, from: End, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let mut args = call.spec.args(call.request);
    let (key, member) = args.parse()?;
    if args.len() > 1 {
        return Err(CommandError::Arity(call.spec.name));
    }
    let with_score = args.accept("WITHSCORE");
    args.finish()?;
    let set = read(store, key)?;
    let counted = |rank| if from == End::Min { rank } else { set.len() - 1 - rank };
    match set.rank(member) {
        Some((rank, score)) if with_score => {
            reply.array(2);
            reply.count(counted(rank));
            reply.double(score);
        }
        Some((rank, _)) => reply.count(counted(rank)),
        None if with_score => reply.null_array(),
        None => reply.null(),
    }
    Ok(())
}

pub fn remove(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (mut key, mut removed) = (store.open(args.bytes()?), 0);
    if let Some(entry) = key.entry_mut() {
        let mut set = entry.sorted_set_mut()?;
        for (members, upcoming) in handfuls(args.rest()) {
            upcoming.inspect(|upcoming| set.read().prefetch(upcoming.iter().copied()));
            removed += members.iter().filter(|member| set.remove(member)).count();
        }
    }
    if removed > 0 {
        report_removal(&mut key, "zrem");
    }
    reply.count(removed);
    Ok(())
}
