//! Getting a request that is safe to repeat to whichever server can answer it.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, bail};
use levee_common::net::{Client, Dialer};
use levee_common::resp::Value;
use socket2::{SockRef, TcpKeepalive};
use tokio::time::{Instant, sleep, timeout, timeout_at};

/// How long a server that is well takes to answer, at the most.
pub(crate) const ANSWER_TIME: Duration = Duration::from_secs(2);
pub(crate) const RETRY_PAUSE: Duration = Duration::from_millis(20);
/// Errors that say the request or its key is wrong. Any other may pass.
const FINAL_ERRORS: [&str; 7] = ["ERR ", "NOWARM ", "NOPERM ", "WRONGTYPE ", "OOM ", "NOAUTH ", "DENIED "];

/// An error reply that a retry would get again.
#[derive(Debug, thiserror::Error)]
#[error("{address} refused: {text}")]
pub struct Refusal {
    address: String,
    pub text: String,
}

/// What an error reply means: a [`Refusal`], or trouble that may pass.
pub(crate) fn judge(address: &str, text: &[u8]) -> Error {
    let text = String::from_utf8_lossy(text.trim_ascii_end()).into_owned();
    match FINAL_ERRORS.iter().any(|code| text.starts_with(code)) {
        true => Refusal { address: address.into(), text }.into(),
        false => Error::msg(text),
    }
}

pub struct Servers {
    /// The first is the one to try.
    addresses: VecDeque<String>,
    /// To the first, with no request in flight.
    connection: Option<Client>,
    dialer: Dialer,
    pub(crate) database: u32,
}

impl Clone for Servers {
    fn clone(&self) -> Self {
        Self { addresses: self.addresses.clone(), connection: None, dialer: self.dialer.clone(), ..*self }
    }
}

impl Servers {
    pub fn new(seeds: Vec<String>, dialer: Dialer) -> Self {
        Self { addresses: seeds.into(), connection: None, dialer, database: 0 }
    }

    pub fn in_database(self, database: u32) -> Self {
        Self { database, connection: None, ..self }
    }

    pub(crate) async fn open(&self, address: &str) -> Result<Client> {
        let mut client = self.dialer.open(address).await?;
        // Nothing else would end a long wait on a machine that has gone.
        SockRef::from(client.tcp())
            .set_tcp_keepalive(&TcpKeepalive::new().with_time(ANSWER_TIME).with_interval(ANSWER_TIME))?;
        if self.database != 0 {
            client.text(&["SELECT", &self.database.to_string()]).await?;
        }
        Ok(client)
    }

    /// Fails at once if every seed is wrong.
    pub async fn connect_to_any(&mut self) -> Result<()> {
        let mut failures = String::new();
        for _ in 0..self.addresses.len() {
            match timeout(ANSWER_TIME, self.connect()).await.unwrap_or_else(|_| Err(anyhow!("no answer"))) {
                Ok(connection) => {
                    self.connection = Some(connection);
                    return Ok(());
                }
                Err(error) => failures += &format!("\n  {}: {error}", self.addresses[0]),
            }
            self.addresses.rotate_left(1);
        }
        bail!("no server answers{failures}\nName a running one with --seed HOST:PORT.")
    }

    /// Also learns the other members of a cluster, one of which will know who follows a dead master.
    async fn connect(&mut self) -> Result<Client> {
        let mut client = self.open(&self.addresses[0]).await?;
        let members = client.call(&["CLUSTER", "NODES"]).await?;
        if let Some((Value::Bulk(lines), _)) = Value::decode(members)? {
            for line in String::from_utf8_lossy(lines).lines() {
                let address = line.split([' ', '@']).nth(1).map(String::from);
                self.addresses.extend(address.filter(|address| !self.addresses.contains(address)));
            }
        }
        Ok(client)
    }

    /// Returns an integer or nil. A server that is silent for `patience` is passed over.
    pub async fn call(
        &mut self,
        request: &[&str],
        patience: Duration,
        deadline: Instant,
    ) -> Result<Option<i64>> {
        let words = || request.iter().map(|&word| word.into()).collect();
        integer_or_nil(&self.persist(|| (words(), patience.min(ANSWER_TIME)), deadline).await?)
    }

    /// Like [`call`](Self::call), and adds a `WAIT` for the time that is left until `wait_end`.
    pub async fn call_waiting(
        &mut self,
        request: &[String],
        wait_end: Instant,
        deadline: Instant,
    ) -> Result<Option<i64>> {
        let attempt = || {
            let left = wait_end - Instant::now();
            ([request, &["WAIT".into(), left.as_millis().to_string()]].concat(), left + ANSWER_TIME)
        };
        integer_or_nil(&self.persist(attempt, deadline).await?)
    }

    /// Returns the server that was asked, and its reply. The next request goes to another, as this one's view may lag.
    pub(crate) async fn ask_next(
        &mut self,
        request: &[&str],
        deadline: Instant,
    ) -> (String, Result<Vec<u8>>) {
        let words = || request.iter().map(|&word| word.into()).collect();
        let (reply, address) =
            (self.persist(|| (words(), ANSWER_TIME), deadline).await, self.addresses[0].clone());
        self.move_on(None);
        (address, reply)
    }

    async fn persist(
        &mut self,
        attempt: impl Fn() -> (Vec<String>, Duration),
        deadline: Instant,
    ) -> Result<Vec<u8>> {
        let mut failure = anyhow!("the time was up");
        while Instant::now() < deadline {
            let ((request, patience), address) = (attempt(), self.addresses[0].clone());
            let reply = timeout_at(deadline.min(Instant::now() + patience), self.send(&request)).await;
            let (cause, next) = match reply.unwrap_or_else(|_| Err(anyhow!("no answer"))) {
                Err(error) => (error, None),
                Ok(reply) => {
                    let Some(text) = reply.strip_prefix(b"-") else { return Ok(reply) };
                    let (error, moved) = (judge(&address, text), text.strip_prefix(b"MOVED "));
                    if error.is::<Refusal>() {
                        return Err(error);
                    }
                    let master = moved.and_then(|rest| str::from_utf8(rest).ok()?.split_whitespace().nth(1));
                    (error, master.map(String::from))
                }
            };
            failure = cause.context(address);
            self.move_on(next);
            sleep(RETRY_PAUSE).await;
        }
        Err(failure)
    }

    fn move_on(&mut self, master: Option<String>) {
        self.connection = None;
        self.addresses.rotate_left(1);
        if let Some(master) = master {
            self.addresses.retain(|address| *address != master);
            self.addresses.push_front(master);
        }
    }

    /// If it is cancelled, the connection goes with it, so no late reply is taken for another's.
    async fn send(&mut self, request: &[String]) -> Result<Vec<u8>> {
        let mut client = match self.connection.take() {
            Some(client) => client,
            None => timeout(ANSWER_TIME, self.connect()).await.context("no answer")??,
        };
        let reply = client.call(request).await?.into();
        self.connection = Some(client);
        Ok(reply)
    }
}

fn integer_or_nil(reply: &[u8]) -> Result<Option<i64>> {
    match Value::decode(reply)?.context("a reply is unfinished")?.0 {
        Value::Integer(number) => Ok(Some(number)),
        Value::Null => Ok(None),
        other => bail!("the server gave the unexpected reply {other:?}"),
    }
}
