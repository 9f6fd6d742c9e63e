//! One redb file with everything that a member must not forget.
//!
//! The identity shares a file with the log and the vote, so neither can be lost without the other.

use std::io;
use std::path::Path;
use std::sync::Arc;

use levee_common::private;
use levee_common::topology::{MemberId, Topology};
use redb::{Database, DatabaseError, ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Rises when the encoding of anything stored changes, commands and the topology included.
const FORMAT_VERSION: u32 = 3;
const FILE_NAME: &str = "raft.redb";
const CACHE_BYTES: usize = 1 << 20;

pub(super) const LOG: TableDefinition<u64, &[u8]> = TableDefinition::new("log");
const RECORDS: TableDefinition<&str, &[u8]> = TableDefinition::new("records");

/// The single values kept beside the log.
#[derive(Clone, Copy)]
pub(super) enum Record {
    Format,
    Identity,
    Vote,
    Committed,
    Purged,
    Snapshot,
}

impl Record {
    fn key(self) -> &'static str {
        match self {
            Self::Format => "format",
            Self::Identity => "identity",
            Self::Vote => "vote",
            Self::Committed => "committed",
            Self::Purged => "purged",
            Self::Snapshot => "snapshot",
        }
    }

    pub fn get<T: DeserializeOwned>(self, transaction: &WriteTransaction) -> Result<Option<T>, StoreError> {
        self.get_from(&transaction.open_table(RECORDS)?)
    }

    pub fn set(self, transaction: &WriteTransaction, value: &impl Serialize) -> Result<(), StoreError> {
        transaction.open_table(RECORDS)?.insert(self.key(), postcard::to_stdvec(value)?.as_slice())?;
        Ok(())
    }

    fn get_from<T: DeserializeOwned>(
        self,
        records: &impl ReadableTable<&'static str, &'static [u8]>,
    ) -> Result<Option<T>, StoreError> {
        Ok(records.get(self.key())?.map(|bytes| postcard::from_bytes(bytes.value())).transpose()?)
    }
}

/// Whose data folder this is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub id: MemberId,
    pub name: String,
    /// The topology in which it first found itself; `None` while it is pristine.
    pub admitted_to: Option<Arc<Topology>>,
}

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("another process is using it; stop that process, or give each member a folder of its own")]
    InUse,
    #[error("{FILE_NAME} has format version {0}, and this program reads version {FORMAT_VERSION}")]
    Format(u32),
    #[error("{FILE_NAME} holds a damaged record: {0}")]
    Damaged(#[from] postcard::Error),
    #[error("{FILE_NAME}: {0}")]
    Database(Box<redb::Error>),
    #[error(transparent)]
    Io(#[from] io::Error),
}

macro_rules! from_redb {
    ($($error:ident),*) => {$(
        impl From<redb::$error> for StoreError {
            fn from(error: redb::$error) -> Self {
                Self::Database(Box::new(error.into()))
            }
        }
    )*};
}

from_redb!(CommitError, DatabaseError, SetDurabilityError, StorageError, TableError, TransactionError);

impl From<StoreError> for io::Error {
    fn from(error: StoreError) -> Self {
        Self::other(error)
    }
}

/// A handle on the file, which stays locked against other processes until the last clone is dropped.
#[derive(Clone)]
pub struct Store(Arc<Database>);

impl Store {
    /// Opens the store in `dir`, creating both if need be.
    pub fn open(dir: &Path) -> Result<Self, StoreError> {
        private::create_folder(dir)?;
        private::file().open(dir.join(FILE_NAME))?;
        let database = match Database::builder().set_cache_size(CACHE_BYTES).create(dir.join(FILE_NAME)) {
            Err(DatabaseError::DatabaseAlreadyOpen) => return Err(StoreError::InUse),
            opened => opened?,
        };
        // A synced file is of no use if a power cut can still take its name.
        std::fs::File::open(dir)?.sync_all()?;
        let store = Self(Arc::new(database));
        store.write_blocking(|transaction| match Record::Format.get(transaction)? {
            Some(FORMAT_VERSION) => Ok(()),
            Some(other) => Err(StoreError::Format(other)),
            None => {
                transaction.open_table(LOG)?;
                Record::Format.set(transaction, &FORMAT_VERSION)
            }
        })?;
        Ok(store)
    }

    pub fn identity(&self) -> Result<Option<Identity>, StoreError> {
        self.get(Record::Identity)
    }

    /// Blocks until the identity is on disk.
    pub fn set_identity(&self, identity: &Identity) -> Result<(), StoreError> {
        self.write_blocking(|transaction| Record::Identity.set(transaction, identity))
    }

    /// The same for a running member, whose thread renews leases meanwhile.
    pub async fn update_identity(&self, identity: Identity) -> Result<(), StoreError> {
        Ok(self.write(move |transaction| Record::Identity.set(transaction, &identity)).await?)
    }

    pub(super) fn get<T: DeserializeOwned>(&self, record: Record) -> Result<Option<T>, StoreError> {
        record.get_from(&self.0.begin_read()?.open_table(RECORDS)?)
    }

    pub(super) fn log(&self) -> Result<redb::ReadOnlyTable<u64, &'static [u8]>, StoreError> {
        Ok(self.0.begin_read()?.open_table(LOG)?)
    }

    /// Commits `change` on another thread, so that a slow disk does not hold up the peer links.
    pub(super) async fn write(
        &self,
        change: impl FnOnce(&mut WriteTransaction) -> Result<(), StoreError> + Send + 'static,
    ) -> io::Result<()> {
        let store = self.clone();
        Ok(tokio::task::spawn_blocking(move || store.write_blocking(change)).await??)
    }

    fn write_blocking(
        &self,
        change: impl FnOnce(&mut WriteTransaction) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let mut transaction = self.0.begin_write()?;
        change(&mut transaction)?;
        Ok(transaction.commit()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_from_another_version_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(dir.path()).unwrap();
        store.write_blocking(|transaction| Record::Format.set(transaction, &99u32)).unwrap();
        drop(store);
        assert!(matches!(Store::open(dir.path()), Err(StoreError::Format(99))));
    }

    #[test]
    fn a_file_of_something_else_is_refused_and_left_alone() {
        let dir = tempfile::tempdir().unwrap();
        let (path, content) = (dir.path().join(FILE_NAME), "not a database".repeat(1000));
        std::fs::write(&path, &content).unwrap();
        assert!(matches!(Store::open(dir.path()), Err(StoreError::Database(_))));
        assert_eq!(std::fs::read_to_string(path).unwrap(), content);
    }
}
