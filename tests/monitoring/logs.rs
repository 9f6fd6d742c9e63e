use serde_json::Value;
use tempfile::TempDir;

use super::ask;
use crate::support::{Node, Ports, Process, levee};

#[track_caller]
fn parse(line: &str) -> Value {
    serde_json::from_str(line).expect(line)
}

#[test]
fn a_json_log_has_an_object_on_each_line_whatever_is_logged() {
    let mut node = Node::start_with(&["--log-format", "json"]);
    ask(&mut node.connect(), &["EVAL", "redis.log(redis.LOG_WARNING, ARGV[1])", "0", "\"}\n{forged"]);
    let entries = Vec::from_iter(node.process.wait_for_output("forged\"").lines().map(parse));
    let last = entries.last().unwrap();
    assert_eq!(
        (last["level"].as_str(), last["message"].as_str()),
        (Some("WARN"), Some("script: \"} {forged"))
    );
    assert!(entries.len() > 1 && entries.iter().all(|entry| entry["timestamp"].is_string()));

    let failure =
        Process::failure(&mut levee(["router", "--log-format", "json", "--cluster", "/no/such/file"]));
    assert!(
        parse(&failure)["message"].as_str().unwrap().contains("cannot read the cluster file"),
        "{failure}"
    );
}

#[test]
fn up_says_which_process_each_json_line_is_from() {
    let (ports, dir) = (Ports::reserve(2), TempDir::new().unwrap());
    let [base, router] = [0, 1].map(|at| ports.get(at).to_string());
    let mut command = levee("up --log-format json --shards 1 --replicas 0".split(' '));
    command.args(["--base-port", &base, "--router-port", &router, "--dir"]).arg(dir.path());
    let output = Process::spawn(&mut command).wait_for_output("Ctrl-C");
    let log = Vec::from_iter(output.lines().filter(|line| line.contains("INFO")).map(parse));
    let process_of = |start: &str| {
        log.iter().find(|entry| entry["message"].as_str().unwrap().starts_with(start)).unwrap()["process"]
            .as_str()
    };
    assert!(process_of("in cluster").is_some() && process_of("listening on").unwrap().starts_with("router"));
}
