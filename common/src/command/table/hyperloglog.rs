commands! {
    HyperLogLog(HyperLogLogCommand) in HyperLogLog;

    /// Adds elements to a HyperLogLog.
    PfAdd = "pfadd", -2, [WRITE DENYOOM FAST], [at(1) => RW INSERT];
    /// Estimates how many distinct elements some HyperLogLogs have seen between them.
    PfCount = "pfcount", -2, [READONLY MAY_REPLICATE], [all_from(1) => RW ACCESS];
    /// Adds to a HyperLogLog all that others have seen.
    PfMerge = "pfmerge", -2, [WRITE DENYOOM], [at(1) => RW ACCESS INSERT, all_from(2) => RO ACCESS];
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HyperLogLogError {
    #[error("WRONGTYPE Key is not a valid HyperLogLog string value.")]
    OtherString,
    #[error("INVALIDOBJ Corrupted HLL object detected")]
    Corrupt,
}
