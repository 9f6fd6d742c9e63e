//! All users, and the changes that are made to them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};

use super::rule::Rule;
use super::user::Account;
use super::{
    CLUSTER_LABEL, ChannelDefault, DEFAULT_USER, MAX_NAME_LEN, MAX_RULES, MAX_TOTAL_BYTES, MAX_USER_BYTES,
    MAX_USERS, Name, PasswordHash, RuleError, User,
};
use crate::command::{AclError, CommandError};

static OPEN_DEFAULT: LazyLock<Arc<User>> = LazyLock::new(|| Arc::new(Account::open(DEFAULT_USER).into()));

/// A user's name and some rules for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Definition {
    pub name: Name,
    rules: Vec<Rule>,
}

impl Definition {
    pub fn parse(words: &[&[u8]]) -> Result<Self, ChangeError> {
        let (name, rules) = words.split_first().ok_or(ChangeError::NameLength)?;
        Ok(Self { name: Name::parse(name)?, rules: Rule::parse_all(rules)? })
    }
}

/// It means the same wherever it is applied, and holds no password in clear.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    Set(Definition, ChannelDefault),
    Delete(BTreeSet<Name>),
}

impl Change {
    /// Reads the arguments of `ACL DELUSER`.
    pub fn delete(names: &[&[u8]]) -> Result<Self, ChangeError> {
        match names {
            _ if names.contains(&DEFAULT_USER.as_bytes()) => Err(ChangeError::DefaultUser),
            _ if names.contains(&CLUSTER_LABEL.as_bytes()) => Err(ChangeError::NameReserved),
            _ if names.iter().map(|name| name.len() + 1).sum::<usize>() > MAX_USER_BYTES => {
                Err(ChangeError::TooManyNames)
            }
            _ => Ok(Self::Delete(names.iter().map(|&name| Name(name.into())).collect())),
        }
    }

    /// What `requirepass` does.
    pub fn require(password: Option<PasswordHash>) -> Self {
        let rules = vec![Rule::ResetPasswords, password.map_or(Rule::NoPassword, Rule::AddPassword)];
        Self::Set(Definition { name: OPEN_DEFAULT.name().clone(), rules }, ChannelDefault::None)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum ChangeError {
    #[error("Error in ACL SETUSER modifier '{0}': {1}")]
    Rule(String, RuleError),
    #[error("Unmatched parenthesis in acl selector starting at '{0}'.")]
    Parenthesis(String),
    #[error("Usernames can't contain spaces or null characters")]
    NameSpaces,
    #[error("a user's name has 1 to {MAX_NAME_LEN} bytes")]
    NameLength,
    #[error("'{CLUSTER_LABEL}' is the cluster's own user, which cannot be changed")]
    NameReserved,
    #[error("The 'default' user cannot be removed")]
    DefaultUser,
    #[error("Duplicate user '{0}' found. A user can only be defined once in config files")]
    Duplicate(Name),
    #[error("a user may have at most {MAX_RULES} rules")]
    TooManyRules,
    #[error("at most {} KB of names can be given at once", MAX_USER_BYTES >> 10)]
    TooManyNames,
    #[error("a user's rules may take at most {} KB", MAX_USER_BYTES >> 10)]
    UserTooLarge,
    #[error("there may be at most {MAX_USERS} users, whose rules take at most {} MB together", MAX_TOTAL_BYTES >> 20)]
    Full,
}

impl From<ChangeError> for CommandError {
    fn from(error: ChangeError) -> Self {
        AclError::Refused(error.to_string().into()).into()
    }
}

/// Cheap to clone. At first there is only `default`, which is open to all and may do everything.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Users(Arc<BTreeMap<Name, Arc<User>>>);

impl Default for Users {
    fn default() -> Self {
        Self(Arc::new([(OPEN_DEFAULT.name().clone(), OPEN_DEFAULT.clone())].into()))
    }
}

impl Users {
    pub fn get(&self, name: &[u8]) -> Option<&Arc<User>> {
        self.0.get(name)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Arc<User>> {
        self.0.values()
    }

    /// Whether the map is one that changes could have made. Check this on users from another process.
    pub fn is_consistent(&self) -> bool {
        self.0.contains_key(DEFAULT_USER.as_bytes()) && self.0.iter().all(|(name, user)| name == user.name())
    }

    pub fn default_user(&self) -> &Arc<User> {
        &self.0[DEFAULT_USER.as_bytes()]
    }

    /// Whether anybody can get in without a password, as some user.
    pub fn is_open(&self) -> bool {
        self.iter().any(|user| user.is_open())
    }

    /// What `requirepass` shows: the default user's password, unless it has several or none.
    pub fn required_password(&self) -> Option<PasswordHash> {
        <[_; 1]>::try_from(&self.default_user().account.passwords[..]).ok().map(|[hash]| hash)
    }

    /// Adds `requirepass` to users from a file. Passwords that the file gives the default user win, as in Redis.
    pub fn requiring(mut self, password: Option<PasswordHash>) -> Self {
        if let Some(hash) = password.filter(|_| self.default_user().account.passwords.is_empty()) {
            let mut account = self.default_user().account.clone();
            (account.takes_any_password, account.passwords) = (false, vec![hash]);
            self.put(Arc::new(account.into()));
        }
        self
    }

    /// Returns how many users it has deleted. One that is refused changes nothing.
    pub fn apply(&mut self, change: &Change) -> Result<usize, ChangeError> {
        match change {
            Change::Set(definition, channels) => {
                let old = self.0.get(&definition.name);
                let user = build(old.map(|old| old.account.clone()), definition, *channels)?;
                let others = self.iter().filter(|other| other.name() != user.name());
                check_room(
                    others.fold((0, 0), |(count, bytes), it| (count + 1, bytes + it.line().len())),
                    &user,
                )?;
                self.put(Arc::new(user));
                Ok(0)
            }
            Change::Delete(names) => {
                let names = names.iter().filter(|name| name.as_bytes() != DEFAULT_USER.as_bytes());
                Ok(names.filter_map(|name| Arc::make_mut(&mut self.0).remove(name)).count())
            }
        }
    }

    /// The users that a file defines, each from nothing, and `default` if it is not among them. A mistake comes with
    /// the index of its definition.
    pub fn define<'a>(
        definitions: impl IntoIterator<Item = &'a Definition>,
        channels: ChannelDefault,
        default: &Arc<User>,
    ) -> Result<Self, (usize, ChangeError)> {
        let (mut users, mut bytes) = (Self(Arc::default()), default.line().len());
        for (index, definition) in definitions.into_iter().enumerate() {
            let user = match users.0.contains_key(&definition.name) {
                true => Err(ChangeError::Duplicate(definition.name.clone())),
                false => build(None, definition, channels),
            };
            let user = user.and_then(|user| check_room((index, bytes), &user).map(|()| user));
            let user = user.map_err(|error| (index, error))?;
            bytes += user.line().len();
            users.put(Arc::new(user));
        }
        Arc::make_mut(&mut users.0).entry(default.name().clone()).or_insert_with(|| default.clone());
        Ok(users)
    }

    fn put(&mut self, user: Arc<User>) {
        Arc::make_mut(&mut self.0).insert(user.name().clone(), user);
    }
}

fn build(
    old: Option<Account>,
    definition: &Definition,
    channels: ChannelDefault,
) -> Result<User, ChangeError> {
    let mut account = old.unwrap_or_else(|| Account::new(definition.name.clone(), channels));
    for rule in &definition.rules {
        account.apply(rule, channels).map_err(|cause| rule.refusal(cause))?;
    }
    Ok(account.into())
}

/// A user must also fit on one line of a file.
fn check_room((others, their_bytes): (usize, usize), user: &User) -> Result<(), ChangeError> {
    match user.line() {
        line if line.len() > MAX_USER_BYTES => Err(ChangeError::UserTooLarge),
        line if super::words(line).count() > MAX_RULES => Err(ChangeError::TooManyRules),
        line if others >= MAX_USERS || their_bytes + line.len() > MAX_TOTAL_BYTES => Err(ChangeError::Full),
        _ => Ok(()),
    }
}
