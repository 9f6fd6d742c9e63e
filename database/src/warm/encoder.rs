//! From rows to requests, with no allocation for each row.

use std::mem;
use std::sync::Arc;

use anyhow::Result;
use levee_client::Batch;
use levee_common::resp::recycle;

use crate::column::Column;
use crate::filter::Additions;
use crate::mapping::{Encoding, Table};
use crate::row::Row;
use crate::shape::{Shape, Uses};

/// Enough that the round trip after each chunk is a small part of its time.
const CHUNK_ROWS: usize = 8192;
const CHUNK_BYTES: usize = 2 << 20;
/// Under a rate limit, so that the load is even.
const CHUNKS_PER_SECOND: usize = 50;

/// What to make of the rows, whatever columns they turn out to have.
pub struct Plan {
    pub(super) table: Arc<Table>,
    warm_up: String,
    /// Where the rows' items go, if anywhere.
    filter_key: Option<String>,
    chunk_rows: usize,
}

#[derive(Default)]
pub struct Chunk {
    pub batch: Batch,
    pub rows: usize,
    pub keys: usize,
}

pub struct Encoder<'a> {
    plan: &'a Plan,
    shape: &'a Shape,
    chunk: Chunk,
    additions: Option<Additions>,
    random: fastrand::Rng,
    key: String,
    json: Vec<u8>,
    words: Vec<&'static [u8]>,
}

impl Plan {
    pub fn new(
        table: Arc<Table>,
        warm_up: &str,
        filter_key: Option<String>,
        rows_per_second: Option<u32>,
    ) -> Self {
        let chunk_rows = rows_per_second
            .map_or(CHUNK_ROWS, |rate| (rate as usize / CHUNKS_PER_SECOND).clamp(1, CHUNK_ROWS));
        Self { table, warm_up: warm_up.into(), filter_key, chunk_rows }
    }

    pub(super) fn with_uses<R>(&self, action: impl FnOnce(Uses<'_>) -> R) -> R {
        let item =
            self.table.filter.as_ref().filter(|_| self.filter_key.is_some()).map(|filter| &filter.item);
        action(Uses { keys: &Vec::from_iter(&self.table.keys), item, has_value: !self.table.keys.is_empty() })
    }

    pub(super) fn shape(&self, available: &[Column], origin: &str) -> Result<Shape> {
        self.with_uses(|uses| Shape::new(&self.table, uses, available, origin))
    }

    pub(super) fn encoder<'a>(&'a self, shape: &'a Shape) -> Encoder<'a> {
        let (chunk, random, key, json, words) = Default::default();
        let additions = self.filter_key.clone().map(Additions::to);
        Encoder { plan: self, shape, chunk, additions, random, key, json, words }
    }
}

impl Encoder<'_> {
    /// Returns a chunk when one is full.
    #[inline]
    pub fn add(&mut self, row: &Row) -> Option<Chunk> {
        let Self { plan, shape, chunk, key, json, .. } = self;
        let (table, mut digits) = (&*plan.table, itoa::Buffer::new());
        // Jitter only shortens, as that of `CACHE.SET` does.
        let ttl = table.ttl_millis.unwrap_or(1);
        let ttl = digits
            .format(ttl - self.random.u64(..=(ttl * table.jitter_percent / 100).min(ttl - 1)))
            .as_bytes();
        if table.encoding == Encoding::Json {
            shape.write_json(row, json);
        }
        for mould in &shape.keys {
            if !mould.cast(row, key) {
                continue;
            }
            let (name, id) = (key.as_bytes(), plan.warm_up.as_bytes());
            match table.encoding {
                Encoding::Json => chunk.batch.push(name, &[b"WARM.SET", name, id, ttl, json]),
                Encoding::Hash if shape.fields(row).next().is_none() => continue,
                Encoding::Hash => {
                    let mut words = recycle(mem::take(&mut self.words));
                    words.extend([b"WARM.HSET", name, id, ttl]);
                    words.extend(shape.fields(row).flatten().map(str::as_bytes));
                    chunk.batch.push(name, &words);
                    self.words = recycle(words);
                }
            }
            chunk.keys += 1;
        }
        if let Some((item, additions)) = shape.item.as_ref().zip(self.additions.as_mut())
            && item.cast(row, key)
        {
            additions.add(key, &mut chunk.batch);
        }
        chunk.rows += 1;
        (chunk.rows >= plan.chunk_rows || chunk.batch.size() >= CHUNK_BYTES).then(|| self.take())
    }

    pub fn take(&mut self) -> Chunk {
        self.additions.iter_mut().for_each(|additions| additions.flush(&mut self.chunk.batch));
        let next = Chunk { batch: self.chunk.batch.with_same_room(), rows: 0, keys: 0 };
        mem::replace(&mut self.chunk, next)
    }
}
