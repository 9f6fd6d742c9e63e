//! Replies decoded into a tree, for tools and other paths where speed is not the point.

use super::MalformedReply;
use super::scan::Token;
use crate::number::parse_integer;

const MAX_DEPTH: usize = 128;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    Null,
    Status(&'a [u8]),
    Error(&'a [u8]),
    Integer(i64),
    Boolean(bool),
    /// A double or a big number, as it was written.
    Number(&'a [u8]),
    /// A bulk string, or a verbatim one without its format prefix.
    Bulk(&'a [u8]),
    Array(Vec<Self>),
    Set(Vec<Self>),
    Push(Vec<Self>),
    /// Keys and values in turn.
    Map(Vec<Self>),
}

impl<'a> Value<'a> {
    /// The first reply in `input` and its size, once all of it is there.
    pub fn decode(input: &'a [u8]) -> Result<Option<(Self, usize)>, MalformedReply> {
        Self::decode_nested(input, 0)
    }

    fn decode_nested(input: &'a [u8], depth: usize) -> Result<Option<(Self, usize)>, MalformedReply> {
        let Some(token) = Token::read(input)? else { return Ok(None) };
        let Some(children) = token.children else { return Ok(Some((Self::scalar(token), token.size))) };
        if depth == MAX_DEPTH {
            return Err(MalformedReply);
        }
        let (mut items, mut size) = (Vec::new(), token.size);
        for _ in 0..children {
            let Some((item, item_size)) = Self::decode_nested(&input[size..], depth + 1)? else {
                return Ok(None);
            };
            items.push(item);
            size += item_size;
        }
        let aggregate = match token.marker {
            b'~' => Self::Set(items),
            b'>' => Self::Push(items),
            b'%' => Self::Map(items),
            _ => Self::Array(items),
        };
        Ok(Some((aggregate, size)))
    }

    fn scalar(token: Token<'a>) -> Self {
        match (token.marker, token.text) {
            (b'_', _) | (_, None) => Self::Null,
            (b'+', Some(text)) => Self::Status(text),
            (b'-' | b'!', Some(text)) => Self::Error(text),
            (b':', Some(text)) => parse_integer(text).map_or(Self::Number(text), Self::Integer),
            (b'#', Some(text)) => Self::Boolean(text == b"t"),
            (b',' | b'(', Some(text)) => Self::Number(text),
            (b'=', Some(text)) => Self::Bulk(text.get(4..).unwrap_or_default()),
            (_, Some(text)) => Self::Bulk(text),
        }
    }

    /// The elements of any aggregate.
    pub fn items(&self) -> Option<&[Self]> {
        match self {
            Self::Array(items) | Self::Set(items) | Self::Push(items) | Self::Map(items) => Some(items),
            _ => None,
        }
    }
}
