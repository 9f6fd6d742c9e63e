//! The event loop. Each client sends a batch, split among the servers, and waits for all of it.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::num::{NonZeroU32, NonZeroU64};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use mio::event::Event;
use mio::{Events, Poll, Token};

use super::lane::{Lane, Outcome, Request};
use super::options::Options;
use super::report::{Report, Tally};
use super::servers::Servers;
use super::workload::Workload;

const DEFAULT_DURATION: Duration = Duration::from_secs(10);
const MAX_REDIRECTIONS: u8 = 5;
/// Polling rounds its timeout up to this, so a paced run spins through the last stretch before a batch.
const POLL_RESOLUTION: Duration = Duration::from_millis(1);

struct Client {
    /// One for each server.
    lanes: Vec<Lane>,
    /// When the current batch began, counted from the start of the run.
    began: Duration,
    unfinished: usize,
}

pub struct Driver {
    workload: Workload,
    servers: Servers,
    poll: Poll,
    clients: Vec<Client>,
    idle: VecDeque<usize>,
    tally: Tally,
    epoch: Instant,
    issued: u64,
    max_requests: u64,
    max_duration: Duration,
    pipeline: u64,
    rate: Option<NonZeroU32>,
    cache_aside: bool,
    timeout: Duration,
    /// Holds a request until its slot is known.
    scratch: Vec<u8>,
}

impl Driver {
    pub fn connect(options: &Options, workload: Workload, servers: Servers) -> Result<Self> {
        let limits = (options.requests.map(NonZeroU64::get), options.duration);
        let (max_requests, max_duration) = match (limits, workload.pass_length()) {
            ((None, None), None) => (None, Some(DEFAULT_DURATION)),
            ((None, None), pass) => (pass, None),
            _ => limits,
        };
        let clients = 0..usize::from(options.connections.get());
        let mut driver = Self {
            workload,
            servers,
            poll: Poll::new()?,
            idle: clients.clone().collect(),
            clients: clients
                .map(|_| Client { lanes: vec![], began: Duration::ZERO, unfinished: 0 })
                .collect(),
            tally: Tally::new()?,
            epoch: Instant::now(),
            issued: 0,
            max_requests: max_requests.unwrap_or(u64::MAX),
            max_duration: max_duration.unwrap_or(Duration::MAX),
            pipeline: options.pipeline.get().into(),
            rate: options.rate,
            cache_aside: options.cache_aside,
            timeout: options.timeout,
            scratch: Vec::new(),
        };
        driver.connect_to_new_servers()?;
        Ok(driver)
    }

    pub fn run(mut self) -> Result<Report> {
        let mut events = Events::with_capacity(1024);
        let cpu_before = cpu_time();
        self.epoch = Instant::now();
        loop {
            let next_batch = self.begin_due_batches()?;
            if next_batch.is_none() && self.idle.len() == self.clients.len() {
                return Ok(self.tally.report(self.epoch.elapsed(), cpu_time() - cpu_before));
            }
            let wait = next_batch.map_or(self.timeout, |wait| wait.saturating_sub(POLL_RESOLUTION));
            match self.poll.poll(&mut events, Some(wait)) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                result => result?,
            }
            ensure!(!events.is_empty() || next_batch.is_some(), "no reply came for {:?}", self.timeout);
            for event in &events {
                let (server, client) = (event.token().0 >> u16::BITS, usize::from(event.token().0 as u16));
                self.serve(client, server, event)
                    .with_context(|| format!("the connection to {} failed", self.servers.address(server)))?;
                self.begin_due_batches()?;
            }
        }
    }

    fn connect_to_new_servers(&mut self) -> Result<()> {
        for (index, client) in self.clients.iter_mut().enumerate() {
            for server in client.lanes.len()..self.servers.count() {
                let lane = Lane::new(self.servers.connect(server)?)?;
                let token = Token(server << u16::BITS | index);
                lane.stream.register(self.poll.registry(), token)?;
                client.lanes.push(lane);
            }
        }
        Ok(())
    }

    /// Puts idle clients to work. If one has to wait for its turn, returns for how long.
    fn begin_due_batches(&mut self) -> Result<Option<Duration>> {
        while let Some(&client) = self.idle.front() {
            let now = self.epoch.elapsed();
            // Counting from the due time charges a stall to every request that it held up.
            let due = self.rate.map_or(now, |rate| Duration::from_secs(self.issued) / rate.get());
            if self.issued == self.max_requests || due.max(now) >= self.max_duration {
                break;
            }
            if due > now {
                return Ok(Some(due - now));
            }
            self.idle.pop_front();
            self.clients[client].began = due;
            self.compose_batch(client);
            self.flush(client)?;
        }
        Ok(None)
    }

    fn compose_batch(&mut self, client: usize) {
        let Client { lanes, unfinished, .. } = &mut self.clients[client];
        lanes.iter_mut().for_each(Lane::begin_batch);
        for _ in 0..self.pipeline.min(self.max_requests - self.issued) {
            // A key's second GET has to follow the SET that its first may cause.
            let is_upcoming = |request: &Request| request.key == self.workload.upcoming_key();
            if self.cache_aside && lanes.iter().any(|lane| lane.requests.iter().any(is_upcoming)) {
                break;
            }
            let (lane, start, rendered) = if let [lane] = &mut lanes[..] {
                let start = lane.output.len();
                let rendered = self.workload.render_next(&mut lane.output);
                (lane, start, rendered)
            } else {
                self.scratch.clear();
                let rendered = self.workload.render_next(&mut self.scratch);
                let lane = &mut lanes[self.servers.owner_of(&self.scratch[rendered.routing_word.clone()])];
                let start = lane.output.len();
                lane.output.extend_from_slice(&self.scratch);
                (lane, start, rendered)
            };
            lane.requests.push(Request {
                start,
                commands: rendered.commands,
                key: rendered.key,
                redirections: 0,
            });
            *unfinished += 1;
        }
        self.issued += *unfinished as u64;
    }

    fn flush(&mut self, client: usize) -> Result<()> {
        for (server, lane) in self.clients[client].lanes.iter_mut().enumerate() {
            lane.flush().with_context(|| format!("cannot write to {}", self.servers.address(server)))?;
        }
        Ok(())
    }

    fn serve(&mut self, client: usize, server: usize, event: &Event) -> Result<()> {
        let mut may_have_input = event.is_readable() || event.is_error();
        while may_have_input {
            // No further event announces a close that arrived together with data.
            may_have_input = self.clients[client].lanes[server].fill()? || event.is_read_closed();
            let mut finished = 0;
            while let Some((request, outcome)) = self.clients[client].lanes[server].next_answer()? {
                finished += usize::from(self.settle(client, server, request, outcome)?);
            }
            if finished > 0 {
                let Client { began, unfinished, .. } = &mut self.clients[client];
                self.tally.record(self.epoch.elapsed() - *began, finished as u64)?;
                *unfinished -= finished;
                if *unfinished == 0 {
                    self.idle.push_back(client);
                }
            }
        }
        self.flush(client)
    }

    /// Counts an answer. Returns false if the request goes on, with a refill or at another server.
    #[inline]
    fn settle(&mut self, client: usize, server: usize, request: Request, outcome: Outcome) -> Result<bool> {
        match outcome {
            Outcome::Other => {}
            Outcome::Hit => self.tally.hits += 1,
            Outcome::Miss => {
                self.tally.misses += 1;
                if self.cache_aside {
                    let lane = &mut self.clients[client].lanes[server];
                    lane.requests.push(Request { start: lane.output.len(), ..request });
                    self.workload.render_refill(request.key, &mut lane.output);
                    return Ok(false);
                }
            }
            Outcome::Error(error) => {
                if request.redirections < MAX_REDIRECTIONS
                    && let Some(owner) = self.servers.follow(&error)
                {
                    self.redirect(client, server, owner, request)?;
                    return Ok(false);
                }
                self.tally.record_error(error);
            }
        }
        Ok(true)
    }

    #[cold]
    fn redirect(&mut self, client: usize, from: usize, to: usize, request: Request) -> Result<()> {
        self.connect_to_new_servers()?;
        self.tally.redirections += 1;
        let lanes = &mut self.clients[client].lanes;
        self.scratch.clear();
        self.scratch.extend_from_slice(lanes[from].answered_bytes());
        let lane = &mut lanes[to];
        lane.requests.push(Request {
            start: lane.output.len(),
            redirections: request.redirections + 1,
            ..request
        });
        lane.output.extend_from_slice(&self.scratch);
        Ok(())
    }
}

fn cpu_time() -> Duration {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
