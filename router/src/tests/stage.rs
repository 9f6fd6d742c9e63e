//! A real reactor between sockets that a test plays by hand, to force orders that real nodes seldom produce.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use levee_common::cluster_file::RouterSettings;
use levee_common::net::{CLUSTER_USER, Secret, Trust};
use levee_common::resp::{ReplyScanner, encode_request};
use levee_common::slot::{SLOT_COUNT, Slot};

use crate::crew::Crew;
use crate::routes::{Layout, Node, ShardLayout};

/// Two nodes. At first node 0 has the lower half of the slots, with key `b`; node 1 has `a` and `d`.
pub struct Stage {
    pub nodes: [TcpListener; 2],
    crew: Arc<Crew>,
    listener: TcpListener,
}

impl Stage {
    pub fn new() -> Self {
        Self::with(RouterSettings { hold_seconds: 60, ..RouterSettings::default() })
    }

    pub fn with(settings: RouterSettings) -> Self {
        let [listener, nodes @ ..] = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let trust = Trust { secret: Secret::new("the secret of the stage").unwrap(), tls: None };
        let (crew, _) =
            Crew::start(settings, trust, listener.local_addr().unwrap(), &layout(1, &nodes, [0, 1])).unwrap();
        Self { nodes, crew, listener }
    }

    pub fn client(&self) -> Peer {
        let client = Peer::new(TcpStream::connect(self.crew.address).unwrap());
        let (accepted, _) = self.listener.accept().unwrap();
        accepted.set_nonblocking(true).unwrap();
        self.crew.admit(accepted);
        client
    }

    /// The router's next connection to a node, before its handshake.
    pub fn accept(&self, node: usize) -> Peer {
        Peer::new(self.nodes[node].accept().unwrap().0)
    }

    pub fn link(&self, node: usize) -> Peer {
        let mut link = self.accept(node);
        link.greet(":1");
        link
    }

    /// Gives each half of the slots to a node, and returns once the router has taken that in.
    pub fn assign(&self, owners: [usize; 2]) {
        self.crew.apply(&layout(2, &self.nodes, owners));
        self.sync();
    }

    /// Returns once the router has had a turn for what was sent to it before.
    pub fn sync(&self) {
        let mut client = self.client();
        client.ask("PING");
        client.hear("+PONG");
    }
}

fn greeting() -> String {
    format!("RELAY START {} {}", levee_common::relay::VERSION, *crate::link::NAME)
}

fn layout(version: u64, nodes: &[TcpListener], owners: [usize; 2]) -> Layout {
    let addresses = nodes.iter().map(|node| node.local_addr().unwrap());
    let nodes = addresses.map(|at| Node {
        host: at.ip().to_string(),
        port: at.port(),
        address: Some(at),
        is_reachable: true,
    });
    let slots_of = |node| Slot::all().filter(|slot| owners[slot.index() * 2 / SLOT_COUNT] == node).collect();
    let shards = (0..2).map(|master| ShardLayout { master, in_sync: Vec::new(), slots: slots_of(master) });
    Layout {
        is_unprotected: false,
        version,
        nodes: nodes.collect(),
        users: Default::default(),
        shards: shards.filter(|shard| !shard.slots.is_empty()).collect(),
    }
}

pub fn refusal(error: &str) -> String {
    format!(">2|+refused|-{error}")
}

/// Either end of a conversation. Requests are separated by `; `, and a reply's lines by `|`.
pub struct Peer {
    pub stream: TcpStream,
    unread: Vec<u8>,
}

impl Peer {
    fn new(stream: TcpStream) -> Self {
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Self { stream, unread: Vec::new() }
    }

    pub fn ask(&mut self, requests: &str) {
        self.stream.write_all(&encode(requests)).unwrap();
    }

    pub fn say(&mut self, lines: &str) {
        self.stream.write_all(format!("{}\r\n", lines.replace('|', "\r\n")).as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn expect(&mut self, requests: &str) {
        for request in requests.split("; ") {
            assert_eq!(self.next(), String::from_utf8(encode(request)).unwrap());
        }
    }

    #[track_caller]
    pub fn serve(&mut self, requests: &str, replies: &str) {
        self.expect(requests);
        self.say(replies);
    }

    /// Takes a link's handshake.
    #[track_caller]
    pub fn greet(&mut self, reply: &str) {
        assert!(self.next().contains(CLUSTER_USER));
        self.serve(&greeting(), &format!("+OK|{reply}"));
    }

    /// Checks how the next reply starts.
    #[track_caller]
    pub fn hear(&mut self, start: &str) {
        let reply = self.next().replace("\r\n", "|");
        assert!(reply.starts_with(start), "expected {start}, got {reply}");
    }

    #[track_caller]
    pub fn expect_nothing_yet(&mut self) {
        self.stream.set_nonblocking(true).unwrap();
        assert!(self.unread.is_empty() && self.stream.peek(&mut [0]).is_err(), "something has arrived");
        self.stream.set_nonblocking(false).unwrap();
    }

    #[track_caller]
    pub fn next(&mut self) -> String {
        let (mut scanner, mut chunk) = (ReplyScanner::default(), [0; 4096]);
        loop {
            if let Some(size) = scanner.scan(&self.unread).unwrap() {
                return String::from_utf8(self.unread.drain(..size).collect()).unwrap();
            }
            let size = self.stream.read(&mut chunk).unwrap();
            assert!(size > 0, "the router closed the connection");
            self.unread.extend_from_slice(&chunk[..size]);
        }
    }
}

fn encode(requests: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    requests.split("; ").for_each(|words| encode_request(&mut bytes, &words.split(' ').collect::<Vec<_>>()));
    bytes
}
