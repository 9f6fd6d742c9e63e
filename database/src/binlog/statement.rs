//! Which tables a logged statement may have changed. In doubt, the answer is more of them.

use crate::schema::TableName;
use crate::sql::{Backslash, Token, tokens};

/// What `CREATE`, `ALTER` and `DROP` can be about, without a table's rows changing.
const OTHER_OBJECTS: [&str; 14] = [
    "TEMPORARY",
    "INDEX",
    "VIEW",
    "TRIGGER",
    "PROCEDURE",
    "FUNCTION",
    "PACKAGE",
    "EVENT",
    "SEQUENCE",
    "USER",
    "ROLE",
    "SERVER",
    "TABLESPACE",
    "INSTANCE",
];
const HARMLESS_VERBS: [&str; 7] = ["SAVEPOINT", "RELEASE", "GRANT", "REVOKE", "ANALYZE", "OPTIMIZE", "FLUSH"];

#[derive(Debug, PartialEq, Eq)]
pub enum Statement {
    Begin,
    Commit,
    /// Rows that were logged have been rolled back, beside others that could not be.
    Undo {
        ends_transaction: bool,
    },
    XaStart,
    /// These have the transaction's id, as the server writes it.
    XaEnd(String),
    XaCommit(String),
    XaRollback(String),
    Harmless,
    /// It does nothing to a table that exists.
    Creates(TableName),
    /// The verb, and every name that might be a table's.
    Alters(String, Vec<TableName>),
    DropsDatabase(String),
    /// Through triggers, views and functions, it may also have changed tables that it does not name.
    Writes(Vec<TableName>),
}

impl Statement {
    /// `database` is the session's.
    pub fn parse(sql: &str, database: &str) -> Self {
        for (verb, statement) in [
            ("XA END ", Self::XaEnd as fn(_) -> _),
            ("XA COMMIT ", Self::XaCommit),
            ("XA ROLLBACK ", Self::XaRollback),
        ] {
            if let Some(id) = sql.strip_prefix(verb) {
                return statement(id.trim().to_ascii_lowercase());
            }
        }
        let all = Vec::from_iter(tokens(sql, Backslash::Escapes));
        let words = match &all[..] {
            [set, statement, rest @ ..] if set.is("SET") && statement.is("STATEMENT") => {
                rest.splitn(2, |token| token.is("FOR")).last().unwrap_or(rest)
            }
            words => words,
        };
        let [verb, rest @ ..] = words else { return Self::Harmless };
        let names = || {
            let mut names = names_in(words, database);
            if sql.contains('\\') {
                names.extend(names_in(&Vec::from_iter(tokens(sql, Backslash::Literal)), database));
            }
            names
        };
        let verb = verb.name().unwrap_or("").to_ascii_uppercase();
        match &verb[..] {
            "BEGIN" if rest.is_empty() => Self::Begin,
            "COMMIT" => Self::Commit,
            "ROLLBACK" => Self::Undo { ends_transaction: rest.is_empty() },
            "XA" => Self::XaStart,
            _ if HARMLESS_VERBS.contains(&&verb[..]) => Self::Harmless,
            "SET" if rest.first().is_some_and(|it| it.is("PASSWORD") || it.is("DEFAULT")) => Self::Harmless,
            "CREATE" | "ALTER" | "DROP" | "RENAME" => {
                define(&verb, rest, database).unwrap_or_else(|| Self::Alters(verb, names()))
            }
            "TRUNCATE" | "REPAIR" => Self::Alters(verb, names()),
            _ => Self::Writes(names()),
        }
    }
}

/// `None` if it may alter the tables that it names.
fn define(verb: &str, words: &[Token<'_>], database: &str) -> Option<Statement> {
    let is_any = |token: &Token<'_>, keywords: &[&str]| keywords.iter().any(|keyword| token.is(keyword));
    let at = words.iter().position(|it| {
        is_any(it, &["TABLE", "TABLES", "DATABASE", "SCHEMA"]) || is_any(it, &OTHER_OBJECTS)
    })?;
    let destroys = verb == "DROP" || words[..at].iter().any(|token| token.is("REPLACE"));
    let name = words[at + 1..].iter().position(|token| !is_any(token, &["IF", "NOT", "EXISTS"]));
    let name = name.and_then(|skipped| Some(TableName::read(&words[at + 1 + skipped..], database)?.0));
    match &words[at] {
        object if is_any(object, &OTHER_OBJECTS) => Some(Statement::Harmless),
        object if is_any(object, &["DATABASE", "SCHEMA"]) => Some(
            name.filter(|_| destroys)
                .map_or(Statement::Harmless, |name| Statement::DropsDatabase(name.table)),
        ),
        _ => name.filter(|_| verb == "CREATE" && !destroys).map(Statement::Creates),
    }
}

fn names_in(mut words: &[Token<'_>], database: &str) -> Vec<TableName> {
    let (mut names, mut is_parent) = (Vec::new(), false);
    while let [first, rest @ ..] = words {
        let read = TableName::read(words, database);
        words = read.as_ref().map_or(rest, |(_, after)| after);
        names.extend(read.filter(|_| !is_parent).map(|(name, _)| name));
        is_parent = first.is("REFERENCES");
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    fn concerns_items(sql: &str) -> bool {
        match Statement::parse(sql, "shop") {
            Statement::Alters(_, names) => names.iter().any(|name| name.to_string() == "shop.items"),
            Statement::DropsDatabase(name) => name == "shop",
            Statement::Writes(_) => true,
            _ => false,
        }
    }

    #[test]
    fn whatever_may_change_rows_is_found() {
        for sql in [
            "truncate items",
            "/* a tool's */ ALTER TABLE `shop` . `items` DROP PARTITION p0",
            "ALTER TABLE parts EXCHANGE PARTITION p0 WITH TABLE \"items\"",
            "RENAME TABLE a TO b, _new TO items",
            "DROP TABLE IF EXISTS `a`,`items` /* generated by server */",
            "/*!40000 DROP DATABASE IF EXISTS `shop`*/",
            "CREATE OR REPLACE TABLE items (id INT)",
            "SET STATEMENT max_statement_time=60 FOR TRUNCATE items",
            r"ALTER TABLE a COMMENT 'c:\', RENAME items",
            "-- why\nUPDATE others SET n = 1",
            "SELECT `shop`.`restock`()",
        ] {
            assert!(concerns_items(sql), "{sql}");
        }
    }

    #[test]
    fn what_cannot_is_passed_over() {
        for sql in [
            "TRUNCATE archive.items",
            "ALTER TABLE a COMMENT 'items' -- items",
            "ALTER TABLE a ADD FOREIGN KEY (b) REFERENCES items (id)",
            "CREATE TABLE IF NOT EXISTS items (id INT)",
            "CREATE TABLE a LIKE items",
            "CREATE UNIQUE INDEX i ON items (sku)",
            "CREATE DEFINER=`table`@`%` TRIGGER t AFTER INSERT ON items FOR EACH ROW DELETE FROM a",
            "DROP /*!40005 TEMPORARY */ TABLE IF EXISTS items",
            "CREATE DATABASE IF NOT EXISTS shop",
            "GRANT SELECT ON items TO a",
            "ANALYZE TABLE items",
            "SAVEPOINT `items`",
            "# Dummy event",
        ] {
            assert!(!concerns_items(sql), "{sql}");
        }
    }
}
