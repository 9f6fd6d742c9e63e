//! Integers of any width, at any bit.

/// What becomes of a value that its field cannot hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub offset: usize,
    /// From 1 to 64 bits, or to 63 without a sign.
    pub width: u32,
    pub is_signed: bool,
}

impl Field {
    /// How long a string must be to hold it.
    #[inline]
    pub fn end_byte(self) -> usize {
        (self.offset + self.width as usize).div_ceil(8)
    }

    /// Sixteen bytes from the field's first, and how many of their bits follow the field.
    #[inline]
    fn window(self, bytes: &[u8]) -> (u128, u32) {
        let bytes = bytes.get(self.offset / 8..).unwrap_or_default();
        let window = bytes.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; 16];
            padded[..bytes.len()].copy_from_slice(bytes);
            padded
        });
        (u128::from_be_bytes(window), 128 - self.width - (self.offset % 8) as u32)
    }

    /// The value that the field's share of the low bits stands for.
    #[inline]
    fn wrap(self, bits: u64) -> i64 {
        let unused = 64 - self.width;
        if self.is_signed { (bits << unused) as i64 >> unused } else { (bits << unused >> unused) as i64 }
    }

    #[inline]
    pub fn get(self, bytes: &[u8]) -> i64 {
        let (window, shift) = self.window(bytes);
        self.wrap((window >> shift) as u64)
    }

    #[inline]
    pub fn set(self, bytes: &mut [u8], value: i64) {
        let (window, shift) = self.window(bytes);
        let mask = ((1 << self.width) - 1) << shift;
        let window = (window & !mask | (value as u128) << shift & mask).to_be_bytes();
        let bytes = &mut bytes[self.offset / 8..self.end_byte()];
        bytes.copy_from_slice(&window[..bytes.len()]);
    }

    /// What to store for `value`, if anything.
    #[inline]
    pub fn fit(self, value: i128, overflow: Overflow) -> Option<i64> {
        let wrapped = self.wrap(value as u64);
        let max = (1 << (self.width - u32::from(self.is_signed))) - 1;
        match overflow {
            Overflow::Wrap => Some(wrapped),
            Overflow::Saturate => Some(value.clamp(if self.is_signed { !max } else { 0 }, max) as i64),
            Overflow::Fail => (i128::from(wrapped) == value).then_some(wrapped),
        }
    }
}
