//! Just enough of SQL's lexical rules to find names in it, and to put names into it.

use std::borrow::Cow;
use std::{fmt, iter};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    /// A keyword, a number, or a name without quotes.
    Word(&'a str),
    /// In backticks or double quotes.
    Quoted(Cow<'a, str>),
    Text(Cow<'a, str>),
    Symbol(char),
}

impl Token<'_> {
    pub fn is(&self, keyword: &str) -> bool {
        matches!(self, Self::Word(word) if word.eq_ignore_ascii_case(keyword))
    }

    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Word(name) => Some(name),
            Self::Quoted(name) => Some(name),
            _ => None,
        }
    }
}

/// What a backslash in a string does, which depends on the session's `sql_mode`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Backslash {
    Escapes,
    Literal,
}

pub fn tokens(mut rest: &str, backslash: Backslash) -> impl Iterator<Item = Token<'_>> {
    let is_in_word = |it: char| it.is_ascii_alphanumeric() || matches!(it, '_' | '$') || !it.is_ascii();
    iter::from_fn(move || {
        rest = skip_comments(rest);
        let first = rest.chars().next()?;
        let (token, len) = match first {
            '`' | '"' | '\'' => {
                let (content, len) = unquote(rest, first, first != '`' && backslash == Backslash::Escapes);
                (if first == '\'' { Token::Text(content) } else { Token::Quoted(content) }, len)
            }
            _ if is_in_word(first) => {
                let len = rest.find(|it| !is_in_word(it)).unwrap_or(rest.len());
                (Token::Word(&rest[..len]), len)
            }
            _ => (Token::Symbol(first), 1),
        };
        rest = &rest[len..];
        Some(token)
    })
}

fn skip_comments(mut sql: &str) -> &str {
    loop {
        sql = sql.trim_ascii_start();
        let (after, end) = match sql.as_bytes() {
            // The server runs what is in these.
            [b'/', b'*', b'!', ..] | [b'/', b'*', b'M', b'!', ..] => {
                (sql[3..].trim_start_matches(|it: char| it == '!' || it.is_ascii_digit()), "")
            }
            [b'*', b'/', next, ..] if *next != b'*' => (&sql[2..], ""),
            [b'/', b'*', ..] => (&sql[2..], "*/"),
            [b'#', ..] | [b'-', b'-', ..=b' ', ..] => (sql, "\n"),
            _ => return sql,
        };
        sql = after.split_once(end).map_or("", |(_, rest)| rest);
    }
}

/// Returns the content, and the length with the quotes.
fn unquote(sql: &str, quote: char, has_escapes: bool) -> (Cow<'_, str>, usize) {
    let (mut content, mut rest) = (Cow::Borrowed(""), &sql[1..]);
    while let Some(at) = rest.find(|it| it == quote || has_escapes && it == '\\') {
        content += &rest[..at];
        let mut after = rest[at + 1..].chars();
        let escaped = match (rest.as_bytes()[at], after.next()) {
            (b'\\', Some('0')) => '\0',
            (b'\\', Some('n')) => '\n',
            (b'\\', Some('r')) => '\r',
            (b'\\', Some(other)) => other,
            (_, Some(next)) if next == quote => quote,
            _ => return (content, sql.len() - rest.len() + at + 1),
        };
        content.to_mut().push(escaped);
        rest = after.as_str();
    }
    (content + rest, sql.len())
}

/// Displays a name so that a query takes it for nothing else.
pub struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.0.replace('`', "``"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_quoted_name_is_one_token(name in r#"[`'"\\ a#*/é;-]{0,12}"#) {
            let sql = Quoted(&name).to_string();
            prop_assert_eq!(Vec::from_iter(tokens(&sql, Backslash::Escapes)), [Token::Quoted(name.into())]);
        }
    }
}
