//! A big value as commands that build it up, so that neither side handles it all at once.

use levee_common::number::DoubleDigits;

use super::outbox::RECORD_BYTES;
use super::stream_pieces::Place;
use crate::store::Entry;
use crate::value::Type;
use crate::value::hash::{Field, Hash};
use crate::value::list::End;
use crate::value::sorted_set::{Scored, SortedSet};

/// Each costs the target a cache miss or several, apart from a list's.
pub const PIECE_MEMBERS: usize = 256;
const PIECE_ELEMENTS: usize = 2048;
/// How many are read before the piece's length is looked at again.
const BATCH: usize = 16;

/// Where the pieces go.
pub trait PieceSink {
    fn command(&mut self, database: usize, words: &[&[u8]]);

    /// A stream without entries, whose history and groups are to be grafted onto the one at its key.
    fn groups(&mut self, database: usize, piece: &Entry);
}

/// Where a method takes a place to start from, it returns the next one, unless the value is finished.
pub struct Sender<'a> {
    pub database: usize,
    /// Where the value is built up, which need not be the entry's own key.
    pub key: &'a [u8],
    pub entry: &'a Entry,
    pub out: &'a mut dyn PieceSink,
}

pub enum Progress {
    /// How many of a string's bytes the target has.
    Bytes(usize),
    /// How many of a list's first elements.
    Elements(usize),
    /// A set, a sorted set or a hash: how far it has got, and the names that the last write used.
    Members {
        cursor: Cursor,
        touched: Vec<Box<[u8]>>,
    },
    Stream(Place),
}

impl Progress {
    /// `None` for a value that no commands can build up.
    pub fn start_of(entry: &Entry) -> Option<Self> {
        match entry.value_type() {
            Type::String if entry.freshness().is_none() => Some(Self::Bytes(0)),
            Type::List => Some(Self::Elements(0)),
            Type::Set | Type::SortedSet | Type::Hash => {
                Some(Self::Members { cursor: Cursor::default(), touched: Vec::new() })
            }
            Type::Stream => Some(Self::Stream(Place::default())),
            _ => None,
        }
    }
}

/// The pieces of a big value that does not change meanwhile. Its deadline is not among them.
pub struct Assembly<'a> {
    entry: &'a Entry,
    progress: Progress,
}

impl<'a> Assembly<'a> {
    /// `None` for a value that can only go whole.
    pub fn of(entry: &'a Entry) -> Option<Self> {
        Some(Self { entry, progress: Progress::start_of(entry)? })
    }

    /// Returns whether that was the last.
    pub fn send_piece(&mut self, database: usize, key: &[u8], out: &mut dyn PieceSink) -> bool {
        Sender { database, key, entry: self.entry, out }.piece(&mut self.progress)
    }
}

/// A place among members that writes to others do not disturb.
pub enum Cursor {
    Scan(u64),
    /// The score and name that a sorted set goes on from.
    Order(f64, Box<[u8]>),
}

impl Default for Cursor {
    fn default() -> Self {
        Self::Scan(0)
    }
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
        let words = [name.as_bytes(), self.key].into_iter().chain(arguments);
        self.out.command(self.database, &Vec::from_iter(words));
    }

    /// Returns whether the value is finished.
    pub fn piece(&mut self, progress: &mut Progress) -> bool {
        fn advance<T>(place: &mut T, next: Option<T>) -> bool {
            next.map(|next| *place = next).is_none()
        }
        match progress {
            Progress::Bytes(sent) => advance(sent, self.bytes(*sent)),
            Progress::Elements(sent) => advance(sent, self.elements(*sent)),
            Progress::Members { cursor, .. } => advance(cursor, self.members(cursor)),
            Progress::Stream(place) => advance(place, self.stream(place)),
        }
    }

    pub fn deadline(&mut self) {
        if let Some(deadline) = self.entry.deadline() {
            self.send("PEXPIREAT", [deadline.0.to_string().as_bytes()]);
        }
    }

    fn bytes(&mut self, from: usize) -> Option<usize> {
        let string = self.entry.string().ok()?;
        let end = string.len().min(from + 4 * RECORD_BYTES);
        // The last byte goes first, so that the string need not be copied as it grows.
        if from == 0 {
            let last = string.len() - 1;
            self.send("SETRANGE", [last.to_string().as_bytes(), &string[last..]]);
        }
        self.send("SETRANGE", [from.to_string().as_bytes(), &string[from..end]]);
        (end < string.len()).then_some(end)
    }

    fn elements(&mut self, from: usize) -> Option<usize> {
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

    fn members(&mut self, cursor: &Cursor) -> Option<Cursor> {
        match (self.entry.sorted_set(), cursor) {
            (Ok(set), Cursor::Scan(_)) => self.scored(set, 0),
            (Ok(set), Cursor::Order(score, member)) => {
                self.scored(set, set.count_before(&Scored { member, score: *score }))
            }
            (Err(_), Cursor::Scan(cursor)) => self.scanned(*cursor).map(Cursor::Scan),
            (Err(_), Cursor::Order(..)) => unreachable!("a value in transit keeps its type"),
        }
    }

    /// In rising order, so that the target adds each beside the last.
    fn scored(&mut self, set: SortedSet<'_>, from: usize) -> Option<Cursor> {
        let (mut words, mut digits, mut next) = (Words::default(), DoubleDigits::new(), None);
        for Scored { member, score } in set.range(from..set.len()) {
            if words.ends.len() == 2 * PIECE_MEMBERS || words.bytes.len() >= RECORD_BYTES {
                next = Some(Cursor::Order(score, member.into()));
                break;
            }
            words.push(digits.of(score));
            words.push(member);
        }
        self.send_members("ZADD", 2, &words);
        next
    }

    fn scanned(&mut self, mut cursor: u64) -> Option<u64> {
        let (entry, mut words, mut expiring) = (self.entry, Words::default(), Vec::new());
        for _ in 0..PIECE_MEMBERS / BATCH {
            cursor = match entry.set() {
                Ok(set) => set.scan(cursor, BATCH, |member| words.push(&member)),
                Err(_) => entry.hash(Hash::BEFORE_EXPIRY).ok()?.scan(cursor, BATCH, |field| {
                    [field.name, field.value].into_iter().for_each(|word| words.push(word));
                    expiring.extend(field.deadline.map(|_| field));
                }),
            };
            if cursor == 0 || words.bytes.len() >= RECORD_BYTES {
                break;
            }
        }
        let (name, words_each) = if entry.set().is_ok() { ("SADD", 1) } else { ("HSET", 2) };
        self.send_members(name, words_each, &words);
        expiring.into_iter().for_each(|field| self.field_deadline(field));
        (cursor != 0).then_some(cursor)
    }

    /// A few huge members take a command each, as together they might not fit in a request.
    fn send_members(&mut self, name: &str, words_each: usize, words: &Words) {
        let (mut rest, mut command, mut bytes) = (words.iter().peekable(), Vec::new(), 0);
        while let Some(word) = rest.next() {
            command.push(word);
            bytes += word.len();
            if rest.peek().is_none() || bytes >= RECORD_BYTES && command.len() % words_each == 0 {
                self.send(name, command.drain(..));
                bytes = 0;
            }
        }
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
