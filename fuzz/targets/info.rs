//! Whatever a process says in `INFO`, each line of its metrics is a comment or a series with a number.

#![no_main]

use levee_web::{Exposition, Reading, describe};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|info: &str| {
    let mut page = Exposition::default();
    describe(&Reading::parse(info), &mut page);
    for line in page.text().split_terminator('\n').filter(|line| !line.starts_with("# ")) {
        let (series, value) = line.rsplit_once(' ').unwrap();
        assert!(series.starts_with("levee_") && value.parse::<f64>().is_ok(), "{line}");
        let quotes = series.replace("\\\\", "").replace("\\\"", "").matches('"').count();
        assert_eq!(quotes, if series.contains('{') { 2 } else { 0 }, "{line}");
    }
});
