//! What changed rows ask of the cache: deletions, items for a filter, and entries for a stream.

use std::collections::BTreeMap;

use levee_client::Batch;

use super::watch::{Parent, Watch, decode};
use crate::binlog::{Cell, Change, Coordinates, Rows, Storage};
use crate::filter::Additions;
use crate::mapping::Stream;
use crate::row::Row;
use crate::schema::TableName;
use crate::shape::Shape;

#[derive(Default)]
pub struct Effects {
    pub batch: Batch,
    pub rows: u64,
    /// For each table, by its index, why it cannot be told which of its keys are stale.
    pub doubts: BTreeMap<usize, String>,
    /// The XA transactions that have committed.
    pub xa_ids: Vec<String>,
}

/// One event's rows of a mapped table.
pub struct Changed<'a> {
    pub watch: &'a Watch,
    pub shape: &'a Shape,
    pub rows: &'a Rows<'a>,
    pub storages: &'a [Storage],
    pub at: &'a Coordinates,
}

impl Changed<'_> {
    /// `None` if the keys of some row cannot be told. `counted` numbers the rows that end at one offset.
    pub fn invalidate(self, counted: &mut (u64, u64), effects: &mut Effects) -> Option<()> {
        let Self { watch, shape, rows, storages, at } = self;
        let (mut images, mut texts) = (<[Row; 2]>::default(), <[String; 2]>::default());
        let mut additions = watch.table.filter.as_ref().map(Additions::to_both);
        rows.for_each(storages, |old, new| {
            for (cells, row) in [old, new].iter().zip(&mut images) {
                cells.map_or(Some(()), |cells| decode(shape, storages, cells, row))?;
            }
            let (old, new, [before, after]) =
                (old.and(Some(&images[0])), new.and(Some(&images[1])), &mut texts);
            for (mould, is_item) in
                shape.keys.iter().map(|it| (it, false)).chain(shape.item.iter().map(|it| (it, true)))
            {
                let before = old.is_some_and(|row| mould.cast(row, before)).then_some(&*before);
                let after = new
                    .is_some_and(|row| mould.cast(row, after))
                    .then_some(&*after)
                    .filter(|&it| Some(it) != before);
                match additions.as_mut().filter(|_| is_item) {
                    Some(additions) => {
                        after.into_iter().for_each(|item| additions.add(item, &mut effects.batch))
                    }
                    None => {
                        before.into_iter().chain(after).for_each(|key| effects.batch.push(key, &["DEL", key]))
                    }
                }
            }
            if let Some(stream) = &watch.table.stream {
                *counted = (at.offset, if counted.0 == at.offset { counted.1 + 1 } else { 0 });
                let [old, new] = [old, new].map(|row| row.map(|row| shape.json(row)));
                let fields =
                    [("old", old), ("new", new)].into_iter().filter_map(|(name, json)| Some((name, json?)));
                stream.append(
                    &watch.name,
                    rows.change.name(),
                    &format!("{at}:{}", counted.1),
                    fields,
                    &mut effects.batch,
                );
            }
            effects.rows += 1;
            Some(())
        })?;
        additions.iter_mut().for_each(|additions| additions.flush(&mut effects.batch));
        Some(())
    }
}

/// Whether a foreign key may have passed these changes on.
pub fn cascades(parent: &Parent, rows: &Rows<'_>, storages: &[Storage]) -> bool {
    let keeps_keys = |old: Option<&[Cell<'_>]>, new: Option<&[Cell<'_>]>| {
        let (old, new) = old.zip(new)?;
        parent
            .on_update
            .iter()
            .all(|&index| old.get(index).is_some() && old.get(index) == new.get(index))
            .then_some(())
    };
    match rows.change {
        Change::Insert => false,
        Change::Delete => parent.on_delete,
        Change::Update => !parent.on_update.is_empty() && rows.for_each(storages, keeps_keys).is_none(),
    }
}

impl Stream {
    pub(super) fn append<'a>(
        &self,
        table: &TableName,
        op: &str,
        position: &str,
        fields: impl Iterator<Item = (&'a str, Vec<u8>)>,
        batch: &mut Batch,
    ) {
        let (max_len, table, fields) = (self.max_len.to_string(), table.to_string(), Vec::from_iter(fields));
        let words = [
            "XADD", &self.key, "MAXLEN", "~", &max_len, "*", "table", &table, "op", op, "position", position,
        ];
        let fields = fields.iter().flat_map(|(name, value)| [name.as_bytes(), value]);
        batch.push(&self.key, &Vec::from_iter(words.into_iter().map(str::as_bytes).chain(fields)));
    }
}
