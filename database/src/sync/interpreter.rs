//! From events to what must be done about them: requests, and doubts about whole tables. It does no I/O.
//!
//! Only committed transactions are logged, so none is held back, however big. XA is the exception.

use std::collections::HashMap;
use std::mem;

use super::effects::{Changed, Effects, cascades};
use super::position::Swept;
use super::watch::Watch;
use crate::binlog::{Coordinates, Event, Rows, Statement, Storage, TableMap};
use crate::column::is_same_name;
use crate::schema::TableName;

/// Of XA transactions that await their outcome. Beyond these, a commit sweeps.
const MAX_PREPARED: usize = 10_000;
const MAX_PREPARED_BYTES: usize = 64 << 20;

#[derive(Default)]
struct Transaction {
    /// The tables whose streams have had entries.
    streamed: Vec<usize>,
    /// An XA transaction's id, once that is known, and its effects so far.
    xa: Option<(String, Effects)>,
}

pub struct Interpreter {
    pub watches: Vec<Watch>,
    /// For each of them.
    pub swept: Vec<Option<Swept>>,
    pub effects: Effects,
    unrelated: Vec<String>,
    ignores_case: bool,
    transaction: Option<Transaction>,
    maps: HashMap<u64, TableMap>,
    prepared: HashMap<String, Effects>,
    prepared_bytes: usize,
    /// The end of the last event with rows, and how many it had. A compressed transaction is one such event.
    counted: (u64, u64),
}

/// A statement's names may be in any case, and in a character set that has come out garbled.
fn may_name(written: &str, name: &str) -> bool {
    is_same_name(written, name) || (!name.is_ascii() && !written.is_ascii())
}

fn mentions(names: &[TableName], name: &TableName) -> bool {
    names.iter().any(|it| may_name(&it.database, &name.database) && may_name(&it.table, &name.table))
}

impl Interpreter {
    pub fn new(
        watches: Vec<Watch>,
        swept: Vec<Option<Swept>>,
        unrelated: Vec<String>,
        ignores_case: bool,
    ) -> Self {
        let (effects, transaction, maps, prepared, prepared_bytes, counted) = Default::default();
        Self {
            watches,
            swept,
            effects,
            unrelated,
            ignores_case,
            transaction,
            maps,
            prepared,
            prepared_bytes,
            counted,
        }
    }

    pub fn is_between_transactions(&self) -> bool {
        self.transaction.is_none()
    }

    fn is_covered(&self, index: usize, at: &Coordinates) -> bool {
        self.swept[index].as_ref().is_some_and(|swept| *at <= swept.until)
    }

    fn is_in_xa(&self) -> bool {
        self.transaction.as_ref().is_some_and(|transaction| transaction.xa.is_some())
    }

    fn doubt(&mut self, index: usize, at: &Coordinates, reason: &str) {
        // Whether a sweep covers an XA transaction depends on where it commits.
        if self.is_in_xa() || !self.is_covered(index, at) {
            sink(&mut self.transaction, &mut self.effects)
                .doubts
                .entry(index)
                .or_insert_with(|| format!("{reason}, at {at}"));
        }
    }

    fn doubt_where(&mut self, at: &Coordinates, reason: &str, is_concerned: impl Fn(&Watch) -> bool) {
        for index in 0..self.watches.len() {
            if is_concerned(&self.watches[index]) {
                self.doubt(index, at, reason);
            }
        }
    }

    pub fn note_crash(&mut self, at: &Coordinates, is_crash_safe: bool) {
        self.end_transaction();
        let reason = "the database has crashed, and without sync_binlog = 1 and innodb_flush_log_at_trx_commit = 1 \
            its binlog may differ from its tables";
        self.doubt_where(at, reason, |_| !is_crash_safe);
    }

    /// `at` is the event's end.
    pub fn interpret(&mut self, event: Option<Event<'_>>, at: &Coordinates) {
        match event {
            None => {
                self.doubt_where(at, "the binlog has an incident, or an event of an unknown kind", |_| true)
            }
            Some(Event::Irrelevant) => {}
            Some(Event::Statement(statement)) => self.interpret_statement(statement, at),
            Some(Event::TableMap(map)) => _ = self.maps.insert(map.id, map),
            Some(Event::Rows(rows)) => self.interpret_rows(rows.table_id, Some(&rows), at),
            Some(Event::OpaqueRows(table_id)) => self.interpret_rows(table_id, None, at),
            Some(Event::Prepare { commits }) => match self.end_transaction().and_then(|it| it.xa) {
                Some((_, effects)) if commits => self.commit(effects, at),
                Some((id, effects)) if self.prepared.len() < MAX_PREPARED => {
                    self.prepared_bytes += effects.batch.size();
                    self.prepared.insert(id, effects);
                }
                _ => {}
            },
        }
    }

    fn end_transaction(&mut self) -> Option<Transaction> {
        self.maps.clear();
        self.transaction.take()
    }

    fn commit(&mut self, effects: Effects, at: &Coordinates) {
        self.effects.batch.append(&effects.batch);
        self.effects.rows += effects.rows;
        let doubts =
            Vec::from_iter(effects.doubts.into_iter().filter(|(index, _)| !self.is_covered(*index, at)));
        self.effects.doubts.extend(doubts);
    }

    fn take_prepared(&mut self, id: &str) -> Option<Effects> {
        self.end_transaction();
        self.prepared.remove(id).inspect(|effects| self.prepared_bytes -= effects.batch.size())
    }

    fn interpret_statement(&mut self, statement: Statement, at: &Coordinates) {
        match statement {
            Statement::Harmless => {}
            Statement::Begin => _ = self.transaction.get_or_insert_default(),
            Statement::XaStart => self.transaction.get_or_insert_default().xa = Some(Default::default()),
            Statement::XaEnd(id) => {
                self.transaction.iter_mut().flat_map(|it| &mut it.xa).for_each(|xa| xa.0.clone_from(&id))
            }
            Statement::XaRollback(id) => _ = self.take_prepared(&id),
            Statement::XaCommit(id) => {
                match self.take_prepared(&id) {
                    Some(effects) => self.commit(effects, at),
                    None => self.doubt_where(
                        at,
                        "an XA transaction has committed whose rows were logged earlier",
                        |_| true,
                    ),
                }
                self.effects.xa_ids.push(id);
            }
            Statement::Commit => {
                if let Some((_, effects)) = self.end_transaction().and_then(|it| it.xa) {
                    self.commit(effects, at);
                }
            }
            Statement::Undo { ends_transaction } => {
                for index in
                    self.transaction.as_mut().map(|it| mem::take(&mut it.streamed)).unwrap_or_default()
                {
                    self.doubt(index, at, "rows that its stream has been given were rolled back");
                }
                if ends_transaction {
                    self.interpret_statement(Statement::Commit, at);
                }
            }
            Statement::Creates(name) => {
                self.doubt_where(at, "it, or a table that it refers to, has been created", |watch| {
                    let missing =
                        watch.parents.iter().filter(|parent| !parent.exists).map(|parent| &parent.name);
                    missing
                        .chain(watch.columns.is_none().then_some(&watch.name))
                        .any(|it| mentions(std::slice::from_ref(&name), it))
                })
            }
            Statement::Alters(verb, names) => {
                let reason = format!("{verb} has named it, or a table whose changes cascade to it");
                self.doubt_where(at, &reason, |watch| watch.sources().any(|name| mentions(&names, name)));
            }
            Statement::DropsDatabase(name) => {
                self.doubt_where(at, "its database was dropped", |watch| {
                    watch.sources().any(|it| may_name(&name, &it.database))
                });
            }
            Statement::Writes(names) => {
                let is_listed = |name: &TableName| {
                    self.unrelated.iter().any(|it| *it == name.table || *it == name.to_string())
                };
                let is_mapped = |watch: &Watch| watch.sources().any(|name| mentions(&names, name));
                let is_unrelated = names.iter().any(is_listed) && !self.watches.iter().any(is_mapped);
                self.doubt_where(
                    at,
                    "a session has logged a statement in place of its rows, as its binlog_format is not ROW",
                    |_| !is_unrelated,
                );
            }
        }
    }

    fn interpret_rows(&mut self, table_id: u64, rows: Option<&Rows<'_>>, at: &Coordinates) {
        let Some(map) = self.maps.remove(&table_id) else {
            return self.doubt_where(at, "the binlog has rows of a table that it has not named", |_| true);
        };
        let ignores_case = self.ignores_case;
        let is_mapped = |name: &TableName| {
            *name == map.name || (ignores_case && is_same_name(&name.to_string(), &map.name.to_string()))
        };
        let readable = rows.zip(map.storages.as_deref());
        for index in 0..self.watches.len() {
            let mut parents = self.watches[index].parents.iter().filter(|parent| is_mapped(&parent.name));
            if parents.any(|parent| readable.is_none_or(|(rows, storages)| cascades(parent, rows, storages)))
            {
                self.doubt(
                    index,
                    at,
                    &format!(
                        "a foreign key may have passed on a change of {}, which is not logged",
                        map.name
                    ),
                );
            }
            if !is_mapped(&self.watches[index].name) {
                continue;
            }
            let is_too_big = self.is_in_xa()
                && self.prepared_bytes + sink(&mut self.transaction, &mut self.effects).batch.size()
                    > MAX_PREPARED_BYTES;
            let reason = match &self.watches[index].shape {
                _ if is_too_big || self.is_covered(index, at) => "an XA transaction's rows could not be kept",
                Err(_) => "it no longer fits the mapping",
                Ok(_) => {
                    match readable.and_then(|(rows, storages)| self.invalidate(index, rows, storages, at)) {
                        Some(()) => continue,
                        None => {
                            "the binlog has rows without a key's column, as binlog_row_image = MINIMAL gives, or of other types"
                        }
                    }
                }
            };
            self.doubt(index, at, reason);
        }
        self.maps.insert(table_id, map);
    }

    fn invalidate(
        &mut self,
        index: usize,
        rows: &Rows<'_>,
        storages: &[Storage],
        at: &Coordinates,
    ) -> Option<()> {
        let watch = &self.watches[index];
        // Hidden columns come last.
        let shape = watch
            .shape
            .as_ref()
            .ok()
            .filter(|_| watch.columns.iter().all(|it| it.len() <= storages.len()))?;
        if let Some(Transaction { streamed, .. }) =
            self.transaction.as_mut().filter(|_| watch.table.stream.is_some())
        {
            streamed.extend((!streamed.contains(&index)).then_some(index));
        }
        Changed { watch, shape, rows, storages, at }
            .invalidate(&mut self.counted, sink(&mut self.transaction, &mut self.effects))
    }
}

/// Where effects go for now.
fn sink<'a>(transaction: &'a mut Option<Transaction>, committed: &'a mut Effects) -> &'a mut Effects {
    transaction.as_mut().and_then(|it| it.xa.as_mut()).map_or(committed, |(_, effects)| effects)
}
