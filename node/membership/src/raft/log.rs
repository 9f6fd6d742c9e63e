//! The Raft log and vote, kept in the [`Store`].

use std::io;
use std::ops::RangeBounds;

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogState, RaftLogReader};
use redb::{Durability, ReadableTable};

use super::store::{LOG, Record, Store, StoreError};
use super::{Entry, LogId, Types, Vote};

#[derive(Clone)]
pub(super) struct Log(pub Store);

impl Log {
    fn entries(&self, range: impl RangeBounds<u64>) -> Result<Vec<Entry>, StoreError> {
        let log = self.0.log()?;
        let rows = log.range((range.start_bound().cloned(), range.end_bound().cloned()))?;
        rows.map(|row| Ok(postcard::from_bytes(row?.1.value())?)).collect()
    }

    fn last_entry(&self) -> Result<Option<Entry>, StoreError> {
        Ok(self.0.log()?.last()?.map(|(_, entry)| postcard::from_bytes(entry.value())).transpose()?)
    }
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R: RangeBounds<u64> + Send>(&mut self, range: R) -> io::Result<Vec<Entry>> {
        Ok(self.entries(range)?)
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.0.get(Record::Vote)?)
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let last_purged_log_id = self.0.get(Record::Purged)?;
        let last_log_id = self.last_entry()?.map(|entry| entry.log_id).or(last_purged_log_id);
        Ok(LogState { last_purged_log_id, last_log_id })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, &vote: &Vote) -> io::Result<()> {
        self.0.write(move |transaction| Record::Vote.set(transaction, &vote)).await
    }

    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        self.0
            .write(move |transaction| {
                // Not worth an fsync: a restarted member asks the leader what is committed before it serves.
                transaction.set_durability(Durability::None)?;
                Record::Committed.set(transaction, &committed)
            })
            .await
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        Ok(self.0.get::<Option<LogId>>(Record::Committed)?.flatten())
    }

    async fn append<I: IntoIterator<Item = Entry> + Send>(
        &mut self,
        entries: I,
        flushed: IOFlushed<Types>,
    ) -> io::Result<()> {
        let entries = Vec::from_iter(entries);
        self.0
            .write(move |transaction| {
                let mut log = transaction.open_table(LOG)?;
                for entry in entries {
                    log.insert(entry.log_id.index, postcard::to_stdvec(&entry)?.as_slice())?;
                }
                Ok(())
            })
            .await?;
        flushed.io_completed(Ok(()));
        Ok(())
    }

    async fn truncate_after(&mut self, last_kept: Option<LogId>) -> io::Result<()> {
        let first_dropped = last_kept.map_or(0, |id| id.index + 1);
        self.0
            .write(move |transaction| {
                Ok(transaction.open_table(LOG)?.retain_in(first_dropped.., |_, _| false)?)
            })
            .await
    }

    async fn purge(&mut self, last_dropped: LogId) -> io::Result<()> {
        self.0
            .write(move |transaction| {
                transaction.open_table(LOG)?.retain_in(..=last_dropped.index, |_, _| false)?;
                Record::Purged.set(transaction, &last_dropped)
            })
            .await
    }
}
