//! A key opened for writing. Every write to a single key goes through here.

use super::database::{Address, Database};
use super::lookup::Marker;
use super::{Entry, Event, Store};
use crate::UnixMillis;
use crate::structures::table::Place;
use crate::value::lock::FencingToken;

/// A key that was looked up once, and may or may not exist. Whoever alters it must call [`changed`](Self::changed).
pub struct OpenKey<'a> {
    pub(super) store: &'a mut Store,
    pub(super) key: &'a [u8],
    pub(super) address: Address,
    pub(super) place: Option<Place>,
}

impl Store {
    #[inline(always)]
    pub fn open<'a>(&'a mut self, key: &'a [u8]) -> OpenKey<'a> {
        let open = self.open_untouched(key);
        if let Some(place) = open.place {
            open.store.touch(open.address, place);
        }
        open
    }

    /// Opens a key without counting that as use of it.
    #[inline(always)]
    pub(super) fn open_untouched<'a>(&'a mut self, key: &'a [u8]) -> OpenKey<'a> {
        let (address, place) = self.find_live(key, Marker::Remove);
        if let Some(place) = place {
            self.changes
                .snapshots
                .preserve(self.selected, self.databases[self.selected].at_mut(address, place));
        }
        OpenKey { store: self, key, address, place }
    }

    /// Opens a key that holds nothing, not even an absent marker.
    #[inline]
    pub fn open_if_vacant<'a>(&'a mut self, key: &'a [u8]) -> Option<OpenKey<'a>> {
        let (address, place) = self.find_live(key, Marker::Show);
        place.is_none().then_some(OpenKey { store: self, key, address, place })
    }

    /// Opens a key whose value goes into the reply, which counts as a hit or a miss.
    #[inline]
    pub fn open_to_read<'a>(&'a mut self, key: &'a [u8]) -> OpenKey<'a> {
        let open = self.open(key);
        open.store.count_read(key, open.place.is_some());
        open
    }
}

impl<'a> OpenKey<'a> {
    #[inline(always)]
    fn database(&mut self) -> &mut Database {
        &mut self.store.databases[self.store.selected]
    }

    #[inline]
    pub fn key(&self) -> &'a [u8] {
        self.key
    }

    #[inline]
    pub fn now(&self) -> UnixMillis {
        self.store.now
    }

    /// A generator of its own, which can be used while the entry is borrowed.
    #[inline]
    pub fn random(&mut self) -> fastrand::Rng {
        self.store.random.fork()
    }

    #[inline]
    pub fn exists(&self) -> bool {
        self.place.is_some()
    }

    #[inline(always)]
    pub fn entry(&self) -> Option<&Entry> {
        Some(self.store.database().at(self.address, self.place?))
    }

    #[inline(always)]
    pub fn entry_mut(&mut self) -> Option<&mut Entry> {
        let (address, place) = (self.address, self.place?);
        Some(self.database().at_mut(address, place))
    }

    /// The entry, which `create` makes from the key if there is none.
    #[inline]
    pub fn or_insert_with(&mut self, create: impl FnOnce(&[u8]) -> Entry) -> &mut Entry {
        if !self.exists() {
            self.put(create(self.key));
        }
        self.entry_mut().expect("the key now exists")
    }

    /// Stores an entry of this key, in place of any value and deadline that it had.
    #[inline]
    pub fn put(&mut self, mut entry: Entry) {
        debug_assert_eq!(entry.key(), self.key);
        entry.set_access(match self.entry() {
            Some(old) => old.access(),
            None => self.store.admit(self.address.hash),
        });
        entry.set_mark(self.store.changes.snapshots.mark);
        let address = self.address;
        match self.place {
            Some(place) => self.database().replace(address, place, entry),
            None => {
                self.place = Some(self.database().insert(address, entry));
                self.store.changes.journal.record(self.store.selected, self.key, Event::NEW);
            }
        }
    }

    /// Like [`put`](Self::put), but reuses the old entry's memory where it can.
    #[inline(always)]
    pub fn put_string(&mut self, bytes: &[u8], deadline: Option<UnixMillis>) {
        match self.entry_mut() {
            Some(entry) if entry.deadline().is_some() == deadline.is_some() => {
                entry.set_string(bytes);
                if deadline.is_some() {
                    self.set_deadline(deadline);
                }
            }
            _ => self.put(Entry::of_string(self.key, bytes, deadline)),
        }
    }

    #[inline]
    pub fn remove(&mut self) -> Option<Entry> {
        let (address, place) = (self.address, self.place.take()?);
        Some(self.database().remove(address, place))
    }

    /// Removes the key and reports that, if it exists. A collection goes this way with its last element.
    #[inline]
    pub fn delete(&mut self) -> bool {
        let existed = self.remove().is_some();
        if existed {
            self.changed(Event::DEL);
        }
        existed
    }

    #[inline]
    pub fn deadline(&self) -> Option<UnixMillis> {
        self.entry()?.deadline()
    }

    /// Does nothing to a key that does not exist.
    #[inline]
    pub fn set_deadline(&mut self, deadline: Option<UnixMillis>) {
        if let (address, Some(place)) = (self.address, self.place) {
            self.database().set_deadline(address, place, deadline);
        }
    }

    /// Reports a change to those who watch the key, and has the command logged.
    #[inline(always)]
    pub fn changed(&mut self, event: Event) {
        self.store.changed();
        self.store.changes.journal.record(self.store.selected, self.key, event);
    }

    /// Makes every later fencing token higher than this one.
    pub fn note_fence(&mut self, token: FencingToken) {
        self.store.note_fence(token);
    }

    /// See [`Store::log_instead`].
    #[inline]
    pub fn log_instead(&mut self, command: &[&[u8]]) {
        self.store.log_instead(command);
    }

    /// Whether it is worth spelling out a command for [`log_instead`](Self::log_instead).
    #[inline]
    pub fn is_logged(&self) -> bool {
        self.store.changes.effects.enabled
    }
}
