//! The types of columns, as far as they decide how a value is written.

pub(crate) mod calendar;
mod spelling;

pub(crate) use self::spelling::{respell_decimal, write_set};
use crate::sql::{Backslash, Token, tokens};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Also `BIT` and `YEAR`.
    Integer {
        is_unsigned: bool,
    },
    Decimal {
        scale: usize,
    },
    Float,
    Date,
    /// These three have so many digits of a second.
    DateTime(usize),
    Timestamp(usize),
    Time(usize),
    Text,
    /// Spaces at its end do not count.
    Char,
    /// It is padded with zeros to this length.
    Binary(usize),
    Enum(Vec<String>),
    Set(Vec<String>),
    Uuid,
    Json,
    /// A file's column whose type nobody has given.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Charset {
    Utf8,
    Latin1,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub kind: Kind,
    pub charset: Charset,
    /// Why the binlog's values cannot be made to match a query's, if so.
    pub obstacle: Option<String>,
}

impl Column {
    pub fn new(name: &str, kind: Kind) -> Self {
        Self { name: name.into(), kind, charset: Charset::Utf8, obstacle: None }
    }
}

/// Columns' names ignore case.
pub(crate) fn is_same_name(left: &str, right: &str) -> bool {
    left.chars().flat_map(char::to_lowercase).eq(right.chars().flat_map(char::to_lowercase))
}

impl Kind {
    /// Reads a type as `SHOW COLUMNS` gives it, such as `decimal(10,2) unsigned`.
    pub fn of_sql(sql: &str) -> Option<Self> {
        let tokens = Vec::from_iter(tokens(sql, Backslash::Escapes));
        let size = |index| {
            let mut numbers = tokens.iter().filter_map(|token| token.name()?.parse::<u8>().ok());
            numbers.nth(index).map(usize::from)
        };
        let digits = || Some(size(0).unwrap_or(0)).filter(|&digits| digits <= 6);
        let labels = || {
            let label =
                |token: &Token<'_>| if let Token::Text(it) = token { Some(it.to_string()) } else { None };
            tokens.iter().filter_map(label).collect()
        };
        Some(match &*tokens.first()?.name()?.to_ascii_lowercase() {
            "tinyint" | "smallint" | "mediumint" | "int" | "integer" | "bigint" | "bool" | "boolean" => {
                Self::Integer { is_unsigned: tokens.iter().any(|token| token.is("unsigned")) }
            }
            "bit" | "year" => Self::Integer { is_unsigned: true },
            "decimal" | "numeric" => Self::Decimal { scale: size(1).unwrap_or(0) },
            "float" | "double" => Self::Float,
            "date" => Self::Date,
            "datetime" => Self::DateTime(digits()?),
            "timestamp" => Self::Timestamp(digits()?),
            "time" => Self::Time(digits()?),
            "varchar" | "tinytext" | "text" | "mediumtext" | "longtext" => Self::Text,
            "char" => Self::Char,
            "binary" => Self::Binary(size(0).unwrap_or(1)),
            "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" => Self::Binary(0),
            "enum" => Self::Enum(labels()),
            "set" => Self::Set(labels()),
            "uuid" => Self::Uuid,
            "json" => Self::Json,
            _ => return None,
        })
    }
}

pub(crate) fn write_hex(bytes: &[u8], out: &mut String) {
    out.push_str(&hex::encode(bytes));
}

/// Appends the digits after a point, cut or padded to `len`. `None` if that would change the number.
fn write_fraction(digits: &str, len: usize, out: &mut String) -> Option<()> {
    let digits = digits.trim_end_matches('0');
    if digits.len() > len || !is_digits(digits) {
        return None;
    }
    if len > 0 {
        out.push('.');
        out.push_str(digits);
        out.extend(std::iter::repeat_n('0', len - digits.len()));
    }
    Some(())
}

#[inline]
fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// `digits` are 32, in hexadecimal.
pub(crate) fn write_uuid(digits: impl Iterator<Item = char>, out: &mut String) {
    for (index, digit) in digits.enumerate() {
        out.extend(matches!(index, 8 | 12 | 16 | 20).then_some('-'));
        out.push(digit.to_ascii_lowercase());
    }
}

pub(crate) fn write_float<F: Into<f64> + Copy + std::fmt::Display + std::fmt::LowerExp>(
    number: F,
    out: &mut String,
) {
    use std::fmt::Write;
    let is_plain = number.into() == 0.0 || (1e-5..1e16).contains(&number.into().abs());
    _ = if is_plain { write!(out, "{number}") } else { write!(out, "{number:e}") };
}
