//! The sizes at which values change their form, as Redis's directives of the same names set them.

/// A collection stays packed while it is within both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PackedLimit {
    pub entries: usize,
    /// The longest member or value, in bytes.
    pub value: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The longest string, and the longest argument of a request.
    pub string_bytes: usize,
    pub hash: PackedLimit,
    pub set: PackedLimit,
    /// Takes the place of `set.entries` while every member is an integer.
    pub set_integers: usize,
    pub sorted_set: PackedLimit,
    /// The size of a list's chunks: so many elements or, from -1 to -5, 4 to 64 KB.
    pub list_chunk: i64,
    pub stream_block_entries: usize,
    pub stream_block_bytes: usize,
    pub sparse_hyperloglog_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            string_bytes: levee_common::resp::MAX_BULK_LEN,
            hash: PackedLimit { entries: 512, value: 64 },
            set: PackedLimit { entries: 128, value: 64 },
            set_integers: 512,
            sorted_set: PackedLimit { entries: 128, value: 64 },
            list_chunk: -2,
            stream_block_entries: 100,
            stream_block_bytes: 4096,
            sparse_hyperloglog_bytes: 3000,
        }
    }
}
