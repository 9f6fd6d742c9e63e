//! Dates and times, written as the database writes them, and instants in UTC.

use std::fmt::Write;

use time::{Date, Month, OffsetDateTime};

use super::{is_digits, write_fraction};

/// The database allows zeros in a date, so this is no calendar's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Moment {
    pub date: [u32; 3],
    pub clock: [u32; 3],
}

impl Moment {
    pub fn of_unix(seconds: i64) -> Option<Self> {
        let at = OffsetDateTime::from_unix_timestamp(seconds).ok()?;
        let date = [at.year().try_into().ok()?, u8::from(at.month()).into(), at.day().into()];
        Some(Self { date, clock: [at.hour(), at.minute(), at.second()].map(u32::from) })
    }

    fn unix(self) -> Option<i64> {
        let Self { date: [year, month, day], clock: [hour, minute, second] } = self;
        let date =
            Date::from_calendar_date(year as i32, Month::try_from(month as u8).ok()?, day as u8).ok()?;
        Some(date.with_hms(hour as u8, minute as u8, second as u8).ok()?.assume_utc().unix_timestamp())
    }

    pub fn write(self, out: &mut String) {
        write_date(self.date, out);
        out.push(' ');
        write_clock(self.clock, out);
    }
}

pub fn write_date([year, month, day]: [u32; 3], out: &mut String) {
    _ = write!(out, "{year:04}-{month:02}-{day:02}");
}

pub fn write_clock([hours, minutes, seconds]: [u32; 3], out: &mut String) {
    _ = write!(out, "{hours:02}:{minutes:02}:{seconds:02}");
}

pub fn write_micros(micros: u32, digits: usize, out: &mut String) {
    if digits > 0 {
        _ = write!(out, ".{:0digits$}", micros / 10u32.pow(6 - digits.min(6) as u32));
    }
}

fn numbers<const N: usize>(text: &str, separators: &[char], most: [u32; N]) -> Option<[u32; N]> {
    let (mut parts, mut numbers) = (text.split(separators), most);
    for number in &mut numbers {
        *number =
            parts.next().filter(|part| is_digits(part))?.parse().ok().filter(|it: &u32| *it <= *number)?;
    }
    parts.next().is_none().then_some(numbers)
}

/// Only with the year first: no other order says which is the month.
fn read_date(text: &str) -> Option<[u32; 3]> {
    numbers(text, &['-', '/'], [9999, 12, 31]).filter(|_| text.find(['-', '/']) == Some(4))
}

/// Returns the moment as it is written, its fraction, and its offset from UTC in seconds if it has one.
fn read_moment(text: &str) -> Option<(Moment, &str, Option<i64>)> {
    let (date, rest) = text.split_once([' ', 'T']).unwrap_or((text, "00:00:00"));
    let (clock, zone) = rest.split_at(rest.find([' ', 'Z', '+', '-']).unwrap_or(rest.len()));
    let (clock, fraction) = clock.split_once('.').unwrap_or((clock, ""));
    let offset = match zone.trim_start() {
        "" => None,
        "Z" | "UTC" => Some(0),
        zone => {
            let (sign, size) = zone.split_at_checked(1).filter(|(sign, _)| matches!(*sign, "+" | "-"))?;
            let (hours, minutes) = size.split_at_checked(2)?;
            let minutes = if minutes.is_empty() { "0" } else { minutes.strip_prefix(':').unwrap_or(minutes) };
            let ([hours], [minutes]) = (numbers(hours, &[], [14])?, numbers(minutes, &[], [59])?);
            Some(i64::from(hours * 3600 + minutes * 60) * if sign == "-" { -1 } else { 1 })
        }
    };
    Some((Moment { date: read_date(date)?, clock: numbers(clock, &[':'], [23, 59, 59])? }, fraction, offset))
}

pub(super) fn respell_date(text: &str, out: &mut String) -> Option<()> {
    let (moment, fraction, offset) = read_moment(text)?;
    write_date(moment.date, out);
    write_fraction(fraction, 0, out).filter(|()| moment.clock == [0; 3] && offset.is_none())
}

/// Only an instant may name a time zone. Without one it is in UTC.
pub(super) fn respell_moment(text: &str, digits: usize, is_instant: bool, out: &mut String) -> Option<()> {
    let (moment, fraction, offset) = read_moment(text)?;
    match offset {
        None => moment.write(out),
        Some(offset) if is_instant => Moment::of_unix(moment.unix()? - offset)?.write(out),
        Some(_) => return None,
    }
    write_fraction(fraction, digits, out)
}

pub(super) fn respell_time(text: &str, digits: usize, out: &mut String) -> Option<()> {
    let size = text.strip_prefix('-').inspect(|_| out.push('-')).unwrap_or(text);
    let (clock, fraction) = size.split_once('.').unwrap_or((size, ""));
    write_clock(numbers(clock, &[':'], [838, 59, 59])?, out);
    write_fraction(fraction, digits, out)
}
