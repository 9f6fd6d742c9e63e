//! Finding the members in an area, and listing or storing them.

use levee_common::command::GeoCommand;
use levee_common::resp::Reply;

use super::area::Area;
use super::query::{self, Details, Options, Order};
use super::{cell, write_distance, write_point};
use crate::commands::Outcome;
use crate::commands::sorted_set::{read, replace};
use crate::context::Call;
use crate::store::{Entry, Store};
use crate::value::sorted_set::{Scored, SortedSet};

struct Hit<'a> {
    element: Scored<'a>,
    metres: f64,
    /// How many were found before it, which settles ties.
    turn: usize,
}

pub fn search(command: GeoCommand, store: &mut Store, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let mut args = call.spec.args(call.request);
    let target = if command == GeoCommand::GeoSearchStore { Some(args.bytes()?) } else { None };
    let event = if target.is_some() { "geosearchstore" } else { "georadiusstore" };
    let (limit, set) = (store.limits.sorted_set, read(store, args.bytes()?)?);
    let (area, options) = query::parse(command, call.request[0], set, target, args)?;
    let hits = find(set, area, &options);
    let distance = |hit: &Hit<'_>| hit.metres / area.unit.metres;

    let Some(target) = options.target else {
        reply.array(hits.len());
        hits.iter().for_each(|hit| write_hit(hit.element, distance(hit), options.details, reply));
        return Ok(());
    };
    let score = |hit: &Hit<'_>| if options.stores_distance { distance(hit) } else { hit.element.score };
    let mut elements: Vec<_> = hits.iter().map(|hit| Scored { score: score(hit), ..hit.element }).collect();
    elements.sort_unstable_by(Scored::order);
    let result = Entry::of_sorted_set(target, elements.iter().copied(), limit);
    replace(store, target, result, event, reply);
    Ok(())
}

fn find<'a>(set: SortedSet<'a>, area: Area, options: &Options<'_>) -> Vec<Hit<'a>> {
    let count = options.count.unwrap_or(usize::MAX);
    let mut hits: Vec<_> = (area.cells().map(|cell| cell.scores()))
        .flat_map(|scores| {
            set.range(set.count_up_to_score(scores.start, false)..set.count_up_to_score(scores.end, false))
        })
        .filter_map(|element| Some((element, area.distance_within(cell::point_of(element.score))?)))
        .take(if options.takes_any { count } else { usize::MAX })
        .enumerate()
        .map(|(turn, (element, metres))| Hit { element, metres, turn })
        .collect();
    if let Some(order) = options.order {
        // Distances are not negative, so their bits sort as they do.
        let flip = if order == Order::NearestFirst { 0 } else { u64::MAX };
        let key = |hit: &Hit<'_>| (hit.metres.to_bits() ^ flip, hit.turn);
        if count < hits.len() {
            hits.select_nth_unstable_by_key(count, key);
            hits.truncate(count);
        }
        hits.sort_unstable_by_key(key);
    }
    hits
}

fn write_hit(element: Scored<'_>, distance: f64, details: Details, reply: &mut Reply) {
    if details.count() > 0 {
        reply.array(1 + details.count());
    }
    reply.bulk(element.member);
    if details.distance {
        write_distance(distance, reply);
    }
    if details.score {
        reply.integer(element.score as i64);
    }
    if details.point {
        write_point(cell::point_of(element.score), reply);
    }
}
