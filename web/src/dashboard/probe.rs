//! Reading many nodes side by side, so that one that hangs holds up no other.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use levee_common::net::{Client, Dialer, LinkError};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};

use super::hot_keys::{self, HotKey};
use super::traffic::Traffic;
use crate::reading::Reading;
use crate::subject::in_time;

/// How long a round waits. A later answer counts for the next.
const ROUND: Duration = Duration::from_millis(700);

pub struct Vitals {
    pub reading: Arc<Reading>,
    /// From the second reading on.
    pub traffic: Option<Traffic>,
    pub hot_keys: Vec<HotKey>,
}

/// A connection, with the latest reading that came over it.
struct Line {
    client: Client,
    latest: (Instant, Arc<Reading>),
}

type Outcome = Result<(Line, Vitals), LinkError>;

/// All by the node's address.
#[derive(Default)]
pub struct Probes {
    pub answers: HashMap<String, Result<Vitals, LinkError>>,
    lines: HashMap<String, Line>,
    awaited: HashSet<String>,
    tasks: JoinSet<(String, Outcome)>,
}

impl Probes {
    pub async fn round(&mut self, addresses: HashSet<String>, dialer: &Dialer) {
        self.answers.retain(|address, _| addresses.contains(address));
        self.lines.retain(|address, _| addresses.contains(address));
        for address in addresses.into_iter().filter(|address| self.awaited.insert(address.clone())) {
            let (line, dialer) = (self.lines.remove(&address), dialer.clone());
            self.tasks.spawn(async move {
                let outcome = in_time(read(line, &dialer, &address)).await;
                (address, outcome)
            });
        }
        let end = Instant::now() + ROUND;
        while let Ok(Some(Ok((address, outcome)))) = timeout_at(end, self.tasks.join_next()).await {
            self.awaited.remove(&address);
            let answer = outcome.map(|(line, vitals)| {
                self.lines.insert(address.clone(), line);
                vitals
            });
            self.answers.insert(address, answer);
        }
    }

    pub fn vitals(&self, address: &str) -> Option<&Vitals> {
        self.answers.get(address)?.as_ref().ok()
    }
}

async fn read(line: Option<Line>, dialer: &Dialer, address: &str) -> Outcome {
    let (mut client, earlier) = match line {
        Some(Line { client, latest }) => (client, Some(latest)),
        None => (dialer.open(address).await?, None),
    };
    let (now, reading) = (Instant::now(), Arc::new(Reading::of_node(&mut client).await?));
    let traffic = earlier.map(|(then, earlier)| Traffic::between(&earlier, &reading, now - then));
    let hot_keys =
        if reading.is("role", "master") { hot_keys::fetch(&mut client).await? } else { Vec::new() };
    Ok((Line { client, latest: (now, reading.clone()) }, Vitals { reading, traffic, hot_keys }))
}
