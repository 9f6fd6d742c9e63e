//! Moves data into and out of a cluster: backups, RDB files, and a running Redis or Valkey.
//!
//! Everything blocks, with a thread for each source of data. All that goes in passes through one loader.

mod backup;
mod cluster;
mod demand;
mod error;
mod export;
mod form;
mod info;
mod lane;
mod link;
pub mod live;
mod loader;
mod manifest;
mod scaffold;
mod snapshot;
mod work;

pub use levee_common::net::LinkError;

pub use self::backup::Backup;
pub use self::cluster::Cluster;
pub use self::demand::Demand;
pub use self::error::TransferError;
pub use self::export::{Dialect, ExportOptions, Exported, export};
pub use self::info::Info;
pub use self::link::Link;
pub use self::manifest::{Manifest, ManifestError};
pub use self::snapshot::{Census, SnapshotFile, load_files};
pub use self::work::Progress;

type Result<T> = std::result::Result<T, TransferError>;
