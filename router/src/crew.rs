//! The router's threads. They share nothing that a request touches, and reach each other by letters.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::thread;
use std::time::Duration;

use levee_common::clock::wall_clock;
use levee_common::cluster_file::RouterSettings;
use levee_common::command::ConnectionError;
use levee_common::monitoring::Process;
use levee_common::net::Trust;
use mio::{Poll, Waker};
use tokio::net::TcpListener;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::budget::Gauge;
use crate::reactor::{self, MAIL};
use crate::routes::Layout;
use crate::worker::Worker;

/// How long accepting rests after it has failed, as for want of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub type Letter = Box<dyn FnOnce(&mut Worker) + Send>;

pub struct Crew {
    pub settings: RouterSettings,
    pub trust: Trust,
    pub address: SocketAddr,
    pub process: Process,
    /// The id of the latest client. An id also tells which thread has the client.
    pub connections: AtomicI64,
    pub clients: AtomicUsize,
    pub rejections: AtomicUsize,
    /// By thread.
    pub client_memory: Vec<Gauge>,
    /// The ids of the clients that have sent `MONITOR`, and may since have gone.
    monitors: Mutex<BTreeSet<i64>>,
    mailboxes: Vec<(mpsc::Sender<Letter>, Waker)>,
    ends: UnboundedSender<io::Result<()>>,
}

impl Crew {
    /// Also returns where the router's end is announced.
    pub fn start(
        settings: RouterSettings,
        trust: Trust,
        address: SocketAddr,
        layout: &Layout,
    ) -> io::Result<(Arc<Self>, UnboundedReceiver<io::Result<()>>)> {
        let (mut mailboxes, mut desks) = (Vec::new(), Vec::new());
        for _ in 0..settings.threads {
            let (poll, (sender, letters)) = (Poll::new()?, mpsc::channel());
            mailboxes.push((sender, Waker::new(poll.registry(), MAIL)?));
            desks.push((poll, letters));
        }
        let (ends, announced) = unbounded_channel();
        let (monitors, connections, clients, rejections) = Default::default();
        let client_memory = desks.iter().map(|_| Gauge::default()).collect();
        let process = Process::starting(wall_clock());
        let crew = Arc::new(Self {
            settings,
            trust,
            address,
            process,
            monitors,
            connections,
            clients,
            rejections,
            client_memory,
            mailboxes,
            ends,
        });
        for (index, (poll, letters)) in desks.into_iter().enumerate() {
            let (crew, layout) = (Arc::clone(&crew), layout.clone());
            thread::Builder::new().name("reactor".into()).spawn(move || {
                let run = || reactor::run(poll, &letters, Worker::new(Arc::clone(&crew), index, layout));
                let Err(error) = catch_unwind(AssertUnwindSafe(run))
                    .unwrap_or_else(|_| Err(io::Error::other("its thread panicked")));
                crew.end(Err(error));
            })?;
        }
        Ok((crew, announced))
    }

    pub fn end(&self, outcome: io::Result<()>) {
        _ = self.ends.send(outcome);
    }

    pub fn monitors(&self) -> MutexGuard<'_, BTreeSet<i64>> {
        self.monitors.lock().expect("a panic ends the router")
    }

    pub fn threads(&self) -> usize {
        self.mailboxes.len()
    }

    pub fn thread_of(&self, client: i64) -> usize {
        client.unsigned_abs() as usize % self.threads()
    }

    /// A thread that has stopped reports why by itself.
    pub fn post(&self, thread: usize, letter: impl FnOnce(&mut Worker) + Send + 'static) {
        let (letters, waker) = &self.mailboxes[thread];
        _ = letters.send(Box::new(letter));
        _ = waker.wake();
    }

    pub fn apply(&self, layout: &Layout) {
        for thread in 0..self.threads() {
            let layout = layout.clone();
            self.post(thread, |worker| worker.apply(layout));
        }
    }

    pub async fn accept(&self, listener: TcpListener) -> Infallible {
        let mut is_failing = false;
        loop {
            match listener.accept().await.and_then(|(stream, _)| stream.into_std()) {
                Ok(stream) => {
                    is_failing = false;
                    self.admit(stream);
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    if !std::mem::replace(&mut is_failing, true) {
                        tracing::warn!("cannot accept clients: {error}");
                    }
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    /// The socket must be non-blocking.
    pub fn admit(&self, mut stream: TcpStream) {
        if self.clients.load(Relaxed) >= self.settings.max_clients {
            self.rejections.fetch_add(1, Relaxed);
            _ = stream.write_all(format!("-{}\r\n", ConnectionError::TooManyClients).as_bytes());
            return;
        }
        self.clients.fetch_add(1, Relaxed);
        let id = self.connections.fetch_add(1, Relaxed) + 1;
        self.post(self.thread_of(id), move |worker| worker.arrivals.push((id, stream)));
    }
}
