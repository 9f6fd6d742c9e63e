//! Reading floating-point numbers.

use rustc_apfloat::ieee::Double;
use rustc_apfloat::{Float, Round, Status};

use super::parse_integer;

/// Parses a decimal or hexadecimal number, which may be infinite but neither NaN nor out of range.
#[inline]
pub fn parse_double(text: &[u8]) -> Option<f64> {
    match parse_integer(text) {
        Some(integer) => Some(integer as f64),
        None => read(text).filter(|reading| reading.is_in_range).map(|reading| reading.value),
    }
}

/// Parses as C's `strtod` does, which Redis uses for the ends of ranges: leading space is skipped, a NUL ends
/// the text, no text is zero, and a number out of range becomes infinity or zero.
#[inline]
pub fn parse_double_loosely(text: &[u8]) -> Option<f64> {
    if let Some(integer) = parse_integer(text) {
        return Some(integer as f64);
    }
    let Some(text @ [_, ..]) = text.split(|&byte| byte == 0).next() else { return Some(0.0) };
    let start = text.iter().position(|byte| !matches!(byte, b' ' | b'\t'..=b'\r'))?;
    read(&text[start..]).map(|reading| reading.value)
}

struct Reading {
    value: f64,
    is_in_range: bool,
}

fn read(text: &[u8]) -> Option<Reading> {
    let text = str::from_utf8(text).ok()?;
    let magnitude = text.strip_prefix(['+', '-']).unwrap_or(text);
    match text.parse::<f64>() {
        Ok(value) if value.is_nan() => None,
        Ok(value) => Some(Reading { value, is_in_range: value.is_normal() || is_extreme_allowed(magnitude) }),
        Err(_) => {
            let reading = read_hexadecimal(magnitude)?;
            Some(if text.starts_with('-') { Reading { value: -reading.value, ..reading } } else { reading })
        }
    }
}

/// Judges a decimal that reads as zero, a subnormal or infinity.
fn is_extreme_allowed(magnitude: &str) -> bool {
    let (digits, exponent) = magnitude.split_once(['e', 'E']).unwrap_or((magnitude, "0"));
    if !digits.contains(|digit| matches!(digit, '1'..='9')) {
        return true;
    }
    // Redis checks only the exponent of a number with few digits, and lets it round to zero or infinity.
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let scale = exponent.parse::<i32>().map(|exponent| i64::from(exponent) - fraction.len() as i64);
    (whole.len() + fraction.len() <= 19 && matches!(scale, Ok(-342..=308)))
        || magnitude.parse().is_ok_and(f64::is_subnormal)
}

#[cold]
fn read_hexadecimal(magnitude: &str) -> Option<Reading> {
    let text = magnitude.strip_prefix("0x").or_else(|| magnitude.strip_prefix("0X"))?;
    let (digits, exponent) = text.split_once(['p', 'P']).unwrap_or((text, "0"));
    let parsed = Double::from_str_r(&format!("0x{digits}p{exponent}"), Round::NearestTiesToEven).ok()?;
    let value = f64::from_bits(parsed.value.to_bits() as u64);
    let vanished = value == 0.0 && parsed.status.contains(Status::UNDERFLOW);
    Some(Reading { value, is_in_range: value.is_finite() && !vanished })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const INFINITY: f64 = f64::INFINITY;

    #[test]
    fn what_redis_accepts_is_accepted() {
        let decimal = [("+1", 1.0), (".5", 0.5), ("5.", 5.0), ("007", 7.0), ("-INFINITY", -INFINITY)];
        let hexadecimal = [("0x10", 16.0), ("0X1P3", 8.0), ("-0x1.8p1", -3.0), ("0x1p-1074", 5e-324)];
        let extreme = [("0e-400", 0.0), ("1e-310", 1e-310), ("1e-342", 0.0), ("1.8e308", INFINITY)];
        for (text, value) in decimal.into_iter().chain(hexadecimal).chain(extreme) {
            assert_eq!(parse_double(text.as_bytes()), Some(value), "{text}");
            assert_eq!(parse_double_loosely(text.as_bytes()), Some(value), "{text}");
        }
    }

    #[test]
    fn only_the_ends_of_ranges_may_be_sloppy() {
        let sloppy = [("", 0.0), (" \t1", 1.0), ("1\0x", 1.0)];
        let out_of_range = [("1e400", INFINITY), ("1e-343", 0.0), ("0x1p-1075", 0.0), ("0x1p9999", INFINITY)];
        for (text, value) in sloppy.into_iter().chain(out_of_range) {
            assert_eq!(parse_double(text.as_bytes()), None, "{text}");
            assert_eq!(parse_double_loosely(text.as_bytes()), Some(value), "{text}");
        }
    }

    #[test]
    fn malformed_text_is_always_refused() {
        for text in [" ", "1 ", "nan", "-", ".", "1e", "+-1", "1_0", "infinit", "0x", "0x.", "0x1p", "0x-1"] {
            assert_eq!(parse_double(text.as_bytes()), None, "{text}");
            assert_eq!(parse_double_loosely(text.as_bytes()), None, "{text}");
        }
    }

    proptest! {
        #[test]
        fn the_loose_reading_extends_the_strict_one(text in r"[-+ ]?(0x)?[0-9afp.]{0,22}([ep]-?[0-9]{0,22})?") {
            let (strict, loose) = (parse_double(text.as_bytes()), parse_double_loosely(text.as_bytes()));
            prop_assert!(strict.is_none() || strict == loose);
        }
    }
}
