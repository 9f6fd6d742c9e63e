//! What `levee inspect` says of sound files.

use super::{Site, assert_has, expect, fill};
use crate::support::Process;

/// The output, with one space between columns.
fn inspect(site: &Site, name: &str) -> String {
    let output = Process::success(&mut site.inspect(name));
    output.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ") + "\n").collect()
}

#[test]
fn a_summary_counts_by_kind_and_lists_the_biggest() {
    let site = Site::new();
    let (_node, mut client) = site.start(&[]);
    fill(&mut client, 30);
    let elements = String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(1000));
    expect(
        &mut client,
        &[("SELECT 2", "+OK"), (&format!("RPUSH big\x01 {elements}"), ":1"), ("SAVE", "+OK")],
    );

    for (name, rows, biggest) in [
        ("dump.rdb", ["\nstring 30 ", "\nlist 1 "], " list 2 big\\x01"),
        ("log/1.log", ["\nset 30 ", "\nrpush 1 "], " rpush 2 big\\x01"),
        ("", ["1.rdb: a snapshot, with no keys", "\nset 30 "], " rpush 2 big\\x01"),
    ] {
        let output = inspect(&site, name);
        rows.iter().for_each(|row| assert_has(&output, row));
        let listed: Vec<_> = output.split_once(" DB KEY\n").unwrap().1.lines().collect();
        assert!(listed[0].ends_with(biggest), "{output}");
        assert_eq!(listed[10..], ["", "No damage found."]);
    }
}

#[test]
fn other_files_are_not_cut() {
    let site = Site::new();
    assert_has(&inspect(&site, ""), "holds no data");
    site.write("notes.txt", "not a log");
    assert_has(&Process::failure(site.inspect("notes.txt").arg("--cut")), "notes.txt at byte 0");
    assert_eq!(site.read("notes.txt"), b"not a log");
    assert_has(&Process::failure(&mut site.inspect("absent")), "cannot open");
}
