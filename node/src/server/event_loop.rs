//! The order of things on the data thread.

use std::ops::ControlFlow;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use levee_common::command::PersistenceError;
use levee_engine::persistence::{Errand, Shutdown};
use levee_engine::{Engine, Host, UnixMillis};

use super::Message;
use super::links::Links;
use super::pacer::Pacer;
use super::sockets::Sockets;
use crate::NodeError;
use crate::persistence::{Storage, StorageError};

pub struct EventLoop {
    engine: Engine,
    sockets: Sockets,
    storage: Storage,
    links: Links,
    pacer: Pacer,
    messages: Receiver<Message>,
}

impl EventLoop {
    pub fn new(engine: Engine, sockets: Sockets, storage: Storage, messages: Receiver<Message>) -> Self {
        Self { engine, sockets, storage, links: Links::default(), pacer: Pacer::new(), messages }
    }

    pub fn run(&mut self) -> Result<(), NodeError> {
        self.engine.keep_time(&mut self.sockets);
        let mailbox = self.sockets.surroundings.mailbox.clone();
        let mut is_called_off =
            |engine: &mut Engine| mailbox.stop_request().is_some() || engine.take_shutdown().is_some();
        match self.storage.load(&mut self.engine, &mut self.sockets, &mut is_called_off) {
            Err(StorageError::Interrupted) => return Ok(()),
            outcome => outcome?,
        }
        let mut turn_end = Instant::now();
        loop {
            self.sockets.wait(self.patience(turn_end), &mut self.engine)?;
            let turn_start = Instant::now();
            let flow = self.turn();
            turn_end = Instant::now();
            self.engine.stats.count_turn(turn_end - turn_start);
            if flow.is_break() {
                return Ok(());
            }
        }
    }

    fn patience(&self, now: Instant) -> Duration {
        let (engine, effects) = (&self.engine, &self.engine.store.changes.effects);
        if self.sockets.has_work() || engine.has_link_output() || effects.open_len() > 0 {
            return Duration::ZERO;
        }
        self.pacer.time_until_due(now).min(time_until(engine.next_timeout(), &self.sockets))
    }

    fn turn(&mut self) -> ControlFlow<()> {
        self.read_mail()?;
        let Self { engine, sockets, storage, .. } = self;
        let is_idle = !sockets.has_work();
        sockets.accept(engine);
        sockets.serve_ready(engine);
        if time_until(engine.next_timeout(), sockets).is_zero() {
            engine.keep_time(sockets);
        }
        let was_walking = engine.store.is_walking();
        storage.tend(engine, sockets);
        if engine.store.is_walking() && !was_walking {
            self.pacer.hurry();
        }
        self.settle();

        let Self { engine, sockets, storage, .. } = self;
        self.pacer.work_if_due(is_idle, || storage.step(engine).max(engine.maintain(sockets)));
        self.links.exchange(engine);
        self.run_errands()?;
        self.sockets.attend(&mut self.engine);
        ControlFlow::Continue(())
    }

    fn read_mail(&mut self) -> ControlFlow<()> {
        for message in self.messages.try_iter() {
            match message {
                Message::Topology(me, topology) => self.engine.set_topology(me, topology),
                Message::Link(event) => self.links.note(event, &mut self.engine),
            }
        }
        let stop = self.sockets.surroundings.mailbox.stop_request().take();
        stop.map_or(ControlFlow::Continue(()), |how| self.shut_down(how))
    }

    /// Writes the log, once for all clients, and sends the replies that were waiting for that.
    fn settle(&mut self) {
        let Self { engine, sockets, storage, .. } = self;
        storage.flush(engine);
        match storage.fault() {
            None => sockets.release(storage.safe(engine), engine),
            Some(cause) => sockets.give_up_holding(PersistenceError::Unlogged(cause.into()), engine),
        }
    }

    fn run_errands(&mut self) -> ControlFlow<()> {
        while let Some((asker, errand)) = self.engine.next_errand() {
            let Self { engine, sockets, storage, .. } = self;
            match errand {
                Errand::Save => storage.save_for(asker),
                Errand::Download => {
                    let sent = storage.send_snapshot(|| sockets.detach(engine.client_of(asker)?, engine));
                    sent.unwrap_or_else(|error| engine.answer(asker, Err(error)));
                }
                Errand::Shutdown(how) => {
                    self.shut_down(how)?;
                    self.engine.answer(asker, Err(PersistenceError::ShutdownFailed));
                }
            }
            self.storage.tend(&mut self.engine, &mut self.sockets);
        }
        ControlFlow::Continue(())
    }

    /// Breaks unless stopping would lose data.
    fn shut_down(&mut self, how: Shutdown) -> ControlFlow<()> {
        match self.storage.close(how, &mut self.engine) {
            Ok(()) => self.sockets.release(self.engine.store.changes.effects.head(), &mut self.engine),
            Err(error) if how.is_forced => tracing::error!("{error}; stopping anyway, as told"),
            Err(error) => {
                tracing::error!(
                    "{error}; not stopping, as data would be lost (SHUTDOWN FORCE or a second signal does)"
                );
                return ControlFlow::Continue(());
            }
        }
        ControlFlow::Break(())
    }
}

/// How long it is until `deadline` has passed.
fn time_until(deadline: UnixMillis, host: &impl Host) -> Duration {
    match deadline {
        UnixMillis::NEVER => Duration::MAX,
        _ => Duration::from_millis(deadline.0 as u64 + 1).saturating_sub(host.clock()),
    }
}
