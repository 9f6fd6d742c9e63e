//! The series with one of each command, error, database or replica.

use levee_common::cluster_file::address;

use crate::Exposition;
use crate::Kind::{Counter, Gauge, Histogram};
use crate::reading::{List, Reading};

/// Every second bucket is shown up to this one, which is about a second.
const LAST_BUCKET: usize = 20;

pub fn describe(reading: &Reading, page: &mut Exposition) {
    let (commands, databases) = (("cmdstat_", "command"), ("db", "database"));
    for (name, kind, (prefix, label), item, help) in [
        ("command_calls_total", Counter, commands, "calls", "Calls that ran"),
        ("command_failures_total", Counter, commands, "failed_calls", "Calls that ran and gave an error"),
        (
            "command_rejections_total",
            Counter,
            commands,
            "rejected_calls",
            "Calls that were refused before they ran",
        ),
        ("errors_total", Counter, ("errorstat_", "code"), "count", "Error replies, by their first word"),
        ("keys", Gauge, databases, "keys", "Keys"),
        ("expiring_keys", Gauge, databases, "expires", "Keys with a deadline"),
    ] {
        let mut family = page.family(name, kind, help);
        for (of, value) in reading.lists(prefix).filter_map(|(of, list)| Some((of, list.number(item)?))) {
            family.add(&[(label, of)], value);
        }
    }
    durations(reading, page);
    replicas(reading, page);
}

fn durations(reading: &Reading, page: &mut Exposition) {
    let help = "How long commands take to execute, estimated from a sample of calls";
    let mut family = page.family("command_duration_seconds", Histogram, help);
    for (command, buckets) in &reading.durations {
        let (of, calls) = (("command", &**command), buckets.iter().sum());
        for bucket in (0..=LAST_BUCKET).step_by(2) {
            let limit = (f64::from(1 << bucket) / 1e6).to_string();
            family.add_part("_bucket", &[of, ("le", &limit)], buckets[..=bucket].iter().sum());
        }
        family.add_part("_bucket", &[of, ("le", "+Inf")], calls);
        family.add_part(
            "_sum",
            &[of],
            reading.list(&format!("cmdstat_{command}")).number("usec").unwrap_or(0.0) / 1e6,
        );
        family.add_part("_count", &[of], calls);
    }
}

fn replicas(reading: &Reading, page: &mut Exposition) {
    let name = |replica: List<'_>| Some(address(replica.text("ip")?, replica.text("port")?.parse().ok()?));
    let lags =
        Vec::from_iter(reading.lags().filter_map(|(it, bytes)| Some((name(it)?, bytes, it.number("lag")?))));
    let mut family = page.family("replica_lag_bytes", Gauge, "How much of this master's log a replica lacks");
    lags.iter().for_each(|(name, bytes, _)| family.add(&[("replica", name)], *bytes));
    let mut family =
        page.family("replica_lag_seconds", Gauge, "How long ago a replica last had all of this master's log");
    lags.iter().for_each(|(name, _, seconds)| family.add(&[("replica", name)], *seconds));
}
