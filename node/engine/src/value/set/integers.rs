//! The packed form of a set of integers: ascending, each in as many bytes as the widest needs, then that number.

use std::hint::select_unpredictable;

use crate::store::PackedMut;
use crate::value::rows::last_word;

pub const EMPTY: [u8; 1] = [1];

#[derive(Clone, Copy)]
pub struct Integers<'a> {
    bytes: &'a [u8],
    width: usize,
}

impl<'a> Integers<'a> {
    pub const EMPTY: Self = Self { bytes: &[], width: 1 };

    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        let (&width, bytes) = bytes.split_last().expect("integers end in their width");
        Self { bytes, width: width.into() }
    }

    #[inline]
    pub fn len(self) -> usize {
        (self.bytes.len() as u32 / self.width as u32) as usize
    }

    #[inline(always)]
    pub fn get(self, index: usize) -> i64 {
        last_word(&self.bytes[..(index + 1) * self.width]) as i64 >> (64 - 8 * self.width)
    }

    pub fn iter(self) -> impl Iterator<Item = i64> {
        (0..self.len()).map(move |index| self.get(index))
    }

    /// The index that a number has, or else would have.
    #[inline]
    pub fn search(self, number: i64) -> Result<usize, usize> {
        let (mut first, mut len @ 1..) = (0, self.len()) else { return Err(0) };
        while len > 1 {
            let middle = first + len / 2;
            first = select_unpredictable(self.get(middle) > number, first, middle);
            len -= len / 2;
        }
        let found = self.get(first);
        if found == number { Ok(first) } else { Err(first + usize::from(found < number)) }
    }
}

fn width_of(number: i64) -> usize {
    let magnitude_bits = i64::BITS - (number ^ number >> 63).leading_zeros();
    magnitude_bits as usize / 8 + 1
}

/// Packs ascending numbers.
pub fn encode(numbers: &[i64]) -> Vec<u8> {
    let width =
        numbers.first().into_iter().chain(numbers.last()).map(|&end| width_of(end)).max().unwrap_or(1);
    let mut bytes = Vec::with_capacity(numbers.len() * width + size_of::<i64>());
    for number in numbers {
        bytes.extend_from_slice(&number.to_le_bytes());
        bytes.truncate(bytes.len() - size_of::<i64>() + width);
    }
    bytes.push(width as u8);
    bytes
}

pub fn insert(bytes: &mut PackedMut<'_>, index: usize, number: i64) {
    let integers = Integers::new(bytes);
    let width = integers.width.max(width_of(number));
    if width > integers.width {
        let wider: Vec<u8> =
            integers.iter().flat_map(|held| held.to_le_bytes().into_iter().take(width)).collect();
        bytes.splice(0..bytes.len(), &[&wider, &[width as u8]]);
    }
    bytes.splice(index * width..index * width, &[&number.to_le_bytes()[..width]]);
}

pub fn remove(bytes: &mut PackedMut<'_>, index: usize) {
    let width = Integers::new(bytes).width;
    bytes.splice(index * width..(index + 1) * width, &[]);
}
