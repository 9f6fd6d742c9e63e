//! A key, its value and its metadata, in one block.
//!
//! ```text
//! header: u32 | key length: u32, if 63 or more | key | value | freshness: 0 or 6 bytes | deadline: 0, 6 or 8
//! ```
//!
//! With the blob's length byte that is five bytes beyond the key and the value. The value is either packed
//! bytes or the address of an [`Object`], which is counted so that snapshots and replies can share it.
#![allow(unsafe_code)]

mod header;
mod packed;
#[cfg(test)]
mod tests;

use std::mem::ManuallyDrop;
use std::ops::{Deref, Range};
use std::ptr;
use std::rc::{Rc, Weak};

use self::header::Header;
pub use self::packed::PackedMut;
use super::Access;
use crate::UnixMillis;
use crate::structures::Blob;
use crate::structures::heap::Charge;
use crate::structures::table::Item;
use crate::value::cached::Freshness;
use crate::value::{Object, Type};

/// An object on the global allocator, which the heap must be told of.
struct Boxed {
    object: Object,
    _charge: Charge,
}

impl Boxed {
    fn new(object: Object) -> Rc<Self> {
        let counts = 2 * size_of::<usize>();
        Rc::new(Self { _charge: Charge::new(counts + size_of::<Self>() + object.fixed_bytes()), object })
    }
}

pub struct Entry(Blob);

/// A big string as it was when it was read, which a reply is sent from without a copy.
pub struct Loan {
    boxed: Rc<Boxed>,
    /// The weak count is thus that of the loans, which tells them from a snapshot's share.
    _tally: Weak<Boxed>,
}

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Packed(Type, &'a [u8]),
    Object(&'a Object),
}

pub enum ValueMut<'a> {
    Packed(Type, PackedMut<'a>),
    Object(&'a mut Object),
}

impl Entry {
    #[inline]
    pub fn packed(key: &[u8], value_type: Type, bytes: &[u8], deadline: Option<UnixMillis>) -> Self {
        Self::assemble(key, value_type as u32, bytes, deadline)
    }

    pub fn boxed(key: &[u8], object: Object, deadline: Option<UnixMillis>) -> Self {
        Self::holding(key, Boxed::new(object), deadline)
    }

    fn holding(key: &[u8], object: Rc<Boxed>, deadline: Option<UnixMillis>) -> Self {
        Self::assemble(key, Header::BOXED, &leak(object), deadline)
    }

    #[inline(always)]
    fn assemble(key: &[u8], form: u32, value: &[u8], deadline: Option<UnixMillis>) -> Self {
        let short_len = key.len().min(Header::LONG_KEY) as u32;
        let header = Header(short_len << Header::KEY_SHIFT).with_form(form).with_deadline(deadline);
        let head = (u64::from(header.0) | (key.len() as u64) << 32).to_le_bytes();
        let tail = deadline.unwrap_or_default().0.to_le_bytes();
        // The two usual shapes apart, so that their fixed parts compile to plain stores.
        Self(match (key.len() < Header::LONG_KEY, header.deadline_size()) {
            (true, 0) => Blob::new(&[&head[..4], key, value]),
            (true, 6) => Blob::new(&[&head[..4], key, value, &tail[..6]]),
            (is_short, size) => {
                Blob::new(&[&head[..if is_short { 4 } else { 8 }], key, value, &tail[..size]])
            }
        })
    }

    #[inline(always)]
    fn header(&self) -> Header {
        Header(read_u32(&self.0, 0))
    }

    #[inline(always)]
    fn set_header(&mut self, header: Header) {
        self.0[..Header::SIZE].copy_from_slice(&header.0.to_le_bytes());
    }

    #[inline(always)]
    fn key_range(&self) -> Range<usize> {
        match (self.header().0 >> Header::KEY_SHIFT) as usize & Header::LONG_KEY {
            Header::LONG_KEY => 8..8 + read_u32(&self.0, Header::SIZE) as usize,
            len => Header::SIZE..Header::SIZE + len,
        }
    }

    #[inline(always)]
    fn value_range(&self) -> Range<usize> {
        self.key_range().end..self.0.len() - self.header().tail_size()
    }

    #[inline(always)]
    pub fn key(&self) -> &[u8] {
        &self.0[self.key_range()]
    }

    #[inline(always)]
    fn object_pointer(&self) -> Option<*const Boxed> {
        let address = || self.0[self.value_range()].try_into().expect("a boxed value is an address");
        (self.header().form() == Header::BOXED)
            .then(|| ptr::with_exposed_provenance(usize::from_le_bytes(address())))
    }

    #[inline(always)]
    pub fn value(&self) -> Value<'_> {
        match self.object_pointer() {
            // SAFETY: the entry owns a count of it, and only `leak` writes a boxed value's bytes.
            Some(object) => Value::Object(unsafe { &(*object).object }),
            None => Value::Packed(Type::PACKED[self.header().form() as usize], &self.0[self.value_range()]),
        }
    }

    /// The entry's own count of its object, which must not be dropped unless the entry gives it up.
    #[inline(always)]
    fn counted(&self) -> Option<ManuallyDrop<Rc<Boxed>>> {
        // SAFETY: the pointer came from `Rc::into_raw`, and the entry still owns that count.
        self.object_pointer().map(|object| ManuallyDrop::new(unsafe { Rc::from_raw(object) }))
    }

    /// Whether a snapshot or a reply also has its object, so that [`value_mut`](Self::value_mut) would have to copy that.
    #[inline(always)]
    pub fn is_shared(&self) -> bool {
        self.counted().is_some_and(|object| Rc::strong_count(&object) > 1)
    }

    pub fn is_shared_with_walk(&self) -> bool {
        self.counted().is_some_and(|object| Rc::strong_count(&object) - Rc::weak_count(&object) > 1)
    }

    /// `None` unless it is a string with a block of its own.
    pub fn lend(&self) -> Option<Loan> {
        let boxed = self.counted().filter(|boxed| matches!(boxed.object, Object::String(_)))?;
        Some(Loan { boxed: Rc::clone(&boxed), _tally: Rc::downgrade(&boxed) })
    }

    /// An equal entry that copies no object, and that later changes to this one leave as it is.
    pub fn shared(&self) -> Self {
        let mut shared = match self.counted() {
            Some(object) => Self::holding(self.key(), Rc::clone(&object), self.deadline())
                .with_freshness(self.freshness()),
            None => self.copied(self.key()),
        };
        shared.set_access(self.access());
        shared
    }

    #[cold]
    fn unshare(&mut self) {
        if let Value::Object(object) = self.value() {
            self.set_object(object.clone());
        }
    }

    #[inline(always)]
    pub fn value_mut(&mut self) -> ValueMut<'_> {
        if self.is_shared() {
            self.unshare();
        }
        match self.object_pointer() {
            // SAFETY: as for `value`. The entry's count is now the only one, and the borrow is exclusive.
            Some(object) => ValueMut::Object(unsafe { &mut (*object.cast_mut()).object }),
            None => {
                let (value_type, range) = (Type::PACKED[self.header().form() as usize], self.value_range());
                ValueMut::Packed(value_type, PackedMut { blob: &mut self.0, range })
            }
        }
    }

    /// Replaces the value, keeping the deadline.
    pub fn set_packed(&mut self, value_type: Type, bytes: &[u8]) {
        self.replace_value(value_type as u32, bytes);
    }

    /// Replaces the value, keeping the deadline.
    pub fn set_object(&mut self, object: Object) {
        self.replace_value(Header::BOXED, &leak(Boxed::new(object)));
    }

    fn replace_value(&mut self, form: u32, bytes: &[u8]) {
        drop(self.take_object());
        self.0.splice(self.value_range(), &[bytes]);
        self.set_header(self.header().with_form(form));
    }

    /// Leaves the address behind as a string's bytes, for the caller to replace or drop.
    #[inline]
    fn take_object(&mut self) -> Option<Rc<Boxed>> {
        let object = self.counted()?;
        self.set_header(self.header().with_form(Type::String as u32));
        Some(ManuallyDrop::into_inner(object))
    }

    #[inline(always)]
    pub(super) fn mark(&self) -> bool {
        self.header().0 & Header::MARK != 0
    }

    #[inline(always)]
    pub(super) fn set_mark(&mut self, mark: bool) {
        self.set_header(Header(self.header().0 & !Header::MARK | if mark { Header::MARK } else { 0 }));
    }

    #[inline(always)]
    pub fn deadline(&self) -> Option<UnixMillis> {
        let size = self.header().deadline_size();
        // With a deadline there are at least ten bytes, so one load serves both widths.
        let last = self.0.last_chunk().filter(|_| size > 0)?;
        Some(UnixMillis((u64::from_le_bytes(*last) >> (64 - 8 * size)) as i64))
    }

    #[inline(always)]
    pub(super) fn prefetch_header(&self) {
        self.0.prefetch_start(Header::SIZE + 1);
    }

    /// Reads nothing but the header.
    #[inline(always)]
    pub fn has_deadline(&self) -> bool {
        self.header().deadline_size() > 0
    }

    #[inline(always)]
    pub fn is_expired(&self, now: UnixMillis) -> bool {
        self.deadline().is_some_and(|deadline| deadline.has_passed(now))
    }

    /// Whether commands take the key for missing: it has expired, or is an absent marker, which always will.
    #[inline(always)]
    pub fn is_hidden(&self, now: UnixMillis) -> bool {
        self.deadline().is_some_and(|deadline| deadline.has_passed(now) | self.is_absent_marker())
    }

    #[inline(always)]
    pub fn is_absent_marker(&self) -> bool {
        self.header().form() == Type::Absent as u32
    }

    #[inline]
    pub fn freshness(&self) -> Option<Freshness> {
        let has_one = self.header().0 & Header::FRESHNESS == Header::FRESHNESS;
        let tail = self.0.last_chunk::<12>().filter(|_| has_one)?;
        tail.first_chunk().copied().map(Freshness::from_bytes)
    }

    /// Adds a freshness to an entry that has none, if it has a deadline before the year 10889 to count from.
    #[inline]
    pub fn with_freshness(mut self, freshness: Option<Freshness>) -> Self {
        if let Some(freshness) = freshness.filter(|_| self.header().tail_size() == 6) {
            let end = self.value_range().end;
            self.0.splice(end..end, &[&freshness.to_bytes()]);
            self.set_header(Header(self.header().0 | Header::FRESHNESS));
        }
        self
    }

    /// Drops any freshness. Only the database may call this, as it keeps count of deadlines.
    #[inline]
    pub(super) fn set_deadline(&mut self, deadline: Option<UnixMillis>) {
        let header = self.header().with_deadline(deadline);
        // The usual change apart, so that it compiles to plain stores.
        if let Some(UnixMillis(millis)) =
            deadline.filter(|_| header.0 == self.header().0 && header.tail_size() == 6)
            && let Some(tail) = self.0.last_chunk_mut::<6>()
        {
            return tail.copy_from_slice(&millis.to_le_bytes()[..6]);
        }
        let bytes = &deadline.unwrap_or_default().0.to_le_bytes()[..header.deadline_size()];
        let old = self.value_range().end..self.0.len();
        if old.len() == bytes.len() {
            self.0[old].copy_from_slice(bytes);
        } else {
            self.0.splice(old, &[bytes]);
            self.set_header(header);
        }
    }

    #[inline]
    pub fn with_deadline(mut self, deadline: Option<UnixMillis>) -> Self {
        self.set_deadline(deadline);
        self
    }

    #[inline(always)]
    pub fn access(&self) -> Access {
        Access(self.header().0 >> Header::ACCESS_SHIFT)
    }

    #[inline(always)]
    pub fn set_access(&mut self, access: Access) {
        let others = self.header().0 & !(u32::MAX << Header::ACCESS_SHIFT);
        self.set_header(Header(others | access.0 << Header::ACCESS_SHIFT));
    }

    /// The same value and deadline under another key.
    pub fn renamed(mut self, key: &[u8]) -> Self {
        match self.take_object() {
            Some(object) => Self::holding(key, object, self.deadline()).with_freshness(self.freshness()),
            None => self.copied(key),
        }
    }

    /// An equal value and deadline under another key.
    pub fn copied(&self, key: &[u8]) -> Self {
        let copy = match self.value() {
            Value::Packed(value_type, bytes) => Self::packed(key, value_type, bytes, self.deadline()),
            Value::Object(object) => Self::boxed(key, object.clone(), self.deadline()),
        };
        copy.with_freshness(self.freshness())
    }

    /// Moves the entry if it keeps a sparse page of the heap alive.
    pub(super) fn compact(&mut self) {
        self.0.compact();
    }

    /// The bytes that the entry takes, apart from its object's.
    pub fn footprint(&self) -> usize {
        self.0.footprint()
    }
}

fn leak(object: Rc<Boxed>) -> [u8; size_of::<usize>()] {
    Rc::into_raw(object).expose_provenance().to_le_bytes()
}

#[inline(always)]
fn read_u32(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(*bytes[at..].first_chunk().expect("an entry starts with its header"))
}

impl Drop for Entry {
    #[inline]
    fn drop(&mut self) {
        drop(self.take_object());
    }
}

impl Item for Entry {
    #[inline(always)]
    fn key(&self) -> &[u8] {
        self.key()
    }

    #[inline(always)]
    fn prefetch(&self) {
        self.0.prefetch();
    }
}

impl Deref for Loan {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        let Object::String(bytes) = &self.boxed.object else { unreachable!("only strings are lent") };
        bytes
    }
}
