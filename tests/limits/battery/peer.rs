//! What no peer port should be sent.

use std::net::TcpStream;

use fastrand::Rng;
use levee_common::peer::{self, Connection, Hello, PROTOCOL_VERSION, Seed};
use levee_common::topology::MemberId;
use tokio::runtime::{Builder, Runtime};

use super::{deliver, noise};
use crate::support::{Cluster, trust};

type Sent = (&'static str, Vec<TcpStream>);

pub struct Port {
    seed: Seed,
    runtime: Runtime,
}

fn frame(contents: &[u8]) -> Vec<u8> {
    [&(contents.len() as u32).to_be_bytes(), contents].concat()
}

/// Small numbers make lengths that fit, so that decoding gets far.
fn small_numbers(random: &mut Rng, most: usize) -> Vec<u8> {
    noise(random, most).into_iter().map(|byte| if byte > 250 { 0xff } else { byte % 6 }).collect()
}

impl Port {
    pub fn of(cluster: &Cluster) -> Self {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        Self { seed: Seed::all_in(&cluster.file).remove(0), runtime }
    }

    pub fn is_confirmed(&self) -> bool {
        self.runtime.block_on(peer::status(&self.seed, &trust())).unwrap().confirmed
    }

    pub fn before_handshake(&self, turn: usize, random: &mut Rng) -> Sent {
        let preamble = [&b"LEVEE\n"[..], &PROTOCOL_VERSION.to_be_bytes(), &[7; 16]].concat();
        let (name, connections, bytes) = match turn % 6 {
            0 => ("noise", 1, noise(random, 5000)),
            1 => ("part of a preamble", 50, preamble[..random.usize(..preamble.len())].into()),
            2 => (
                "a frame that is only announced",
                20,
                [preamble, random.u32(..).to_be_bytes().into()].concat(),
            ),
            3 => ("a frame of noise", 1, [preamble, frame(&noise(random, 4096))].concat()),
            4 => ("a wrong proof", 1, [preamble, frame(&[0; 34]), frame(&[0])].concat()),
            _ => ("a request for the client port", 1, b"*1\r\n$4\r\nPING\r\n".repeat(random.usize(1..1000))),
        };
        let connect = || TcpStream::connect(("127.0.0.1", self.seed.peer_port)).unwrap();
        (name, (0..connections).map(|_| deliver(connect(), &bytes)).collect())
    }

    pub fn after_handshake(&self, turn: usize, random: &mut Rng) -> Sent {
        let (name, connections) = match turn % 5 {
            0 => ("noise", 1),
            1 => ("a frame that is only announced", 20),
            2 => ("requests with random contents", 20),
            3 => ("messages of Raft and of leases with random contents", 2),
            _ => ("requests whose answers are never read", 2),
        };
        let streams = (0..connections).map(|_| {
            let bytes = match turn % 5 {
                0 => noise(random, 5000),
                1 => random.choice([4 << 20, (4 << 20) + 1, u32::MAX]).unwrap().to_be_bytes().into(),
                2 => frame(&[vec![random.u8(..16)], small_numbers(random, 40)].concat()),
                3 => Vec::from_iter((0..50).flat_map(|_| {
                    let (request, message) =
                        (random.choice([5, 5, 5, 7]).unwrap(), small_numbers(random, 20));
                    frame(&[vec![request, message.len() as u8], message].concat())
                })),
                _ => frame(&[0]).repeat(2000),
            };
            deliver(self.pass_handshake(random.bool()), &bytes)
        });
        (name, streams.collect())
    }

    fn pass_handshake(&self, as_member: bool) -> TcpStream {
        let stream = self.runtime.block_on(async {
            let open = async |hello| Connection::open(&self.seed, hello, &trust()).await.unwrap();
            let (mut connection, greeting) = open(Hello::Visitor { cluster: None }).await;
            if as_member {
                let (cluster, from, to) = (greeting.cluster.unwrap(), MemberId([9; 20]), greeting.id);
                connection = open(Hello::Member { cluster, from, to }).await.0;
            }
            connection.into_socket().unwrap().tcp().try_clone().unwrap()
        });
        stream.set_nonblocking(false).unwrap();
        stream
    }
}
