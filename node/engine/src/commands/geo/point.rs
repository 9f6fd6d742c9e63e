//! Points on a spherical earth. The constants and the order of operations are those that give Redis's digits.

use std::f64::consts::PI;
use std::ops::RangeInclusive;

use levee_common::command::{Args, CommandError, Excerpt, FromArg, GeoError};

pub const EARTH_RADIUS: f64 = 6_372_797.560_856;
pub const RADIANS_PER_DEGREE: f64 = PI / 180.0;
pub const LONGITUDES: RangeInclusive<f64> = -180.0..=180.0;
/// As far as the square Mercator map reaches.
pub const LATITUDES: RangeInclusive<f64> = -85.051_128_78..=85.051_128_78;

/// In degrees.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Point {
    pub longitude: f64,
    pub latitude: f64,
}

impl Point {
    /// Along a meridian.
    pub fn metres_to_latitude(self, latitude: f64) -> f64 {
        EARTH_RADIUS * (latitude * RADIANS_PER_DEGREE - self.latitude * RADIANS_PER_DEGREE).abs()
    }

    /// Along a great circle, by the haversine formula.
    pub fn metres_to(self, other: Self) -> f64 {
        let half_sine =
            |from: f64, to: f64| ((to * RADIANS_PER_DEGREE - from * RADIANS_PER_DEGREE) / 2.0).sin();
        let across = half_sine(self.longitude, other.longitude);
        if across == 0.0 {
            return self.metres_to_latitude(other.latitude);
        }
        let up = half_sine(self.latitude, other.latitude);
        let narrowing =
            (self.latitude * RADIANS_PER_DEGREE).cos() * (other.latitude * RADIANS_PER_DEGREE).cos();
        2.0 * EARTH_RADIUS * (up * up + narrowing * across * across).sqrt().min(1.0).asin()
    }
}

impl FromArg<'_> for Point {
    fn take(args: &mut Args<'_>) -> Result<Self, CommandError> {
        let (longitude, latitude) = args.parse()?;
        if !LONGITUDES.contains(&longitude) || !LATITUDES.contains(&latitude) {
            let pair = format!("{longitude:.6},{latitude:.6}");
            return Err(GeoError::OffTheMap(Excerpt::whole(pair.as_bytes())).into());
        }
        Ok(Self { longitude, latitude })
    }
}

#[derive(Clone, Copy)]
pub struct Unit {
    pub metres: f64,
}

impl Unit {
    pub const METRE: Self = Self { metres: 1.0 };
}

impl FromArg<'_> for Unit {
    fn take(args: &mut Args<'_>) -> Result<Self, CommandError> {
        let metres = match args.keyword().as_deref() {
            Some(b"M") => 1.0,
            Some(b"KM") => 1000.0,
            Some(b"FT") => 0.3048,
            Some(b"MI") => 1609.34,
            _ => return Err(GeoError::Unit.into()),
        };
        Ok(Self { metres })
    }
}
