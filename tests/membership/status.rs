//! `levee cluster status`.

use serde_json::Value;

use super::harness::Site;
use crate::support::{Process, eventually, levee};

fn json(site: &Site, seed: usize) -> Value {
    let output =
        Process::success(&mut levee(["cluster", "status", "--json", "--seed", &site.seed(seed).to_string()]));
    serde_json::from_str(&output).unwrap()
}

fn column(rows: &Value, field: &str) -> String {
    let cells: Vec<_> = rows.as_array().unwrap().iter().map(|row| row[field].to_string()).collect();
    cells.join(" ").replace('"', "")
}

#[test]
fn status_shows_the_ring_and_who_answers() {
    let site = Site::new(2, 1);
    let mut members = site.form();
    let report = eventually("a leader", || {
        Some(json(&site, 1)).filter(|report| report["leader"].is_string()).ok_or("none")
    });
    assert_eq!(column(&report["shards"], "slots"), "8192 8192");
    assert_eq!(column(&report["members"], "role"), "master master witness");
    // These members have no data thread.
    assert_eq!(column(&report["members"], "state"), "waiting waiting up");
    assert_eq!(report["members"][1]["id"], members[1].control.id().to_string());

    drop(members.drain(..2));
    eventually("no leader", || Some(json(&site, 2)).filter(|report| report["leader"].is_null()).ok_or("one"));
    let table = Process::success(levee(["cluster", "status"]).current_dir(site.path.parent().unwrap()));
    assert!(table.contains("Shards up: 0 of 2. Voters reachable: 1 of 3. No Raft leader"), "{table}");
    let row: Vec<_> = table.lines().find(|line| line.starts_with("s1")).unwrap().split_whitespace().collect();
    assert_eq!(row[..9], ["s1", "m1", &site.seed(1).to_string(), "0", "of", "0", "1", "50.0%", "8192"]);
    assert_eq!(row[10..], ["-", "unreachable"]);
}

#[test]
fn status_explains_a_cluster_that_is_down_or_not_formed() {
    let site = Site::new(2, 0);
    let status = || Process::failure(levee(["cluster", "status", "--cluster"]).arg(&site.path));
    let down = status();
    assert!(down.contains("no cluster member answers") && down.contains(&site.seed(1).to_string()), "{down}");

    let _first = site.start(0);
    let waiting = status();
    assert!(waiting.contains("has not formed yet") && waiting.contains("m0 is waiting"), "{waiting}");

    let misspelt = Process::failure(&mut levee(["cluster", "status", "--seed", "7000"]));
    assert!(misspelt.contains("HOST:PORT"), "{misspelt}");
}
