//! Numbers as Redis reads and writes them.

mod double_format;
mod double_parse;

pub use double_format::DoubleDigits;
pub use double_parse::{parse_double, parse_double_loosely};

/// Parses an integer in its one canonical spelling: no plus sign, leading zero, space or `-0`.
#[inline]
pub fn parse_integer(text: &[u8]) -> Option<i64> {
    let (negative, digits) = match text {
        [b'0'] => return Some(0),
        [b'-', digits @ ..] => (true, digits),
        digits => (false, digits),
    };
    // Nineteen digits cannot overflow a u64.
    if digits.len() > 19 || !matches!(digits.first(), Some(b'1'..=b'9')) {
        return None;
    }
    let magnitude = digits.iter().try_fold(0u64, |sum, byte| {
        let digit = byte.wrapping_sub(b'0');
        (digit < 10).then(|| sum * 10 + u64::from(digit))
    })?;
    if negative { 0i64.checked_sub_unsigned(magnitude) } else { i64::try_from(magnitude).ok() }
}

/// A size as `INFO` shows it to people.
pub fn in_units(bytes: usize) -> String {
    match (bytes.max(1).ilog2() as usize / 10).min(5) {
        0 => format!("{bytes}B"),
        power => format!("{:.2}{}", bytes as f64 / 1024f64.powi(power as i32), &"KMGTP"[power - 1..power]),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn canonical(text: &str) -> Option<i64> {
        text.parse().ok().filter(|number: &i64| number.to_string() == text)
    }

    #[test]
    fn the_limits_are_exact() {
        for text in
            ["9223372036854775807", "9223372036854775808", "-9223372036854775808", "-9223372036854775809"]
        {
            assert_eq!(parse_integer(text.as_bytes()), canonical(text));
        }
    }

    proptest! {
        #[test]
        fn only_canonical_integers_parse(text in "[-+ ]?[0-9]{0,21}[ .a]?") {
            prop_assert_eq!(parse_integer(text.as_bytes()), canonical(&text));
        }
    }
}
