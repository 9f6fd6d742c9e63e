//! From rules such as `+@read -keys` to the commands that they leave allowed.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::{RuleError, is_separator};
use crate::command::{self, CATEGORIES, Command, Spec};

/// What a rule on each category applies to.
static MEMBERS: LazyLock<BTreeMap<&'static [u8], Vec<Command>>> = LazyLock::new(|| {
    let members = |name| Command::specs().filter(move |spec| spec.is_in(name)).flat_map(with_subcommands);
    CATEGORIES.iter().map(|&(name, _)| (name.as_bytes(), members(name).collect())).collect()
});

/// Redis's commands and categories that Levee lacks. Files that were written for Redis name them, mostly to deny them.
const ABSENT: &str = "debug failover lolwut migrate module pfdebug pfselftest psync replicaof restore-asking slaveof \
    cluster|addslots cluster|addslotsrange cluster|bumpepoch cluster|count-failure-reports cluster|delslots \
    cluster|delslotsrange cluster|flushslots cluster|forget cluster|links cluster|meet cluster|replicate \
    cluster|reset cluster|saveconfig cluster|set-config-epoch cluster|setslot script|debug \
    @array @cms @json @search @tdigest @timeseries @topk";

fn with_subcommands(spec: &'static Spec) -> impl Iterator<Item = Command> {
    [spec].into_iter().chain(command::subcommands(spec)).map(|spec| spec.command)
}

/// It keeps the name, so it stays true when a release adds commands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommandRule {
    allows: bool,
    /// In lower case: `@category`, `command`, `container|subcommand` or `command|argument`.
    name: Box<[u8]>,
}

impl CommandRule {
    pub fn parse(allows: bool, name: &[u8]) -> Result<Self, RuleError> {
        let rule = Self { allows, name: name.to_ascii_lowercase().into() };
        match rule.split().filter(|_| allows).map(|(name, argument)| (command::find(name), argument)) {
            _ if rule.commands().next().is_some() => Ok(rule),
            _ if rule.is_on_absent() => Ok(rule),
            Some((Some(spec), _)) if spec.is_subcommand() => Err(RuleError::SubcommandArgument),
            Some((Some(_), word)) if word.is_empty() || word.iter().any(is_separator) => {
                Err(RuleError::Syntax)
            }
            Some((Some(spec), _)) if command::subcommands(spec).is_empty() => Ok(rule),
            _ => Err(RuleError::Unknown),
        }
    }

    fn is_on_absent(&self) -> bool {
        let names_it =
            |absent: &str| matches!(self.name.strip_prefix(absent.as_bytes()), Some([] | [b'|', _, ..]));
        ABSENT.split(' ').any(names_it) && !self.name.iter().any(is_separator)
    }

    fn split(&self) -> Option<(&[u8], &[u8])> {
        memchr::memrchr(b'|', &self.name).map(|bar| (&self.name[..bar], &self.name[bar + 1..]))
    }

    /// None for a rule on a first argument.
    fn commands(&self) -> impl Iterator<Item = Command> {
        let category = self.name.strip_prefix(b"@").and_then(|name| MEMBERS.get(name));
        let named = command::find(&self.name).into_iter().flat_map(with_subcommands);
        category.into_iter().flatten().copied().chain(named)
    }

    /// Whether it leaves an earlier rule without effect.
    pub fn overrides(&self, earlier: &Self) -> bool {
        matches!(earlier.name.strip_prefix(&*self.name), Some([] | [b'|', ..]))
    }

    pub fn to_rule(&self) -> Vec<u8> {
        [if self.allows { b"+" } else { b"-" }, &*self.name].concat()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AllowedCommands {
    bits: [u64; Command::COUNT.div_ceil(64)],
    /// Commands that are allowed with a certain first argument, as by `+select|0`.
    first_arguments: Vec<(Command, Box<[u8]>)>,
}

impl AllowedCommands {
    pub fn new(starts_with_all: bool, rules: &[CommandRule]) -> Self {
        let mut allowed =
            Self { bits: [if starts_with_all { !0 } else { 0 }; _], first_arguments: Vec::new() };
        for rule in rules {
            for command in rule.commands() {
                let (word, bit) = (&mut allowed.bits[command.index() / 64], 1 << (command.index() % 64));
                *word = if rule.allows { *word | bit } else { *word & !bit };
                allowed.first_arguments.retain(|(other, _)| *other != command);
            }
            if let Some((name, argument)) = rule.split()
                && let Some(spec) = command::find(name).filter(|spec| command::subcommands(spec).is_empty())
            {
                allowed.first_arguments.push((spec.command, argument.into()));
            }
        }
        allowed
    }

    pub fn has(&self, command: Command) -> bool {
        self.bits[command.index() / 64] >> (command.index() % 64) & 1 == 1
    }

    pub fn has_all(&self) -> bool {
        self.bits == [!0; _]
    }

    pub fn allow(&self, command: Command, request: &[&[u8]]) -> bool {
        let is_first = |argument: &[u8]| request.get(1).is_some_and(|it| it.eq_ignore_ascii_case(argument));
        self.has(command)
            || self.first_arguments.iter().any(|(it, argument)| *it == command && is_first(argument))
    }
}
