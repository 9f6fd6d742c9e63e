//! The words of `ACL SETUSER`. A password is hashed as it is read, so a rule may be sent and stored.

use serde::{Deserialize, Serialize};

use super::commands::CommandRule;
use super::patterns::{Access, KeyPattern};
use super::{ChangeError, MAX_RULES, MAX_USER_BYTES, PasswordHash, is_separator, words};
use crate::command::{Excerpt, Keyword};
use crate::glob::Pattern;

/// Which channels a new user or selector has: `acl-pubsub-default`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ChannelDefault {
    #[default]
    None,
    All,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rule {
    Enabled(bool),
    SkipsSanitizing(bool),
    NoPassword,
    ResetPasswords,
    AddPassword(PasswordHash),
    RemovePassword(PasswordHash),
    AddSelector(Vec<Grant>),
    ClearSelectors,
    Reset,
    Grant(Grant),
}

/// A rule that a selector may have.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Grant {
    /// Starts over with all keys, or with none. Likewise the next two.
    AllKeys(bool),
    AllChannels(bool),
    AllCommands(bool),
    Keys(KeyPattern),
    Channels(Box<[u8]>),
    Commands(CommandRule),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum RuleError {
    #[error("Syntax error")]
    Syntax,
    #[error("Unknown command or category name in ACL")]
    Unknown,
    #[error(
        "Adding a pattern after the * pattern (or the 'allkeys' flag) is not valid and does not have any effect. \
         Try 'resetkeys' to start with an empty list of patterns"
    )]
    AfterAllKeys,
    #[error(
        "Adding a pattern after the * pattern (or the 'allchannels' flag) is not valid and does not have any \
         effect. Try 'resetchannels' to start with an empty list of channels"
    )]
    AfterAllChannels,
    #[error("The password you are trying to remove from the user does not exist")]
    NoSuchPassword,
    #[error(
        "The password hash must be exactly 64 characters and contain only lowercase hexadecimal characters"
    )]
    BadHash,
    #[error("Allowing first-arg of a subcommand is not supported")]
    SubcommandArgument,
    #[error("The pattern is too long from its first '*' or '[' on")]
    CostlyPattern,
}

impl Rule {
    /// A selector may be one word, or be spread over several.
    pub fn parse_all(mut rest: &[&[u8]]) -> Result<Vec<Self>, ChangeError> {
        let is_password = |word: &&&[u8]| matches!(word, [b'>' | b'<', ..]);
        let size: usize = rest.iter().filter(|word| !is_password(word)).map(|word| word.len()).sum();
        if size > MAX_USER_BYTES {
            return Err(ChangeError::UserTooLarge);
        }
        if rest
            .iter()
            .map(|word| if is_password(&word) { 1 } else { words(word).count().max(1) })
            .sum::<usize>()
            > MAX_RULES
        {
            return Err(ChangeError::TooManyRules);
        }
        let mut rules = Vec::new();
        while let [first, ..] = rest {
            let last = match first {
                [b'(', ..] => rest.iter().position(|word| word.ends_with(b")")),
                _ => Some(0),
            };
            let (own, after) = rest.split_at(last.ok_or_else(|| ChangeError::Parenthesis(quote(first)))? + 1);
            let text = own.join(&b' ');
            if says_something(&text) {
                rules.push(Self::parse(&text).map_err(|cause| ChangeError::Rule(quote(&text), cause))?);
            }
            rest = after;
        }
        Ok(rules)
    }

    fn parse(text: &[u8]) -> Result<Self, RuleError> {
        let hash = |digits| PasswordHash::from_hex(digits).ok_or(RuleError::BadHash);
        Ok(match (text, &*Keyword::new(text)) {
            ([b'>', password @ ..], _) => Self::AddPassword(PasswordHash::of(password)),
            ([b'<', password @ ..], _) => Self::RemovePassword(PasswordHash::of(password)),
            ([b'#', digits @ ..], _) => Self::AddPassword(hash(digits)?),
            ([b'!', digits @ ..], _) => Self::RemovePassword(hash(digits)?),
            // Written out again, such a word would close the selector early.
            ([b'(', inner @ .., b')'], _) if words(inner).any(|word| word.ends_with(b")")) => {
                return Err(RuleError::Syntax);
            }
            ([b'(', inner @ .., b')'], _) => Self::AddSelector(
                words(inner)
                    .filter(|word| says_something(word))
                    .map(Grant::parse)
                    .collect::<Result<_, _>>()?,
            ),
            (_, b"ON") => Self::Enabled(true),
            (_, b"OFF") => Self::Enabled(false),
            (_, b"SKIP-SANITIZE-PAYLOAD") => Self::SkipsSanitizing(true),
            (_, b"SANITIZE-PAYLOAD") => Self::SkipsSanitizing(false),
            (_, b"NOPASS") => Self::NoPassword,
            (_, b"RESETPASS") => Self::ResetPasswords,
            (_, b"CLEARSELECTORS") => Self::ClearSelectors,
            (_, b"RESET") => Self::Reset,
            _ => Self::Grant(Grant::parse(text)?),
        })
    }

    /// Why a rule that is well formed does not apply to a user.
    pub fn refusal(&self, cause: RuleError) -> ChangeError {
        let text = match self {
            Self::RemovePassword(_) => b"<".into(),
            Self::Grant(grant) => grant.to_rule(),
            Self::AddSelector(grants) => {
                [b"(", &*Vec::from_iter(grants.iter().map(Grant::to_rule)).join(&b' '), b")"].concat()
            }
            _ => Vec::new(),
        };
        ChangeError::Rule(quote(&text), cause)
    }
}

impl Grant {
    fn parse(text: &[u8]) -> Result<Self, RuleError> {
        Ok(match (text, &*Keyword::new(text)) {
            (_, b"ALLKEYS" | b"~*") => Self::AllKeys(true),
            (_, b"RESETKEYS") => Self::AllKeys(false),
            (_, b"ALLCHANNELS" | b"&*") => Self::AllChannels(true),
            (_, b"RESETCHANNELS") => Self::AllChannels(false),
            (_, b"ALLCOMMANDS" | b"+@ALL") => Self::AllCommands(true),
            (_, b"NOCOMMANDS" | b"-@ALL") => Self::AllCommands(false),
            ([b'~', text @ ..], _) => Self::Keys(KeyPattern { text: pattern(text)?, access: Access::BOTH }),
            ([b'%', rest @ ..], _) => {
                let mut parts = rest.splitn(2, |&byte| byte == b'~');
                let access = match &*Keyword::new(parts.next().unwrap_or_default()) {
                    b"R" => Access::READ,
                    b"W" => Access::WRITE,
                    b"RW" | b"WR" => Access::BOTH,
                    _ => return Err(RuleError::Syntax),
                };
                Self::Keys(KeyPattern { text: pattern(parts.next().unwrap_or_default())?, access })
            }
            ([b'&', text @ ..], _) => Self::Channels(pattern(text)?),
            ([sign @ (b'+' | b'-'), name @ ..], _) => {
                Self::Commands(CommandRule::parse(*sign == b'+', name)?)
            }
            _ => return Err(RuleError::Syntax),
        })
    }

    fn to_rule(&self) -> Vec<u8> {
        match self {
            Self::AllKeys(all) => if *all { "~*" } else { "resetkeys" }.into(),
            Self::AllChannels(all) => if *all { "&*" } else { "resetchannels" }.into(),
            Self::AllCommands(all) => if *all { "+@all" } else { "-@all" }.into(),
            Self::Keys(pattern) => pattern.to_rule(),
            Self::Channels(pattern) => [b"&", &**pattern].concat(),
            Self::Commands(rule) => rule.to_rule(),
        }
    }
}

/// Valkey writes `alldbs` in every user's line, and every user here has all databases.
fn says_something(word: &[u8]) -> bool {
    !word.is_empty() && !word.eq_ignore_ascii_case(b"alldbs")
}

fn pattern(text: &[u8]) -> Result<Box<[u8]>, RuleError> {
    match Pattern::checked(text) {
        _ if text.iter().any(is_separator) => Err(RuleError::Syntax),
        Ok(_) => Ok(text.into()),
        Err(_) => Err(RuleError::CostlyPattern),
    }
}

/// A rule for an error message, up to where a password may start. A bad hash is often a password with the wrong sign.
fn quote(text: &[u8]) -> String {
    let starts_word = |at: usize| at == 0 || text[at - 1] == b'(' || is_separator(&text[at - 1]);
    match (0..text.len()).find(|&at| b"><#!".contains(&text[at]) && starts_word(at)) {
        Some(sign) => format!("{}(redacted)", Excerpt::new(&text[..=sign])),
        None => Excerpt::new(text).to_string(),
    }
}
