//! `cjson.decode`. It is as lenient as Redis's, and has its error texts, which rules out a general parser.

use std::mem;

use levee_common::number::parse_double_loosely;

use super::{ARRAY_MARK, Setting, expect_one_argument};
use crate::lua::{Position, Raise, Returned, Run, Stack};

/// An array's first elements wait on the stack, so that a short one is allocated once, at its size.
const WAITING_ELEMENTS: usize = 16;
/// Arrays that lie deeper do without, or together they would fill the stack.
const MAX_WAITING_DEPTH: usize = 16;

pub fn decode(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Returned {
    expect_one_argument(stack)?;
    let input = stack.string(1)?;
    if matches!(input, [0, _, ..] | [_, 0, ..]) {
        return Err(Raise::message("JSON parser does not support UTF-16 or UTF-32"));
    }
    let mut decoder = Decoder {
        input,
        at: 0,
        token_start: 0,
        unescaped: mem::take(&mut run.workspace.text),
        max_depth: Setting::DecodeDepth.get(stack)?,
        marks_arrays: Setting::MarksArrays.get(stack)? == 1,
        run,
    };
    let first = decoder.token(stack)?;
    decoder.value(stack, first, 1)?;
    decoder.expect(stack, Token::End, "the end")?;
    run.workspace.text = decoder.unescaped;
    Ok(1)
}

/// Reading a scalar also pushes it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Token {
    ObjectStart,
    ObjectEnd,
    ArrayStart,
    ArrayEnd,
    Colon,
    Comma,
    End,
    String,
    Number,
    Boolean,
    Null,
    Invalid,
    InvalidNumber,
    InvalidEscape,
    InvalidUnicode,
    UnfinishedString,
}

impl Token {
    fn name(self) -> &'static str {
        match self {
            Self::ObjectStart => "T_OBJ_BEGIN",
            Self::ObjectEnd => "T_OBJ_END",
            Self::ArrayStart => "T_ARR_BEGIN",
            Self::ArrayEnd => "T_ARR_END",
            Self::Colon => "T_COLON",
            Self::Comma => "T_COMMA",
            Self::End => "T_END",
            Self::String => "T_STRING",
            Self::Number => "T_NUMBER",
            Self::Boolean => "T_BOOLEAN",
            Self::Null => "T_NULL",
            Self::Invalid => "invalid token",
            Self::InvalidNumber => "invalid number",
            Self::InvalidEscape => "invalid escape code",
            Self::InvalidUnicode => "invalid unicode escape code",
            Self::UnfinishedString => "unexpected end of string",
        }
    }
}

struct Decoder<'d, 'r> {
    run: &'d mut Run<'r>,
    input: &'d [u8],
    at: usize,
    /// Where the last token starts, or where it went wrong.
    token_start: usize,
    unescaped: Vec<u8>,
    max_depth: usize,
    marks_arrays: bool,
}

impl Decoder<'_, '_> {
    #[cold]
    fn unexpected(&self, expected: &str, found: Token) -> Raise {
        let (found, character) = (found.name(), self.token_start + 1);
        Raise::message(format!("Expected {expected} but found {found} at character {character}"))
    }

    #[cold]
    fn too_deep(&self, depth: usize) -> Raise {
        Raise::message(format!("Found too many nested data structures ({depth}) at character {}", self.at))
    }

    #[inline]
    fn expect(&mut self, stack: &mut Stack<'_>, expected: Token, description: &str) -> Result<(), Raise> {
        match self.token(stack)? {
            token if token == expected => Ok(()),
            token => Err(self.unexpected(description, token)),
        }
    }

    /// Leaves the value that starts with `token` at the top of the stack.
    #[inline]
    fn value(&mut self, stack: &mut Stack<'_>, token: Token, depth: usize) -> Result<(), Raise> {
        self.run.spend(16)?;
        match token {
            Token::String | Token::Number | Token::Boolean | Token::Null => Ok(()),
            Token::ObjectStart | Token::ArrayStart if depth > self.max_depth => Err(self.too_deep(depth)),
            Token::ObjectStart => self.object(stack, depth),
            Token::ArrayStart => self.array(stack, depth),
            _ => Err(self.unexpected("value", token)),
        }
    }

    /// The token after a comma, or `None` at `end`.
    #[inline]
    fn after_item(&mut self, stack: &mut Stack<'_>, end: Token) -> Result<Option<Token>, Raise> {
        match self.token(stack)? {
            Token::Comma => self.token(stack).map(Some),
            token if token == end => Ok(None),
            token if end == Token::ArrayEnd => Err(self.unexpected("comma or array end", token)),
            token => Err(self.unexpected("comma or object end", token)),
        }
    }

    /// The table grows key by key. Sizing it first would be faster, but would give another order than Redis's.
    fn object(&mut self, stack: &mut Stack<'_>, depth: usize) -> Result<(), Raise> {
        let table = stack.push_table(0, 0)?;
        let mut next = Some(self.token(stack)?).filter(|&token| token != Token::ObjectEnd);
        while let Some(key) = next {
            if key != Token::String {
                return Err(self.unexpected("object key string", key));
            }
            self.expect(stack, Token::Colon, "colon")?;
            let token = self.token(stack)?;
            self.value(stack, token, depth + 1)?;
            stack.set(table)?;
            next = self.after_item(stack, Token::ObjectEnd)?;
        }
        Ok(())
    }

    fn array(&mut self, stack: &mut Stack<'_>, depth: usize) -> Result<(), Raise> {
        let (table, mut len, mut is_made) = (stack.push_nil()?, 0, false);
        let mut next = Some(self.token(stack)?).filter(|&token| token != Token::ArrayEnd);
        while let Some(token) = next {
            self.value(stack, token, depth + 1)?;
            len += 1;
            if is_made {
                stack.set_element(table, len as i32)?;
            } else if len == WAITING_ELEMENTS || depth > MAX_WAITING_DEPTH {
                self.make_array(stack, table)?;
                is_made = true;
            }
            next = self.after_item(stack, Token::ArrayEnd)?;
        }
        if is_made { Ok(()) } else { self.make_array(stack, table) }
    }

    /// Puts a table at `table`, and moves the values above into it.
    fn make_array(&self, stack: &mut Stack<'_>, table: Position) -> Result<(), Raise> {
        let len = stack.top() - table;
        stack.push_table(len, 0)?;
        stack.replace(table);
        (1..=len as i32).rev().try_for_each(|index| stack.set_element(table, index))?;
        if self.marks_arrays {
            let metatable = stack.push_table(0, 1)?;
            stack.set_field(metatable, ARRAY_MARK, |stack| stack.push_boolean(true))?;
            stack.set_metatable(table);
        }
        Ok(())
    }

    #[inline]
    fn token(&mut self, stack: &mut Stack<'_>) -> Result<Token, Raise> {
        while matches!(self.input.get(self.at), Some(b' ' | b'\t' | b'\n' | b'\r')) {
            self.at += 1;
        }
        self.token_start = self.at;
        let punctuation = match self.input.get(self.at) {
            None | Some(0) => return Ok(Token::End),
            Some(b'"') => return self.string(stack),
            Some(b'{') => Token::ObjectStart,
            Some(b'}') => Token::ObjectEnd,
            Some(b'[') => Token::ArrayStart,
            Some(b']') => Token::ArrayEnd,
            Some(b':') => Token::Colon,
            Some(b',') => Token::Comma,
            Some(_) => return self.word(stack),
        };
        self.at += 1;
        Ok(punctuation)
    }

    fn word(&mut self, stack: &mut Stack<'_>) -> Result<Token, Raise> {
        let rest = &self.input[self.at..];
        let (token, len) = match rest {
            [b't', b'r', b'u', b'e', ..] => stack.push_boolean(true).map(|_| (Token::Boolean, 4))?,
            [b'f', b'a', b'l', b's', b'e', ..] => stack.push_boolean(false).map(|_| (Token::Boolean, 5))?,
            [b'n', b'u', b'l', b'l', ..] => stack.push_null().map(|_| (Token::Null, 4))?,
            _ => {
                let is_numeric = matches!(rest[0], b'-' | b'0'..=b'9');
                let is_extension = is_beyond_json(rest);
                if is_extension && Setting::DecodesInvalidNumbers.get(stack)? == 0
                    || !is_extension && !is_numeric
                {
                    return Ok(if is_numeric { Token::InvalidNumber } else { Token::Invalid });
                }
                let Some((number, len)) = leading_number(rest) else { return Ok(Token::InvalidNumber) };
                stack.push_number(number).map(|_| (Token::Number, len))?
            }
        };
        self.at += len;
        Ok(token)
    }

    fn string(&mut self, stack: &mut Stack<'_>) -> Result<Token, Raise> {
        self.at += 1;
        self.unescaped.clear();
        let fault = loop {
            let rest = &self.input[self.at..];
            let plain = rest.iter().position(|byte| matches!(byte, b'"' | b'\\' | 0)).unwrap_or(rest.len());
            let (text, rest) = rest.split_at(plain);
            self.at += plain;
            if rest.first() == Some(&b'"') {
                self.at += 1;
                if self.unescaped.is_empty() {
                    return stack.push_string(text).map(|_| Token::String);
                }
                self.unescaped.extend_from_slice(text);
                return stack.push_string(&self.unescaped).map(|_| Token::String);
            }
            let (character, len) = match *rest {
                [b'\\', letter @ (b'"' | b'\\' | b'/'), ..] => (char::from(letter), 2),
                [b'\\', b'b', ..] => ('\x08', 2),
                [b'\\', b't', ..] => ('\t', 2),
                [b'\\', b'n', ..] => ('\n', 2),
                [b'\\', b'f', ..] => ('\x0c', 2),
                [b'\\', b'r', ..] => ('\r', 2),
                [b'\\', b'u', ..] if let Some(escaped) = unicode_escape(rest) => escaped,
                [b'\\', b'u', ..] => break Token::InvalidUnicode,
                [b'\\', ..] => break Token::InvalidEscape,
                _ => break Token::UnfinishedString,
            };
            self.unescaped.extend_from_slice(text);
            self.unescaped.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            self.at += len;
        };
        self.token_start = self.at;
        Ok(fault)
    }
}

/// The character that one `\u` escape or a surrogate pair stands for, and the length of its escapes.
fn unicode_escape(text: &[u8]) -> Option<(char, usize)> {
    let units = text.chunks_exact(6).map_while(|escape| {
        let mut digits = escape.strip_prefix(b"\\u")?.iter();
        digits.try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
    });
    let character = char::decode_utf16(units).next()?.ok()?;
    Some((character, 6 * character.len_utf16()))
}

fn starts_with_word(text: &[u8], word: &str) -> bool {
    text.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()))
}

/// Whether this starts like a number that C can read but JSON does not have.
fn is_beyond_json(text: &[u8]) -> bool {
    match text.strip_prefix(b"-").unwrap_or(text) {
        [b'1'..=b'9', ..] => false,
        [b'0', next, ..] => matches!(next, b'x' | b'X' | b'0'..=b'9'),
        magnitude => {
            text[0] == b'+' || starts_with_word(magnitude, "inf") || starts_with_word(magnitude, "nan")
        }
    }
}

/// The longest start of `text` that `strtod` would read, and its length.
fn leading_number(text: &[u8]) -> Option<(f64, usize)> {
    let sign = |at: usize| usize::from(matches!(text.get(at), Some(b'+' | b'-')));
    let digits =
        |at: usize, radix| text[at..].iter().take_while(|&&byte| char::from(byte).is_digit(radix)).count();
    let mantissa_end = |start: usize, radix| {
        let whole = digits(start, radix);
        let fraction = (text.get(start + whole) == Some(&b'.')).then(|| digits(start + whole + 1, radix));
        (whole + fraction.unwrap_or(0) > 0).then(|| start + whole + fraction.map_or(0, |len| len + 1))
    };
    let start = sign(0);
    let hexadecimal = starts_with_word(&text[start..], "0x").then(|| mantissa_end(start + 2, 16)).flatten();
    let Some(mut end) = hexadecimal.or_else(|| mantissa_end(start, 10)) else {
        let words = [("infinity", f64::INFINITY), ("inf", f64::INFINITY), ("nan", f64::NAN)];
        let (word, magnitude) = words.into_iter().find(|(word, _)| starts_with_word(&text[start..], word))?;
        return Some((if text[0] == b'-' { -magnitude } else { magnitude }, start + word.len()));
    };
    if starts_with_word(&text[end..], if hexadecimal.is_some() { "p" } else { "e" }) {
        let exponent = end + 1 + sign(end + 1);
        if let len @ 1.. = digits(exponent, 10) {
            end = exponent + len;
        }
    }
    Some((parse_double_loosely(&text[..end])?, end))
}
