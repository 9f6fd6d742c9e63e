commands! {
    Lock(LockCommand) in Lock;

    /// Takes a lock for an owner, and returns its fencing token.
    Acquire = "lock.acquire", -4, [WRITE DENYOOM BLOCKING FAST], [at(1) => RW ACCESS UPDATE];
    /// Keeps an owner's hold on a lock for longer.
    Extend = "lock.extend", 4, [WRITE FAST], [at(1) => RW UPDATE];
    /// Tells who holds a lock, and how many wait for it.
    Info = "lock.info", 2, [READONLY MASTER_ONLY FAST NONDETERMINISTIC], [at(1) => RO ACCESS];
    /// Repeats a change to a lock. Only the log may hold it.
    Record = "lock.record", 8, [INTERNAL WRITE NOSCRIPT NO_MULTI DANGEROUS], [at(1) => RW UPDATE];
    /// Undoes one of an owner's acquisitions of a lock, or all.
    Release = "lock.release", -3, [WRITE FAST], [at(1) => RW DELETE];
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LockError {
    #[error("ERR a lock's owner must have from 1 to {0} bytes")]
    Owner(usize),
    #[error("ERR the owner holds this lock as SHARED, and must release it before taking it exclusively")]
    Upgrade,
    #[error("ERR the owner has acquired this lock too many times")]
    Depth,
    #[error("ERR no higher fencing token is left")]
    TokensExhausted,
    #[error("ERR LOCK.RECORD is only for the log")]
    RecordOutsideLog,
}
