//! Futures on the reactor's own thread, and what they wait for.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Instant;

use futures_util::StreamExt;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use slab::Slab;
use tokio::sync::oneshot::{self, Receiver, Sender};

use crate::outage::Loss;
use crate::worker::Worker;

/// A task may borrow this between its awaits, never across one.
pub type SharedWorker = Rc<RefCell<Worker>>;
type Starter = Box<dyn FnOnce(SharedWorker) -> LocalBoxFuture<'static, ()>>;
pub type Response = Result<Vec<u8>, Loss>;

/// A task's request to a node.
#[derive(Clone, Copy, Debug)]
pub struct CallId(u32);

#[derive(Default)]
pub struct Tasks {
    new: Vec<Starter>,
    calls: Slab<Sender<Response>>,
    alarms: BTreeMap<Instant, Vec<Sender<()>>>,
    awaiting_news: Vec<Sender<()>>,
}

impl Tasks {
    pub fn spawn(&mut self, task: impl AsyncFnOnce(SharedWorker) + 'static) {
        self.new.push(Box::new(|worker| Box::pin(async { task(worker).await })));
    }

    pub fn has_new(&self) -> bool {
        !self.new.is_empty()
    }

    pub fn call(&mut self) -> (CallId, Receiver<Response>) {
        let (sender, receiver) = oneshot::channel();
        (CallId(self.calls.insert(sender) as u32), receiver)
    }

    pub fn answer(&mut self, call: CallId, response: Response) {
        _ = self.calls.remove(call.0 as usize).send(response);
    }

    pub fn alarm(&mut self, at: Instant) -> Receiver<()> {
        let (sender, receiver) = oneshot::channel();
        self.alarms.entry(at).or_default().push(sender);
        receiver
    }

    pub fn next_alarm(&self) -> Option<Instant> {
        self.alarms.keys().next().copied()
    }

    pub fn ring_alarms(&mut self, now: Instant) {
        while let Some(due) = self.alarms.first_entry().filter(|alarm| *alarm.key() <= now) {
            due.remove().into_iter().for_each(|sender| _ = sender.send(()));
        }
    }

    /// Resolves when a route may have opened, or been given up on.
    pub fn news(&mut self) -> Receiver<()> {
        let (sender, receiver) = oneshot::channel();
        self.awaiting_news.push(sender);
        receiver
    }

    pub fn awaits_news(&self) -> bool {
        !self.awaiting_news.is_empty()
    }

    pub fn announce_news(&mut self) {
        self.awaiting_news.drain(..).for_each(|sender| _ = sender.send(()));
    }
}

/// Tasks are woken only from their own thread, so a flag will do.
#[derive(Default)]
struct Due(AtomicBool);

impl Wake for Due {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

pub struct Executor {
    worker: SharedWorker,
    running: FuturesUnordered<LocalBoxFuture<'static, ()>>,
    due: Arc<Due>,
}

impl Executor {
    pub fn new(worker: SharedWorker) -> Self {
        Self { worker, running: FuturesUnordered::new(), due: Arc::default() }
    }

    pub fn is_due(&self) -> bool {
        self.due.0.load(Relaxed)
    }

    #[inline]
    pub fn run(&mut self) {
        if self.is_due() || self.worker.borrow().dispatcher.tasks.has_new() {
            self.poll();
        }
    }

    fn poll(&mut self) {
        let new = std::mem::take(&mut self.worker.borrow_mut().dispatcher.tasks.new);
        self.running.extend(new.into_iter().map(|start| start(Rc::clone(&self.worker))));
        let waker = Waker::from(Arc::clone(&self.due));
        self.due.0.store(false, Relaxed);
        while let Poll::Ready(Some(())) = self.running.poll_next_unpin(&mut Context::from_waker(&waker)) {}
    }
}
