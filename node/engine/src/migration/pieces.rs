//! A big value as commands that build it up, so that neither side handles it all at once.

use levee_common::number::DoubleDigits;

use super::outbox::{RECORD_BYTES, Records};
use crate::store::Entry;
use crate::value::hash::{Field, Hash};
use crate::value::list::End;
use crate::value::sorted_set::Scored;

/// Each costs the target a cache miss or several, apart from a list's.
pub const PIECE_MEMBERS: usize = 256;
const PIECE_ELEMENTS: usize = 2048;
/// How many are read before the piece's length is looked at again.
const BATCH: usize = 16;

/// Where a method takes a place to start from, it returns the next one, unless the value is finished.
pub struct Sender<'a> {
    pub database: usize,
    pub entry: &'a Entry,
    pub out: &'a mut Records,
}

/// The arguments of one command.
#[derive(Default)]
struct Words {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Words {
    fn push(&mut self, word: &[u8]) {
        self.bytes.extend_from_slice(word);
        self.ends.push(self.bytes.len());
    }

    fn iter(&self) -> impl Iterator<Item = &[u8]> {
        [0].iter().chain(&self.ends).zip(&self.ends).map(|(&start, &end)| &self.bytes[start..end])
    }
}

impl<'a> Sender<'a> {
    pub fn send<'w>(&mut self, name: &'w str, arguments: impl IntoIterator<Item = &'w [u8]>)
    where
        'a: 'w,
    {
        let words = [name.as_bytes(), self.entry.key()].into_iter().chain(arguments);
        self.out.command(self.database, &Vec::from_iter(words));
    }

    pub fn deadline(&mut self) {
        if let Some(deadline) = self.entry.deadline() {
            self.send("PEXPIREAT", [deadline.0.to_string().as_bytes()]);
        }
    }

    pub fn bytes(&mut self, from: usize) -> Option<usize> {
        let string = self.entry.string().ok()?;
        let end = string.len().min(from + 4 * RECORD_BYTES);
        // The last byte goes first, so that the string need not be copied as it grows.
        for range in (from == 0).then(|| string.len() - 1..string.len()).into_iter().chain([from..end]) {
            self.send("SETRANGE", [range.start.to_string().as_bytes(), &string[range]]);
        }
        (end < string.len()).then_some(end)
    }

    pub fn elements(&mut self, from: usize) -> Option<usize> {
        let (list, mut bytes) = (self.entry.list().ok().filter(|list| from < list.len())?, 0);
        let has_room = |element: &&[u8]| {
            bytes += element.len();
            bytes - element.len() < RECORD_BYTES
        };
        let piece = Vec::from_iter(list.walk(End::Front, from).take(PIECE_ELEMENTS).take_while(has_room));
        let next = from + piece.len();
        self.send("RPUSH", piece);
        (next < list.len()).then_some(next)
    }

    /// Takes back the elements that have been popped from a list's far end. Returns how many the target then has.
    pub fn cut_list(&mut self, sent: usize) -> usize {
        let len = self.entry.list().map_or(0, |list| list.len());
        if len < sent {
            self.send("RPOP", [(sent - len).to_string().as_bytes()]);
        }
        len.min(sent)
    }

    pub fn members(&mut self, mut cursor: u64) -> Option<u64> {
        let (entry, mut words, mut expiring) = (self.entry, Words::default(), Vec::new());
        let (mut name, mut digits) = ("", DoubleDigits::new());
        for _ in 0..PIECE_MEMBERS / BATCH {
            (name, cursor) = if let Ok(set) = entry.set() {
                ("SADD", set.scan(cursor, BATCH, |member| words.push(&member)))
            } else if let Ok(set) = entry.sorted_set() {
                let add = |element: Scored<'_>| {
                    words.push(digits.of(element.score));
                    words.push(element.member);
                };
                ("ZADD", set.scan(cursor, BATCH, add))
            } else {
                let add = |field: Field<'a>| {
                    [field.name, field.value].into_iter().for_each(|word| words.push(word));
                    expiring.extend(field.deadline.map(|_| field));
                };
                ("HSET", entry.hash(Hash::BEFORE_EXPIRY).ok()?.scan(cursor, BATCH, add))
            };
            if cursor == 0 || words.bytes.len() >= RECORD_BYTES {
                break;
            }
        }
        if !words.ends.is_empty() {
            self.send(name, words.iter());
        }
        expiring.into_iter().for_each(|field| self.field_deadline(field));
        (cursor != 0).then_some(cursor)
    }

    /// Sends one member as it is now, or its absence.
    pub fn member(&mut self, name: &[u8]) {
        let entry = self.entry;
        if let Ok(set) = entry.set() {
            self.send(if set.contains(name) { "SADD" } else { "SREM" }, [name]);
        } else if let Ok(set) = entry.sorted_set() {
            match set.score(name) {
                Some(score) => self.send("ZADD", [DoubleDigits::new().of(score), name]),
                None => self.send("ZREM", [name]),
            }
        } else if let Some((value, deadline)) =
            entry.hash(Hash::BEFORE_EXPIRY).ok().and_then(|it| it.find(name))
        {
            self.send("HSET", [name, value]);
            self.field_deadline(Field { name, value, deadline });
        } else {
            self.send("HDEL", [name]);
        }
    }

    fn field_deadline(&mut self, field: Field<'_>) {
        if let Some(deadline) = field.deadline {
            self.send("HPEXPIREAT", [deadline.0.to_string().as_bytes(), b"FIELDS", b"1", field.name]);
        }
    }
}
