//! The HTTP port of real processes. The page itself is tested in a browser, by `scripts/compat.sh`.

mod access;
mod figures;
mod health;
mod port;

use std::io::{Read, Write};
use std::net::TcpStream;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::support::{Connection, DEADLINE, Node, eventually};

#[derive(Clone)]
struct Http {
    port: u16,
    host: &'static str,
    login: Option<&'static str>,
}

#[derive(Debug)]
struct Response {
    status: u16,
    head: String,
    body: String,
}

fn node_with_port() -> (Node, Http) {
    let node = Node::start_with(&["--http-port", "auto"]);
    let http = Http::of(&mut node.connect());
    (node, http)
}

impl Http {
    fn at(port: u16) -> Self {
        Self { port, host: "127.0.0.1", login: None }
    }

    fn of(connection: &mut Connection) -> Self {
        Self::at(connection.field("INFO server", "http_port").parse().unwrap())
    }

    /// As `USER:PASSWORD`.
    fn with(&self, login: &'static str) -> Self {
        Self { login: Some(login), ..self.clone() }
    }

    fn connect(&self) -> TcpStream {
        let stream = eventually("the HTTP port to open", || TcpStream::connect(("127.0.0.1", self.port)));
        stream.set_read_timeout(Some(DEADLINE)).unwrap();
        stream
    }

    fn request(&self, line: &str) -> String {
        let login =
            self.login.map(|login| format!("Authorization: Basic {}\r\n", BASE64_STANDARD.encode(login)));
        format!(
            "{line} HTTP/1.1\r\nHost: {}\r\nConnection: close\r\n{}\r\n",
            self.host,
            login.unwrap_or_default()
        )
    }

    fn get(&self, path: &str) -> Response {
        exchange(self.connect(), &self.request(&format!("GET {path}")))
    }

    #[track_caller]
    fn json(&self, path: &str) -> Value {
        let response = self.get(path);
        assert_eq!(response.status, 200, "{response:?}");
        serde_json::from_str(&response.body).unwrap()
    }

    fn metric(&self, series: &str) -> Option<f64> {
        self.get("/metrics")
            .body
            .lines()
            .find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    #[track_caller]
    fn wait_for(&self, path: &str, status: u16, body: &str) {
        eventually(body, || match self.get(path) {
            response if (response.status, response.body.trim_end()) == (status, body) => Ok(()),
            response => Err(response),
        });
    }

    /// Returns the first answer that meets the condition.
    #[track_caller]
    fn json_where(&self, path: &str, condition: impl Fn(&Value) -> bool) -> Value {
        eventually(path, || {
            let json = self.json(path);
            if condition(&json) { Ok(json) } else { Err(json.to_string()) }
        })
    }
}

fn exchange(mut stream: impl Read + Write, request: &str) -> Response {
    let mut text = String::new();
    // A server that refuses a request may reset the connection after its answer.
    _ = stream.write_all(request.as_bytes());
    _ = stream.read_to_string(&mut text);
    let (head, body) = text.split_once("\r\n\r\n").unwrap_or_else(|| panic!("no response: {text:?}"));
    Response { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
}
