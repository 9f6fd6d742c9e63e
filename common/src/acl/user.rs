//! One user: its passwords, and the checks of its requests.

use std::borrow::Borrow;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::patterns::Access;
use super::rule::Rule;
use super::selector::{Grants, Selector};
use super::{
    CLUSTER_LABEL, ChangeError, ChannelDefault, Denial, MAX_NAME_LEN, PasswordHash, Reason, RuleError,
    is_separator,
};
use crate::command::{Command, Spec};
use crate::pubsub::Topic;
use crate::resp::Reply;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Name(pub(super) Box<[u8]>);

impl Name {
    /// For a user that is to be made or changed.
    pub(super) fn parse(name: &[u8]) -> Result<Self, ChangeError> {
        match name {
            _ if name.iter().any(is_separator) => Err(ChangeError::NameSpaces),
            _ if !(1..=MAX_NAME_LEN).contains(&name.len()) => Err(ChangeError::NameLength),
            _ if name == CLUSTER_LABEL.as_bytes() => Err(ChangeError::NameReserved),
            _ => Ok(Self(name.into())),
        }
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl Borrow<[u8]> for Name {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        String::from_utf8_lossy(&self.0).fmt(f)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        String::from_utf8_lossy(&self.0).fmt(f)
    }
}

/// A user as its rules have left it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Account {
    pub name: Name,
    pub is_enabled: bool,
    pub takes_any_password: bool,
    /// Only shown: `RESTORE` always checks what it is given.
    skips_sanitizing: bool,
    pub passwords: Vec<PasswordHash>,
    root: Grants,
    selectors: Vec<Grants>,
}

impl Account {
    pub fn new(name: Name, channels: ChannelDefault) -> Self {
        let (is_enabled, takes_any_password, skips_sanitizing, passwords, selectors) = Default::default();
        Self {
            name,
            is_enabled,
            takes_any_password,
            skips_sanitizing,
            passwords,
            root: Grants::new(channels),
            selectors,
        }
    }

    /// One that anybody may use, for anything.
    pub fn open(name: &str) -> Self {
        let new = Self::new(Name(name.as_bytes().into()), ChannelDefault::All);
        Self { is_enabled: true, takes_any_password: true, root: Grants::everything(), ..new }
    }

    pub fn apply(&mut self, rule: &Rule, channels: ChannelDefault) -> Result<(), RuleError> {
        match rule {
            Rule::Enabled(is_enabled) => self.is_enabled = *is_enabled,
            Rule::SkipsSanitizing(skips) => self.skips_sanitizing = *skips,
            Rule::NoPassword => (self.takes_any_password, self.passwords) = (true, Vec::new()),
            Rule::ResetPasswords => (self.takes_any_password, self.passwords) = (false, Vec::new()),
            Rule::AddPassword(hash) => {
                self.takes_any_password = false;
                self.passwords.extend((!hash.is_among(&self.passwords)).then_some(hash));
            }
            Rule::RemovePassword(hash) if hash.is_among(&self.passwords) => {
                self.passwords.retain(|it| it != hash)
            }
            Rule::RemovePassword(_) => return Err(RuleError::NoSuchPassword),
            Rule::AddSelector(grants) => {
                let mut selector = Grants::new(channels);
                grants.iter().try_for_each(|grant| selector.apply(grant))?;
                self.selectors.push(selector);
            }
            Rule::ClearSelectors => self.selectors.clear(),
            Rule::Reset => *self = Self::new(self.name.clone(), channels),
            Rule::Grant(grant) => self.root.apply(grant)?,
        }
        Ok(())
    }

    fn flags(&self) -> Vec<&'static str> {
        let mut flags = vec![if self.is_enabled { "on" } else { "off" }];
        flags.extend(self.takes_any_password.then_some("nopass"));
        flags.push(if self.skips_sanitizing { "skip-sanitize-payload" } else { "sanitize-payload" });
        flags
    }

    fn line(&self) -> Vec<u8> {
        let mut words = vec![b"user".into(), self.name.0.to_vec()];
        words.extend(self.flags().into_iter().map(Vec::from));
        words.extend(self.passwords.iter().map(|hash| format!("#{hash}").into()));
        words.extend(self.root.rules());
        words.extend(self.selectors.iter().map(|it| [b"(", &*it.rules().join(&b' '), b")"].concat()));
        words.join(&b' ')
    }
}

/// It never changes: a new one takes its place.
#[derive(Clone, Deserialize)]
#[serde(from = "Account")]
pub struct User {
    pub(super) account: Account,
    root: Selector,
    selectors: Box<[Selector]>,
    /// The root's [`Selector::shortcut`] for each command.
    shortcuts: [Access; Command::COUNT],
    is_unrestricted: bool,
    line: Box<[u8]>,
}

impl From<Account> for User {
    fn from(account: Account) -> Self {
        let (root, selectors) =
            (Selector::new(&account.root), account.selectors.iter().map(Selector::new).collect());
        let mut shortcuts = [Access::UNATTAINABLE; _];
        shortcuts
            .iter_mut()
            .zip(Command::specs())
            .for_each(|(shortcut, spec)| *shortcut = root.shortcut(spec));
        let line = account.line().into();
        let mut user = Self { account, root, selectors, shortcuts, is_unrestricted: false, line };
        let is_unrestricted = user.selectors().any(|(selector, grants)| selector.allows_everything(grants));
        user.is_unrestricted = is_unrestricted;
        user
    }
}

impl User {
    /// One that may do nothing, to stand for a user that has gone.
    pub fn nobody(name: &[u8]) -> Self {
        Account::new(Name(name.into()), ChannelDefault::None).into()
    }

    pub fn name(&self) -> &Name {
        &self.account.name
    }

    /// What `ACL LIST` shows.
    pub fn line(&self) -> &[u8] {
        &self.line
    }

    /// Whether it is the cluster's own, which no other can be mistaken for.
    pub fn is_cluster(&self) -> bool {
        self.name().as_bytes() == CLUSTER_LABEL.as_bytes()
    }

    pub fn is_unrestricted(&self) -> bool {
        self.is_unrestricted
    }

    pub(super) fn is_open(&self) -> bool {
        self.account.is_enabled && self.account.takes_any_password
    }

    fn selectors(&self) -> impl Iterator<Item = (&Selector, &Grants)> {
        [(&self.root, &self.account.root)]
            .into_iter()
            .chain(self.selectors.iter().zip(&self.account.selectors))
    }

    /// As [`check`](Self::check), and for the usual request a look-up and a comparison.
    #[inline(always)]
    pub fn permits(&self, spec: &Spec, request: &[&[u8]]) -> bool {
        matches!(request, [_, key, ..] if self.root.allows_key(key, self.shortcuts[spec.command.index()]))
            || self.check(spec, request).is_ok()
    }

    /// The request must have the command's arity.
    #[inline(never)]
    pub fn check(&self, spec: &Spec, request: &[&[u8]]) -> Result<(), Denial> {
        let mut furthest = Denial { reason: Reason::Command, word: 0 };
        for (selector, grants) in self.selectors() {
            let Err(denial) = selector.check(grants, spec, request) else { return Ok(()) };
            furthest = furthest.max(denial);
        }
        Err(furthest)
    }

    /// Whether a request may also read keys that it does not name, as `SORT` does by patterns.
    pub fn may_read_any_key(&self, spec: &Spec, request: &[&[u8]]) -> bool {
        self.selectors()
            .any(|(it, grants)| it.allows_any_key(Access::READ) && it.check(grants, spec, request).is_ok())
    }

    pub fn may_listen(&self, topic: Topic, name: &[u8]) -> bool {
        self.selectors().any(|(_, grants)| grants.allow_channel(name, topic))
    }

    /// Its name and rights, for another process of the cluster. They include no password.
    pub fn encode_rights(&self) -> Vec<u8> {
        let rights = Account { passwords: Vec::new(), is_enabled: false, ..self.account.clone() };
        postcard::to_stdvec(&rights).expect("it is plain data")
    }

    pub fn decode_rights(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }

    /// Answers `ACL GETUSER`.
    pub(super) fn describe(&self, reply: &mut Reply) {
        let (account, flags) = (&self.account, self.account.flags());
        let describe_grants = |grants: &Grants, reply: &mut Reply| {
            let fields = [grants.command_rules(), grants.key_rules(), grants.channel_rules()];
            for (name, rules) in ["commands", "keys", "channels"].into_iter().zip(fields) {
                reply.bulk(name);
                reply.bulk(rules.join(&b' '));
            }
        };
        reply.map(6);
        reply.bulk("flags");
        reply.set(flags.len());
        flags.iter().for_each(|flag| reply.bulk(flag));
        reply.bulk("passwords");
        reply.bulks(account.passwords.iter().map(PasswordHash::to_string));
        describe_grants(&account.root, reply);
        reply.bulk("selectors");
        reply.array(account.selectors.len());
        for grants in &account.selectors {
            reply.map(3);
            describe_grants(grants, reply);
        }
    }
}

impl Serialize for User {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.account.serialize(serializer)
    }
}

impl PartialEq for User {
    fn eq(&self, other: &Self) -> bool {
        self.account == other.account
    }
}

impl Eq for User {}

impl fmt::Debug for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.account.fmt(f)
    }
}
