commands! {
    Filter(FilterCommand) in Filter;

    /// Adds an item to a Bloom filter.
    BfAdd = "bf.add", 3, [WRITE DENYOOM FAST], [at(1) => RW ACCESS INSERT];
    /// Counts the items in a Bloom filter.
    BfCard = "bf.card", 2, [READONLY FAST], [at(1) => RO ACCESS];
    /// Tells whether an item may be in a Bloom filter.
    BfExists = "bf.exists", 3, [READONLY FAST], [at(1) => RO ACCESS];
    /// Describes a Bloom filter.
    BfInfo = "bf.info", -2, [READONLY FAST], [at(1) => RO ACCESS];
    /// Adds items to a Bloom filter, which is made as the options say if it is missing.
    BfInsert = "bf.insert", -4, [WRITE DENYOOM], [at(1) => RW ACCESS INSERT];
    /// Restores a piece of a Bloom filter.
    BfLoadChunk = "bf.loadchunk", 4, [WRITE DENYOOM], [at(1) => RW UPDATE];
    /// Adds items to a Bloom filter.
    BfMAdd = "bf.madd", -3, [WRITE DENYOOM], [at(1) => RW ACCESS INSERT];
    /// Tells whether each item may be in a Bloom filter.
    BfMExists = "bf.mexists", -3, [READONLY], [at(1) => RO ACCESS];
    /// Makes a Bloom filter for an error rate and a capacity.
    BfReserve = "bf.reserve", -4, [WRITE DENYOOM FAST], [at(1) => OW INSERT];
    /// Returns a piece of a Bloom filter.
    BfScanDump = "bf.scandump", 3, [READONLY], [at(1) => RO ACCESS];
    /// Adds an item to a cuckoo filter, even if it is there.
    CfAdd = "cf.add", 3, [WRITE DENYOOM FAST], [at(1) => RW INSERT];
    /// Adds an item to a cuckoo filter, unless it seems to be there.
    CfAddNx = "cf.addnx", 3, [WRITE DENYOOM FAST], [at(1) => RW ACCESS INSERT];
    /// Tells how many times, at most, an item is in a cuckoo filter.
    CfCount = "cf.count", 3, [READONLY FAST], [at(1) => RO ACCESS];
    /// Takes an item out of a cuckoo filter once.
    CfDel = "cf.del", 3, [WRITE FAST], [at(1) => RW DELETE];
    /// Tells whether an item may be in a cuckoo filter.
    CfExists = "cf.exists", 3, [READONLY FAST], [at(1) => RO ACCESS];
    /// Describes a cuckoo filter.
    CfInfo = "cf.info", 2, [READONLY FAST], [at(1) => RO ACCESS];
    /// Adds items to a cuckoo filter, even if they are there.
    CfInsert = "cf.insert", -4, [WRITE DENYOOM], [at(1) => RW INSERT];
    /// Adds items to a cuckoo filter, unless they seem to be there.
    CfInsertNx = "cf.insertnx", -4, [WRITE DENYOOM], [at(1) => RW ACCESS INSERT];
    /// Restores a piece of a cuckoo filter.
    CfLoadChunk = "cf.loadchunk", 4, [WRITE DENYOOM], [at(1) => RW UPDATE];
    /// Tells whether each item may be in a cuckoo filter.
    CfMExists = "cf.mexists", -3, [READONLY], [at(1) => RO ACCESS];
    /// Makes a cuckoo filter for a capacity.
    CfReserve = "cf.reserve", -3, [WRITE DENYOOM FAST], [at(1) => OW INSERT];
    /// Returns a piece of a cuckoo filter.
    CfScanDump = "cf.scandump", 3, [READONLY], [at(1) => RO ACCESS];
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FilterError {
    #[error("ERR bad {0}")]
    NotNumber(&'static str),
    #[error("ERR {0} must be in the range [{1}, {2}]")]
    OutOfRange(&'static str, u32, u32),
    #[error("ERR error rate must be in the range [1e-19, 1)")]
    ErrorRate,
    #[error("ERR capacity must be at least (BUCKETSIZE * 2)")]
    TooFewBuckets,
    #[error("ERR nonscaling filters cannot expand")]
    NonScalingExpansion,
    #[error("ERR NOCREATE cannot be used with CAPACITY or ERROR")]
    NoCreateWithDesign,
    #[error("ERR item exists")]
    Exists,
    #[error("ERR not found")]
    NotFound,
    #[error("ERR Invalid information value")]
    UnknownFigure,
    #[error("ERR non scaling filter is full")]
    BloomFull,
    #[error("ERR Filter is full")]
    CuckooFull,
    #[error("ERR a filter may have at most 32 sub-filters and 500 MB")]
    TooLarge,
    #[error("OOM the filter would not fit in 'maxmemory'")]
    NoRoom,
    #[error("ERR received bad data")]
    BadChunk,
}
