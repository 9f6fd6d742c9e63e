//! Whatever the shards say in `INFO`, the router's sum has each field of theirs. A NUL ends a shard's report.

#![no_main]

use levee_router::Summary;
use libfuzzer_sys::fuzz_target;

fuzz_target!(|reports: &str| {
    let mut summary = Summary::default();
    reports.split('\0').for_each(|report| summary.add(report));
    let sum = summary.render(|_| true);

    let lines = reports.split('\0').flat_map(str::lines).filter(|line| !line.starts_with("# "));
    for (name, _) in lines.filter_map(|line| line.split_once(':')) {
        let start = format!("\n{}:", name.replace('\r', " "));
        assert!(sum.contains(&start), "{name:?} is not in {sum:?}");
    }
});
