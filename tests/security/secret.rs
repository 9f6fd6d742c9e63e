//! Only those who have the cluster secret may join, follow or steer a cluster.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use levee_common::peer::{self, PeerError, Seed};
use tempfile::TempDir;

use crate::support::{Cluster, DEADLINE, Ports, Process, SECRET, block_on, levee, trust};

const OTHER_SECRET: &str = "the secret of some other cluster";
const COMPLAINT: &str = "it has another cluster secret";

#[test]
fn a_stranger_can_neither_steer_nor_join_nor_route() {
    let cluster = Cluster::start(1);
    let (seed, ports, dir) = (cluster.file.members[0].address(), Ports::reserve(2), TempDir::new().unwrap());
    let stranger = |words: &[&str]| {
        let mut command = levee(words);
        command.env("LEVEE_SECRET", OTHER_SECRET).current_dir(&dir);
        command
    };
    let [port, router_port] = [0, 1].map(|index| ports.get(index).to_string());
    for words in [
        &["cluster", "status", "--seed", &seed][..],
        &["node", "--join", &seed, "--id", "x", "--port", &port],
    ] {
        let output = Process::failure(&mut stranger(words));
        assert!(output.contains(COMPLAINT) && !output.contains(OTHER_SECRET), "{output}");
    }
    Process::spawn(&mut stranger(&["router", "--seed", &seed, "--port", &router_port]))
        .wait_for_output(COMPLAINT);

    fs::write(dir.path().join("secret"), format!("\u{feff}{SECRET}\r\n")).unwrap();
    let status =
        Process::success(&mut stranger(&["cluster", "status", "--seed", &seed, "--secret-file", "secret"]));
    assert!(status.contains("node-1"), "{status}");
}

#[test]
fn up_makes_a_secret_that_its_owners_commands_find() {
    let (ports, home) = (Ports::reserve(2), TempDir::new().unwrap());
    let at_home = |mut command: Command| {
        command.env_remove("LEVEE_SECRET").env("HOME", home.path()).current_dir(&home);
        command
    };
    let [port, router_port] = [0, 1].map(|index| ports.get(index).to_string());
    let shape =
        ["up", "--shards", "1", "--replicas", "0", "--base-port", &port, "--router-port", &router_port];
    let mut up = Process::spawn(&mut at_home(levee(shape)));
    let output = up.wait_for_output("The cluster is ready");
    let secret = fs::read_to_string(home.path().join(".config/levee/secret")).unwrap();
    assert!(output.contains("made a cluster secret") && !output.contains(secret.trim()), "{output}");

    let status = || levee(["cluster", "status", "--seed", &format!("127.0.0.1:{port}")]);
    Process::success(&mut at_home(status()));
    assert!(Process::failure(&mut status()).contains(COMPLAINT));
}

#[test]
fn a_recorded_handshake_fools_neither_side() {
    let cluster = Cluster::start(1);
    let (member, tap) = (Seed::from(&cluster.file.members[0]), TcpListener::bind("127.0.0.1:0").unwrap());
    let tapped = Seed { peer_port: tap.local_addr().unwrap().port(), ..member.clone() };
    let dial = || TcpStream::connect(("127.0.0.1", member.peer_port)).unwrap();
    let record = |mut from: &TcpStream, mut to: &TcpStream| {
        let (mut heard, mut piece) = (Vec::new(), [0; 4096]);
        while let Ok(len @ 1..) = from.read(&mut piece) {
            heard.extend(&piece[..len]);
            to.write_all(&piece[..len]).unwrap();
        }
        to.shutdown(std::net::Shutdown::Write).ok();
        heard
    };
    std::thread::scope(|scope| {
        let honest = scope.spawn(|| block_on(peer::status(&tapped, &trust())));
        let (caller, callee) = (tap.accept().unwrap().0, dial());
        let (said, answered) = std::thread::scope(|scope| {
            let answered = scope.spawn(|| record(&callee, &caller));
            (record(&caller, &callee), answered.join().unwrap())
        });
        honest.join().unwrap().unwrap();
        let names_member = |bytes: &[u8]| bytes.windows(6).any(|window| window == b"node-1");
        assert!(names_member(&answered));

        let (mut replay, mut answer) = (dial(), Vec::new());
        replay.set_read_timeout(Some(DEADLINE)).unwrap();
        replay.write_all(&said).unwrap();
        replay.read_to_end(&mut answer).ok();
        assert!(!names_member(&answer));

        let fooled = scope.spawn(|| block_on(peer::status(&tapped, &trust())));
        let mut caller = tap.accept().unwrap().0;
        caller.write_all(&answered).unwrap();
        assert!(matches!(fooled.join().unwrap(), Err(PeerError::OtherSecret)));
    });
}
