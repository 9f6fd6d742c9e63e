//! One set of commands, keys and channels. A request must fit a single one of its user's selectors.

use serde::{Deserialize, Serialize};

use super::commands::{AllowedCommands, CommandRule};
use super::patterns::{Access, KeyMatcher, KeyPattern};
use super::rule::Grant;
use super::{ChannelDefault, Denial, Reason, RuleError};
use crate::command::{Command, Flags, KeyFlags, PubSubCommand, Spec};
use crate::glob;
use crate::pubsub::Topic;

/// A selector as its rules have left it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grants {
    has_all_keys: bool,
    has_all_channels: bool,
    starts_with_all_commands: bool,
    keys: Vec<KeyPattern>,
    channels: Vec<Box<[u8]>>,
    commands: Vec<CommandRule>,
}

impl Grants {
    pub fn new(channels: ChannelDefault) -> Self {
        Self { has_all_channels: channels == ChannelDefault::All, ..Self::default() }
    }

    pub fn everything() -> Self {
        Self { has_all_keys: true, has_all_channels: true, starts_with_all_commands: true, ..Self::default() }
    }

    pub fn apply(&mut self, grant: &Grant) -> Result<(), RuleError> {
        match grant {
            Grant::AllKeys(all) => (self.has_all_keys, self.keys) = (*all, Vec::new()),
            Grant::AllChannels(all) => (self.has_all_channels, self.channels) = (*all, Vec::new()),
            Grant::AllCommands(all) => (self.starts_with_all_commands, self.commands) = (*all, Vec::new()),
            Grant::Keys(_) if self.has_all_keys => return Err(RuleError::AfterAllKeys),
            Grant::Keys(new) => match self.keys.iter_mut().find(|old| old.text == new.text) {
                Some(old) => old.access = old.access.with(new.access),
                None => self.keys.push(new.clone()),
            },
            Grant::Channels(_) if self.has_all_channels => return Err(RuleError::AfterAllChannels),
            Grant::Channels(new) if self.channels.contains(new) => {}
            Grant::Channels(new) => self.channels.push(new.clone()),
            Grant::Commands(new) => {
                self.commands.retain(|old| !new.overrides(old));
                self.commands.push(new.clone());
            }
        }
        Ok(())
    }

    /// `%RW~*` is written `~*`, after which no other pattern could be read back.
    pub fn key_rules(&self) -> Vec<Vec<u8>> {
        let rules = Vec::from_iter(self.keys.iter().map(KeyPattern::to_rule));
        if self.has_all_keys || rules.iter().any(|rule| rule == b"~*") { vec![b"~*".into()] } else { rules }
    }

    pub fn channel_rules(&self) -> Vec<Vec<u8>> {
        let named = self.channels.iter().map(|pattern| [b"&", &**pattern].concat());
        self.has_all_channels.then(|| b"&*".into()).into_iter().chain(named).collect()
    }

    pub fn command_rules(&self) -> Vec<Vec<u8>> {
        let start = if self.starts_with_all_commands { b"+@all" } else { b"-@all" };
        [start.into()].into_iter().chain(self.commands.iter().map(CommandRule::to_rule)).collect()
    }

    /// Rules that make it again, whatever the default for channels.
    pub fn rules(&self) -> Vec<Vec<u8>> {
        let reset = Vec::from_iter((!self.has_all_channels).then(|| b"resetchannels".into()));
        [self.key_rules(), reset, self.channel_rules(), self.command_rules()].concat()
    }

    /// A subscription to a pattern needs that very pattern.
    pub fn allow_channel(&self, name: &[u8], topic: Topic) -> bool {
        let fits = |own: &[u8]| if topic == Topic::Pattern { own == name } else { glob::matches(own, name) };
        self.has_all_channels || self.channels.iter().any(|own| fits(own))
    }
}

/// [`Grants`], made ready for checking requests.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selector {
    commands: AllowedCommands,
    keys: Box<[KeyMatcher]>,
}

impl Selector {
    pub fn new(grants: &Grants) -> Self {
        let all = grants.has_all_keys.then(|| KeyPattern { text: (*b"*").into(), access: Access::BOTH });
        Self {
            commands: AllowedCommands::new(grants.starts_with_all_commands, &grants.commands),
            keys: all.into_iter().chain(grants.keys.iter().cloned()).map(KeyMatcher::new).collect(),
        }
    }

    pub fn allows_everything(&self, grants: &Grants) -> bool {
        self.commands.has_all() && self.allows_any_key(Access::BOTH) && grants.has_all_channels
    }

    /// The most that a command can need of its key, if it is allowed and that key is all there is to check.
    pub fn shortcut(&self, spec: &Spec) -> Access {
        match spec.keys {
            [key] if spec.has_sole_key() && self.commands.has(spec.command) && !spec.is(Flags::PUBSUB) => {
                Access::needed_for(key.flags)
            }
            _ => Access::UNATTAINABLE,
        }
    }

    #[inline(always)]
    pub fn allows_key(&self, key: &[u8], needed: Access) -> bool {
        self.keys.iter().any(|pattern| pattern.allows(key, needed))
    }

    pub fn allows_any_key(&self, needed: Access) -> bool {
        self.keys.iter().any(|pattern| pattern.allows_any_key(needed))
    }

    pub fn check(&self, grants: &Grants, spec: &Spec, request: &[&[u8]]) -> Result<(), Denial> {
        if !self.commands.allow(spec.command, request) && !spec.is(Flags::NO_AUTH) {
            return Err(Denial { reason: Reason::Command, word: 0 });
        }
        let is_denied = |&(at, flags): &(usize, KeyFlags)| {
            !flags.contains(KeyFlags::NOT_KEY) && !self.allows_key(request[at], Access::needed_for(flags))
        };
        if let Some((word, _)) = spec.key_uses(request).find(is_denied) {
            return Err(Denial { reason: Reason::Key, word });
        }
        let (mut channels, topic) = match spec.command {
            Command::PubSub(PubSubCommand::Publish | PubSubCommand::SPublish) => (1..2, Topic::Channel),
            Command::PubSub(command) if let Some((topic, true)) = Topic::of(command) => {
                (1..request.len(), topic)
            }
            _ => return Ok(()),
        };
        let denied = channels.find(|&at| !grants.allow_channel(request[at], topic));
        denied.map_or(Ok(()), |word| Err(Denial { reason: Reason::Channel, word }))
    }
}
