//! A connection that shows replies exactly as they are on the wire.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use levee_common::net::CLUSTER_USER;
use levee_common::resp::{ReplyScanner, encode_request};

use super::{DEADLINE, trust};

pub struct Connection {
    pub stream: TcpStream,
    unread: Vec<u8>,
}

impl Connection {
    #[track_caller]
    pub fn open(port: u16) -> Self {
        Self::try_open(port).unwrap()
    }

    pub fn try_open(port: u16) -> io::Result<Self> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(DEADLINE))?;
        stream.set_write_timeout(Some(DEADLINE))?;
        Ok(Self { stream, unread: Vec::new() })
    }

    /// Logs in as the cluster's own processes do.
    #[track_caller]
    pub fn trusted(mut self) -> Self {
        self.send(&["AUTH", CLUSTER_USER, trust().secret.token()]);
        assert_eq!(self.reply(), "+OK\r\n");
        self
    }

    /// Sends a command whose arguments are separated by spaces, and returns the raw reply.
    #[track_caller]
    pub fn call(&mut self, command: &str) -> String {
        self.send(&command.split(' ').collect::<Vec<_>>());
        self.reply()
    }

    /// The value of a `name:value` line in the reply to a command such as `INFO`.
    #[track_caller]
    pub fn field(&mut self, command: &str, name: &str) -> String {
        let reply = self.call(command);
        let value = reply.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        value.unwrap_or_else(|| panic!("no {name} in {reply:?}")).into()
    }

    #[track_caller]
    pub fn send(&mut self, args: &[impl AsRef<[u8]>]) {
        let mut request = Vec::new();
        encode_request(&mut request, args);
        self.send_bytes(request);
    }

    #[track_caller]
    pub fn send_bytes(&mut self, bytes: impl AsRef<[u8]>) {
        self.stream.write_all(bytes.as_ref()).unwrap();
    }

    #[track_caller]
    pub fn reply(&mut self) -> String {
        String::from_utf8(self.reply_bytes()).unwrap()
    }

    #[track_caller]
    pub fn reply_bytes(&mut self) -> Vec<u8> {
        let mut scanner = ReplyScanner::default();
        loop {
            if let Some(size) = scanner.scan(&self.unread).unwrap() {
                return self.unread.drain(..size).collect();
            }
            assert!(self.read_more(), "closed after {:?}", String::from_utf8_lossy(&self.unread));
        }
    }

    /// Checks that the server closes the connection without another byte.
    #[track_caller]
    pub fn expect_close(mut self) {
        while self.unread.is_empty() && self.read_more() {}
        assert_eq!(String::from_utf8_lossy(&self.unread), "");
    }

    #[track_caller]
    fn read_more(&mut self) -> bool {
        let mut chunk = [0; 16 * 1024];
        let size = match self.stream.read(&mut chunk) {
            Err(error) if error.kind() == ErrorKind::ConnectionReset => 0,
            result => result.expect("no reply"),
        };
        self.unread.extend_from_slice(&chunk[..size]);
        size > 0
    }
}
