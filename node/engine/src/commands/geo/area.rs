//! The area of a search, and the cells that cover it.
//!
//! Unsorted results come cell by cell, so the choice and order of cells are the ones that Redis makes.

use super::cell::{Cell, MAX_LEVEL};
use super::point::{EARTH_RADIUS, Point, RADIANS_PER_DEGREE, Unit};

/// Half the width of the Mercator map, in metres.
const HALF_MAP: f64 = 20_037_726.37;
/// Steps east and north from the central cell.
const NEIGHBOURS: [(i32, i32); 9] =
    [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)];

#[derive(Clone, Copy)]
pub enum Shape {
    Circle { radius: f64 },
    Box { half_width: f64, half_height: f64 },
}

#[derive(Clone, Copy)]
pub struct Area {
    pub centre: Point,
    pub shape: Shape,
    /// Of the shape's lengths, and of the distances reported.
    pub unit: Unit,
}

impl Area {
    /// How far the area reaches from its centre, in metres: sideways, and up or down.
    fn reach(self) -> [f64; 2] {
        match self.shape {
            Shape::Circle { radius } => [radius; 2],
            Shape::Box { half_width, half_height } => [half_width, half_height],
        }
        .map(|length| length * self.unit.metres)
    }

    /// The metres from the centre to a point, if that is in the area.
    pub fn distance_within(self, point: Point) -> Option<f64> {
        let [sideways, upwards] = self.reach();
        let rise = point.metres_to_latitude(self.centre.latitude);
        let distance = || self.centre.metres_to(point);
        match self.shape {
            // The first test needs no trigonometry. Its margin leaves close calls to the second.
            Shape::Circle { .. } => {
                (rise <= upwards + 1.0).then(distance).filter(|&distance| distance <= upwards)
            }
            Shape::Box { .. } => {
                let abreast = Point { latitude: point.latitude, ..self.centre };
                (rise <= upwards && point.metres_to(abreast) <= sideways).then(distance)
            }
        }
    }

    /// A grid whose cells are about as wide as the area.
    fn fitting_level(self) -> u32 {
        let radius = self.unit.metres
            * match self.shape {
                Shape::Circle { radius } => radius,
                Shape::Box { half_width, half_height } => {
                    (half_width * half_width + half_height * half_height).sqrt()
                }
            };
        let doublings =
            (0..MAX_LEVEL + 3).take_while(|&times| radius * f64::from(1u32 << times) < HALF_MAP).count();
        // Cells narrow towards the poles.
        let coarsening =
            1 + [66.0, 80.0].into_iter().filter(|&limit| self.centre.latitude.abs() > limit).count();
        (doublings.saturating_sub(coarsening) as u32).clamp(1, MAX_LEVEL)
    }

    /// Up to nine different cells.
    pub fn cells(self) -> impl Iterator<Item = Cell> {
        let ([sideways, upwards], Point { longitude, latitude }) = (self.reach(), self.centre);
        let rise = upwards / EARTH_RADIUS / RADIANS_PER_DEGREE;
        let (south, north) = (latitude - rise, latitude + rise);
        let poleward = if latitude < 0.0 { south } else { north };
        let run = sideways / EARTH_RADIUS / (poleward * RADIANS_PER_DEGREE).cos() / RADIANS_PER_DEGREE;
        let (west, east) = (longitude - run, longitude + run);

        let level = self.fitting_level();
        let cell = Cell::containing(self.centre, level);
        let (lowest, highest) = (cell.neighbour(-1, -1), cell.neighbour(1, 1));
        let falls_short = lowest.latitudes().start > south
            || lowest.longitudes().start > west
            || highest.latitudes().end < north
            || highest.longitudes().end < east;
        let level = if falls_short { (level - 1).max(1) } else { level };

        let cell = Cell::containing(self.centre, level);
        let (longitudes, latitudes) = (cell.longitudes(), cell.latitudes());
        let cells = NEIGHBOURS.map(|(eastward, northward)| {
            let is_out_of_reach = (eastward < 0 && longitudes.start < west)
                || (eastward > 0 && longitudes.end > east)
                || (northward < 0 && latitudes.start < south)
                || (northward > 0 && latitudes.end > north);
            (level == 1 || !is_out_of_reach).then(|| cell.neighbour(eastward, northward))
        });
        // In the coarsest grid, opposite neighbours are the same cell.
        (0..cells.len()).filter_map(move |at| cells[at].filter(|_| !cells[..at].contains(&cells[at])))
    }
}
