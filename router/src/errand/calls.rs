//! How an errand asks a node, or another thread.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use levee_common::resp::encode_request;
use levee_common::slot::Slot;
use tokio::sync::oneshot;

use super::{Errand, Outcome};
use crate::error::Failure;
use crate::link::{Dialect, Terms, Ticket, Waiter};
use crate::outage::Loss;
use crate::plan;
use crate::routes::NodeId;
use crate::serve::Request;
use crate::session::Busy;
use crate::tasks::Response;
use crate::worker::Worker;

/// Before the third attempt and each later one.
const RETRY_PAUSE: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via {
    /// The link of the client's ordinary requests.
    Usual,
    Own,
    Once,
}

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub request: &'a [u8],
    pub terms: Terms,
    pub database: u8,
    pub via: Via,
}

impl<'a> Call<'a> {
    /// One that may be repeated, in database 0.
    pub fn new(request: &'a [u8], slot: Slot) -> Self {
        Self { request, terms: slot.into(), database: 0, via: Via::Usual }
    }

    pub fn of(request: Request<'a>, slot: Slot) -> Self {
        Self::in_database(request, slot, 0)
    }

    pub fn in_database(request: Request<'a>, slot: Slot, database: u8) -> Self {
        Self {
            terms: plan::terms(request.spec, request.words, slot, database),
            database,
            ..Self::new(request.encoded, slot)
        }
    }

    pub fn via(self, via: Via) -> Self {
        Self { via, ..self }
    }

    pub fn at(self, slot: Slot) -> Self {
        Self { terms: Terms { slot, ..self.terms }, ..self }
    }

    /// It may take any time, so it keeps off the links that others use.
    pub fn patiently(self) -> Self {
        Self { terms: Terms { is_patient: true, ..self.terms }, ..self.via(Via::Own) }
    }
}

pub fn encode(words: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut request = Vec::new();
    encode_request(&mut request, words);
    request
}

impl Errand {
    /// Queues a request at once, whether or not its response is awaited.
    pub fn send(&self, node: NodeId, call: Call<'_>) -> impl Future<Output = Response> + use<> {
        let queued = self.with(|shared, client| {
            let (id, response) = shared.tasks.call();
            let dialect = Dialect { database: call.database, ..client.session.dialect };
            let preamble = if call.via == Via::Once { b"" } else { client.session.preamble() };
            let terms =
                Terms { preamble: call.terms.preamble + u32::from(!preamble.is_empty()), ..call.terms };
            let (own_user, since) =
                (self.is_on_own_account.then(|| shared.access.own_user()), shared.access.since);
            let link = match call.via {
                Via::Usual => shared.usual_link(client, node, dialect),
                Via::Own => shared.own_link(client, node, dialect),
                Via::Once => shared.link_for_once(node, Dialect { no_touch: false, ..dialect }),
            };
            link.act_for(own_user.as_ref().unwrap_or(client.session.login.user()), since);
            link.push(Ticket { waiter: Waiter::Task(id), terms }, |out| {
                [preamble, call.request].iter().for_each(|bytes| out.extend_from_slice(bytes))
            });
            if terms.is_patient {
                client.session.busy = Some(Busy::Blocked);
                client.replies.let_pushes_pass();
            }
            if client.session.has_hung_up {
                shared.hang_up(client);
            }
            response
        });
        async { queued?.await.or(Err(Failure::Gone))? }
    }

    /// The slot's master, once requests may go there.
    pub async fn route(&self, terms: Terms) -> Result<NodeId, Failure> {
        loop {
            let found = self.with(|shared, _| match shared.routes.route(terms) {
                Ok(node) => Ok(Ok(node)),
                Err(outage) if outage.deadline <= shared.now => Err(outage.failure.clone()),
                Err(_) => Ok(Err(shared.tasks.news())),
            });
            match found?? {
                Ok(node) => return Ok(node),
                Err(news) => _ = news.await,
            }
        }
    }

    /// Repeats an attempt for as long as it fails harmlessly, up to the time that requests may be held.
    pub async fn persist<T>(&self, mut attempt: impl AsyncFnMut() -> Result<T, Loss>) -> Result<T, Loss> {
        let mut deadline: Option<Instant> = None;
        loop {
            let (began, hold) = self.with(|shared, _| (shared.now, shared.routes.hold))?;
            let failure = match attempt().await {
                Err(Loss::Harmless(failure)) => failure,
                outcome => return outcome,
            };
            let now = self.with(|shared, _| {
                shared.stats.retries += 1;
                shared.now
            })?;
            // A wait may outlast any number of failovers.
            match deadline.filter(|_| now - began < hold) {
                None => deadline = Some(now + hold),
                Some(deadline) if now >= deadline => return Err(Loss::Harmless(failure)),
                Some(_) => _ = self.with(|shared, _| shared.tasks.alarm(now + RETRY_PAUSE))?.await,
            }
        }
    }

    pub async fn attempt(&self, call: Call<'_>) -> Response {
        self.send(self.route(call.terms).await?, call).await
    }

    /// Asks the slot's master, through any failover.
    pub async fn call(&self, call: Call<'_>) -> Outcome {
        Ok(self.persist(async || self.attempt(call).await).await?)
    }

    /// Sends to each of `nodes`, and returns the replies of those that are well and do answer.
    pub async fn canvass(&self, nodes: Vec<NodeId>, call: Call<'_>) -> Result<Vec<Vec<u8>>, Failure> {
        let mut responses = Vec::new();
        for node in nodes {
            let (is_well, response) =
                (self.with(|shared, _| shared.routes.is_well(node))?, self.send(node, call));
            responses.extend(is_well.then_some(response));
        }
        Ok(join_all(responses).await.into_iter().flatten().collect())
    }

    /// Runs `question` on a thread of the router, which may be this one.
    pub async fn ask<T: Send + 'static>(
        &self,
        thread: usize,
        question: impl FnOnce(&mut Worker) -> T + Send + 'static,
    ) -> Result<T, Failure> {
        let (sender, answer) = oneshot::channel();
        self.with(|shared, _| {
            let asker = shared.thread;
            shared.crew.post(thread, move |worker| {
                let answer = question(worker);
                worker.dispatcher.crew.post(asker, move |_| _ = sender.send(answer));
            });
        })?;
        answer.await.or(Err(Failure::Gone))
    }

    pub async fn ask_all<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut Worker) -> T + Clone + Send + 'static,
    ) -> Result<Vec<T>, Failure> {
        let threads = self.with(|shared, _| shared.crew.threads())?;
        join_all((0..threads).map(|thread| self.ask(thread, question.clone()))).await.into_iter().collect()
    }

    /// Runs `question` on the thread that has the client with this id, if it exists.
    pub async fn ask_about<T: Send + 'static>(
        &self,
        id: i64,
        question: impl FnOnce(&mut Worker) -> T + Send + 'static,
    ) -> Result<T, Failure> {
        self.ask(self.with(|shared, _| shared.crew.thread_of(id))?, question).await
    }
}
