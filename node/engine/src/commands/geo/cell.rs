//! Grids over the map. A cell's number interleaves the bits of its column and row, so all the finer cells
//! within it have consecutive numbers. A member's score is the number of its cell in the finest grid.

use std::ops::{Range, RangeInclusive};

use super::point::{LATITUDES, LONGITUDES, Point};

/// How often the finest grid has halved each axis. The 52 bits of a number are exact in a score.
pub const MAX_LEVEL: u32 = 26;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell {
    column: u32,
    row: u32,
    level: u32,
}

impl Cell {
    pub fn containing(point: Point, level: u32) -> Self {
        Self {
            column: index_of(point.longitude, LONGITUDES, level),
            row: index_of(point.latitude, LATITUDES, level),
            level,
        }
    }

    /// The grid wraps round in both directions. A point on its far edge is in a cell beyond it, which stays put.
    pub fn neighbour(self, east: i32, north: i32) -> Self {
        let step =
            |index: u32, by| if by == 0 { index } else { index.wrapping_add_signed(by) % (1 << self.level) };
        Self { column: step(self.column, east), row: step(self.row, north), ..self }
    }

    pub fn longitudes(self) -> Range<f64> {
        extent_of(self.column, LONGITUDES, self.level)
    }

    pub fn latitudes(self) -> Range<f64> {
        extent_of(self.row, LATITUDES, self.level)
    }

    fn number(self) -> u64 {
        spread(self.column) << 1 | spread(self.row)
    }

    /// The scores of the members in it.
    pub fn scores(self) -> Range<f64> {
        let score = |number: u64| (number << (2 * (MAX_LEVEL - self.level))) as f64;
        score(self.number())..score(self.number() + 1)
    }
}

fn index_of(degrees: f64, axis: RangeInclusive<f64>, level: u32) -> u32 {
    ((degrees - axis.start()) / (axis.end() - axis.start()) * f64::from(1u32 << level)) as u32
}

fn extent_of(index: u32, axis: RangeInclusive<f64>, level: u32) -> Range<f64> {
    let edge =
        |index: u32| axis.start() + f64::from(index) / f64::from(1u32 << level) * (axis.end() - axis.start());
    edge(index)..edge(index.wrapping_add(1))
}

/// Alternating runs of 1, 2, 4, 8, 16 and 32 bits.
const RUNS: [u64; 6] =
    [u64::MAX / 3, u64::MAX / 5, u64::MAX / 17, u64::MAX / 257, u64::MAX / 65537, u64::MAX >> 32];

/// Moves each bit to twice its position.
fn spread(bits: u32) -> u64 {
    (0..5).rev().fold(bits.into(), |bits, step| (bits | bits << (1 << step)) & RUNS[step])
}

/// Undoes [`spread`], ignoring the odd bits.
fn gather(bits: u64) -> u32 {
    (0..5).fold(bits & RUNS[0], |bits, step| (bits | bits >> (1 << step)) & RUNS[step + 1]) as u32
}

pub fn score_of(point: Point) -> f64 {
    Cell::containing(point, MAX_LEVEL).number() as f64
}

/// The middle of the cell that a score names. Any score names one, even if `ZADD` set it.
pub fn point_of(score: f64) -> Point {
    let number = score as u64;
    let cell = Cell { column: gather(number >> 1), row: gather(number), level: MAX_LEVEL };
    let middle = |extent: Range<f64>, axis: RangeInclusive<f64>| {
        ((extent.start + extent.end) / 2.0).clamp(*axis.start(), *axis.end())
    };
    Point { longitude: middle(cell.longitudes(), LONGITUDES), latitude: middle(cell.latitudes(), LATITUDES) }
}

/// The standard geohash, whose grid reaches the poles. As in Redis, the eleventh character is only padding.
pub fn geohash(point: Point) -> [u8; 11] {
    const ALPHABET: &[u8; 32] = b"0123456789bcdefghjkmnpqrstuvwxyz";
    let row = index_of(point.latitude, -90.0..=90.0, MAX_LEVEL);
    let first_fifty_bits = Cell { row, ..Cell::containing(point, MAX_LEVEL) }.number() >> 2;
    std::array::from_fn(|at| ALPHABET[(first_fifty_bits << 5 >> (5 * (10 - at)) & 31) as usize])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_score_names_a_point_nearby_and_lies_in_each_cell_around_it() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let point =
                Point { longitude: random.f64() * 360.0 - 180.0, latitude: random.f64() * 170.0 - 85.0 };
            let score = score_of(point);
            assert!(point_of(score).metres_to(point) < 0.5, "{point:?}");
            assert!(
                Cell::containing(point, random.u32(1..=MAX_LEVEL)).scores().contains(&score),
                "{point:?}"
            );
        }
    }
}
