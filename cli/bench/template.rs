//! Requests with placeholders, encoded once so that sending one is a copy and a few digits.

use std::ops::Range;

use anyhow::{Result, ensure};
use levee_common::resp::split_words;

/// Enough for any `u32`.
const MAX_DIGITS: usize = 10;

const DIGIT_PAIRS: [[u8; 2]; 100] = {
    let (mut pairs, mut number) = ([[0; 2]; 100], 0);
    while number < 100 {
        pairs[number as usize] = [b'0' + number / 10, b'0' + number % 10];
        number += 1;
    }
    pairs
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Key,
    Member,
    Number,
}

/// Something drawn for each request: `{key}` has no label, and `{key2}` has the label 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variable {
    pub kind: Kind,
    pub label: Option<u16>,
}

/// How numbers become names of one length, such as `key:000000001234`.
pub struct NameFormat {
    /// The name of number 0.
    zero: Vec<u8>,
    /// How many digits at the end can differ from it.
    digits: usize,
}

impl NameFormat {
    pub fn new(prefix: &str, size: usize, highest: u32) -> Result<Self> {
        let digits = highest.checked_ilog10().unwrap_or(0) as usize + 1;
        ensure!(digits <= size, "{size} bytes cannot hold the number {highest}");
        // The prefix depends on the size alone, so that runs over different ranges share their names.
        let mut zero: Vec<u8> = prefix.bytes().take(size.saturating_sub(MAX_DIGITS)).collect();
        zero.resize(size, b'0');
        Ok(Self { zero, digits })
    }
}

/// What placeholders look like on the wire.
pub struct Formats {
    pub key: NameFormat,
    pub member: NameFormat,
    pub value: Vec<u8>,
}

/// Where a variable's digits go.
struct Patch {
    digits: Range<usize>,
    variable: usize,
}

/// A stretch of a request whose length never changes.
#[derive(Default)]
struct Segment {
    bytes: Vec<u8>,
    patches: Vec<Patch>,
    /// Servers refuse integers with leading zeros, so a number varies in length and ends the segment.
    then_number: Option<usize>,
}

/// One or more commands that are sent together and count as one request.
pub struct Template {
    segments: Vec<Segment>,
    /// The segment and the bytes of the word that decides the slot.
    routing_word: (usize, Range<usize>),
    /// `{key}` comes first, whether or not it is used.
    pub variables: Vec<Variable>,
    pub commands: usize,
}

impl Template {
    pub fn parse(text: &str, formats: &Formats) -> Result<Self> {
        let words = split_words(text.as_bytes()).map_err(|_| anyhow::anyhow!("its quotes are unbalanced"))?;
        let mut variables = vec![Variable { kind: Kind::Key, label: None }];
        let (mut segments, mut open) = (Vec::new(), Segment::default());
        let (mut first_key, mut first_argument) = (None, None);
        let mut commands = 0;
        for command in words.split(|word| word == b";") {
            ensure!(!command.is_empty(), "it has an empty command");
            commands += 1;
            open.bytes.extend(format!("*{}\r\n", command.len()).bytes());
            for (position, word) in command.iter().enumerate() {
                if let Some((number @ Variable { kind: Kind::Number, .. }, [])) = leading_variable(word) {
                    open.then_number = Some(intern(&mut variables, number));
                    segments.push(std::mem::take(&mut open));
                    continue;
                }
                let word = expand(word, formats, &mut variables)?;
                let has_key = word.patches.iter().any(|patch| variables[patch.variable].kind == Kind::Key);
                let place = (segments.len(), open.append_bulk(word));
                if has_key {
                    first_key.get_or_insert(place);
                } else if position > 0 {
                    first_argument.get_or_insert(place);
                }
            }
        }
        segments.push(open);
        let routing_word = first_key.or(first_argument).unwrap_or_default();
        Ok(Self { segments, routing_word, variables, commands })
    }

    /// Appends the request, given a value for each variable. Returns where in `out` its routing word is.
    #[inline]
    pub fn render(&self, values: &[u32], out: &mut Vec<u8>) -> Range<usize> {
        let (routing_segment, word) = &self.routing_word;
        let mut routing_start = 0;
        for (index, segment) in self.segments.iter().enumerate() {
            let start = out.len();
            if index == *routing_segment {
                routing_start = start;
            }
            out.extend_from_slice(&segment.bytes);
            for patch in &segment.patches {
                write_digits(&mut out[start..][patch.digits.clone()], values[patch.variable]);
            }
            if let Some(variable) = segment.then_number {
                let (mut number, mut length) = (itoa::Buffer::new(), itoa::Buffer::new());
                let number = number.format(values[variable]);
                for part in ["$", length.format(number.len()), "\r\n", number, "\r\n"] {
                    out.extend_from_slice(part.as_bytes());
                }
            }
        }
        routing_start + word.start..routing_start + word.end
    }
}

impl Segment {
    /// Appends `word` as a bulk string, and returns where its content is.
    fn append_bulk(&mut self, word: Segment) -> Range<usize> {
        self.bytes.extend(format!("${}\r\n", word.bytes.len()).bytes());
        let start = self.bytes.len();
        self.patches.extend(word.patches.into_iter().map(|Patch { digits, variable }| Patch {
            digits: start + digits.start..start + digits.end,
            variable,
        }));
        self.bytes.extend_from_slice(&word.bytes);
        self.bytes.extend_from_slice(b"\r\n");
        start..start + word.bytes.len()
    }
}

/// One word, with room made for its placeholders.
fn expand(mut rest: &[u8], formats: &Formats, variables: &mut Vec<Variable>) -> Result<Segment> {
    let mut word = Segment::default();
    while let [byte, after_byte @ ..] = rest {
        if let Some(after) = rest.strip_prefix(b"{value}") {
            word.bytes.extend_from_slice(&formats.value);
            rest = after;
        } else if let Some((variable, after)) = leading_variable(rest) {
            ensure!(variable.kind != Kind::Number, "{{number}} must be a whole word");
            let format = if variable.kind == Kind::Key { &formats.key } else { &formats.member };
            word.bytes.extend_from_slice(&format.zero);
            let digits = word.bytes.len() - format.digits..word.bytes.len();
            word.patches.push(Patch { digits, variable: intern(variables, variable) });
            rest = after;
        } else {
            word.bytes.push(*byte);
            rest = after_byte;
        }
    }
    Ok(word)
}

/// The variable that `text` starts with, and what follows it.
fn leading_variable(text: &[u8]) -> Option<(Variable, &[u8])> {
    let names = [("{key", Kind::Key), ("{member", Kind::Member), ("{number", Kind::Number)];
    let (kind, rest) =
        names.iter().find_map(|(name, kind)| Some((*kind, text.strip_prefix(name.as_bytes())?)))?;
    let (label, rest) = rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let label = if label.is_empty() { None } else { Some(str::from_utf8(label).ok()?.parse().ok()?) };
    Some((Variable { kind, label }, rest.strip_prefix(b"}")?))
}

fn intern(variables: &mut Vec<Variable>, variable: Variable) -> usize {
    variables.iter().position(|known| *known == variable).unwrap_or_else(|| {
        variables.push(variable);
        variables.len() - 1
    })
}

/// Two digits at a time, because the chain of divisions is the dearest part of rendering.
#[inline]
fn write_digits(digits: &mut [u8], mut number: u32) {
    let (odd_digit, pairs) = digits.as_rchunks_mut();
    for pair in pairs.iter_mut().rev() {
        *pair = DIGIT_PAIRS[(number % 100) as usize];
        number /= 100;
    }
    if let [digit] = odd_digit {
        *digit = b'0' + number as u8;
    }
}

#[cfg(test)]
mod tests {
    use levee_common::resp::{Value, encode_request};
    use proptest::prelude::*;

    use super::*;

    fn parse(text: &str) -> Result<Template> {
        let formats = Formats {
            key: NameFormat::new("key:", 16, u32::MAX)?,
            member: NameFormat::new("mem:", 3, 999)?,
            value: b"vvv".to_vec(),
        };
        Template::parse(text, &formats)
    }

    #[test]
    fn a_template_renders_as_the_commands_it_describes() {
        let key = "key:000000000007";
        for (template, expected, routing_word) in [
            ("PING", "PING", ""),
            ("SET {key} {value}", "SET key:000000000007 vvv", key),
            ("MGET {key} {key2} {key}", "MGET key:000000000007 key:000000000042 key:000000000007", key),
            ("ZADD board {number} {member}", "ZADD board 42 900", "board"),
            ("X {number} {{key}}:{tag}", "X 42 {key:000000000007}:{tag}", "{key:000000000007}:{tag}"),
            ("EVAL 'return{1};' 1 {key}", "EVAL return{1}; 1 key:000000000007", key),
            ("MULTI ; INCR {key} ; EXEC", "MULTI ; INCR key:000000000007 ; EXEC", key),
        ] {
            let (mut rendered, mut encoded) = (b"earlier".to_vec(), b"earlier".to_vec());
            let word = parse(template).unwrap().render(&[7, 42, 900], &mut rendered);
            for command in expected.split(" ; ") {
                encode_request(&mut encoded, &command.split(' ').collect::<Vec<_>>());
            }
            assert_eq!(str::from_utf8(&rendered), str::from_utf8(&encoded));
            assert_eq!(&rendered[word], routing_word.as_bytes(), "{template}");
        }
    }

    #[test]
    fn mistakes_are_named() {
        for (template, error) in [
            ("", "it has an empty command"),
            ("MULTI ; ; EXEC", "it has an empty command"),
            ("GET 'a", "its quotes are unbalanced"),
            ("GET a{number}", "{number} must be a whole word"),
        ] {
            assert_eq!(parse(template).err().unwrap().to_string(), error);
        }
    }

    proptest! {
        #[test]
        fn whatever_parses_renders_whole_commands(
            text in r"(\{key\}|\{member[0-9]{0,6}\}| \{number\} |\{value\}|\{key| ; |[{}' a2é]){0,12}",
            value in 0..1000u32,
        ) {
            let Ok(template) = parse(&text) else { return Ok(()) };
            let mut out = Vec::new();
            let word = template.render(&vec![value; template.variables.len()], &mut out);
            prop_assert!(word.end <= out.len());
            let mut rest = &out[..];
            for _ in 0..template.commands {
                rest = &rest[Value::decode(rest).unwrap().unwrap().1..];
            }
            prop_assert!(rest.is_empty());
        }
    }
}
