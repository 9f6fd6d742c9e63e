//! Seeded bad input on every port. `LEVEE_SEED` and `LEVEE_BATTERY_CASES` choose other and more cases.

mod peer;
mod requests;

use std::collections::VecDeque;
use std::io::Write;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use fastrand::Rng;
use rustix::process::Resource;

use super::{MB, restrict, status_field};
use crate::router::Router;
use crate::support::{Cluster, Connection, Process};

/// A release build on a quiet machine must be within a second. This one may be neither.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const SETTINGS: &str = "--maxmemory 32mb --maxmemory-policy allkeys-lru --maxmemory-clients 32mb \
    --proto-max-bulk-len 4mb --script-memory-limit 16mb --appendonly no";
/// How far resident memory may grow with those settings, and how far the system lets any memory grow.
const GROWTH: usize = 450 * MB;
const CAP: usize = 1500 * MB;
/// The connections of so many cases stay open, so that what they hold adds up.
const LINGERING: usize = 8;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

fn noise(random: &mut Rng, most: usize) -> Vec<u8> {
    (0..random.usize(..most)).map(|_| random.u8(..)).collect()
}

/// Sends as much as the server takes promptly, and reads nothing.
fn deliver(mut stream: TcpStream, bytes: &[u8]) -> TcpStream {
    stream.set_write_timeout(Some(Duration::from_millis(20))).unwrap();
    _ = stream.write_all(bytes);
    stream
}

/// Caps a process's memory, and returns the resident bytes that it must stay below.
fn cap(process: &Process) -> usize {
    restrict(process, Resource::Data, Some((status_field(process, "VmData") * 1024 + CAP) as u64));
    status_field(process, "VmRSS") * 1024 + GROWTH
}

#[test]
fn bad_input_stops_nobody_else_and_takes_bounded_memory() {
    let mut cluster = Cluster::configure(&[1]);
    cluster.start_node_with(0, &Vec::from_iter(SETTINGS.split(' ')));
    cluster.wait_until_serving();
    let router = Router::start(&cluster.path, &["--maxmemory-clients", "32mb"]);
    let (ports, member) = ([cluster.port(0), router.port()], peer::Port::of(&cluster));
    let processes = [&*cluster.node_process(0), &router.process];
    let (ceilings, mut bystanders) = (processes.map(cap), ports.map(Connection::open));

    let (seed, cases) = (setting("LEVEE_SEED", 1), setting("LEVEE_BATTERY_CASES", 160));
    let (mut random, mut lingering, mut worst) =
        (Rng::with_seed(seed), VecDeque::new(), (Duration::ZERO, String::new()));
    for number in 0..cases {
        let turn = number as usize / 4;
        let (port, (kind, streams)) = match number % 4 {
            0 => ("node", requests::send(turn, ports[0], &mut random)),
            1 => ("router", requests::send(turn, ports[1], &mut random)),
            2 => ("peer port", member.before_handshake(turn, &mut random)),
            _ => ("peer port, after the handshake", member.after_handshake(turn, &mut random)),
        };
        let case = format!("seed {seed}, case {number}: {kind}, to the {port}");
        let _shown_on_failure = Label(&case);
        lingering.push_back(streams);
        lingering.drain(..lingering.len().saturating_sub(LINGERING));

        let start = Instant::now();
        for client in bystanders.iter_mut().chain(&mut ports.map(Connection::open)) {
            assert_eq!(client.call("PING"), "+PONG\r\n");
        }
        assert!(member.is_confirmed());
        worst = worst.max((start.elapsed(), case.clone()));
        assert!(worst.0 < LONGEST_WAIT, "others waited for {:?}", worst.0);
        for (process, ceiling) in processes.into_iter().zip(ceilings) {
            let peak = status_field(process, "VmHWM") * 1024;
            assert!(peak < ceiling, "{} MB were resident", peak / MB);
        }
    }
    for client in &mut bystanders {
        assert_eq!([client.call("SET last 1"), client.call("INCR last")], ["+OK\r\n", ":2\r\n"]);
    }
    let peaks = processes.map(|process| status_field(process, "VmHWM") / 1024);
    println!(
        "{cases} cases. Peak MB of node and router: {peaks:?}. Longest wait: {:?}, after {}",
        worst.0, worst.1
    );
}

struct Label<'a>(&'a str);

impl Drop for Label<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("after {}", self.0);
        }
    }
}
