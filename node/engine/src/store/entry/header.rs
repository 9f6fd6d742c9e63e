//! The four bytes that an entry starts with.

use crate::UnixMillis;
use crate::store::Access;

/// From the lowest bit: the form (3 bits), the tail's shape (2), the key's length (6), the snapshot
/// walk's mark (1), and its [`Access`] (20).
#[derive(Clone, Copy)]
pub struct Header(pub u32);

impl Header {
    pub const SIZE: usize = 4;
    /// A form is a packed [`Type`](crate::value::Type), or this.
    pub const BOXED: u32 = 7;
    const DEADLINE_SHIFT: u32 = 3;
    /// The tail is nothing, a deadline of six bytes or of eight, or this: a freshness and six bytes.
    pub const FRESHNESS: u32 = 3 << Self::DEADLINE_SHIFT;
    pub const KEY_SHIFT: u32 = 5;
    pub const LONG_KEY: usize = 63;
    pub const MARK: u32 = 1 << 11;
    pub const ACCESS_SHIFT: u32 = u32::BITS - Access::BITS;

    #[inline(always)]
    pub fn form(self) -> u32 {
        self.0 & 7
    }

    #[inline(always)]
    pub fn deadline_size(self) -> usize {
        (0x06_08_06_00_u32 >> (8 * (self.0 >> Self::DEADLINE_SHIFT & 3)) & 0xff) as usize
    }

    #[inline(always)]
    pub fn tail_size(self) -> usize {
        (0x0c_08_06_00_u32 >> (8 * (self.0 >> Self::DEADLINE_SHIFT & 3)) & 0xff) as usize
    }

    #[inline(always)]
    pub fn with_form(self, form: u32) -> Self {
        Self(self.0 & !7 | form)
    }

    /// Six bytes reach the year 10889.
    #[inline(always)]
    pub fn with_deadline(self, deadline: Option<UnixMillis>) -> Self {
        let width = deadline.map_or(0, |deadline| if deadline.0 >> 48 == 0 { 1 } else { 2 });
        Self(self.0 & !(3 << Self::DEADLINE_SHIFT) | width << Self::DEADLINE_SHIFT)
    }
}
