//! CSV and JSON Lines, with a column of any type. A value's canonical text is its own.

#![no_main]

mod sql_types;

use levee_database::Mapping;
use levee_database::warm::{FileOptions, Format, Plan, Tally, read_file};
use libfuzzer_sys::fuzz_target;

use self::sql_types::TYPES;

fuzz_target!(|input: (u8, bool, bool, &[u8])| {
    let (kind, is_csv, has_header, bytes) = input;
    let sql = TYPES[usize::from(kind) % TYPES.len()];
    let text = format!("[[table]]\nname = 't'\nkeys = ['k:{{a}}']\nttl = 1\ntypes = {{ b = \"{sql}\" }}");
    let table = Mapping::parse(&text, "m").unwrap().tables.remove(0);

    let (column, mut canonical, mut again) = (&table.types[0].0, String::new(), String::new());
    if column.respell(&String::from_utf8_lossy(bytes), &mut canonical).is_ok() {
        column.respell(&canonical, &mut again).unwrap();
        assert_eq!(canonical, again);
    }

    let (format, header) =
        if is_csv { (Format::Csv, "a,b\n") } else { (Format::JsonLines, "{\"a\":1,\"b\":") };
    let file = [if has_header { header.as_bytes() } else { b"" }, bytes].concat();
    let options = FileOptions { format, encoding: None, null: "\\N".into(), skips_bad_rows: true };
    let plan = Plan::new(table, "1", None, None);
    let _ = read_file(&file[..], "file", &options, &plan, None, &Tally::default(), &mut |chunk| {
        assert!(chunk.keys <= chunk.rows && chunk.rows <= file.len());
        true
    });
});
