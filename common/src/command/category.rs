//! The categories that ACL rules and `COMMAND` sort commands into.

use super::{Command, Flags, Group, KeysCommand, Spec, subcommands};

type Test = fn(&Spec) -> bool;

/// Redis's, in its order, and then those of Levee's own commands.
pub const CATEGORIES: &[(&str, Test)] = &[
    ("keyspace", |spec| spec.is(Flags::KEYSPACE) || spec.is_of(Group::Generic)),
    ("read", |spec| spec.is(Flags::READONLY) && !spec.is_of(Group::Scripting) && !spec.steers_fills()),
    ("write", |spec| spec.is(Flags::WRITE) || spec.steers_fills()),
    ("set", |spec| spec.is_of(Group::Set)),
    ("sortedset", |spec| spec.is_of(Group::SortedSet)),
    ("list", |spec| spec.is_of(Group::List)),
    ("hash", |spec| spec.is_of(Group::Hash)),
    ("string", |spec| spec.is_of(Group::String)),
    ("bitmap", |spec| spec.is_of(Group::Bitmap)),
    ("hyperloglog", |spec| spec.is_of(Group::HyperLogLog)),
    ("geo", |spec| spec.is_of(Group::Geo)),
    ("stream", |spec| spec.is_of(Group::Stream)),
    ("pubsub", |spec| spec.is(Flags::PUBSUB)),
    ("admin", Spec::is_admin),
    ("fast", |spec| spec.is(Flags::FAST)),
    ("slow", |spec| !spec.is(Flags::FAST)),
    ("blocking", |spec| spec.is(Flags::BLOCKING)),
    ("dangerous", |spec| spec.is(Flags::DANGEROUS) || spec.is_admin() || spec.steers_fills()),
    ("connection", |spec| spec.is(Flags::CONNECTION) || spec.is_of(Group::Connection)),
    ("transaction", |spec| spec.is_of(Group::Transactions)),
    ("scripting", |spec| spec.is_of(Group::Scripting)),
    ("bloom", |spec| spec.name.starts_with("bf.")),
    ("cuckoo", |spec| spec.name.starts_with("cf.")),
    ("cache", |spec| spec.is_of(Group::Cache)),
    ("lock", |spec| spec.is_of(Group::Lock)),
];

impl Spec {
    pub fn categories(&self) -> impl Iterator<Item = &'static str> {
        CATEGORIES.iter().filter(|(_, applies)| applies(self)).map(|&(name, _)| name)
    }

    pub fn is_in(&self, category: &str) -> bool {
        CATEGORIES.iter().any(|(name, applies)| *name == category && applies(self))
    }

    fn is_of(&self, group: Group) -> bool {
        match self.command {
            Command::Keys(KeysCommand::Sort | KeysCommand::SortRo) => {
                matches!(group, Group::Set | Group::SortedSet | Group::List)
            }
            // A container that does nothing by itself is of none.
            _ => self.group == group && (self.arity >= -1 || subcommands(self).is_empty()),
        }
    }

    /// Such a command changes no key, but decides what may be written to any.
    fn steers_fills(&self) -> bool {
        self.group == Group::Cache && self.keys.is_empty()
    }

    fn is_admin(&self) -> bool {
        self.is(Flags::ADMIN) || matches!(self.name, "role" | "lastsave")
    }
}
