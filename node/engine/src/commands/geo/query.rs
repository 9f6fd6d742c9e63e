//! The arguments of the six search commands.

use levee_common::command::{Args, CommandError, Excerpt, GeoCommand, GeoError};
use levee_common::number::parse_double;

use super::area::{Area, Shape};
use super::point::{Point, Unit};
use super::position;
use crate::value::sorted_set::SortedSet;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    NearestFirst,
    FarthestFirst,
}

/// What a reply tells about each member.
#[derive(Clone, Copy, Default)]
pub struct Details {
    pub distance: bool,
    pub score: bool,
    pub point: bool,
}

impl Details {
    pub fn count(self) -> usize {
        usize::from(self.distance) + usize::from(self.score) + usize::from(self.point)
    }
}

#[derive(Default)]
pub struct Options<'a> {
    pub order: Option<Order>,
    pub count: Option<usize>,
    /// Whether the search may stop once it has `count` members.
    pub takes_any: bool,
    pub details: Details,
    pub target: Option<&'a [u8]>,
    pub stores_distance: bool,
}

/// Reads what follows the source key. `name` is the command as the client spelt it.
pub fn parse<'a>(
    command: GeoCommand,
    name: &[u8],
    set: SortedSet<'_>,
    target: Option<&'a [u8]>,
    mut args: Args<'a>,
) -> Result<(Area, Options<'a>), CommandError> {
    use GeoCommand::*;
    let (mut at_point, mut at_member, mut circle, mut rectangle) = (None, None, None, None);
    match command {
        GeoRadius | GeoRadiusReadOnly => {
            (at_point, circle) = (Some(args.parse()?), Some(parse_circle(&mut args)?))
        }
        GeoRadiusByMember | GeoRadiusByMemberReadOnly => {
            at_member = Some(locate(set, args.bytes()?)?);
            // Where there is nothing to search, Redis does not look at the radius.
            let unread = (Shape::Circle { radius: 0.0 }, Unit::METRE);
            circle =
                if set.is_empty() { args.several(2).map(|_| unread) } else { Some(parse_circle(&mut args)?) };
        }
        _ => {}
    }
    let names_area = matches!(command, GeoSearch | GeoSearchStore);
    let names_target = matches!(command, GeoRadius | GeoRadiusByMember);
    let mut options = Options { target, ..Options::default() };
    while let Some(option) = args.keyword() {
        match &*option {
            b"WITHDIST" => options.details.distance = true,
            b"WITHHASH" => options.details.score = true,
            b"WITHCOORD" => options.details.point = true,
            b"ANY" => options.takes_any = true,
            b"ASC" => options.order = Some(Order::NearestFirst),
            b"DESC" => options.order = Some(Order::FarthestFirst),
            b"COUNT" => match args.parse::<i64>()? {
                count @ 1.. => options.count = Some(count as usize),
                _ => return Err(GeoError::Count.into()),
            },
            word @ (b"STORE" | b"STOREDIST") if names_target => {
                (options.target, options.stores_distance) = (Some(args.bytes()?), word == b"STOREDIST");
            }
            b"STOREDIST" if command == GeoSearchStore => options.stores_distance = true,
            _ if !names_area => return Err(CommandError::Syntax),
            b"FROMMEMBER" if at_point.is_none() => at_member = Some(locate(set, args.bytes()?)?),
            b"FROMLONLAT" if at_member.is_none() && args.len() >= 2 => at_point = Some(args.parse()?),
            b"BYRADIUS" if rectangle.is_none() && args.len() >= 2 => circle = Some(parse_circle(&mut args)?),
            b"BYBOX" if circle.is_none() && args.len() >= 3 => rectangle = Some(parse_box(&mut args)?),
            _ => return Err(CommandError::Syntax),
        }
    }
    if options.target.is_some() && options.details.count() > 0 {
        let culprit = if names_area { "GEOSEARCHSTORE" } else { "STORE option in GEORADIUS" };
        return Err(GeoError::StoreWithDetails(culprit).into());
    }
    let centre = at_point.or(at_member).ok_or_else(|| GeoError::NoCentre(Excerpt::new(name)))?;
    let (shape, unit) = circle.or(rectangle).ok_or_else(|| GeoError::NoShape(Excerpt::new(name)))?;
    match (options.count, options.takes_any) {
        (None, true) => return Err(GeoError::AnyWithoutCount.into()),
        (Some(_), false) => options.order = options.order.or(Some(Order::NearestFirst)),
        _ => {}
    }
    Ok((Area { centre, shape, unit }, options))
}

/// A missing key is no error: any centre will find nothing in it.
fn locate(set: SortedSet<'_>, member: &[u8]) -> Result<Point, GeoError> {
    position(set, member).or(set.is_empty().then(Point::default)).ok_or(GeoError::NoSuchMember)
}

fn parse_length(args: &mut Args<'_>, name: &'static str) -> Result<f64, CommandError> {
    Ok(parse_double(args.bytes()?).ok_or(GeoError::NotNumeric(name))?)
}

fn parse_circle(args: &mut Args<'_>) -> Result<(Shape, Unit), CommandError> {
    let radius = parse_length(args, "radius")?;
    if radius < 0.0 {
        return Err(GeoError::Negative("radius").into());
    }
    Ok((Shape::Circle { radius }, args.parse()?))
}

fn parse_box(args: &mut Args<'_>) -> Result<(Shape, Unit), CommandError> {
    let (width, height) = (parse_length(args, "width")?, parse_length(args, "height")?);
    if width < 0.0 || height < 0.0 {
        return Err(GeoError::Negative("height or width").into());
    }
    Ok((Shape::Box { half_width: width / 2.0, half_height: height / 2.0 }, args.parse()?))
}
