//! Nothing serves other machines without credentials.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use super::authority::Authority;
use crate::support::{Cluster, Ports, Process, levee};

const REFUSAL: &str =
    "refusing to serve other machines on 0.0.0.0 while a user needs no password; set one with";

fn in_folder(dir: &TempDir, words: &str) -> Command {
    let mut command = levee(words.split_whitespace());
    command.current_dir(dir);
    command
}

#[test]
fn a_node_starts_beyond_loopback_only_with_credentials() {
    let (authority, ports) = (Authority::new(), Ports::reserve(2));
    let (port, other) = (ports.get(0), ports.get(1));
    let node = |more: &str| in_folder(&authority.dir, &format!("node --bind 0.0.0.0 --port {port} {more}"));
    let tls = "--tls-cert-file levee.crt --tls-key-file levee.key --tls-ca-cert-file ca.crt --tls-port";
    fs::write(authority.path("guest.acl"), "user guest on nopass ~* +get").unwrap();
    for open in [
        String::new(),
        "--requirepass secret --aclfile guest.acl".into(),
        format!("{tls} {other}"),
        format!("--port 0 --tls-auth-clients optional {tls} {port}"),
    ] {
        let output = Process::failure(&mut node(&open));
        assert!(output.contains(REFUSAL), "{open}: {output}");
    }
    for guarded in
        ["--requirepass secret".into(), "--protected-mode no".into(), format!("--port 0 {tls} {port}")]
    {
        Process::spawn(&mut node(&guarded)).wait_for_output("listening for clients on 0.0.0.0");
    }
}

#[test]
fn a_cluster_does_not_form_beyond_loopback_without_a_password() {
    let (dir, ports) = (TempDir::new().unwrap(), Ports::reserve(1));
    // This name resolves to 0.0.0.0: the one address beyond loopback that every machine has.
    let member = format!("[[member]]\nname = 'a'\nhost = '0x0'\nport = {}\n", ports.get(0));
    fs::write(dir.path().join("cluster.toml"), member + "[[shard]]\nname = 's'\nmaster = 'a'\n").unwrap();
    let start = || in_folder(&dir, "node --cluster cluster.toml --id a");
    let output = Process::failure(&mut start());
    assert!(output.contains("refusing to serve other machines"), "{output}");
    Process::spawn(start().env("LEVEE_REQUIREPASS", "secret")).wait_for_output("in cluster");
    // From then on the password is Raft's.
    Process::spawn(&mut start()).wait_for_output("in cluster");
}

#[test]
fn a_router_starts_beyond_loopback_once_its_cluster_has_a_password() {
    let cluster = Cluster::start(1);
    let router = || {
        let mut command = levee(["router", "--bind", "0.0.0.0", "--cluster"]);
        command.arg(&cluster.path);
        command
    };
    assert!(Process::failure(&mut router()).contains(REFUSAL));
    Process::spawn(router().args(["--protected-mode", "no"])).wait_for_output("ready: routing");
    assert_eq!(cluster.connect(0).call("CONFIG SET requirepass secret"), "+OK\r\n");
    Process::spawn(&mut router()).wait_for_output("ready: routing");
}
