//! Geo commands: sorted sets whose scores are positions on the earth.

mod area;
mod cell;
mod point;
mod query;
mod search;

use levee_common::command::{Args, CommandError, GeoCommand};
use levee_common::resp::Reply;

use self::point::{Point, Unit};
use super::sorted_set::add::{Options, add_all, parse_each};
use super::sorted_set::read;
use super::{Digits, Outcome};
use crate::context::Call;
use crate::store::Store;
use crate::value::sorted_set::{Scored, SortedSet};

pub fn run(command: GeoCommand, store: &mut Store, call: Call<'_>, reply: &mut Reply) -> Outcome {
    use GeoCommand::*;
    let args = call.spec.args(call.request);
    match command {
        GeoAdd => add(store, args, reply),
        GeoDist => distance(store, args, reply),
        GeoHash => {
            for_each_point(store, args, reply, Reply::null, |point, reply| reply.bulk(cell::geohash(point)))
        }
        GeoPos => for_each_point(store, args, reply, Reply::null_array, write_point),
        GeoRadius
        | GeoRadiusByMember
        | GeoRadiusByMemberReadOnly
        | GeoRadiusReadOnly
        | GeoSearch
        | GeoSearchStore => search::search(command, store, call, reply),
    }
}

fn add(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, options) = (args.bytes()?, Options::parse(&mut args, Options::NX | Options::XX | Options::CH));
    let (triples @ [_, ..], []) = args.rest().as_chunks::<3>() else { return Err(CommandError::Syntax) };
    if options.contains(Options::NX | Options::XX) {
        return Err(CommandError::Syntax);
    }
    parse_each(
        triples,
        |triple| Ok(Scored { member: triple[2], score: cell::score_of(Args::new(triple).parse()?) }),
        |elements| add_all(store, key, options, elements, reply),
    )
}

fn position(set: SortedSet<'_>, member: &[u8]) -> Option<Point> {
    set.score(member).map(cell::point_of)
}

fn distance(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, from, to) = args.parse()?;
    if args.len() > 1 {
        return Err(CommandError::Syntax);
    }
    let (unit, set) = (args.optional()?.unwrap_or(Unit::METRE), read(store, key)?);
    match position(set, from).zip(position(set, to)) {
        Some((from, to)) => write_distance(from.metres_to(to) / unit.metres, reply),
        None => reply.null(),
    }
    Ok(())
}

fn for_each_point(
    store: &mut Store,
    mut args: Args<'_>,
    reply: &mut Reply,
    write_missing: impl Fn(&mut Reply),
    write: impl Fn(Point, &mut Reply),
) -> Outcome {
    let set = read(store, args.bytes()?)?;
    reply.array(args.len());
    for member in args.rest() {
        match position(set, member) {
            Some(point) => write(point, reply),
            None => write_missing(reply),
        }
    }
    Ok(())
}

fn write_point(point: Point, reply: &mut Reply) {
    reply.array(2);
    reply.double(point.longitude);
    reply.double(point.latitude);
}

/// With four decimals. Redis rounds after scaling, which is not always what a formatter would print.
fn write_distance(distance: f64, reply: &mut Reply) {
    let mut digits = Digits::new();
    let digits = digits.of((distance * 1e4).round_ties_even() as u64);
    let (mut text, len) = ([b'0'; 21], digits.len().max(5));
    text[len - digits.len()..len].copy_from_slice(digits);
    text.copy_within(len - 4..len, len - 3);
    text[len - 4] = b'.';
    reply.bulk(&text[..=len]);
}
