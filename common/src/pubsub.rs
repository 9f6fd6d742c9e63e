//! What nodes and the router both know about subscriptions.

use crate::command::PubSubCommand;
use crate::glob::literal_len;
use crate::resp::Reply;

pub const KEYSPACE: &[u8] = b"__keyspace@";
pub const KEYEVENT: &[u8] = b"__keyevent@";

/// What a subscription names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Channel,
    Pattern,
    ShardChannel,
}

impl Topic {
    pub const ALL: [Self; 3] = [Self::Channel, Self::Pattern, Self::ShardChannel];

    /// The topic of a command that changes subscriptions, and whether it adds to them.
    pub fn of(command: PubSubCommand) -> Option<(Self, bool)> {
        Some(match command {
            PubSubCommand::Subscribe => (Self::Channel, true),
            PubSubCommand::PSubscribe => (Self::Pattern, true),
            PubSubCommand::SSubscribe => (Self::ShardChannel, true),
            PubSubCommand::Unsubscribe => (Self::Channel, false),
            PubSubCommand::PUnsubscribe => (Self::Pattern, false),
            PubSubCommand::SUnsubscribe => (Self::ShardChannel, false),
            _ => return None,
        })
    }

    pub fn subscribe_word(self) -> &'static str {
        ["subscribe", "psubscribe", "ssubscribe"][self as usize]
    }

    pub fn unsubscribe_word(self) -> &'static str {
        ["unsubscribe", "punsubscribe", "sunsubscribe"][self as usize]
    }

    /// Whether a subscription to `name` could get keyspace notifications.
    pub fn could_hear_events(self, name: &[u8]) -> bool {
        let fixed = &name[..literal_len(name)];
        let could_start_with =
            |start: &[u8]| name.starts_with(start) || (self == Self::Pattern && start.starts_with(fixed));
        self != Self::ShardChannel && [KEYSPACE, KEYEVENT].into_iter().any(could_start_with)
    }

    /// Writes the answer to one name of a subscribing or unsubscribing command, after its header.
    pub fn confirm(self, word: &str, name: Option<&[u8]>, count: impl Fn(Self) -> usize, reply: &mut Reply) {
        reply.bulk(word);
        reply.bulk_or_null(name);
        reply.count(match self {
            Self::ShardChannel => count(self),
            _ => count(Self::Channel) + count(Self::Pattern),
        });
    }
}
