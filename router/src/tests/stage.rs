//! A real reactor between sockets that a test plays by hand, to force orders that real nodes seldom produce.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use levee_common::resp::{ReplyScanner, encode_request};
use levee_common::slot::{SLOT_COUNT, Slot};

use crate::reactor::{Handle, Reactor};
use crate::routes::{Layout, Node};

/// Two nodes. At first node 0 has the lower half of the slots, with key `b`; node 1 has `a` and `d`.
pub struct Stage {
    pub nodes: [TcpListener; 2],
    handle: Handle,
    port: u16,
}

impl Stage {
    pub fn new() -> Self {
        let [router, nodes @ ..] = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let port = router.local_addr().unwrap().port();
        let (reactor, handle) = Reactor::new(router, layout(1, &nodes, [0, 1])).unwrap();
        thread::spawn(|| reactor.run().unwrap());
        Self { nodes, handle, port }
    }

    pub fn client(&self) -> Peer {
        Peer::new(TcpStream::connect(("127.0.0.1", self.port)).unwrap())
    }

    /// The router's next connection to a node, before its handshake.
    pub fn accept(&self, node: usize) -> Peer {
        Peer::new(self.nodes[node].accept().unwrap().0)
    }

    pub fn link(&self, node: usize) -> Peer {
        let mut link = self.accept(node);
        link.serve("SELECT 0", "+OK");
        link
    }

    pub fn moved(&self, key: &str, node: usize) -> String {
        format!("-MOVED {} {}", Slot::of_key(key.as_bytes()), self.nodes[node].local_addr().unwrap())
    }

    /// Gives each half of the slots to a node, and returns once the router has taken that in.
    pub fn assign(&self, owners: [usize; 2]) {
        self.handle.apply(layout(2, &self.nodes, owners)).unwrap();
        self.sync();
    }

    /// Returns once the router has had a turn for what was sent to it before.
    pub fn sync(&self) {
        let mut client = self.client();
        client.ask("PING");
        client.hear("+PONG");
    }
}

fn layout(version: u64, nodes: &[TcpListener], [lower, upper]: [usize; 2]) -> Layout {
    let addresses = nodes.iter().map(|node| node.local_addr().unwrap());
    let nodes = addresses.map(|at| Node { host: at.ip().to_string(), port: at.port(), address: Some(at) });
    let half = |first| Slot::new(first).unwrap()..=Slot::new(first + SLOT_COUNT / 2 - 1).unwrap();
    Layout { version, nodes: nodes.collect(), arcs: vec![(half(0), lower), (half(SLOT_COUNT / 2), upper)] }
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
