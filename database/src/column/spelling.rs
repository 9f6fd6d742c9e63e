//! From the ways that queries and files spell a value to the canonical one. Whatever is ambiguous is refused.

use serde::de::IgnoredAny;

use super::calendar::{respell_date, respell_moment, respell_time};
use super::{Column, Kind, is_digits, is_same_name, write_float, write_fraction, write_uuid};
use crate::row::Form;

impl Column {
    /// Appends the canonical text. The error says what was expected.
    #[inline]
    pub fn respell(&self, text: &str, out: &mut String) -> Result<Form, String> {
        self.kind.respell(text, out).ok_or_else(|| self.complain(text))
    }

    #[cold]
    fn complain(&self, text: &str) -> String {
        let expected = match &self.kind {
            Kind::Integer { is_unsigned: false } => "a whole number in plain digits".into(),
            Kind::Integer { is_unsigned: true } => "a whole number in plain digits, 0 or more".into(),
            Kind::Decimal { scale } => {
                format!("a number with at most {scale} digits after a point, and no separators or exponent")
            }
            Kind::Float => "a number with a point, and no separators".into(),
            Kind::Date => "a date as YYYY-MM-DD".into(),
            Kind::DateTime(digits) => {
                format!("YYYY-MM-DD HH:MM:SS, with at most {digits} decimals and no time zone")
            }
            Kind::Timestamp(digits) => format!("YYYY-MM-DD HH:MM:SS, with at most {digits} decimals"),
            Kind::Time(digits) => format!("a time as HH:MM:SS, with at most {digits} decimals"),
            Kind::Binary(0) => "bytes in hexadecimal".into(),
            Kind::Binary(len) => format!("at most {len} bytes in hexadecimal"),
            Kind::Enum(labels) | Kind::Set(labels) => format!("among {labels:?}"),
            Kind::Uuid => "a UUID".into(),
            Kind::Json | Kind::Text | Kind::Char | Kind::Unknown => String::from("JSON"),
        };
        format!("column '{}' has {:?}, which is not {expected}", self.name, format!("{text:.60}"))
    }
}

impl Kind {
    /// Whether spaces around a value, or the word `NULL`, could be part of it.
    pub(crate) fn is_textual(&self) -> bool {
        matches!(self, Self::Text | Self::Char | Self::Enum(_) | Self::Set(_) | Self::Unknown)
    }

    #[inline]
    fn respell(&self, text: &str, out: &mut String) -> Option<Form> {
        let text = if self.is_textual() { text } else { text.trim() };
        match self {
            Self::Text | Self::Unknown => out.push_str(text),
            Self::Char => out.push_str(text.trim_end_matches(' ')),
            Self::Integer { is_unsigned } => respell_integer(text, *is_unsigned, out)?,
            Self::Decimal { scale } => respell_decimal(text, *scale, out)?,
            Self::Float => write_float(text.parse().ok().filter(|number: &f64| number.is_finite())?, out),
            Self::Date => respell_date(text, out)?,
            Self::DateTime(digits) => respell_moment(text, *digits, false, out)?,
            Self::Timestamp(digits) => respell_moment(text, *digits, true, out)?,
            Self::Time(digits) => respell_time(text, *digits, out)?,
            Self::Binary(len) => respell_bytes(text, *len, out)?,
            Self::Enum(_) if text.is_empty() => {}
            Self::Enum(labels) => out.push_str(&labels[find_label(labels, text)?]),
            Self::Set(labels) => {
                let mut members = text.split(',').filter(|member| !member.is_empty());
                let bit = |member| 1u64.checked_shl(find_label(labels, member)? as u32);
                write_set(labels, members.try_fold(0, |bits, member| Some(bits | bit(member)?))?, out);
            }
            Self::Uuid => {
                let digits = text.trim_matches(['{', '}']).chars().filter(|&it| it != '-');
                let is_uuid = digits.clone().count() == 32 && digits.clone().all(|it| it.is_ascii_hexdigit());
                is_uuid.then(|| write_uuid(digits, out))?;
            }
            Self::Json => serde_json::from_str::<IgnoredAny>(text).ok().map(|_| out.push_str(text))?,
        }
        Some(self.form())
    }

    pub(crate) fn form(&self) -> Form {
        match self {
            Self::Integer { .. } | Self::Decimal { .. } | Self::Float | Self::Json => Form::Literal,
            _ => Form::Text,
        }
    }
}

fn find_label(labels: &[String], text: &str) -> Option<usize> {
    let exact = labels.iter().position(|label| label == text);
    exact.or_else(|| labels.iter().position(|label| is_same_name(label, text.trim())))
}

pub(crate) fn write_set(labels: &[String], bits: u64, out: &mut String) {
    let members = labels.iter().take(64).enumerate().filter(|(index, _)| bits >> index & 1 == 1);
    for (count, (_, label)) in members.enumerate() {
        out.extend((count > 0).then_some(','));
        out.push_str(label);
    }
}

#[inline]
fn respell_integer(text: &str, is_unsigned: bool, out: &mut String) -> Option<()> {
    match text.as_bytes() {
        [b'1'..=b'9', ..] if is_digits(text) => out.push_str(text),
        _ if text.eq_ignore_ascii_case("true") => out.push('1'),
        _ if text.eq_ignore_ascii_case("false") => out.push('0'),
        // In much of the world this is a thousand.
        [.., b'.', _, _, _] => return None,
        [b'-', ..] if is_unsigned => return None,
        _ => respell_decimal(text, 0, out)?,
    }
    Some(())
}

pub(crate) fn respell_decimal(text: &str, scale: usize, out: &mut String) -> Option<()> {
    let size = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (whole, fraction) = size.split_once('.').unwrap_or((size, ""));
    if whole.len() + fraction.len() == 0 || !is_digits(whole) {
        return None;
    }
    out.extend((text.starts_with('-') && size.contains(|it| it > '0')).then_some('-'));
    out.push_str(Some(whole.trim_start_matches('0')).filter(|it| !it.is_empty()).unwrap_or("0"));
    write_fraction(fraction, scale, out)
}

fn respell_bytes(text: &str, len: usize, out: &mut String) -> Option<()> {
    let digits = text.strip_prefix("0x").unwrap_or(text);
    let padding = if len == 0 { 0 } else { (2 * len).checked_sub(digits.len())? };
    let is_hex = digits.len().is_multiple_of(2) && digits.bytes().all(|it| it.is_ascii_hexdigit());
    is_hex.then(|| {
        out.extend(digits.chars().map(|it| it.to_ascii_lowercase()).chain(std::iter::repeat_n('0', padding)))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn respelt(sql: &str, text: &str) -> Option<String> {
        let mut out = String::new();
        Kind::of_sql(sql).unwrap().respell(text, &mut out).map(|_| out)
    }

    #[test]
    fn spellings_become_one() {
        for (sql, text, canonical) in [
            ("int", " +0042 ", "42"),
            ("int", "-0", "0"),
            ("int", "42.0", "42"),
            ("tinyint(1)", "TRUE", "1"),
            ("decimal(10,2)", "-.5", "-0.50"),
            ("decimal(10,2)", "-0.000", "0.00"),
            ("double", "1.50E+3", "1500"),
            ("date", "2024/2/9 00:00:00", "2024-02-09"),
            ("datetime(3)", "2024-02-09T01:02:03.5", "2024-02-09 01:02:03.500"),
            ("timestamp", "2024-03-01T01:00:00.000+05:30", "2024-02-29 19:30:00"),
            ("time(1)", "-1:02:03", "-01:02:03.0"),
            ("char(5)", " a  ", " a"),
            ("binary(3)", "0xAB", "ab0000"),
            ("enum('It''s','b')", "it's", "It's"),
            ("set('a','b','c')", "c,A", "a,c"),
            ("uuid", "{123E4567E89B12D3A456426614174000}", "123e4567-e89b-12d3-a456-426614174000"),
        ] {
            assert_eq!(respelt(sql, text).as_deref(), Some(canonical), "{sql} {text}");
        }
    }

    #[test]
    fn nothing_is_guessed() {
        for (sql, text) in [
            ("int", "1.000"),
            ("int", "1,000"),
            ("bigint", "1.23457E+17"),
            ("int unsigned", "-1"),
            ("decimal(10,2)", "1,5"),
            ("decimal(10,2)", "1.005"),
            ("date", "01/02/2024"),
            ("date", "01-02-03"),
            ("datetime", "2024-02-09 01:02"),
            ("datetime", "2024-02-09T01:02:03Z"),
            ("binary(1)", "abcd"),
            ("json", "{"),
        ] {
            assert_eq!(respelt(sql, text), None, "{sql} {text}");
        }
    }

    proptest! {
        #[test]
        fn canonical_text_stays_as_it_is(
            sql in r"int|decimal\(9,2\)|double|date|timestamp\(2\)|time\(2\)|binary\(2\)",
            text in r"[-+]?[0-9]{0,4}([-.:][0-2][0-9]?){0,2}([ T]0[0-9]:00:00(\.5)?(Z|-01)?)?",
        ) {
            if let Some(canonical) = respelt(&sql, &text) {
                prop_assert_eq!(respelt(&sql, &canonical), Some(canonical));
            }
        }
    }
}
