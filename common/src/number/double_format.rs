//! Writing floating-point numbers: the shortest digits that read back exactly, in Redis's layout.

use std::io::Write;

/// Up to here a whole number is written in full.
const MAX_PLAIN_INTEGER: f64 = (1u64 << 62) as f64;
/// The most zeros that are appended to the digits, and the most decimals that a number of any size may have.
const MAX_ZEROS: i32 = 7;
const MAX_DECIMALS: i32 = 6;
/// A number with a smaller exponent than this, up or down, is written plainly however many decimals it has.
const PLAIN_EXPONENTS: i32 = 4;

/// Room for one number's text.
pub struct DoubleDigits {
    integer: itoa::Buffer,
    shortest: zmij::Buffer,
    rearranged: [u8; 32],
}

impl Default for DoubleDigits {
    fn default() -> Self {
        Self::new()
    }
}

impl DoubleDigits {
    #[inline]
    pub fn new() -> Self {
        Self { integer: itoa::Buffer::new(), shortest: zmij::Buffer::new(), rearranged: [0; 32] }
    }

    #[inline]
    pub fn of(&mut self, value: f64) -> &[u8] {
        let integer = value as i64;
        // Comparing bits sets minus zero apart.
        if (integer as f64).to_bits() == value.to_bits() && value.abs() <= MAX_PLAIN_INTEGER {
            return self.integer.format(integer).as_bytes();
        }
        self.of_other(value)
    }

    fn of_other(&mut self, value: f64) -> &[u8] {
        match value {
            0.0 => return b"-0",
            f64::INFINITY => return b"inf",
            f64::NEG_INFINITY => return b"-inf",
            _ if value.is_nan() => return b"nan",
            _ => {}
        }
        let text = self.shortest.format_finite(value);
        let has_few_decimals = || text.bytes().rev().take(MAX_DECIMALS as usize + 1).any(|byte| byte == b'.');
        // The usual cases, in which the library's layout is already right.
        if (1e-3..1e4).contains(&value.abs()) || ((1e4..1e15).contains(&value.abs()) && has_few_decimals()) {
            return text.as_bytes();
        }
        let mut room = &mut self.rearranged[..];
        rearrange(text, &mut room).expect("no layout takes more than 25 bytes");
        let unused = room.len();
        &self.rearranged[..self.rearranged.len() - unused]
    }
}

fn rearrange(text: &str, out: &mut &mut [u8]) -> std::io::Result<()> {
    let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all_digits = mantissa.bytes().filter(u8::is_ascii_digit);
    let mut significand = all_digits.fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0'));
    // The number is its significand times ten to this power.
    let mut scale = exponent.parse::<i32>().expect("an exponent is an integer") - fraction.len() as i32;
    while significand % 10 == 0 {
        (significand, scale) = (significand / 10, scale + 1);
    }
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(significand).as_bytes();
    let exponent = scale + digits.len() as i32 - 1;
    let zeros = |count: i32| &b"0000000"[..count as usize];
    let mut put = |parts: &[&[u8]]| parts.iter().try_for_each(|part| out.write_all(part));

    if whole.starts_with('-') {
        put(&[b"-"])?;
    }
    let is_plain = (-MAX_DECIMALS..=MAX_ZEROS).contains(&scale) || exponent.abs() < PLAIN_EXPONENTS;
    if !is_plain {
        let (point, sign) =
            (&b"."[..usize::from(digits.len() > 1)], if exponent < 0 { b"e-" } else { b"e+" });
        put(&[&digits[..1], point, &digits[1..], sign, itoa::Buffer::new().format(exponent.abs()).as_bytes()])
    } else if scale >= 0 {
        put(&[digits, zeros(scale)])
    } else if exponent < 0 {
        put(&[b"0.", zeros(-exponent - 1), digits])
    } else {
        let (whole, fraction) = digits.split_at(exponent as usize + 1);
        put(&[whole, b".", fraction])
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::number::parse_double;

    #[test]
    fn numbers_are_laid_out_as_in_redis() {
        let texts = "0 -0 inf -inf 17 -1.5 0.30000000000000004 4611686018427387904 4611686018427389000 1e+19 \
            123456789012345680000 1.2345678901234568e+24 -1e+100 0.001234567 0.0001 1.2345e-4 0.000001 1e-7 \
            123456.789 1.2345671234567e+6 12345678901234.5 1234567890123456.5 5e-324";
        for text in texts.split(' ') {
            assert_eq!(str::from_utf8(DoubleDigits::new().of(text.parse().unwrap())), Ok(text));
        }
    }

    proptest! {
        #[test]
        fn every_number_reads_back(bits: u64) {
            let value = f64::from_bits(bits);
            let read = parse_double(DoubleDigits::new().of(value)).map(f64::to_bits);
            prop_assert_eq!(read, (!value.is_nan()).then_some(bits));
        }

        #[test]
        fn the_short_cuts_agree_with_the_general_layout(digits in 1..i64::MAX, cut in 0..63u32, scale in -22..0i32) {
            let value: f64 = format!("{}e{scale}", digits >> cut | 1).parse().unwrap();
            prop_assume!(value.fract() != 0.0);
            let (mut general, mut quick) = ([0; 32], DoubleDigits::new());
            rearrange(zmij::Buffer::new().format(value), &mut &mut general[..]).unwrap();
            prop_assert_eq!(general.split(|&byte| byte == 0).next(), Some(quick.of(value)));
        }
    }
}
