//! One look at the whole cluster each second, for all viewers together, and only while there are any.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::body::Bytes;
use levee_common::clock::wall_clock;
use levee_common::peer::{self, Seed};
use levee_common::topology::{MemberId, Topology};
use serde::Serialize;
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval};

use super::hot_keys::HotKeys;
use super::probe::Probes;
use super::traffic::{CommandRow, Rates, Traffic};
use super::view::Placement;
use crate::subject::{Part, Process};

const INTERVAL: Duration = Duration::from_secs(1);
/// How long it goes on unasked, so that a reload keeps the plots.
const LINGER: Duration = Duration::from_secs(30);
const POINTS_KEPT: usize = 300;

type Published = Option<Arc<Findings>>;

pub struct Survey {
    process: Arc<Process>,
    last_asked: Arc<Mutex<Instant>>,
    /// Closed while no survey runs.
    findings: Mutex<watch::Receiver<Published>>,
}

pub struct Findings {
    /// As JSON, which is the same for every viewer.
    pub view: Bytes,
    pub hot_keys: HotKeys,
}

#[derive(Serialize)]
struct View<'a> {
    source: &'a str,
    time: u128,
    #[serde(flatten)]
    placement: Placement<'a>,
    commands: Vec<CommandRow>,
    history: &'a VecDeque<Point>,
}

#[derive(Serialize)]
struct Point {
    time: u128,
    memory: f64,
    /// Zero for no limit.
    max_memory: f64,
    #[serde(flatten)]
    rates: Option<Rates>,
}

impl Survey {
    pub fn new(process: Arc<Process>) -> Self {
        Self { process, last_asked: Arc::new(Instant::now().into()), findings: watch::channel(None).1.into() }
    }

    pub async fn latest(&self) -> Arc<Findings> {
        *self.last_asked.lock().expect("a panic ends the process") = Instant::now();
        let mut findings = self.join();
        let first = findings.wait_for(Option::is_some).await;
        first.ok().and_then(|findings| findings.clone()).expect("a survey publishes before it ends")
    }

    fn join(&self) -> watch::Receiver<Published> {
        let mut findings = self.findings.lock().expect("a panic ends the process");
        if findings.has_changed().is_err() {
            let publisher = watch::Sender::new(None);
            *findings = publisher.subscribe();
            tokio::spawn(run(self.process.clone(), self.last_asked.clone(), publisher));
        }
        findings.clone()
    }
}

async fn run(process: Arc<Process>, last_asked: Arc<Mutex<Instant>>, publisher: watch::Sender<Published>) {
    let (mut surveyor, mut ticks) = (Surveyor::default(), interval(INTERVAL));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        surveyor.look(&process).await;
        publisher.send_replace(Some(Arc::new(surveyor.report(&process))));
        if last_asked.lock().expect("a panic ends the process").elapsed() > LINGER {
            return;
        }
    }
}

#[derive(Default)]
struct Surveyor {
    topology: Option<Arc<Topology>>,
    leader: Option<MemberId>,
    probes: Probes,
    history: VecDeque<Point>,
}

impl Surveyor {
    async fn look(&mut self, process: &Process) {
        if let Part::Standalone = process.part {
            return self.probes.round([process.address.to_string()].into(), &process.dialer).await;
        }
        if let Some(status) = process.status().await {
            (self.topology, self.leader) = (status.topology, status.leader);
        }
        self.topology = process.routed_by().or(self.topology.take());
        let members = Vec::from_iter(self.topology.iter().flat_map(|it| it.members.values().map(Seed::from)));
        self.probes.round(members.iter().map(Seed::to_string).collect(), &process.trust.dialer()).await;
        if process.is_router() {
            // A member that is cut off knows of no leader, though the others have one.
            self.leader = None;
            for seed in members.iter().filter(|seed| self.probes.vitals(&seed.to_string()).is_some()).take(3)
            {
                self.leader = peer::status(seed, &process.trust).await.ok().and_then(|status| status.leader);
                if self.leader.is_some() {
                    break;
                }
            }
        }
    }

    fn report(&mut self, process: &Process) -> Findings {
        let time = wall_clock().as_millis();
        let placement = match (&self.topology, &process.part) {
            (Some(topology), _) => Placement::of_cluster(topology, self.leader, &self.probes),
            (None, Part::Standalone) => Placement::of_node(process.address.to_string(), &self.probes),
            (None, _) => Placement::default(),
        };
        let mut traffic = None;
        for part in self.probes.answers.values().flatten().filter_map(|vitals| vitals.traffic.as_ref()) {
            traffic.get_or_insert_with(Traffic::default).add(part);
        }
        let masters =
            || placement.masters().filter_map(|(shard, address)| Some((shard, self.probes.vitals(address)?)));
        let total =
            |field| masters().filter_map(|(_, vitals)| vitals.reading.number(field)).fold(0.0, |a, b| a + b);
        let (memory, max_memory) = (total("used_memory"), total("maxmemory"));
        self.history.push_back(Point {
            time,
            memory,
            max_memory,
            rates: traffic.as_ref().map(Traffic::rates),
        });
        self.history.drain(..self.history.len().saturating_sub(POINTS_KEPT));

        let hot_keys =
            masters().flat_map(|(shard, it)| it.hot_keys.iter().map(move |key| (shard, key.clone())));
        let (hot_keys, commands) = (hot_keys.collect(), traffic.map(Traffic::busiest).unwrap_or_default());
        let view = View { source: &process.name, time, placement, commands, history: &self.history };
        Findings { view: serde_json::to_vec(&view).expect("it is plain data").into(), hot_keys }
    }
}
