//! The Bloom filter of a table's ids.
//!
//! One that is part-filled would deny rows that exist. So only a whole draft takes its name, and nothing else
//! creates it. `levee sync` adds to the draft and then to the filter, so a rename between the two loses nothing.

use anyhow::Result;
use levee_client::{Batch, Shards};

use crate::mapping::Filter;

/// They take a node some tens of microseconds.
const ITEMS_AT_ONCE: usize = 256;

/// Gathers items into requests.
pub struct Additions {
    keys: Vec<String>,
    must_exist: bool,
    text: String,
    ends: Vec<usize>,
}

impl Additions {
    pub fn to_draft(filter: &Filter) -> Self {
        Self { keys: vec![filter.draft_key()], must_exist: true, text: String::new(), ends: Vec::new() }
    }

    /// To the draft and to the filter, whichever exist.
    pub fn to_both(filter: &Filter) -> Self {
        Self {
            keys: vec![filter.draft_key(), filter.key.clone()],
            must_exist: false,
            ..Self::to_draft(filter)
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
}

impl Filter {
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
