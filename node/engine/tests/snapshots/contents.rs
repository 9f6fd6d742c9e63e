//! All that an engine holds, in a form that does not depend on how it is stored.

use std::collections::BTreeMap;

use levee_engine::Engine;
use levee_engine::store::Entry;
use levee_engine::value::Type;
use levee_engine::value::hash::Hash;
use levee_engine::value::lock::FencingToken;
use levee_engine::value::stream::{Stream, StreamId};

/// A consumer's visit is not logged unless it changes something, so a replay need not reproduce its times.
#[derive(Clone, Copy, PartialEq)]
pub enum ConsumerTimes {
    Compared,
    Ignored,
}

/// Some bytes, and the numbers that go with them.
type Line = (Vec<u8>, String);

pub struct Contents {
    keys: BTreeMap<(usize, String), Vec<Line>>,
    libraries: Vec<Vec<u8>>,
    last_fence: FencingToken,
}

impl Contents {
    pub fn of(engine: &Engine, times: ConsumerTimes) -> Self {
        let mut keys = BTreeMap::new();
        for (number, database) in engine.store.databases().iter().enumerate() {
            keys.extend(
                database
                    .iter()
                    .map(|entry| ((number, entry.key().escape_ascii().to_string()), describe(entry, times))),
            );
        }
        Self {
            keys,
            libraries: engine.library_sources().map(Vec::from).collect(),
            last_fence: engine.store.last_fence,
        }
    }

    /// The first key that differs, and how.
    pub fn difference(&self, other: &Self) -> Option<(String, String)> {
        if self.libraries != other.libraries {
            return Some(("FUNCTION".into(), "the libraries differ".into()));
        }
        if self.last_fence != other.last_fence {
            return Some(("lock".into(), "the last fencing tokens differ".into()));
        }
        let key = self
            .keys
            .keys()
            .chain(other.keys.keys())
            .find(|key| self.keys.get(key) != other.keys.get(key))?;
        let line = |contents: &Self, index: usize| {
            let (bytes, numbers) = contents.keys.get(key)?.get(index)?;
            Some(format!("{} {numbers}", bytes.escape_ascii()))
        };
        let index = (0..).find(|&index| line(self, index) != line(other, index))?;
        let (own, others) = (line(self, index), line(other, index));
        Some((key.1.clone(), format!("{key:?}, line {index}: {own:?} against {others:?}")))
    }
}

pub fn describe(entry: &Entry, times: ConsumerTimes) -> Vec<Line> {
    let plain = |bytes: &[u8]| (bytes.to_vec(), String::new());
    let mut lines: Vec<Line> = match entry.value_type() {
        Type::String => vec![plain(entry.string().unwrap())],
        Type::List => entry.list().unwrap().iter().map(plain).collect(),
        Type::Set => entry.set().unwrap().iter().map(|member| plain(&member)).collect(),
        // Minus zero keeps its sign only in a big set, as in Redis.
        Type::SortedSet => {
            let elements = entry.sorted_set().unwrap().iter();
            elements.map(|element| (element.member.into(), (element.score + 0.0).to_string())).collect()
        }
        Type::Hash => {
            let fields = entry.hash(Hash::BEFORE_EXPIRY).unwrap().iter();
            fields
                .map(|it| ([it.name, it.value].concat(), format!("{} {:?}", it.name.len(), it.deadline)))
                .collect()
        }
        Type::Stream => describe_stream(entry.stream().unwrap(), times),
        Type::Bloom | Type::Cuckoo => {
            let filter = entry.filter().unwrap();
            let mut bytes = Vec::new();
            while bytes.len() < filter.size() {
                bytes.extend(filter.chunk(bytes.len(), usize::MAX));
            }
            vec![plain(&filter.header()), plain(&bytes)]
        }
        Type::Absent => Vec::new(),
        Type::Lock => vec![(Vec::new(), format!("{:?}", entry.lock()))],
    };
    if matches!(entry.value_type(), Type::Set | Type::Hash) {
        lines.sort();
    }
    lines.push((entry.value_type().name().into(), format!("{:?} {:?}", entry.deadline(), entry.freshness())));
    lines
}

fn describe_stream(stream: &Stream, times: ConsumerTimes) -> Vec<Line> {
    let mut lines = vec![(Vec::new(), format!("{} {:?}", stream.entries.len(), stream.history))];
    for record in stream.entries.up_from(StreamId::ZERO) {
        lines.push((record.id.text().to_vec(), "entry".into()));
        lines.extend(record.fields().flatten().map(|string| (string.into(), String::new())));
    }
    for (name, group) in stream.groups.iter() {
        lines.push((name.to_vec(), format!("{:?} {:?}", group.last_delivered, group.entries_read)));
        for (id, delivery) in group.pending().iter() {
            lines.push((id.text().to_vec(), format!("{delivery:?}")));
        }
        for (name, consumer) in group.consumers().iter() {
            let times = (times == ConsumerTimes::Compared).then_some((consumer.seen, consumer.active));
            lines.push((name.to_vec(), format!("{times:?}")));
            lines.extend(
                group
                    .pending_for(consumer, StreamId::ZERO)
                    .map(|(id, _)| (id.text().to_vec(), "assigned".into())),
            );
        }
    }
    lines
}
