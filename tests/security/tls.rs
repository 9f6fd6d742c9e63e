//! TLS on a node, and on every link of a cluster.

use std::fs;
use std::process::Command;

use levee_common::net::{Dialer, LinkError};
use levee_common::resp::encode_request;
use rustix::process::{Pid, Signal, kill_process};

use super::authority::{Authority, ask};
use crate::support::{Connection, Ports, Process, block_on, eventually, levee, wait_until};

/// Runs in the authority's folder, so that files need no path.
fn command(authority: &Authority, words: &str) -> Command {
    let mut command = levee(words.split_whitespace());
    command.current_dir(&authority.dir);
    command
}

fn start_node(authority: &Authority, ports: &Ports, directives: &str) -> Process {
    let (plain, secure) = (ports.get(0), ports.get(1));
    let words = format!(
        "node --port {plain} --tls-port {secure} --tls-cert-file levee.crt --tls-key-file levee.key {directives}"
    );
    let mut node = Process::spawn(&mut command(authority, &words));
    node.wait_for_port(secure);
    node
}

#[test]
fn a_node_serves_both_ports_and_checks_clients_as_told() {
    let (ours, theirs) = (Authority::new(), Authority::new());
    for (setting, admitted) in
        [("yes", [false, true, false]), ("optional", [true, true, false]), ("no", [true; 3])]
    {
        let ports = Ports::reserve(2);
        let _node =
            start_node(&ours, &ports, &format!("--tls-ca-cert-file ca.crt --tls-auth-clients {setting}"));
        assert_eq!(Connection::open(ports.get(0)).call("SET key value"), "+OK\r\n");
        let get = |dialer| ask(&dialer, ports.get(1), &["GET", "key"]);
        let answers = [None, Some(&ours), Some(&theirs)].map(|issuer| get(ours.dialer(issuer)));
        assert_eq!(answers.map(|answer| answer.is_ok_and(|value| value == "value")), admitted, "{setting}");

        assert!(
            get(theirs.dialer(Some(&ours))).unwrap_err().to_string().contains("invalid peer certificate")
        );
        assert!(matches!(get(Dialer::default()), Err(LinkError::WantsTls)));
    }
}

#[test]
fn a_client_that_reads_late_gets_every_byte() {
    let (authority, ports) = (Authority::new(), Ports::reserve(2));
    let _node = start_node(&authority, &ports, "--tls-auth-clients no");
    let values =
        [0, 1, 16_383, 16_384, 16_385, 3 << 20].map(|len| String::from_iter(('a'..='y').cycle().take(len)));
    let mut requests = Vec::new();
    values.iter().cycle().take(24).for_each(|value| encode_request(&mut requests, &["ECHO", value]));
    block_on(async {
        let mut client = authority.dialer(None).open(&format!("127.0.0.1:{}", ports.get(1))).await.unwrap();
        client.send(&requests).await.unwrap();
        for value in values.iter().cycle().take(24) {
            assert!(client.reply().await.unwrap() == format!("${}\r\n{value}\r\n", value.len()).as_bytes());
        }
    });
}

#[test]
fn a_renewed_certificate_is_used_without_a_restart() {
    let (old, new, ports) = (Authority::new(), Authority::new(), Ports::reserve(2));
    let _node = start_node(&old, &ports, "--tls-auth-clients no");
    let (dialer, ping) = (new.dialer(None), |dialer: &Dialer| ask(dialer, ports.get(1), &["PING"]));
    assert!(ping(&dialer).is_err());
    for name in ["levee.crt", "levee.key"] {
        fs::copy(new.path(name), old.path(name)).unwrap();
    }
    eventually("the new certificate", || ping(&dialer));
}

#[test]
fn a_mistake_in_the_files_is_named() {
    let (authority, ports) = (Authority::new(), Ports::reserve(1));
    authority.issue("other", "elsewhere");
    for (directives, complaint) in [
        ("", "set tls-cert-file and tls-key-file"),
        ("--tls-cert-file levee.crt", "set tls-ca-cert-file, or tls-auth-clients no"),
        ("--tls-auth-clients no --tls-cert-file gone.crt", "cannot read gone.crt"),
        ("--tls-auth-clients no --tls-cert-file levee.key", "levee.key holds no certificate"),
        ("--tls-auth-clients no --tls-cert-file levee.crt", "levee.crt holds no unencrypted private key"),
        (
            "--tls-auth-clients no --tls-cert-file levee.crt --tls-key-file other.key",
            "is not that of the first",
        ),
        ("--tls-protocols TLSv1.1", "TLSv1.2, TLSv1.3"),
    ] {
        let words = format!("node --port 0 --tls-port {} {directives}", ports.get(0));
        let output = Process::failure(&mut command(&authority, &words));
        assert!(output.contains(complaint), "{directives}: {output}");
    }
}

#[test]
fn a_cluster_replicates_fails_over_grows_and_is_backed_up_over_tls() {
    let (authority, ports) = (Authority::new(), Ports::reserve(5));
    let [master, replica, witness, router, newcomer] = [0, 1, 2, 3, 4].map(|index| ports.get(index));
    let file = format!(
        "tls = {{ cert_file = 'levee.crt', key_file = 'levee.key', ca_file = 'ca.crt', require_client_certs = true }}
        member = [
            {{ name = 'a', port = {master} }},
            {{ name = 'b', port = {replica} }},
            {{ name = 'w', port = {witness}, witness = true }},
        ]
        shard = [{{ name = 'first', master = 'a', replicas = ['b'] }}]
        router = [{{ name = 'r', port = {router} }}]"
    );
    fs::write(authority.path("cluster.toml"), file).unwrap();
    let run = |words: &str| Process::success(&mut command(&authority, words));
    let mut up = Process::spawn(&mut command(&authority, "up"));
    up.wait_for_output("The cluster is ready");
    let (dialer, files) =
        (authority.dialer(Some(&authority)), "--cacert ca.crt --cert levee.crt --key levee.key");
    let big = "x".repeat(2 << 20);
    assert_eq!(ask(&dialer, router, &["MSET", "big", &big, "small", "1"]).unwrap(), "OK");
    let fill = format!("bench --port {router} {files} --keys 2000 --distribution sequential --command");
    Process::success(command(&authority, &fill).arg("SET {key} {value}"));
    for port in [master, router] {
        assert!(ask(&authority.dialer(None), port, &["PING"]).is_err());
    }
    let refusal =
        Process::failure(&mut command(&authority, &format!("cluster status --seed 127.0.0.1:{master}")));
    assert!(refusal.contains("it speaks TLS; pass --tls"), "{refusal}");

    let info = ask(&dialer, master, &["INFO", "server"]).unwrap();
    let pid = info.lines().find_map(|line| line.strip_prefix("process_id:")?.parse().ok());
    kill_process(pid.and_then(Pid::from_raw).unwrap(), Signal::KILL).unwrap();
    assert!(eventually("the failover", || ask(&dialer, router, &["GET", "big"])) == big);

    // A full sync, and then a move of slots.
    fs::remove_dir_all(authority.path("levee-data/a")).unwrap();
    let _wiped = Process::spawn(&mut command(&authority, "node --cluster cluster.toml --id a"));
    wait_until("the full sync", || {
        ask(&dialer, master, &["INFO"]).is_ok_and(|info| info.contains("master_link_status:up"))
    });
    let joining = format!(
        "node --join 127.0.0.1:{replica} --id c --dir c --tls-port {newcomer} --tls-cert-file levee.crt
        --tls-key-file levee.key --tls-ca-cert-file ca.crt"
    );
    let mut joined = Process::spawn(&mut command(&authority, &joining));
    joined.wait_for_output("in cluster");
    run(&format!("cluster add-shard --nodes c --yes --seed 127.0.0.1:{replica} {files}"));
    assert_ne!(ask(&dialer, newcomer, &["DBSIZE"]).unwrap(), "0");

    run("backup saved");
    run("restore saved --replace --yes");
    run(&format!("lock --seed 127.0.0.1:{router} {files} door -- true"));
    assert_eq!(ask(&dialer, router, &["DBSIZE"]).unwrap(), "2002");
    assert!(ask(&dialer, router, &["GET", "big"]).unwrap() == big);
}
