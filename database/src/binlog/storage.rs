//! How the binlog stores each type of column, and the canonical text of what it stores.

use std::fmt::Write;

use mysql_common::binlog::jsonb;
use mysql_common::io::ParseBuf;

use super::bytes::{Bytes, big_endian, little_endian};
use crate::column::calendar::{Moment, write_clock, write_date, write_micros};
use crate::column::{Charset, Column, Kind, respell_decimal, write_float, write_hex, write_set, write_uuid};
use crate::row::Form;

/// How many bytes hold so many decimal digits, up to a group of nine.
const DIGIT_BYTES: [usize; 10] = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// These four have so many bytes.
    Integer(usize),
    Float(usize),
    Bits(usize),
    /// An `ENUM`'s index, or a `SET`'s bits.
    Choice(usize),
    Year,
    Date,
    /// These three have so many digits of a second.
    DateTime(usize),
    Timestamp(usize),
    Time(usize),
    Decimal {
        whole: usize,
        scale: usize,
    },
    /// These three follow a length of so many bytes.
    String(usize),
    BinaryJson(usize),
    Opaque(usize),
}

impl Storage {
    pub(super) fn parse(code: u8, metadata: &mut Bytes<'_>) -> Option<Self> {
        let mut next = |most| metadata.byte().map(usize::from).filter(|&number| number <= most);
        let prefix_for = |longest| if longest < 256 { 1 } else { 2 };
        Some(match code {
            1 => Self::Integer(1),
            2 => Self::Integer(2),
            9 => Self::Integer(3),
            3 => Self::Integer(4),
            8 => Self::Integer(8),
            4 | 5 => Self::Float(next(8)?),
            13 => Self::Year,
            10 | 14 => Self::Date,
            17 => Self::Timestamp(next(6)?),
            18 => Self::DateTime(next(6)?),
            19 => Self::Time(next(6)?),
            16 => Self::Bits(usize::from(next(7)? > 0) + next(8)?),
            246 => {
                let (precision, scale) = (next(65)?, next(38)?);
                Self::Decimal { whole: precision.checked_sub(scale)?, scale }
            }
            15 => Self::String(prefix_for(next(255)? | next(255)? << 8)),
            // A `CHAR`'s length has two more bits, inverted, within its real type.
            254 => match (next(255)?, next(255)?) {
                (247 | 248, len) => Self::Choice(Some(len).filter(|&len| len <= 8)?),
                (real_type, len) => Self::String(prefix_for((!real_type & 0x30) << 4 | len)),
            },
            252 => Self::String(next(4)?),
            245 => Self::BinaryJson(next(4)?),
            // A geometry, a vector, and MariaDB's compressed columns.
            255 | 242 | 140 => Self::Opaque(next(4)?),
            141 => Self::Opaque(prefix_for(next(255)? | next(255)? << 8)),
            _ => return None,
        })
    }

    pub(super) fn take<'a>(self, image: &mut Bytes<'a>) -> Option<&'a [u8]> {
        let packed = |digits: usize| digits / 9 * 4 + DIGIT_BYTES[digits % 9];
        let len = match self {
            Self::Integer(len) | Self::Float(len) | Self::Bits(len) | Self::Choice(len) => len,
            Self::Year => 1,
            Self::Date => 3,
            Self::DateTime(digits) => 5 + digits.div_ceil(2),
            Self::Timestamp(digits) => 4 + digits.div_ceil(2),
            Self::Time(digits) => 3 + digits.div_ceil(2),
            Self::Decimal { whole, scale } => packed(whole) + packed(scale),
            Self::String(prefix) | Self::BinaryJson(prefix) | Self::Opaque(prefix) => {
                return image.sized(prefix);
            }
        };
        image.take(len)
    }

    /// Appends the text of what [`take`](Self::take) gave. `None` if it was logged as another type than the column has.
    pub fn decode(self, bytes: &[u8], column: &Column, out: &mut String) -> Option<Form> {
        match (self, &column.kind) {
            (Self::Integer(_), Kind::Integer { is_unsigned: true }) => {
                _ = write!(out, "{}", little_endian(bytes))
            }
            (Self::Integer(len), Kind::Integer { .. }) => {
                let unused = 64 - 8 * len;
                _ = write!(out, "{}", (little_endian(bytes) << unused).cast_signed() >> unused);
            }
            (Self::Bits(_), Kind::Integer { .. }) => _ = write!(out, "{}", big_endian(bytes)),
            (Self::Year, Kind::Integer { .. }) => {
                _ = write!(out, "{}", if bytes == [0] { 0 } else { 1900 + little_endian(bytes) })
            }
            (Self::Float(4), Kind::Float) => write_float(
                Some(f32::from_bits(little_endian(bytes) as u32)).filter(|it| it.is_finite())?,
                out,
            ),
            (Self::Float(8), Kind::Float) => {
                write_float(Some(f64::from_bits(little_endian(bytes))).filter(|it| it.is_finite())?, out)
            }
            (Self::Decimal { whole, scale }, &Kind::Decimal { scale: own }) if scale == own => {
                write_decimal(bytes, whole, scale, out)?
            }
            (Self::Date, Kind::Date) => {
                let packed = little_endian(bytes) as u32;
                write_date([packed >> 9, packed >> 5 & 15, packed & 31], out);
            }
            (Self::DateTime(digits), &Kind::DateTime(own)) if digits == own => {
                let (packed, fraction) = (big_endian(&bytes[..5]), &bytes[5..]);
                let (months, day) = ((packed >> 22) as u32 & 0x1ffff, (packed >> 17) as u32 & 31);
                Moment { date: [months / 13, months % 13, day], clock: unpack_clock(packed & 0x1ffff) }
                    .write(out);
                write_micros(micros(big_endian(fraction), fraction.len()), digits, out);
            }
            (Self::Timestamp(digits), &Kind::Timestamp(own)) if digits == own => {
                let (seconds, fraction) = (big_endian(&bytes[..4]) as i64, &bytes[4..]);
                if big_endian(bytes) == 0 { Moment::default() } else { Moment::of_unix(seconds)? }.write(out);
                write_micros(micros(big_endian(fraction), fraction.len()), digits, out);
            }
            (Self::Time(digits), &Kind::Time(own)) if digits == own => {
                // With its fraction it is one number, offset by half its range.
                let (signed, fraction_len) =
                    (big_endian(bytes) as i64 - (1 << (8 * bytes.len() - 1)), bytes.len() - 3);
                let (size, fraction_bits) = (signed.unsigned_abs(), 8 * fraction_len);
                out.extend((signed < 0).then_some('-'));
                write_clock(unpack_clock(size >> fraction_bits), out);
                write_micros(micros(size % (1 << fraction_bits), fraction_len), digits, out);
            }
            (Self::Choice(_), Kind::Enum(labels)) => match little_endian(bytes) as usize {
                0 => {}
                number => out.push_str(labels.get(number - 1)?),
            },
            (Self::Choice(_), Kind::Set(labels)) => write_set(labels, little_endian(bytes), out),
            (Self::String(_), Kind::Text | Kind::Char | Kind::Json) => {
                let text = match column.charset {
                    Charset::Utf8 => String::from_utf8_lossy(bytes),
                    Charset::Latin1 => encoding_rs::WINDOWS_1252.decode_without_bom_handling(bytes).0,
                };
                return column.respell(&text, out).ok();
            }
            // The zeros at the end of these two are not logged.
            (Self::String(_), &Kind::Binary(len)) => {
                write_hex(bytes, out);
                out.extend((bytes.len()..len).map(|_| "00"));
            }
            (Self::String(_), Kind::Uuid) if bytes.len() <= 16 => {
                write_uuid(format!("{:0<32}", hex::encode(bytes)).chars(), out)
            }
            (Self::BinaryJson(_), Kind::Json) if bytes.is_empty() => out.push_str("null"),
            (Self::BinaryJson(_), Kind::Json) => {
                let value: jsonb::Value<'_> = ParseBuf(bytes).parse(()).ok()?;
                _ = write!(out, "{}", serde_json::Value::from(value.parse().ok()?));
            }
            _ => return None,
        }
        Some(column.kind.form())
    }
}

fn unpack_clock(packed: u64) -> [u32; 3] {
    [packed >> 12, packed >> 6 & 63, packed & 63].map(|part| part as u32)
}

/// Each byte of a fraction stands for two digits.
fn micros(fraction: u64, len: usize) -> u32 {
    fraction as u32 * 100u32.pow(3 - len as u32)
}

/// Groups of up to nine digits. The first bit is set for a positive number, and a negative one is inverted.
fn write_decimal(bytes: &[u8], whole: usize, scale: usize, out: &mut String) -> Option<()> {
    let is_negative = bytes.first()? & 0x80 == 0;
    let mut plain = Vec::from_iter(bytes.iter().map(|&byte| if is_negative { !byte } else { byte }));
    plain[0] ^= 0x80;
    let (mut groups, mut text) = (Bytes(&plain), String::from(if is_negative { "-" } else { "" }));
    let nines = |digits: usize| std::iter::repeat_n(9, digits / 9);
    for digits in [whole % 9]
        .into_iter()
        .chain(nines(whole))
        .chain(nines(scale))
        .chain([scale % 9])
        .filter(|&it| it > 0)
    {
        _ = write!(text, "{:0digits$}", big_endian(groups.take(DIGIT_BYTES[digits])?));
    }
    text.insert(text.len() - scale, '.');
    respell_decimal(&text, scale, out)
}
