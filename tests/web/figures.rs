//! What the dashboard is told, and what that costs the nodes.

use std::thread;
use std::time::Instant;

use serde_json::{Value, json};

use super::{Http, node_with_port};
use crate::failover::site::{PAIR, Plan};
use crate::support::{Connection, Process, levee};

fn calls(connection: &mut Connection, command: &str) -> u64 {
    let reply = connection.call("INFO commandstats");
    reply
        .split_once(&format!("cmdstat_{command}:calls="))
        .map_or(0, |(_, rest)| rest.split(',').next().unwrap().parse().unwrap())
}

fn has_point(view: &Value, figure: &str, value: f64) -> bool {
    view["history"].as_array().unwrap().iter().any(|point| point[figure] == value)
}

#[test]
fn viewers_share_one_survey_that_leaves_itself_out() {
    let (node, http) = node_with_port();
    let mut client = node.connect();
    assert_eq!(http.metric("levee_clients"), Some(2.0));
    assert_eq!(calls(&mut client, "memory|hotkeys"), 0);

    let start = Instant::now();
    let watch = || http.json_where("/api/cluster", |view| has_point(view, "rate", 0.0));
    thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(watch)));
    assert!((2..=start.elapsed().as_secs() + 1).contains(&calls(&mut client, "memory|hotkeys")));

    // Three hits to each miss, in one piece, so that no reading falls between them.
    client.send_bytes("SET k v\r\n".to_owned() + "MGET k k k absent\r\n");
    let view = http.json_where("/api/cluster", |view| has_point(view, "hit_ratio", 0.75));
    assert_eq!(view["shards"][0]["members"][0]["keys"], 1.0);
}

#[test]
fn a_plan_shows_with_its_moves_and_progress() {
    let site = Plan { replicas: 0, spares: 1, ..PAIR }.start();
    let (mut master, tag) = (site.connect(0), site.tag(0));
    let http = Http::of(&mut master);
    let fill =
        ["bench", "--keys", "2000", "--value-size", "1000", "--distribution", "sequential", "--command"];
    Process::success(levee(fill).args([
        "SET {key} {value}",
        "-P",
        "20",
        "-p",
        &site.file.members[0].port.to_string(),
    ]));
    assert_eq!(master.call(&format!("SET {tag} 1")), "+OK\r\n");
    let cluster =
        |args: &[&str]| Process::success(levee(["cluster", "--yes", "--seed", &site.address(0)]).args(args));
    cluster(&["add-shard", "new", "--rate", "0.01", "--detach"]);

    let view = http.json_where("/api/cluster", |view| view["plan"]["moves"][0]["to"] == "new");
    let (plan, awaited) = (&view["plan"], view["shards"][1]["awaited"].as_array().unwrap());
    let awaited: u64 =
        awaited.iter().map(|run| run[1].as_u64().unwrap() + 1 - run[0].as_u64().unwrap()).sum();
    assert_eq!((&plan["purpose"], &plan["slots_left"]), (&json!("Add new"), &json!(awaited)));
    assert!(http.metric("levee_resharding_slots_left").unwrap() > 0.0);

    cluster(&["plan", "throttle"]);
    let view = http.json_where("/api/cluster", |view| view["plan"]["state"] == "finished");
    assert_eq!(view["plan"]["slots_moved"], view["shards"][1]["slots"]);
}
