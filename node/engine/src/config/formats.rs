//! How the values of directives are written.

use std::path::PathBuf;
use std::time::Duration;

use levee_common::http_port::HttpPort;
use levee_common::number::parse_integer;

use super::Notifications;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ValueError {
    #[error("argument couldn't be parsed into an integer")]
    NotInteger,
    #[error("argument must be a memory value")]
    NotMemory,
    #[error("argument must be between {0} and {1} inclusive")]
    OutOfRange(i64, i64),
    #[error("argument must be 'yes' or 'no'")]
    NotYesOrNo,
    #[error("argument(s) must be one of the following: {0}")]
    NotOneOf(String),
    #[error("argument must be a port, auto, or 0 for none")]
    NotPortOrAuto,
    #[error("argument must not be empty")]
    Empty,
    #[error("Invalid event class character. Use 'Ag$lshzxeKEtmdn'.")]
    EventClass,
    #[error("argument must be a class (normal, replica or pubsub), two sizes and seconds, once or more")]
    OutputLimits,
    #[error("argument must be up to 64 pairs of a key prefix, with no '*' but at its end, and a percentage")]
    JitterRules,
    #[error("argument must be up to {0} numbers from 0 to 100")]
    Percentiles(usize),
    #[error("Invalid save parameters")]
    SaveRules,
    #[error("argument must be the name of a file in the data folder, not a path")]
    NotFileName,
    #[error("argument must be an octal number, up to 777")]
    NotMode,
    #[error("argument must be three numbers from -2000 to 2000")]
    OomScores,
    #[error("{0}")]
    Refused(&'static str),
    #[error("only '{only}' is accepted, as {reason}")]
    Unsupported { only: &'static str, reason: &'static str },
}

/// Turns text into a `T`, and back.
pub trait Format<T> {
    fn parse(&self, text: &str) -> Result<T, ValueError>;
    fn show(&self, value: &T) -> String;
}

/// A whole number, from the first to the second.
pub struct Integer(pub i64, pub i64);

impl Integer {
    fn check<T: TryFrom<i64>>(&self, number: i64) -> Result<T, ValueError> {
        let fitting = T::try_from(number).ok().filter(|_| (self.0..=self.1).contains(&number));
        fitting.ok_or(ValueError::OutOfRange(self.0, self.1))
    }
}

impl<T: TryFrom<i64> + ToString> Format<T> for Integer {
    fn parse(&self, text: &str) -> Result<T, ValueError> {
        self.check(parse_integer(text.as_bytes()).ok_or(ValueError::NotInteger)?)
    }

    fn show(&self, value: &T) -> String {
        value.to_string()
    }
}

/// Empty leaves the choice to the kind of node.
pub struct PortOrAuto;

impl Format<Option<HttpPort>> for PortOrAuto {
    fn parse(&self, text: &str) -> Result<Option<HttpPort>, ValueError> {
        (!text.is_empty()).then(|| text.parse()).transpose().map_err(|_| ValueError::NotPortOrAuto)
    }

    fn show(&self, value: &Option<HttpPort>) -> String {
        value.map(|port| port.to_string()).unwrap_or_default()
    }
}

/// A number of bytes, from the first to the second. `1k` is 1000 and `1kb` is 1024; likewise for `m` and `g`.
pub struct Bytes(pub i64, pub i64);

impl Format<usize> for Bytes {
    fn parse(&self, text: &str) -> Result<usize, ValueError> {
        let (digits, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let unit = match &*unit.to_ascii_lowercase() {
            "" | "b" => 1,
            "k" => 1_000,
            "m" => 1_000_000,
            "g" => 1_000_000_000,
            "kb" => 1 << 10,
            "mb" => 1 << 20,
            "gb" => 1 << 30,
            _ => return Err(ValueError::NotMemory),
        };
        let bytes = digits.parse::<i64>().ok().and_then(|count| count.checked_mul(unit));
        Integer(self.0, self.1).check(bytes.ok_or(ValueError::NotMemory)?)
    }

    fn show(&self, value: &usize) -> String {
        value.to_string()
    }
}

/// Up to so many seconds.
pub struct Seconds(pub i64);

impl Format<Duration> for Seconds {
    fn parse(&self, text: &str) -> Result<Duration, ValueError> {
        Integer(0, self.0).parse(text).map(Duration::from_secs)
    }

    fn show(&self, value: &Duration) -> String {
        value.as_secs().to_string()
    }
}

pub struct Millis;

impl Format<Duration> for Millis {
    fn parse(&self, text: &str) -> Result<Duration, ValueError> {
        Integer(0, i64::MAX).parse(text).map(Duration::from_millis)
    }

    fn show(&self, value: &Duration) -> String {
        value.as_millis().to_string()
    }
}

pub struct YesOrNo;

impl Format<bool> for YesOrNo {
    fn parse(&self, text: &str) -> Result<bool, ValueError> {
        OneOf(&[("yes", true), ("no", false)]).parse(text).map_err(|_| ValueError::NotYesOrNo)
    }

    fn show(&self, value: &bool) -> String {
        if *value { "yes" } else { "no" }.into()
    }
}

pub struct OneOf<T: 'static>(pub &'static [(&'static str, T)]);

impl<T: Copy + PartialEq> Format<T> for OneOf<T> {
    fn parse(&self, text: &str) -> Result<T, ValueError> {
        let found = self.0.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        let names = || self.0.iter().map(|&(name, _)| name).collect::<Vec<_>>().join(", ");
        found.map(|&(_, value)| value).ok_or_else(|| ValueError::NotOneOf(names()))
    }

    fn show(&self, value: &T) -> String {
        self.0.iter().find(|(_, named)| named == value).map_or("", |&(name, _)| name).into()
    }
}

/// A path. Where it is optional, the empty one means none.
pub struct Path;

impl Format<Option<PathBuf>> for Path {
    fn parse(&self, text: &str) -> Result<Option<PathBuf>, ValueError> {
        Ok((!text.is_empty()).then(|| text.into()))
    }

    fn show(&self, value: &Option<PathBuf>) -> String {
        value.as_ref().map(|path| path.display().to_string()).unwrap_or_default()
    }
}

impl Format<PathBuf> for Path {
    fn parse(&self, text: &str) -> Result<PathBuf, ValueError> {
        if text.is_empty() { Err(ValueError::Empty) } else { Ok(text.into()) }
    }

    fn show(&self, value: &PathBuf) -> String {
        value.display().to_string()
    }
}

/// A letter for each class of keyspace event.
pub struct EventLetters;

impl Format<Notifications> for EventLetters {
    fn parse(&self, text: &str) -> Result<Notifications, ValueError> {
        Notifications::parse(text).ok_or(ValueError::EventClass)
    }

    fn show(&self, value: &Notifications) -> String {
        value.to_string()
    }
}

/// One or more words.
pub struct Words;

impl Format<Vec<String>> for Words {
    fn parse(&self, text: &str) -> Result<Vec<String>, ValueError> {
        let words: Vec<_> = text.split_whitespace().map(String::from).collect();
        if words.is_empty() { Err(ValueError::Empty) } else { Ok(words) }
    }

    fn show(&self, value: &Vec<String>) -> String {
        value.join(" ")
    }
}
