//! The ACL file: a line for each user, as `ACL LIST` shows it.

use std::sync::Arc;

use super::{ChangeError, ChannelDefault, Definition, RuleError, User, Users, words};

/// A comment may be of any length, so this is well above what the rules can take.
pub const MAX_LEN: usize = 8 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{line}: {fault}")]
pub struct Mistake {
    pub line: usize,
    fault: Fault,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("the line should start with user keyword followed by the username")]
    NoKeyword,
    #[error("the file is not UTF-8 text; save it as UTF-8")]
    Encoding,
    #[error("{}", describe(.0))]
    User(ChangeError),
}

/// Words an error for a file. A word that is no rule is not quoted, as it may be the rest of a password.
pub fn describe(error: &ChangeError) -> String {
    match error {
        ChangeError::Rule(_, RuleError::Syntax) => {
            "Syntax error: a word is no rule; a password needs its '>', and a comment a line of its own"
                .into()
        }
        ChangeError::Rule(rule, cause) => format!("Error in applying operation '{rule}': {cause}"),
        other => other.to_string(),
    }
}

/// `default` is used if the file does not define that user.
pub fn parse(text: &[u8], channels: ChannelDefault, default: &Arc<User>) -> Result<Users, Mistake> {
    if matches!(text, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
        return Err(Mistake { line: 1, fault: Fault::Encoding });
    }
    let lines = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).split(|&byte| byte == b'\n');
    let lines = lines.flat_map(|line| line.strip_suffix(b"\r").unwrap_or(line).split(|&byte| byte == b'\r'));
    let mut definitions = Vec::new();
    for (text, line) in lines.zip(1..) {
        let parsed = match &Vec::from_iter(words(text))[..] {
            [] | [[b'#', ..], ..] => continue,
            [keyword, words @ ..] if keyword.eq_ignore_ascii_case(b"user") => {
                Definition::parse(words).map_err(Fault::User)
            }
            _ => Err(Fault::NoKeyword),
        };
        definitions.push((line, parsed.map_err(|fault| Mistake { line, fault })?));
    }
    Users::define(definitions.iter().map(|(_, definition)| definition), channels, default)
        .map_err(|(index, error)| Mistake { line: definitions[index].0, fault: Fault::User(error) })
}

pub fn write(users: &Users) -> Vec<u8> {
    users.iter().flat_map(|user| [user.line(), b"\n"]).flatten().copied().collect()
}

/// A user's line for a `redis.conf`, where quotes have a meaning.
pub fn directive(user: &User) -> String {
    let quoted = words(user.line()).map(|word| match word.escape_ascii().to_string() {
        plain if plain.len() == word.len() => plain,
        escaped => format!("\"{escaped}\""),
    });
    Vec::from_iter(quoted).join(" ")
}

/// Reads a user's name and rules, given as one text.
pub fn parse_definition(text: &str) -> Result<Definition, ChangeError> {
    Definition::parse(&Vec::from_iter(words(text.as_bytes())))
}
