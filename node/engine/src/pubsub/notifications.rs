//! Keyspace notifications. As in Redis Cluster, they reach only the subscribers on the key's own node.

use std::{fmt, mem};

use levee_common::pubsub::{KEYEVENT, KEYSPACE};

use crate::Engine;
use crate::store::{Event, EventClass};

/// The value of `notify-keyspace-events`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Notifications(u16);

/// A letter's place here is its bit. Modules' events (`d`) are accepted, and there are none.
const LETTERS: &str = "g$lshzxetdnKEm";
/// What `A` stands for: the letters before `n`.
const ALL: u16 = (1 << 10) - 1;
const BY_KEY: u16 = 1 << 11;
const BY_EVENT: u16 = 1 << 12;
const CLASSES: [EventClass; LETTERS.len()] = [
    EventClass::GENERIC,
    EventClass::STRING,
    EventClass::LIST,
    EventClass::SET,
    EventClass::HASH,
    EventClass::SORTED_SET,
    EventClass::EXPIRED,
    EventClass::EVICTED,
    EventClass::STREAM,
    EventClass::empty(),
    EventClass::NEW,
    EventClass::empty(),
    EventClass::empty(),
    EventClass::KEY_MISS,
];

impl Notifications {
    pub fn parse(letters: &str) -> Option<Self> {
        let bits_of =
            |letter| if letter == 'A' { Some(ALL) } else { LETTERS.find(letter).map(|place| 1 << place) };
        letters.chars().try_fold(Self(0), |Self(bits), letter| Some(Self(bits | bits_of(letter)?)))
    }

    fn has(self, bits: u16) -> bool {
        self.0 & bits != 0
    }

    fn classes(self) -> EventClass {
        (0..CLASSES.len()).filter(|place| self.has(1 << place)).map(|place| CLASSES[place]).collect()
    }
}

impl fmt::Display for Notifications {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (short, rest) = if self.0 & ALL == ALL { ("A", Self(self.0 & !ALL)) } else { ("", *self) };
        f.write_str(short)?;
        LETTERS
            .char_indices()
            .filter(|(place, _)| rest.has(1 << place))
            .try_for_each(|(_, letter)| letter.fmt(f))
    }
}

impl Engine {
    /// Call it when the setting changes, or the subscriptions that could hear events.
    pub(crate) fn choose_notifications(&mut self) {
        let setting = self.config.notify_keyspace_events;
        let is_heard = self.pubsub.event_topics > 0 && setting.has(BY_KEY | BY_EVENT);
        self.pubsub.notified = if is_heard { setting.classes() } else { EventClass::empty() };
        self.choose_events();
    }

    pub(crate) fn notify(&mut self, database: usize, key: &[u8], Event(_, name): Event) {
        let mut channel = mem::take(&mut self.pubsub.event_channel);
        let mut digits = itoa::Buffer::new();
        let database = digits.format(database).as_bytes();
        for (bit, start, subject, message) in
            [(BY_KEY, KEYSPACE, key, name.as_bytes()), (BY_EVENT, KEYEVENT, name.as_bytes(), key)]
        {
            if self.config.notify_keyspace_events.has(bit) {
                [start, database, b"__:", subject].iter().for_each(|part| channel.extend_from_slice(part));
                self.pubsub.deliver(&mut self.clients, &channel, message);
                channel.clear();
            }
        }
        channel.shrink_to(4096);
        self.pubsub.event_channel = channel;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_setting_is_refused_or_reads_back_as_itself(letters in "[Ag$lshzxetdnKEm]{0,12}[Qé]?") {
            match Notifications::parse(&letters) {
                Some(setting) => prop_assert_eq!(Notifications::parse(&setting.to_string()), Some(setting)),
                None => prop_assert!(letters.ends_with(['Q', 'é'])),
            }
        }
    }
}
