//! Why a transfer has stopped.

use std::io;
use std::path::{Path, PathBuf};

use levee_engine::rdb::DecodeError;

use crate::{LinkError, ManifestError};

#[derive(Debug, thiserror::Error)]
pub enum TransferError {
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("{} is not a usable backup: {cause}", path.display())]
    Manifest { path: PathBuf, cause: ManifestError },
    #[error("{} is damaged: its length or checksum is not the manifest's", .0.display())]
    Damaged(PathBuf),
    #[error("{} is not empty; choose a new folder", .0.display())]
    Occupied(PathBuf),
    #[error("cannot read the snapshot of {origin}: {cause}")]
    Snapshot { origin: String, cause: DecodeError },
    #[error(
        "'{0}' has about 512 MB or more that must go in one piece, which is more than a request can carry"
    )]
    Oversized(String),
    #[error(
        "'{key}' has the type '{kind}', which only Levee can load; pass --omit-own-types to leave such keys out"
    )]
    OwnType { key: String, kind: &'static str },
    #[error("the shards hold different versions of the function library '{0}'; load it again on all of them")]
    LibrariesDiffer(String),

    #[error("{shard} at {address}: {cause}")]
    Shard { shard: String, address: String, cause: LinkError },
    #[error("the cluster is moving slots; wait for that to end, and start again")]
    Resharding,

    #[error("the source {address}: {cause}")]
    Source { address: String, cause: LinkError },
    #[error(
        "the source {0} is moving slots, or has moved some; let that end, and import again with --replace"
    )]
    SourceResharding(String),
    #[error("the source's masters serve {0} of the 16384 slots; mend that cluster first")]
    SourceIncomplete(usize),
    #[error(
        "the source {0} cannot resume where the link broke: it has restarted, or its repl-backlog-size is too small; import again with --replace"
    )]
    CannotResume(String),
    #[error("the source has run {command}, which cannot be imported: {reason}")]
    Unsupported { command: String, reason: String },
    #[error(
        "'{0}' is gone from the cluster, though the source has it; something else has changed or evicted it"
    )]
    Diverged(String),
    #[error("it was interrupted")]
    Interrupted,
}

/// For `map_err`.
pub(crate) fn in_file(path: &Path) -> impl Fn(io::Error) -> TransferError {
    move |cause| TransferError::File { path: path.into(), cause }
}

pub(crate) fn printable(bytes: &[u8]) -> String {
    bytes[..bytes.len().min(200)].escape_ascii().to_string()
}
