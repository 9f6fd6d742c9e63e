//! An engine with one client, and the laws of Lua's parsers. The fuzz target shares this file.

use std::time::Duration;

use levee_common::resp::encode_request;
use levee_engine::config::Config;
use levee_engine::{ClientId, Endpoints, Engine, Host, Input};

pub const PARSERS: [&str; 4] = ["json", "message_pack", "struct", "pattern"];

/// Each reading is a microsecond later than the last, so a run's time depends on its work alone.
#[derive(Default)]
struct Impatient {
    readings: std::cell::Cell<u64>,
}

impl Host for Impatient {
    fn clock(&self) -> Duration {
        self.readings.update(|readings| readings + 1);
        Duration::from_micros(self.readings.get())
    }

    fn serve_others(&mut self, engine: &mut Engine) {
        let client = connect(engine);
        engine.run(&mut [Input::new(client, b"SCRIPT KILL\r\n", usize::MAX)], self);
        engine.disconnect(client);
    }
}

fn connect(engine: &mut Engine) -> ClientId {
    let address = ([127, 0, 0, 1], 6379).into();
    engine.connect(Endpoints { peer: address, local: address }, Default::default()).unwrap()
}

/// Any script that runs long is sent `SCRIPT KILL`.
pub struct Harness {
    pub engine: Engine,
    pub client: ClientId,
    host: Impatient,
}

impl Harness {
    pub fn new() -> Self {
        let busy_reply_threshold = Duration::from_micros(300);
        let mut engine = Engine::new(Config { busy_reply_threshold, ..Config::default() });
        Self { client: connect(&mut engine), engine, host: Impatient::default() }
    }

    pub fn call(&mut self, words: &[impl AsRef<[u8]>]) -> String {
        let mut request = Vec::new();
        encode_request(&mut request, words);
        self.engine.run(&mut [Input::new(self.client, &request, usize::MAX)], &mut self.host);
        String::from_utf8_lossy(&std::mem::take(self.engine.output(self.client))).into()
    }

    /// Checks one of [`PARSERS`] against its laws. Returns whether it accepted the input.
    pub fn check(&mut self, parser: &str, input: &[u8], format: &[u8]) -> bool {
        let laws = include_bytes!("laws.lua");
        match &*self.call(&[&b"EVAL"[..], laws, b"0", parser.as_bytes(), input, format]) {
            ":1\r\n" => true,
            "$-1\r\n" => false,
            reply if reply.starts_with("-ERR Script killed") => false,
            reply => panic!("{parser} of {} with {}: {reply}", input.escape_ascii(), format.escape_ascii()),
        }
    }
}
