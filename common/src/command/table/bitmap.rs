commands! {
    Bitmap(BitmapCommand) in Bitmap;

    /// Counts the bits that are set.
    BitCount = "bitcount", -2, [READONLY], [at(1) => RO ACCESS];
    /// Reads and changes integers of any width, at any bit offset.
    BitField = "bitfield", -2, [WRITE DENYOOM], [at(1) => RW ACCESS UPDATE VARIABLE_FLAGS];
    /// Reads integers of any width, at any bit offset.
    BitFieldRo = "bitfield_ro", -2, [READONLY FAST], [at(1) => RO ACCESS];
    /// Combines strings bit by bit, and stores the result.
    BitOp = "bitop", -4, [WRITE DENYOOM], [at(2) => OW UPDATE, all_from(3) => RO ACCESS];
    /// Finds the first bit that is set, or clear.
    BitPos = "bitpos", -3, [READONLY], [at(1) => RO ACCESS];
    /// Reads one bit.
    GetBit = "getbit", 3, [READONLY FAST], [at(1) => RO ACCESS];
    /// Sets or clears one bit, and returns what it was.
    SetBit = "setbit", 4, [WRITE DENYOOM], [at(1) => RW ACCESS UPDATE];
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BitmapError {
    #[error("ERR bit offset is not an integer or out of range")]
    Offset,
    #[error("ERR bit is not an integer or out of range")]
    BitToSet,
    #[error("ERR The bit argument must be 1 or 0.")]
    BitToFind,
    #[error("ERR BITOP NOT must be called with a single source key.")]
    NotOfSeveral,
    #[error("ERR BITOP {0} must be called with at least two source keys.")]
    TooFewSources(&'static str),
    #[error(
        "ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is."
    )]
    FieldType,
    #[error("ERR Invalid OVERFLOW type specified")]
    OverflowType,
    #[error("ERR BITFIELD_RO only supports the GET subcommand")]
    ReadOnly,
}
