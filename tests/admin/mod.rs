//! The commands with which an operator looks after a cluster.

mod backup;
mod members;
mod recovery;
mod settings;

use std::process::Command;

use serde_json::Value;

use crate::failover::site::Site;
use crate::support::{Process, levee, wait_until};

/// `levee WORDS`, aimed at the site.
pub fn command(site: &Site, words: &str) -> Command {
    let mut command = levee(words.split(' '));
    command.arg("--cluster").arg(&site.path);
    command
}

#[track_caller]
pub fn succeeds(site: &Site, words: &str, expected: &str) {
    let output = Process::success(&mut command(site, words));
    assert!(output.contains(expected), "{output}");
}

#[track_caller]
pub fn fails(site: &Site, words: &str, expected: &str) {
    let output = Process::failure(&mut command(site, words));
    assert!(output.contains(expected), "{output}");
}

#[track_caller]
pub fn json(site: &Site, words: &str) -> Value {
    serde_json::from_str(&Process::success(command(site, words).arg("--json"))).unwrap()
}

#[track_caller]
fn wait_for_clean_check(site: &Site) {
    wait_until("a clean check", || Process::spawn(&mut command(site, "cluster check")).wait().success());
}
