//! The events of MySQL and MariaDB, sorted by what they mean for a cache.

use super::bytes::Bytes;
use super::{Change, Rows, Statement, TableMap};

pub(super) const STOP: u8 = 3;
pub(super) const ROTATE: u8 = 4;
pub(super) const FORMAT_DESCRIPTION: u8 = 15;
pub(super) const HEARTBEATS: [u8; 2] = [27, 41];
const QUERY: u8 = 2;
const XID: u8 = 16;
const LOAD_QUERY: u8 = 18;
const TABLE_MAP: u8 = 19;
const XA_PREPARE: u8 = 38;
const PARTIAL_UPDATE_ROWS: u8 = 39;
/// The library follows it with the events that it holds.
const COMPRESSED_TRANSACTION: u8 = 40;
const MARIADB_GTID: u8 = 162;
const COMPRESSED_QUERY: u8 = 165;
/// Of MariaDB's GTID event.
const IS_STANDALONE: u8 = 1;
const IS_PREPARED_XA: u8 = 64;
/// Of any event's header.
const IS_IGNORABLE: u16 = 0x80;

#[derive(Debug)]
pub enum Event<'a> {
    /// Also what some other events amount to, such as a commit.
    Statement(Statement),
    TableMap(TableMap),
    Rows(Rows<'a>),
    /// Rows of the table with this id, in a form that is not read.
    OpaqueRows(u64),
    /// Ends the first phase of an XA transaction, or its only one.
    Prepare {
        commits: bool,
    },
    Irrelevant,
}

impl<'a> Event<'a> {
    /// `None` for an incident, or an event that is unknown or malformed: anything may have changed.
    pub fn parse(code: u8, flags: u16, body: &'a [u8]) -> Option<Self> {
        let mut body = Bytes(body);
        let rows = |first: u8, has_extras, is_compressed| {
            let change = [Change::Insert, Change::Update, Change::Delete][usize::from(code - first)];
            Rows::parse(body, change, has_extras, is_compressed).map(Self::Rows)
        };
        Some(match code {
            QUERY | LOAD_QUERY | COMPRESSED_QUERY => Self::Statement(parse_query(code, body)?),
            XID => Self::Statement(Statement::Commit),
            TABLE_MAP => Self::TableMap(TableMap::parse(body)?),
            23..=25 => rows(23, false, false)?,
            30..=32 => rows(30, true, false)?,
            166..=168 => rows(166, false, true)?,
            169..=171 => rows(169, true, true)?,
            PARTIAL_UPDATE_ROWS => Self::OpaqueRows(body.number(6)?),
            XA_PREPARE => Self::Prepare { commits: body.byte()? != 0 },
            COMPRESSED_TRANSACTION => Self::Statement(Statement::Begin),
            MARIADB_GTID => match *body.0.get(12)? {
                flags if flags & IS_PREPARED_XA != 0 => Self::Statement(Statement::XaStart),
                flags if flags & IS_STANDALONE != 0 => Self::Irrelevant,
                _ => Self::Statement(Statement::Begin),
            },
            STOP | ROTATE | FORMAT_DESCRIPTION => Self::Irrelevant,
            // What a statement needs beside its text, comments, GTIDs, checkpoints, and group replication's own.
            5 | 9 | 11 | 13 | 14 | 17 | 28 | 29 | 33..=37 | 42 | 160 | 161 | 163 | 164 => Self::Irrelevant,
            _ if flags & IS_IGNORABLE != 0 => Self::Irrelevant,
            _ => return None,
        })
    }
}

fn parse_query(code: u8, mut body: Bytes<'_>) -> Option<Statement> {
    body.take(8)?;
    let (database_len, _error, status_len) = (body.byte()?, body.take(2)?, body.number(2)?);
    body.take(status_len as usize + if code == LOAD_QUERY { 13 } else { 0 })?;
    let database = String::from_utf8_lossy(body.take(database_len.into())?);
    body.take(1)?;
    let inflated = if code == COMPRESSED_QUERY { Some(body.inflate()?) } else { None };
    Some(Statement::parse(&String::from_utf8_lossy(inflated.as_deref().unwrap_or(body.0)), &database))
}
