//! Sending to all the masters at once, and again wherever one fails. A node or a router counts as one master.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow};
use futures_util::future::join_all;
use levee_common::command::ClusterError;
use levee_common::net::Client;
use levee_common::resp::Value;
use levee_common::slot::{SLOT_COUNT, Slot};
use tokio::time::{Instant, sleep, timeout};

use crate::batch::Request;
use crate::servers::{ANSWER_TIME, RETRY_PAUSE, judge};
use crate::{Batch, Refusal, Servers, integer};

/// How long a shard may be away.
pub const PATIENCE: Duration = Duration::from_secs(60);
/// Two such groups are in flight. Their replies are short, so neither side waits for the other to read.
const GROUP_REQUESTS: usize = 4096;

pub struct Shards {
    servers: Servers,
    masters: Vec<String>,
    /// For each slot, its index in `masters`.
    owners: Vec<u16>,
    /// With no request in flight. One in use is taken out, so that cancelling drops it.
    links: HashMap<String, Client>,
}

/// The copy has connections of its own, so its requests neither wait for the original's nor keep order with them.
impl Clone for Shards {
    fn clone(&self) -> Self {
        let (masters, owners) = (self.masters.clone(), self.owners.clone());
        Self { servers: self.servers.clone(), masters, owners, links: HashMap::new() }
    }
}

/// What one master has answered of its share of a batch.
#[derive(Default)]
struct Answered {
    count: usize,
    sum: i64,
    last: Vec<u8>,
}

impl Shards {
    pub async fn connect(mut servers: Servers) -> Result<Self> {
        servers.connect_to_any().await?;
        let mut shards = Self { servers, masters: Vec::new(), owners: Vec::new(), links: HashMap::new() };
        shards.find_masters().await?;
        Ok(shards)
    }

    /// As one server sees them now.
    pub async fn find_masters(&mut self) -> Result<&[String]> {
        let (address, reply) = self.servers.ask_next(&["CLUSTER", "SLOTS"], Instant::now() + PATIENCE).await;
        let is_alone = |refusal: &Refusal| refusal.text == ClusterError::Disabled.to_string();
        let layout = match reply {
            Err(error) if error.downcast_ref().is_some_and(is_alone) => None,
            reply => read_layout(&reply?),
        };
        // A member that knows no topology yet refuses requests, and another is then asked.
        (self.masters, self.owners) = layout.unwrap_or_else(|| (vec![address], vec![0; SLOT_COUNT]));
        self.links.retain(|address, _| self.masters.contains(address));
        Ok(&self.masters)
    }

    /// Returns once every request is acknowledged, with the sum of the integer replies.
    pub async fn run(&mut self, batch: &Batch) -> Result<i64> {
        Ok(self.persist(batch).await?.sum)
    }

    /// Returns the reply as it was encoded.
    pub async fn call(&mut self, key: &str, words: &[&str]) -> Result<Vec<u8>> {
        let mut batch = Batch::default();
        batch.push(key, words);
        Ok(self.persist(&batch).await?.last)
    }

    /// Asks each of these masters once, as for a command without keys.
    pub async fn ask<'a, W: AsRef<[&'a str]>>(
        &mut self,
        requests: impl Iterator<Item = (&str, W)>,
    ) -> Result<Vec<Vec<u8>>> {
        let (servers, links) = (&self.servers, &mut self.links);
        let asked = requests.map(|(address, words)| {
            let (mut batch, link) = (Batch::default(), links.remove(address));
            batch.push("", words.as_ref());
            async move {
                let (mut answered, exchange) =
                    (Answered::default(), Exchange { address, batch: &batch, patience: 2 * ANSWER_TIME });
                (address, exchange.run(servers, link, &batch.requests, &mut answered).await, answered.last)
            }
        });
        let answers = join_all(Vec::from_iter(asked)).await;
        let keep = |(address, link, reply): (&str, Result<Client>, _)| {
            self.links.insert(address.into(), link?);
            Ok(reply)
        };
        answers.into_iter().map(keep).collect()
    }

    async fn persist(&mut self, batch: &Batch) -> Result<Answered> {
        let (mut pending, mut total, deadline) =
            (batch.requests.clone(), Answered::default(), Instant::now() + PATIENCE);
        let mut patience = ANSWER_TIME;
        loop {
            let started = Instant::now();
            let Some(failure) = self.attempt(batch, &mut pending, &mut total, patience).await? else {
                return Ok(total);
            };
            if Instant::now() > deadline {
                return Err(failure);
            }
            // Perhaps the master is well, and the requests are big.
            patience = patience.max(2 * started.elapsed()).min(PATIENCE / 4);
            sleep(RETRY_PAUSE).await;
            self.find_masters().await?;
        }
    }

    /// Leaves in `pending` all that follows a master's first failure, and returns one of the causes.
    async fn attempt(
        &mut self,
        batch: &Batch,
        pending: &mut Vec<Request>,
        total: &mut Answered,
        patience: Duration,
    ) -> Result<Option<Error>> {
        let sole_slot = (self.servers.database != 0).then(|| Slot::of_database(self.servers.database));
        let mut shares = vec![Vec::new(); self.masters.len()];
        for request in pending.drain(..) {
            shares[usize::from(self.owners[sole_slot.unwrap_or(request.slot).index()])].push(request);
        }
        let (servers, links) = (&self.servers, &mut self.links);
        let exchanges =
            self.masters.iter().zip(shares).filter(|(_, share)| !share.is_empty()).map(|(address, share)| {
                let (link, mut answered) = (links.remove(address), Answered::default());
                async move {
                    let link =
                        Exchange { address, batch, patience }.run(servers, link, &share, &mut answered).await;
                    (address, share, link, answered)
                }
            });
        let mut failure = None;
        for (address, share, link, answered) in join_all(Vec::from_iter(exchanges)).await {
            pending.extend(&share[answered.count..]);
            (total.sum, total.last) = (total.sum + answered.sum, answered.last);
            match link {
                Ok(link) => _ = self.links.insert(address.clone(), link),
                Err(error) if error.is::<Refusal>() => return Err(error),
                Err(error) => failure = Some(error),
            }
        }
        Ok(failure)
    }
}

#[derive(Clone, Copy)]
struct Exchange<'a> {
    address: &'a str,
    batch: &'a Batch,
    /// For each step.
    patience: Duration,
}

impl Exchange<'_> {
    async fn run(
        self,
        servers: &Servers,
        link: Option<Client>,
        share: &[Request],
        answered: &mut Answered,
    ) -> Result<Client> {
        let mut link = match link {
            Some(link) => link,
            None => self.step(servers.open(self.address)).await?,
        };
        let (mut bytes, mut in_flight) = (Vec::new(), &share[..0]);
        for group in share.chunks(GROUP_REQUESTS).chain([&share[..0]]) {
            bytes.clear();
            group.iter().for_each(|request| bytes.extend_from_slice(self.batch.encoded(request)));
            self.step(async { Ok(link.send(&bytes).await?) }).await?;
            self.step(self.receive(&mut link, std::mem::replace(&mut in_flight, group), answered)).await?;
        }
        Ok(link)
    }

    async fn step<T>(self, step: impl Future<Output = Result<T>>) -> Result<T> {
        match timeout(self.patience, step).await.unwrap_or_else(|_| Err(anyhow!("no answer"))) {
            Err(error) if error.is::<Refusal>() => Err(error),
            other => other.with_context(|| self.address.to_owned()),
        }
    }

    async fn receive(self, link: &mut Client, group: &[Request], answered: &mut Answered) -> Result<()> {
        for (index, request) in group.iter().enumerate() {
            let reply = link.reply().await?;
            match error_in(reply)? {
                Some(text) if request.excuse.is_none_or(|it| !text.starts_with(it.as_bytes())) => {
                    return Err(judge(self.address, text));
                }
                _ => {
                    (answered.count, answered.sum) =
                        (answered.count + 1, answered.sum + integer(reply).unwrap_or(0))
                }
            }
            if index + 1 == group.len() {
                reply.clone_into(&mut answered.last);
            }
        }
        Ok(())
    }
}

/// A filter that is full says so in the last element of its reply.
#[inline]
fn error_in(reply: &[u8]) -> Result<Option<&[u8]>> {
    if !reply.starts_with(b"*") {
        return Ok(reply.strip_prefix(b"-"));
    }
    let last = Value::decode(reply)?.and_then(|(array, _)| array.items()?.last().cloned());
    Ok(if let Some(Value::Error(text)) = last { Some(text) } else { None })
}

/// Of the reply to `CLUSTER SLOTS`.
fn read_layout(reply: &[u8]) -> Option<(Vec<String>, Vec<u16>)> {
    let (mut masters, mut owners) = (Vec::new(), vec![0; SLOT_COUNT]);
    for range in Value::decode(reply).ok()??.0.items()? {
        let [Value::Integer(first), Value::Integer(last), master, ..] = range.items()? else { return None };
        let [Value::Bulk(host), Value::Integer(port), ..] = master.items()? else { return None };
        let address = format!("{}:{port}", str::from_utf8(host).ok()?);
        let index = masters.iter().position(|known| *known == address).unwrap_or(masters.len());
        masters.extend((index == masters.len()).then_some(address));
        owners
            .get_mut(usize::try_from(*first).ok()?..=usize::try_from(*last).ok()?)?
            .fill(index.try_into().ok()?);
    }
    (!masters.is_empty()).then_some((masters, owners))
}
