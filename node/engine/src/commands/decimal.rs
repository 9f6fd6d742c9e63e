//! The arithmetic of `INCRBYFLOAT`.
//!
//! Redis adds in x87 extended precision and prints 17 decimals, which hides the rounding that a double would
//! show: 0.1 plus 0.2 is 0.3. Emulating that gives the same digits on every processor.

use levee_common::command::CommandError;
use num_bigint::BigUint;
use rustc_apfloat::ieee::X87DoubleExtended;
use rustc_apfloat::{Float, Round, Status};

const MAX_TEXT_LEN: usize = 5 << 10;
const DECIMALS: usize = 17;

#[derive(Clone, Copy, Debug)]
pub struct Decimal(X87DoubleExtended);

impl Decimal {
    pub const ZERO: Self = Self(X87DoubleExtended::ZERO);

    /// Reads what C's `strtold` reads, except NaN and numbers too large or small to represent.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(text).ok().filter(|text| text.len() < MAX_TEXT_LEN)?;
        let (is_negative, magnitude) = match text.as_bytes().first()? {
            sign @ (b'-' | b'+') => (*sign == b'-', &text[1..]),
            _ => (false, text),
        };
        let value =
            Self::parse_short(magnitude).or_else(|| Self::parse_any(&magnitude.to_ascii_lowercase()))?;
        Some(Self(if is_negative { -value } else { value }))
    }

    /// With up to 19 digits, both sides of the division are exact, so its one rounding is the right one.
    fn parse_short(text: &str) -> Option<X87DoubleExtended> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let mut digits = whole.chars().chain(fraction.chars());
        if !(1..=19).contains(&(whole.len() + fraction.len())) {
            return None;
        }
        let scaled = digits.try_fold(0, |sum, digit| Some(sum * 10 + u128::from(digit.to_digit(10)?)))?;
        let exact = |number| X87DoubleExtended::from_u128(number).value;
        Some((exact(scaled) / exact(10u128.pow(fraction.len() as u32))).value)
    }

    fn parse_any(text: &str) -> Option<X87DoubleExtended> {
        let text = match text.strip_prefix("0x") {
            Some(hex) if !hex.contains('p') => &format!("{text}p0"),
            Some(_) => text,
            None if matches!(text, "inf" | "infinity") => return Some(X87DoubleExtended::INFINITY),
            // The library is more lenient than C about what a decimal is; the standard parser is not.
            None if text.starts_with(['+', '-', 'n']) || text.parse::<f64>().is_err() => return None,
            None => text,
        };
        let parsed = X87DoubleExtended::from_str_r(text, Round::NearestTiesToEven).ok()?;
        let vanished = parsed.status.contains(Status::UNDERFLOW) && parsed.value.is_zero();
        (!vanished && parsed.value.is_finite()).then_some(parsed.value)
    }

    pub fn is_finite(self) -> bool {
        self.0.is_finite()
    }

    /// The sum's digits, without an exponent or trailing zeros.
    pub fn add_and_format(self, step: Self) -> Result<String, CommandError> {
        let sum = (self.0 + step.0).value;
        if !sum.is_finite() {
            return Err(CommandError::NotFinite);
        }
        let bits = sum.to_bits();
        let (significand, exponent) = (u128::from(bits as u64), (bits >> 64 & 0x7fff) as i32 - 16383 - 63);
        let mut text = match exponent {
            0.. => (BigUint::from(significand) << exponent).to_string(),
            ..0 => format_fraction(significand, exponent.unsigned_abs()),
        };
        if sum.is_negative() && text != "0" {
            text.insert(0, '-');
        }
        Ok(text)
    }
}

/// `significand / 2^shift`, rounded to [`DECIMALS`] places with ties to even.
fn format_fraction(significand: u128, shift: u32) -> String {
    const SCALE: u128 = 10u128.pow(DECIMALS as u32);
    let (scaled, shift) = (significand * SCALE, shift.min(127));
    let rounded = (scaled + (1 << (shift - 1)) - 1 + (scaled >> shift & 1)) >> shift;
    let mut text = format!("{}.{:0DECIMALS$}", (rounded / SCALE) as u64, (rounded % SCALE) as u64);
    text.truncate(text.trim_end_matches('0').trim_end_matches('.').len());
    text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn sum(a: &str, b: &str) -> String {
        let parse = |text: &str| Decimal::parse(text.as_bytes()).unwrap();
        parse(a).add_and_format(parse(b)).unwrap()
    }

    #[test]
    fn sums_read_as_in_redis() {
        assert_eq!(sum("0.1", "0.2"), "0.3");
        assert_eq!(sum("5.0e3", "200"), "5200");
        assert_eq!(sum("-1e-30", "0"), "0");
        assert_eq!(sum("0x10", "-.5"), "15.5");
        assert_eq!(sum("1e20", "0"), "100000000000000000000");
    }

    #[test]
    fn what_c_refuses_is_refused() {
        for text in ["", " 1", "1 ", "nan", "-NaN", "1e", ".", "--1", "+-1", "1e5000", "1e-5000", "0x", "1_0"]
        {
            assert!(Decimal::parse(text.as_bytes()).is_none(), "{text}");
        }
    }

    proptest! {
        #[test]
        fn the_short_path_rounds_as_the_general_one(text in r"[0-9]{1,10}\.[0-9]{0,9}") {
            prop_assert_eq!(Decimal::parse_short(&text), Decimal::parse_any(&text));
        }

        #[test]
        fn no_text_panics(text in r"(0x)?[0-9a-fp.+-]{0,8}([ep]-?[0-9]{1,22})?") {
            if let Some(number) = Decimal::parse(text.as_bytes()) {
                prop_assert!(number.add_and_format(Decimal::ZERO).is_ok());
            }
        }
    }
}
