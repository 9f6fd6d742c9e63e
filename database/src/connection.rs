//! Reaching the database. Nothing here prints its password.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Opts, OptsBuilder, UrlError, Value};
use tokio::time::timeout;

use crate::schema::TableName;

/// For a request whose answer is short.
pub(crate) const PATIENCE: Duration = Duration::from_secs(15);
const URL_FORM: &str = "mysql://USER:PASSWORD@HOST:PORT/DATABASE";
/// Whatever the server's defaults, values come in their canonical text, and a slow reader gets all its rows.
const SESSION: &str = "SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = '', sql_quote_show_create = 1, \
    autocommit = 1, sql_select_limit = 18446744073709551615, net_write_timeout = 3600, wait_timeout = 86400";

#[derive(Clone)]
pub struct Database(Opts);

impl Database {
    /// A `password` takes the place of the URL's. An `authority` asks for TLS, and signs the server's certificate.
    pub fn new(url: &str, password: Option<String>, authority: Option<PathBuf>) -> Result<Self> {
        let rest = url.strip_prefix("mysql://").or(url.strip_prefix("mariadb://"));
        let rest = rest.with_context(|| format!("give the database as {URL_FORM}"))?;
        // Part of the password would be taken for the host, and printed.
        let is_cut_short = rest.split_once(['/', '?', '#']).is_some_and(|(_, after)| after.contains('@'));
        ensure!(
            !is_cut_short,
            "in the database's URL, write a password's '/', '?' and '#' as %2F, %3F and %23"
        );
        let given = match Opts::from_url(&format!("mysql://{rest}")) {
            Ok(given) if given.user().is_some() => given,
            Err(UrlError::UnknownParameter { param } | UrlError::InvalidParamValue { param, .. }) => {
                bail!("the database's URL has the unknown or invalid parameter '{param}'")
            }
            _ => bail!("give the database as {URL_FORM}"),
        };
        let tls = match authority {
            Some(path) => {
                Some(given.ssl_opts().cloned().unwrap_or_default().with_root_certs(vec![path.into()]))
            }
            None => given.ssl_opts().cloned(),
        };
        let password = password.or(given.pass().map(String::from));
        let options = OptsBuilder::from_opts(given).pass(password).ssl_opts(tls).prefer_socket(false);
        Ok(Self(options.max_allowed_packet(Some(1 << 30)).tcp_keepalive(Some(PATIENCE)).into()))
    }

    pub(crate) async fn connect(&self) -> Result<Conn> {
        let connecting = async {
            let mut connection = Conn::new(self.0.clone()).await?;
            connection.query_drop(SESSION).await.map(|()| connection)
        };
        promptly(connecting).await.with_context(|| format!("cannot connect to the database {self}"))
    }

    /// A name without a database is in the URL's.
    pub(crate) fn locate(&self, name: &str) -> Option<TableName> {
        let (database, table) = name.split_once('.').or(self.0.db_name().map(|database| (database, name)))?;
        Some(TableName { database: database.into(), table: table.into() })
    }
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}/{}", self.0.ip_or_hostname(), self.0.tcp_port(), self.0.db_name().unwrap_or(""))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{message} (error {code})")]
pub(crate) struct Refused {
    code: u16,
    message: String,
}

impl Refused {
    pub const DENIED: &[u16] = &[1044, 1045, 1142, 1143, 1227];
    pub const NO_SUCH_TABLE: &[u16] = &[1049, 1146];
    pub const CANNOT_READ_BINLOG: &[u16] = &[1236];

    pub fn is(error: &Error, codes: &[u16]) -> bool {
        error.downcast_ref::<Self>().is_some_and(|refused| codes.contains(&refused.code))
    }
}

/// The library's errors repeat their causes, which would be printed again.
pub(crate) fn plainly(error: mysql_async::Error) -> Error {
    match error {
        mysql_async::Error::Server(error) => Refused { code: error.code, message: error.message }.into(),
        other => anyhow!("{}", Error::from(other).root_cause()),
    }
}

pub(crate) async fn promptly<T>(request: impl Future<Output = mysql_async::Result<T>>) -> Result<T> {
    timeout(PATIENCE, request).await.map_err(|_| anyhow!("the database does not answer"))?.map_err(plainly)
}

/// A short result, as text. A null is empty.
pub(crate) async fn ask(connection: &mut Conn, sql: &str) -> Result<Vec<Vec<String>>> {
    let text = |value| {
        if let Value::Bytes(it) = value { String::from_utf8_lossy(&it).into() } else { String::new() }
    };
    let rows: Vec<mysql_async::Row> = promptly(connection.query(sql)).await?;
    Ok(rows.into_iter().map(|row| row.unwrap().into_iter().map(text).collect()).collect())
}

/// Adds the remedy to an error that comes of a missing privilege.
pub(crate) async fn suggest_grant(connection: &mut Conn, error: Error, grant: &str) -> Error {
    if !Refused::is(&error, Refused::DENIED) {
        return error;
    }
    let user = ask(connection, "SELECT CURRENT_USER()").await.unwrap_or_default().concat().concat();
    let (name, host) = user.rsplit_once('@').unwrap_or(("USER", "HOST"));
    anyhow!("the database's user lacks a privilege: {error}. Run: GRANT {grant} TO '{name}'@'{host}'")
}
