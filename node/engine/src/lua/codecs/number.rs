//! Numbers as C's `%g` writes them.

use std::io::Write;

use levee_common::number::DoubleDigits;

pub const LUA_PRECISION: usize = 14;

/// Appends what `tostring` gives.
#[inline]
pub fn put_lua_number(out: &mut Vec<u8>, number: f64) {
    put_number(out, number, LUA_PRECISION);
}

/// Appends a number rounded to `precision` significant digits, of which there may be 1 to 14.
#[inline]
pub fn put_number(out: &mut Vec<u8>, number: f64, precision: usize) {
    let integer = number as i64;
    if (integer as f64).to_bits() == number.to_bits() && integer.unsigned_abs() < 10u64.pow(precision as u32)
    {
        out.extend_from_slice(itoa::Buffer::new().format(integer).as_bytes());
        return;
    }
    // A fraction whose shortest digits are few enough needs no rounding, which is slow.
    match DoubleDigits::new().of(number) {
        text if number.abs() >= 1e-4
            && text.len() <= precision
            && text.contains(&b'.')
            && !text.contains(&b'e') =>
        {
            out.extend_from_slice(text);
        }
        _ => put_rounded(out, number, precision),
    }
}

fn put_rounded(out: &mut Vec<u8>, number: f64, precision: usize) {
    if number.is_sign_negative() {
        out.push(b'-');
    }
    if !number.is_finite() {
        return out.extend_from_slice(if number.is_nan() { b"nan" } else { b"inf" });
    }
    let mut buffer = [0; 32];
    let mut room = &mut buffer[..];
    write!(room, "{:.*e}", precision - 1, number.abs()).expect("the buffer holds any number");
    let len = 32 - room.len();
    let text = str::from_utf8(&buffer[..len]).expect("digits are ASCII");
    let (mantissa, exponent) = text.split_once('e').expect("there is an exponent");
    let exponent: i32 = exponent.parse().expect("it is an integer");
    let (first, fraction) = (&mantissa[..1], mantissa.get(2..).unwrap_or_default().trim_end_matches('0'));
    let point = |fraction: &str| if fraction.is_empty() { "" } else { "." };
    match exponent {
        -4..0 => write!(out, "0.{first:0>width$}{fraction}", width = -exponent as usize),
        0.. if (exponent as usize) < precision => {
            let (whole, fraction) = fraction.split_at(fraction.len().min(exponent as usize));
            write!(out, "{first}{whole:0<width$}{}{fraction}", point(fraction), width = exponent as usize)
        }
        _ => write!(out, "{first}{}{fraction}e{exponent:+03}", point(fraction)),
    }
    .expect("writing to memory cannot fail");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_short_cuts_agree_with_rounding() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let digits = random.i64(..) >> random.u8(..64);
            let (number, precision) = (digits as f64 / 10f64.powi(random.i32(0..12)), random.usize(1..=14));
            let (mut quick, mut rounded) = (Vec::new(), Vec::new());
            put_number(&mut quick, number, precision);
            put_rounded(&mut rounded, number, precision);
            assert_eq!(quick, rounded, "{number} to {precision} digits");
        }
    }
}
