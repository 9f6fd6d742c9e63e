//! Binlog events, their rows as every type of column, and the SQL of statements and definitions.

#![no_main]

mod sql_types;

use levee_database::binlog::{Cell, Event, Statement, Storage};
use levee_database::column::{Column, Kind};
use levee_database::schema::Cascade;
use libfuzzer_sys::fuzz_target;

use self::sql_types::TYPES;

const TABLE_MAP: u8 = 19;

fuzz_target!(|input: (u8, &[u8], &[u8])| {
    let (code, map, body) = input;
    let sql = String::from_utf8_lossy(body);
    Statement::parse(&sql, "shop");
    Cascade::all_in(&sql, "shop");
    Kind::of_sql(&sql);

    let map = [&[0; 12][..], map].concat();
    if let (Some(Event::TableMap(map)), Some(Event::Rows(rows))) =
        (Event::parse(TABLE_MAP, 0, &map), Event::parse(code, 0, body))
        && let Some(storages) = map.storages
    {
        rows.for_each(&storages, |old, new| {
            old.into_iter().chain(new).for_each(|cells| decode(&storages, cells));
            Some(())
        });
    }
});

fn decode(storages: &[Storage], cells: &[Cell<'_>]) {
    assert_eq!(cells.len(), storages.len());
    for (storage, cell) in storages.iter().zip(cells) {
        let Cell::Stored(bytes) = cell else { continue };
        for sql in TYPES {
            storage.decode(bytes, &Column::new("c", Kind::of_sql(sql).unwrap()), &mut String::new());
        }
    }
}
