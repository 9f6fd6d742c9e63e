//! The packed form of small hashes and sets: rows of short cells, at one byte for each cell.
//!
//! ```text
//! the owner's own bytes | cells, last column first | a length for each cell | rows: 14 bits, columns: 2
//! ```
//!
//! With the lengths apart, a search need not read one cell to find the next. With the columns apart, it reads
//! only names, which are column 0. Everything is found from the end, so a new row moves few bytes.

use std::ops::Range;

use super::PackedLimit;
use crate::store::PackedMut;

const MAX_ROWS: usize = (1 << 14) - 1;
const MAX_COLUMNS: usize = 3;
const TRAILER_SIZE: usize = 2;

impl PackedLimit {
    /// Whether so many rows, with a cell this long, are within both the limit and the format.
    #[inline]
    pub(super) fn admits(self, rows: usize, cell_len: usize) -> bool {
        rows <= self.entries.min(MAX_ROWS) && cell_len <= self.value.min(u8::MAX.into())
    }
}

pub const fn trailer(rows: usize, columns: usize) -> [u8; TRAILER_SIZE] {
    ((columns << 14 | rows) as u16).to_le_bytes()
}

/// Packs rows that fit the format.
#[inline]
pub fn encode<'a, T, const COLUMNS: usize>(
    rows: &'a [T],
    cells_of: impl Fn(&'a T) -> [&'a [u8]; COLUMNS],
) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(rows.len() * COLUMNS * 32);
    for column in (0..COLUMNS).rev() {
        for row in rows {
            bytes.extend_from_slice(cells_of(row)[column]);
        }
    }
    for column in (0..COLUMNS).rev() {
        bytes.extend(rows.iter().map(|row| cell_len(cells_of(row)[column])));
    }
    bytes.extend_from_slice(&trailer(rows.len(), COLUMNS));
    bytes
}

/// Rows never end in a byte below 64, which leaves those to mark other forms.
#[inline(always)]
pub fn are_rows(bytes: &[u8]) -> bool {
    bytes.last().is_some_and(|&last| last >= 64)
}

/// The last eight bytes as a little-endian word, with zeros in front if there are fewer.
#[inline(always)]
pub fn last_word(bytes: &[u8]) -> u64 {
    match bytes.last_chunk() {
        Some(word) => u64::from_le_bytes(*word),
        None => bytes.iter().fold(0, |word, &byte| word >> 8 | u64::from(byte) << 56),
    }
}

#[inline(always)]
fn total(lens: &[u8]) -> usize {
    lens.iter().map(|&len| u32::from(len)).sum::<u32>() as usize
}

#[derive(Clone, Copy)]
pub struct Rows<'a> {
    /// Starts with the owner's bytes.
    cells: &'a [u8],
    lens: &'a [u8],
    len: usize,
    columns: usize,
}

impl<'a> Rows<'a> {
    pub const EMPTY: Self = Self { cells: &[], lens: &[], len: 0, columns: 2 };

    #[inline(always)]
    pub fn new(bytes: &'a [u8]) -> Self {
        let (rest, trailer) = bytes.split_last_chunk().expect("rows end in their trailer");
        let trailer = usize::from(u16::from_le_bytes(*trailer));
        let (len, columns) = (trailer & MAX_ROWS, trailer >> 14);
        let (cells, lens) = rest.split_at(rest.len() - len * columns);
        Self { cells, lens, len, columns }
    }

    #[inline]
    pub fn len(self) -> usize {
        self.len
    }

    #[inline]
    pub fn columns(self) -> usize {
        self.columns
    }

    /// The first `N` of the owner's bytes.
    #[inline]
    pub fn prefix<const N: usize>(self) -> &'a [u8; N] {
        self.cells.first_chunk().expect("the owner wrote its bytes")
    }

    /// A cell's place among all cells.
    #[inline(always)]
    fn index(self, row: usize, column: usize) -> usize {
        (self.columns - 1 - column) * self.len + row
    }

    #[inline(always)]
    fn lens_of(self, column: usize) -> &'a [u8] {
        &self.lens[self.index(0, column)..][..self.len]
    }

    #[inline(always)]
    fn start(self, index: usize) -> usize {
        self.cells.len() - total(&self.lens[index..])
    }

    #[inline(always)]
    fn range(self, index: usize) -> Range<usize> {
        let start = self.start(index);
        start..start + usize::from(self.lens[index])
    }

    #[inline]
    pub fn cell(self, row: usize, column: usize) -> &'a [u8] {
        &self.cells[self.range(self.index(row, column))]
    }

    #[inline]
    pub fn column(self, column: usize) -> impl Iterator<Item = &'a [u8]> {
        let mut rest = &self.cells[self.start(self.index(0, column))..];
        self.lens_of(column).iter().map(move |&len| {
            let cell;
            (cell, rest) = rest.split_at(len.into());
            cell
        })
    }

    /// The row with this name.
    #[inline]
    pub fn find(self, name: &[u8]) -> Option<usize> {
        // Names tend to differ at their ends, so one word rules nearly every row out, on one predictable branch.
        let (wanted, mask) = (last_word(name), !u64::MAX.unbounded_shr(8 * name.len().min(8) as u32));
        let mut cells = self.cells;
        for (row, &len) in self.lens_of(0).iter().enumerate().rev() {
            let difference = (last_word(cells) ^ wanted) & mask | u64::from(len) ^ name.len() as u64;
            let cell;
            (cells, cell) = cells.split_at(cells.len() - usize::from(len));
            if difference == 0 && (len <= 8 || cell == name) {
                return Some(row);
            }
        }
        None
    }
}

pub struct RowsMut<'a>(pub PackedMut<'a>);

impl RowsMut<'_> {
    #[inline(always)]
    pub fn view(&self) -> Rows<'_> {
        Rows::new(&self.0)
    }

    #[inline]
    fn set_trailer(&mut self, rows: usize, columns: usize) {
        *self.0.last_chunk_mut().expect("rows end in their trailer") = trailer(rows, columns);
    }

    /// Adds a row at the end, from one cell for each column.
    pub fn push(&mut self, row: &[&[u8]]) {
        let rows = self.view();
        assert!(row.len() == rows.columns && rows.len < MAX_ROWS, "the row fits the format");
        // The last column comes first and stays where it is, so its size does not matter.
        let sizes: [usize; MAX_COLUMNS] =
            std::array::from_fn(
                |column| if column + 1 < row.len() { total(rows.lens_of(column)) } else { 0 },
            );
        let (len, mut from) = (rows.len, self.0.len() - TRAILER_SIZE);
        let growth = row.iter().map(|cell| cell.len() + 1).sum();
        self.0.splice_zeroed(from..from, growth);
        let (bytes, mut to) = (&mut *self.0, from + growth);
        let mut put_after = |preceding: usize, part: &[u8]| {
            bytes[to - part.len()..to].copy_from_slice(part);
            (from, to) = (from - preceding, to - part.len() - preceding);
            bytes.copy_within(from..from + preceding, to);
        };
        row.iter().for_each(|cell| put_after(len, &[cell_len(cell)]));
        row.iter().zip(sizes).for_each(|(cell, size)| put_after(size, cell));
        self.set_trailer(len + 1, row.len());
    }

    #[inline]
    pub fn set(&mut self, row: usize, column: usize, cell: &[u8]) {
        let rows = self.view();
        let index = rows.index(row, column);
        let (range, len_at) = (rows.range(index), rows.cells.len() + index);
        if range.len() == cell.len() {
            self.0[range].copy_from_slice(cell);
        } else {
            self.0[len_at] = cell_len(cell);
            self.0.splice(range, &[cell]);
        }
    }

    pub fn remove(&mut self, row: usize) {
        let rows = self.view();
        let (len, columns, end) = (rows.len, rows.columns, self.0.len() - TRAILER_SIZE);
        let mut holes = [const { 0..0 }; 2 * MAX_COLUMNS + 1];
        for (nth, index) in (row..rows.lens.len()).step_by(len).enumerate() {
            holes[nth] = rows.range(index);
            holes[columns + nth] = rows.cells.len() + index..rows.cells.len() + index + 1;
        }
        holes[2 * columns] = end..end;
        let mut to = holes[0].start;
        for [hole, next] in holes[..=2 * columns].array_windows() {
            self.0.copy_within(hole.end..next.start, to);
            to += next.start - hole.end;
        }
        self.0.splice(to..end, &[]);
        self.set_trailer(len - 1, columns);
    }

    /// Removes, in one pass, each row whose flag is false.
    pub fn retain(&mut self, kept: &[bool]) {
        let rows = self.view();
        assert_eq!(kept.len(), rows.len, "each row has a flag");
        let (columns, mut from) = (rows.columns, rows.start(0));
        let lens = rows.cells.len()..rows.cells.len() + rows.lens.len();
        let (bytes, mut to) = (&mut *self.0, from);
        for (at, &is_kept) in lens.clone().zip(kept.iter().cycle()) {
            let len = usize::from(bytes[at]);
            if is_kept {
                bytes.copy_within(from..from + len, to);
                to += len;
            }
            from += len;
        }
        for (at, _) in lens.clone().zip(kept.iter().cycle()).filter(|&(_, &is_kept)| is_kept) {
            bytes[to] = bytes[at];
            to += 1;
        }
        self.0.splice(to..lens.end, &[]);
        self.set_trailer(kept.iter().filter(|&&is_kept| is_kept).count(), columns);
    }

    /// Adds a last column of empty cells.
    pub fn widen(&mut self) {
        let Rows { cells, len, columns, .. } = self.view();
        assert!(columns < MAX_COLUMNS, "the column fits the format");
        let lens_start = cells.len();
        self.0.splice_zeroed(lens_start..lens_start, len);
        self.set_trailer(len, columns + 1);
    }
}

#[inline]
fn cell_len(cell: &[u8]) -> u8 {
    cell.len().try_into().expect("the cell fits the format")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::{Entry, ValueMut};
    use crate::value::Type;

    /// Often alike but for the first byte or the length, and full of the zeros that pad a short word.
    fn any_cell(random: &mut fastrand::Rng) -> Vec<u8> {
        let mut cell = vec![0; [0, 1, 2, 7, 8, 9, 17, 255][random.usize(..8)]];
        if !cell.is_empty() {
            let at = if random.bool() { 0 } else { cell.len() - 1 };
            cell[at] = random.u8(..4);
        }
        cell
    }

    #[test]
    fn rows_behave_like_a_list_of_rows() {
        for (seed, prefix) in [(1, &b""[..]), (2, b"prefix")] {
            let mut entry = Entry::packed(b"k", Type::Hash, &[prefix, &trailer(0, 1)].concat(), None);
            let ValueMut::Packed(_, bytes) = entry.value_mut() else { unreachable!() };
            let (mut rows, mut random) = (RowsMut(bytes), fastrand::Rng::with_seed(seed));
            let (mut model, mut columns) = (Vec::<Vec<Vec<u8>>>::new(), 1);
            for step in 1..3000 {
                let row: Vec<_> = (0..columns).map(|_| any_cell(&mut random)).collect();
                let found = rows.view().find(&row[0]);
                assert_eq!(found, model.iter().position(|held| held[0] == row[0]), "step {step}");
                match found {
                    _ if step % 1000 == 0 => {
                        rows.widen();
                        model.iter_mut().for_each(|held| held.push(Vec::new()));
                        columns += 1;
                    }
                    _ if step % 90 == 0 => {
                        let kept: Vec<bool> = model.iter().map(|_| random.u8(..3) == 0).collect();
                        rows.retain(&kept);
                        model = model
                            .into_iter()
                            .zip(kept)
                            .filter_map(|(row, kept)| kept.then_some(row))
                            .collect();
                    }
                    None => {
                        rows.push(&row.iter().map(Vec::as_slice).collect::<Vec<_>>());
                        model.push(row);
                    }
                    Some(at) if random.bool() => {
                        rows.remove(at);
                        model.remove(at);
                    }
                    Some(at) => {
                        let column = random.usize(..columns);
                        rows.set(at, column, &row[column]);
                        assert_eq!(rows.view().cell(at, column), row[column]);
                        model[at][column] = row[column].clone();
                    }
                }
                assert!((0..columns).all(|at| rows.view().column(at).eq(model.iter().map(|row| &row[at]))));
                let size: usize = model.iter().flatten().map(|cell| cell.len() + 1).sum();
                assert!(rows.0.starts_with(prefix) && rows.0.len() == prefix.len() + size + TRAILER_SIZE);
            }
        }
    }
}
