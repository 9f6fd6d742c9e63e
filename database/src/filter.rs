//! The Bloom filter of a table's ids.
//!
//! One that is part-filled would deny rows that exist. So only a whole draft takes its name, and nothing else
//! creates it. `levee sync` adds to the draft and then to the filter, so a rename between the two loses nothing.

use anyhow::Result;
use levee_client::{Batch, Shards};

use crate::Database;
use crate::column::Column;
use crate::mapping::{Filter, Table};
use crate::schema::TableName;
use crate::shape::{Shape, Uses};
use crate::warm::query::Rows;

/// They take a node some tens of microseconds.
const ITEMS_AT_ONCE: usize = 256;
const BATCH_BYTES: usize = 256 << 10;

/// Gathers items into requests.
pub struct Additions {
    keys: Vec<String>,
    must_exist: bool,
    text: String,
    ends: Vec<usize>,
}

impl Additions {
    pub fn to(key: String) -> Self {
        Self { keys: vec![key], must_exist: true, text: String::new(), ends: Vec::new() }
    }

    /// To the draft and to the filter, whichever exist.
    pub fn to_both(filter: &Filter) -> Self {
        Self {
            keys: vec![filter.draft_key(), filter.key.clone()],
            must_exist: false,
            ..Self::to(String::new())
        }
    }

    pub fn add(&mut self, item: &str, batch: &mut Batch) {
        self.text.push_str(item);
        self.ends.push(self.text.len());
        if self.ends.len() == ITEMS_AT_ONCE {
            self.flush(batch);
        }
    }

    pub fn flush(&mut self, batch: &mut Batch) {
        for key in self.keys.iter().filter(|_| !self.ends.is_empty()) {
            let mut words = vec!["BF.INSERT", key, "NOCREATE", "ITEMS"];
            words.extend(
                self.ends.iter().scan(0, |start, &end| Some(&self.text[std::mem::replace(start, end)..end])),
            );
            match self.must_exist {
                true => batch.push(key, &words),
                false => batch.push_excusing(key, &words, "ERR not found"),
            }
        }
        self.text.clear();
        self.ends.clear();
    }

    /// Adds the item of every row that the table has now.
    pub async fn add_table(
        mut self,
        database: &Database,
        name: &TableName,
        shape: &Shape,
        shards: &mut Shards,
    ) -> Result<()> {
        let mut connection = database.connect().await?;
        let (mut rows, mut batch, mut item) =
            (Rows::of_table(&mut connection, name, shape).await?, Batch::default(), String::new());
        while let Some(row) = rows.next(shape).await? {
            if shape.item.iter().all(|mould| mould.cast(row, &mut item)) {
                self.add(&item, &mut batch);
            }
            if batch.size() >= BATCH_BYTES {
                shards.run(&std::mem::take(&mut batch)).await?;
            }
        }
        self.flush(&mut batch);
        connection.disconnect().await.ok();
        shards.run(&batch).await.map(drop)
    }
}

impl Filter {
    /// Of only the columns that its items are made of.
    pub(crate) fn shape(&self, table: &Table, columns: &[Column]) -> Result<Shape> {
        Shape::new(table, Uses { keys: &[], item: Some(&self.item), has_value: false }, columns, &table.name)
    }

    pub(crate) async fn is_published(&self, shards: &mut Shards) -> Result<bool> {
        Ok(shards.call(&self.key, &["EXISTS", &self.key]).await? != b":0\r\n")
    }

    pub(crate) async fn start_draft(&self, shards: &mut Shards) -> Result<()> {
        let (draft, mut batch) = (self.draft_key(), Batch::default());
        batch.push(&draft, &["DEL", &draft]);
        batch.push(&draft, &["BF.RESERVE", &draft, &self.error_rate.to_string(), &self.capacity.to_string()]);
        shards.run(&batch).await.map(drop)
    }

    pub(crate) async fn publish_draft(&self, shards: &mut Shards) -> Result<()> {
        shards.call(&self.key, &["RENAME", &self.draft_key(), &self.key]).await.map(drop)
    }

    pub(crate) async fn drop_draft(&self, shards: &mut Shards) -> Result<()> {
        shards.call(&self.key, &["DEL", &self.draft_key()]).await.map(drop)
    }

    pub(crate) async fn exists(&self, shards: &mut Shards) -> Result<bool> {
        Ok(shards.call(&self.key, &["EXISTS", &self.key, &self.draft_key()]).await? != b":0\r\n")
    }
}
