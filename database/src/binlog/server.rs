//! Questions for the server beside its binlog: whether that has every change, and how much of it queries can see.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use mysql_async::Conn;
use mysql_async::prelude::Queryable;
use tokio::time::{Instant, sleep};

use super::{Coordinates, Gap};
use crate::Database;
use crate::connection::{PATIENCE, ask, promptly, suggest_grant};
use crate::schema::TableName;

pub const POLL_PAUSE: Duration = Duration::from_millis(1);
/// A new transaction may take the id of one that has ended, so this wait cannot be for ever.
const XA_PATIENCE: Duration = Duration::from_secs(1);
const VARIABLES: &str = "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('version', 'log_bin', 'binlog_format', \
    'binlog_row_image', 'binlog_row_value_options', 'binlog_optimize_thread_scheduling', 'gtid_mode', 'sync_binlog', \
    'innodb_flush_log_at_trx_commit', 'log_slave_updates', 'log_replica_updates', 'read_only', 'wsrep_on', \
    'lower_case_table_names')";

pub struct Server {
    pub connection: Conn,
    variables: HashMap<String, String>,
}

impl Server {
    pub async fn connect(database: &Database) -> Result<Self> {
        let mut connection = database.connect().await?;
        let rows = ask(&mut connection, VARIABLES).await?;
        let variables =
            rows.into_iter().filter_map(|row| Some(<[String; 2]>::try_from(row).ok()?.into())).collect();
        Ok(Self { connection, variables })
    }

    fn variable(&self, name: &str) -> &str {
        self.variables.get(name).map_or("", String::as_str)
    }

    pub fn is_mariadb(&self) -> bool {
        self.variable("version").contains("MariaDB")
    }

    pub fn ignores_case_of_tables(&self) -> bool {
        self.variable("lower_case_table_names") != "0"
    }

    /// Whether the binlog and the tables still agree after a power cut.
    pub fn is_crash_safe(&self) -> bool {
        self.variable("sync_binlog") == "1"
            && matches!(self.variable("innodb_flush_log_at_trx_commit"), "1" | "3")
    }

    /// Refuses settings under which changes to these tables would not be logged as whole rows, with a [`Gap`].
    pub async fn check(&mut self, tables: &[&TableName]) -> Result<()> {
        ensure!(
            self.variable("log_bin") == "ON",
            Gap("the database keeps no binlog: restart it with log_bin and binlog_format = ROW in its configuration".into())
        );
        let own =
            if self.is_mariadb() { ("binlog_optimize_thread_scheduling", "ON") } else { ("gtid_mode", "ON") };
        for (name, wanted) in
            [("binlog_format", "ROW"), ("binlog_row_image", "FULL"), ("binlog_row_value_options", ""), own]
        {
            let remedy = match name {
                "gtid_mode" => {
                    "set that, and enforce_gtid_consistency = ON, in its configuration, and restart it".into()
                }
                "binlog_optimize_thread_scheduling" => "set that in its configuration, and restart it".into(),
                _ => format!(
                    "run SET GLOBAL {name} = '{wanted}', put it in the configuration too, and have the writers reconnect"
                ),
            };
            let actual = self.variables.get(name).map_or(wanted, String::as_str);
            let is_right = actual == wanted || (name, actual) == ("binlog_row_image", "FULL_NODUP");
            ensure!(
                is_right,
                Gap(format!("the database has {name} = {actual}, and sync needs '{wanted}': {remedy}"))
            );
        }
        if self.variable("log_slave_updates") == "OFF" || self.variable("log_replica_updates") == "OFF" {
            let running =
                ask(&mut self.connection, "SHOW GLOBAL STATUS LIKE 'Slaves_running'").await?.concat();
            let is_copy = running.last().is_some_and(|count| count != "0")
                || [self.variable("read_only"), self.variable("wsrep_on")].contains(&"ON");
            ensure!(
                !is_copy,
                Gap("the database looks like a replica, and does not log what it copies: restart it with log_slave_updates, or name its primary".into())
            );
        }
        let [_, _, only, never] = self.status().await?;
        for TableName { database, .. } in tables {
            let lists = |list: &str| list.split(',').any(|name| name == database);
            let is_logged = if only.is_empty() { !lists(&never) } else { lists(&only) };
            ensure!(
                is_logged,
                Gap(format!(
                    "the binlog leaves out the database '{database}': change binlog_do_db or binlog_ignore_db, and restart it"
                ))
            );
        }
        Ok(())
    }

    /// The last file and its length, and the databases that alone are logged, or never.
    async fn status(&mut self) -> Result<[String; 4]> {
        let is_renamed = !self.is_mariadb() && self.connection.server_version() >= (8, 2, 0);
        let sql = if is_renamed { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" };
        match ask(&mut self.connection, sql).await {
            Ok(rows) => rows.concat().first_chunk().cloned().context("the database keeps no binlog"),
            Err(error) => Err(self.suggest_replication(error).await),
        }
    }

    pub async fn suggest_replication(&mut self, error: anyhow::Error) -> anyhow::Error {
        suggest_grant(&mut self.connection, error, "REPLICATION SLAVE, REPLICATION CLIENT ON *.*").await
    }

    /// A place before which every transaction is visible to queries, and after which none had been acknowledged.
    ///
    /// A replica is sent a transaction before the tables have it. To delete a key that early would let a reader
    /// fill it with the old row again.
    pub async fn visible_end(&mut self) -> Result<Coordinates> {
        let (file, offset) = if self.is_mariadb() {
            // It reads these under the lock that it commits to the tables under.
            let values =
                ask(&mut self.connection, "SHOW SESSION STATUS LIKE 'Binlog\\_snapshot\\_%'").await?.concat();
            let Ok([_, file, _, offset]) = <[String; 4]>::try_from(values) else {
                bail!("the database keeps no binlog")
            };
            (file, offset)
        } else {
            let [file, offset, ..] = self.status().await?;
            self.await_owned_gtids().await?;
            (file, offset)
        };
        ensure!(!file.is_empty(), "the database keeps no binlog");
        Ok(Coordinates { file, offset: offset.parse()? })
    }

    /// In MySQL a transaction owns its GTID from before it is logged until the tables have it.
    async fn await_owned_gtids(&mut self) -> Result<()> {
        let (mut awaited, deadline) = (self.owned_gtids().await?, Instant::now() + PATIENCE);
        while !awaited.is_empty() {
            ensure!(Instant::now() < deadline, "the transaction {} does not finish committing", awaited[0]);
            sleep(POLL_PAUSE).await;
            let owned = self.owned_gtids().await?;
            awaited.retain(|gtid| owned.contains(gtid));
        }
        Ok(())
    }

    /// Each as `number#thread`.
    async fn owned_gtids(&mut self) -> Result<Vec<String>> {
        let owned = ask(&mut self.connection, "SELECT @@GLOBAL.gtid_owned").await?.concat().concat();
        Ok(owned.split([':', ',']).filter(|part| part.contains('#')).map(String::from).collect())
    }

    /// MariaDB commits an XA transaction to the tables after it has left that lock, and lists it until then.
    pub async fn await_xa_commits(&mut self, ids: &[String]) -> Result<()> {
        let deadline = Instant::now() + XA_PATIENCE;
        while self.is_mariadb() && !ids.is_empty() && Instant::now() < deadline {
            let rows: Vec<(i64, usize, usize, Vec<u8>)> =
                promptly(self.connection.query("XA RECOVER")).await?;
            let id_of = |(format, len, _, data): &(i64, usize, usize, Vec<u8>)| {
                let (global, branch) = data.split_at((*len).min(data.len()));
                format!("x'{}',x'{}',{format}", hex::encode(global), hex::encode(branch))
            };
            if !rows.iter().any(|row| ids.contains(&id_of(row))) {
                break;
            }
            sleep(POLL_PAUSE).await;
        }
        Ok(())
    }
}
