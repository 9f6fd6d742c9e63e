//! Row events, cut into cells by the table map that precedes them.

use std::borrow::Cow;

use super::Storage;
use super::bytes::Bytes;
use crate::schema::TableName;

#[derive(Debug)]
pub struct TableMap {
    pub id: u64,
    pub name: TableName,
    /// `None` if a column's type is unknown, so that rows cannot be cut.
    pub storages: Option<Vec<Storage>>,
}

impl TableMap {
    pub(super) fn parse(mut body: Bytes<'_>) -> Option<Self> {
        let (id, _flags) = (body.number(6)?, body.take(2)?);
        let mut name = || Some((String::from_utf8_lossy(body.sized(1)?).into_owned(), body.take(1)?).0);
        let name = TableName { database: name()?, table: name()? };
        let codes = body.count().and_then(|len| body.take(len))?;
        let mut metadata = Bytes(body.count().and_then(|len| body.take(len))?);
        Some(Self {
            id,
            name,
            storages: codes.iter().map(|&code| Storage::parse(code, &mut metadata)).collect(),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Insert,
    Update,
    Delete,
}

impl Change {
    pub fn name(self) -> &'static str {
        match self {
            Self::Insert => "insert",
            Self::Update => "update",
            Self::Delete => "delete",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell<'a> {
    /// As with `binlog_row_image = MINIMAL`.
    Missing,
    Null,
    Stored(&'a [u8]),
}

#[derive(Debug)]
pub struct Rows<'a> {
    pub table_id: u64,
    pub change: Change,
    width: usize,
    /// Which columns the images before and after a change have.
    present: [&'a [u8]; 2],
    images: Cow<'a, [u8]>,
}

fn has_bit(bits: &[u8], index: usize) -> bool {
    bits[index / 8] >> (index % 8) & 1 == 1
}

impl<'a> Rows<'a> {
    pub(super) fn parse(
        mut body: Bytes<'a>,
        change: Change,
        has_extras: bool,
        is_compressed: bool,
    ) -> Option<Self> {
        let (table_id, _flags) = (body.number(6)?, body.take(2)?);
        if has_extras {
            body.number(2).and_then(|len| body.take((len as usize).checked_sub(2)?))?;
        }
        let width = body.count()?;
        let before = body.take(width.div_ceil(8))?;
        let after = if change == Change::Update { body.take(width.div_ceil(8))? } else { before };
        let images = if is_compressed { body.inflate()?.into() } else { body.0.into() };
        Some(Self { table_id, change, width, present: [before, after], images })
    }

    /// Gives `each` the cells of every row before and after. `None` if they do not fit, or `each` says so.
    ///
    /// What an update's second image lacks has not changed, and is taken from its first.
    pub fn for_each<'b>(
        &'b self,
        storages: &[Storage],
        mut each: impl FnMut(Option<&[Cell<'b>]>, Option<&[Cell<'b>]>) -> Option<()>,
    ) -> Option<()> {
        let (mut images, mut old, mut new) = (Bytes(&self.images), Vec::new(), Vec::new());
        let storages = Some(storages).filter(|storages| storages.len() == self.width)?;
        let (has_old, has_new) = (self.change != Change::Insert, self.change != Change::Delete);
        // A row in which every column has its default may have an image of no bytes.
        while let left @ 1.. = images.0.len() {
            if has_old {
                cut(&mut images, storages, self.present[0], &mut old)?;
            }
            if has_new {
                cut(&mut images, storages, self.present[1], &mut new)?;
                new.iter_mut()
                    .zip(&old)
                    .filter(|(new, _)| **new == Cell::Missing)
                    .for_each(|(new, old)| *new = *old);
            }
            each(has_old.then_some(&old), has_new.then_some(&new)).filter(|()| images.0.len() < left)?;
        }
        (!self.images.is_empty()).then_some(())
    }
}

fn cut<'a>(
    images: &mut Bytes<'a>,
    storages: &[Storage],
    present: &[u8],
    cells: &mut Vec<Cell<'a>>,
) -> Option<()> {
    let count = (0..storages.len()).filter(|&column| has_bit(present, column)).count();
    let (nulls, mut index) = (images.take(count.div_ceil(8))?, 0);
    cells.clear();
    for (column, storage) in storages.iter().enumerate() {
        cells.push(match has_bit(present, column) {
            false => Cell::Missing,
            true if has_bit(nulls, index) => Cell::Null,
            true => Cell::Stored(storage.take(images)?),
        });
        index += usize::from(has_bit(present, column));
    }
    Some(())
}
