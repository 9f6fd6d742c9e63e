//! `SLOWLOG`.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Record;
use super::shown::shown;
use crate::command::{Args, CommandError, Excerpt, MonitoringError};
use crate::resp::Reply;

const MAX_WORDS: usize = 32;
const MAX_WORD_LEN: usize = 128;

/// Newest first.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct SlowLog {
    entries: VecDeque<Entry>,
    next_id: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Entry {
    id: u64,
    /// Since 1970, and later than that of the entry before.
    at_micros: u64,
    micros: u64,
    words: Vec<Vec<u8>>,
    peer: String,
    client_name: String,
}

pub struct SlowCall<'a> {
    pub request: &'a [&'a [u8]],
    /// How many other commands were timed together with it, and may as well have been the slow one.
    pub companions: usize,
    /// Since 1970.
    pub ended_at: Duration,
    pub time: Duration,
    pub peer: SocketAddr,
    pub client_name: &'a str,
}

impl SlowLog {
    pub fn add(&mut self, call: SlowCall<'_>, max_len: usize) {
        if max_len == 0 {
            return self.clear();
        }
        let mut words = Vec::from_iter(shown(call.request, MAX_WORDS, MAX_WORD_LEN).map(Vec::from));
        if call.companions > 0 {
            words.push(format!("... (or one of {} commands that ran with it)", call.companions).into());
        }
        let earliest = self.entries.front().map_or(0, |latest| latest.at_micros + 1);
        self.entries.push_front(Entry {
            id: self.next_id,
            at_micros: earliest.max(call.ended_at.as_micros() as u64),
            micros: call.time.as_micros() as u64,
            words,
            peer: call.peer.to_string(),
            client_name: call.client_name.chars().take(MAX_WORD_LEN).collect(),
        });
        self.next_id += 1;
        self.entries.truncate(max_len);
    }

    pub fn entry_count(&self) -> usize {
        self.entries.len()
    }

    pub fn clear(&mut self) {
        self.entries = VecDeque::new();
    }

    /// How many entries `SLOWLOG GET` asks for. `verb` is its second word, as the client spelt it.
    pub fn parse_count(verb: &[u8], mut args: Args<'_>) -> Result<usize, CommandError> {
        match args.optional::<i64>() {
            _ if !args.is_empty() => Err(MonitoringError::SlowLogGet(Excerpt::new(verb)).into()),
            Ok(None) => Ok(10),
            Ok(Some(count @ -1..)) => Ok(count as usize),
            _ => Err(MonitoringError::SlowLogCount.into()),
        }
    }

    /// For a router. Each has its time for an id, so that ids rise and stay the same whichever logs are merged.
    pub fn latest(&self, count: usize) -> Self {
        let entries =
            self.entries.iter().take(count).map(|entry| Entry { id: entry.at_micros, ..entry.clone() });
        Self { entries: entries.collect(), next_id: 0 }
    }

    pub fn answer(&self, count: usize, reply: &mut Reply) {
        reply.array(count.min(self.entries.len()));
        for entry in self.entries.iter().take(count) {
            reply.array(6);
            [entry.id, entry.at_micros / 1_000_000, entry.micros]
                .iter()
                .for_each(|&it| reply.integer(it as i64));
            reply.bulks(&entry.words);
            reply.bulk(&entry.peer);
            reply.bulk(&entry.client_name);
        }
    }
}

impl Record for SlowLog {
    fn absorb(&mut self, other: Self) {
        self.entries.extend(other.entries);
        self.entries.make_contiguous().sort_by_key(|entry| Reverse(entry.id));
    }
}
