//! The order of things on the data thread.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use levee_common::command::PersistenceError;
use levee_common::monitoring::Event;
use levee_engine::log::LogOffset;
use levee_engine::persistence::{Errand, Shutdown};
use levee_engine::{Backlog, Engine, Host, UnixMillis};

use super::departure::Departure;
use super::links::Links;
use super::migration::Migration;
use super::pacer::Pacer;
use super::replication::Replication;
use super::settings::{self, SettingsDesk};
use super::sockets::Sockets;
use crate::coupling::Message;
use crate::persistence::{Storage, StorageError};
use crate::{NodeError, supervision};

/// How often to look at something that gives no notice.
const POLL_INTERVAL: Duration = Duration::from_millis(2);

pub struct EventLoop {
    engine: Engine,
    sockets: Sockets,
    storage: Storage,
    /// A member's.
    replication: Option<Replication>,
    migration: Migration,
    desk: SettingsDesk,
    links: Links,
    pacer: Pacer,
    messages: Receiver<Message>,
    /// One that could not be acted on yet.
    next_message: Option<Message>,
    departure: Option<Departure>,
}

impl EventLoop {
    pub fn new(
        engine: Engine,
        sockets: Sockets,
        storage: Storage,
        replication: Option<Replication>,
        migration: Migration,
        desk: SettingsDesk,
        messages: Receiver<Message>,
    ) -> Self {
        let (links, next_message, departure) = Default::default();
        Self {
            engine,
            sockets,
            storage,
            replication,
            migration,
            desk,
            links,
            pacer: Pacer::new(),
            messages,
            next_message,
            departure,
        }
    }

    pub fn run(&mut self) -> Result<(), NodeError> {
        match self.load().and_then(|()| self.serve()) {
            Err(NodeError::Storage(StorageError::Interrupted)) => Ok(()),
            outcome => outcome,
        }
    }

    fn load(&mut self) -> Result<(), NodeError> {
        self.engine.keep_time(&mut self.sockets);
        let mailbox = self.sockets.surroundings.mailbox.clone();
        self.storage.load(&mut self.engine, &mut self.sockets, &mut |engine| {
            self.replication.iter().for_each(|replication| replication.pass_on_users(engine));
            mailbox.is_told_to_stop(engine)
        })?;
        self.replication
            .iter_mut()
            .for_each(|replication| replication.data_is_loaded(&mut self.engine, &self.storage));
        supervision::ready(&self.engine.config().process);
        Ok(())
    }

    fn serve(&mut self) -> Result<(), NodeError> {
        let (mut patience, mut last_tick) = (Duration::ZERO, Instant::now());
        loop {
            self.sockets.wait(patience, &mut self.engine)?;
            let turn_start = Instant::now();
            let flow = self.turn()?;
            let turn_end = Instant::now();
            self.engine.stats.count_turn(turn_end - turn_start);
            self.engine.note_event(Event::Turn, turn_end - turn_start);
            if flow.is_break() {
                return Ok(());
            }
            if turn_end - last_tick >= Duration::from_secs(1) {
                last_tick = turn_end;
                self.sockets.tick(&mut self.engine);
            }
            patience = self.patience(turn_end);
        }
    }

    fn patience(&self, now: Instant) -> Duration {
        let (engine, effects) = (&self.engine, &self.engine.store.changes.effects);
        let longest = match &self.replication {
            _ if self.sockets.has_work() || engine.has_link_output() || effects.open_len() > 0 => {
                return Duration::ZERO;
            }
            Some(replication) if replication.has_work(engine, &self.sockets) => return Duration::ZERO,
            _ if self.migration.is_active() && self.migration.has_work(engine) => return Duration::ZERO,
            _ if self.migration.is_active() => POLL_INTERVAL,
            Some(replication) if replication.is_taking_image() || self.departure.is_some() => POLL_INTERVAL,
            _ => Duration::MAX,
        };
        self.pacer.time_until_due(now).min(time_until(engine.next_timeout(), &self.sockets)).min(longest)
    }

    fn turn(&mut self) -> Result<ControlFlow<()>, NodeError> {
        self.read_mail()?;
        let (is_idle, is_migrating) = (!self.sockets.has_work(), self.migration.is_active());
        if is_migrating {
            self.migration.note(self.sockets.stir);
        }
        if let Some(replication) = &mut self.replication
            && replication.receive(&mut self.engine, &mut self.sockets, &mut self.storage)?
        {
            self.settle();
        }
        let Self { engine, sockets, storage, replication, .. } = self;
        sockets.accept(engine);
        sockets.serve_ready(engine);
        if time_until(engine.next_timeout(), sockets).is_zero() {
            engine.keep_time(sockets);
        }
        let was_walking = engine.store.is_walking();
        replication.iter_mut().for_each(|replication| replication.share_walk(engine, storage));
        storage.tend(engine, sockets);
        if engine.store.is_walking() && !was_walking {
            self.pacer.hurry();
        }
        self.settle();

        let Self { engine, sockets, storage, replication, migration, .. } = self;
        if let Some(replication) = replication.as_ref().filter(|_| is_migrating) {
            migration.set_copied(replication.copied(engine));
            if migration.can_step(engine) || engine.has_strays() {
                self.pacer.urge();
            }
        }
        self.pacer.work_if_due(is_idle, || {
            let moves = if is_migrating { migration.step(engine, sockets) } else { Backlog::None };
            let walk = timed(Event::SnapshotStep, engine, |engine| {
                let image = replication.as_mut().and_then(|replication| replication.step(engine));
                image.unwrap_or_else(|| storage.step(engine))
            });
            walk.max(engine.maintain(sockets)).max(moves)
        });
        if is_migrating {
            migration.exchange(engine);
        }
        self.links.exchange(engine);
        self.run_errands();
        self.desk.tend(&mut self.engine);
        self.sockets.attend(&mut self.engine);
        let flow = self.stop_if_due()?;
        self.replication
            .iter_mut()
            .for_each(|replication| replication.conclude(&mut self.engine, &mut self.storage));
        Ok(flow)
    }

    fn read_mail(&mut self) -> Result<(), NodeError> {
        let Self { engine, sockets, storage, replication: Some(replication), migration, .. } = self else {
            return Ok(());
        };
        while let Some(message) = self.next_message.take().or_else(|| self.messages.try_recv().ok()) {
            match message {
                Message::Instructions(ref instructions) if replication.is_occupied(instructions, engine) => {
                    self.next_message = Some(message);
                    break;
                }
                Message::Instructions(instructions) => {
                    settings::adopt(&instructions.topology.settings, engine, sockets);
                    replication.obey(instructions, engine, sockets, storage)?;
                    migration.assign(replication.led(), engine);
                    replication.review_log(engine, storage);
                }
                Message::Uplink(epoch, socket, control) => {
                    replication.add_uplink(epoch, socket, control, engine, sockets)
                }
                Message::Downlink(epoch, member, socket) => {
                    replication.add_downlink(epoch, member, socket, engine, sockets)
                }
                Message::PubSub(event) => self.links.note(event, engine),
                Message::Export(id, socket) => {
                    storage.flush(engine);
                    migration.add_export(id, socket, engine, sockets);
                }
                Message::Import(id, socket) => migration.add_import(id, socket, sockets),
                Message::Settled(proposer, outcome) => {
                    if let Ok((_, topology)) = &outcome {
                        engine.learn_users(topology.version, &topology.users);
                    }
                    engine.settle_proposal(proposer, outcome.map(|(deleted, _)| deleted));
                }
                Message::Renewed => {}
            }
        }
        Ok(())
    }

    /// Sends and writes the log, once for all clients, and sends the replies that no longer wait for it.
    fn settle(&mut self) {
        let copied = self.replicate();
        let Self { engine, sockets, storage, .. } = self;
        timed(Event::LogWrite, engine, |engine| storage.flush(engine));
        match storage.fault() {
            None => sockets.release(storage.safe(engine).min(copied), engine),
            Some(_) if copied < engine.store.changes.effects.head() => {}
            Some(cause) => sockets.give_up_holding(PersistenceError::Unlogged(cause.into()), engine),
        }
        engine.release_messages();
    }

    /// Returns up to where other copies let replies leave.
    #[inline]
    fn replicate(&mut self) -> LogOffset {
        match &mut self.replication {
            Some(replication) => replication.send(&mut self.engine, &self.sockets),
            None => self.engine.store.changes.effects.head(),
        }
    }

    fn run_errands(&mut self) {
        while let Some((asker, errand)) = self.engine.next_errand() {
            let Self { engine, sockets, storage, .. } = self;
            match errand {
                Errand::Save => storage.save_for(asker),
                Errand::Download => {
                    let sent = storage.send_snapshot(|| sockets.detach(engine.client_of(asker)?, engine));
                    sent.unwrap_or_else(|error| engine.answer(asker, Err(error)));
                }
                Errand::Shutdown(how) => Departure::begin(&mut self.departure, how).askers.push(asker),
            }
            self.storage.tend(&mut self.engine, &mut self.sockets);
        }
    }

    fn stop_if_due(&mut self) -> Result<ControlFlow<()>, NodeError> {
        if let Some(how) = self.sockets.surroundings.mailbox.stop_request().take() {
            Departure::begin(&mut self.departure, how);
        }
        let Self { engine, replication, .. } = self;
        let departure = self.departure.take_if(|departure| {
            replication
                .as_ref()
                .is_none_or(|replication| departure.is_due(replication.is_needed(engine), engine))
        });
        replication.iter_mut().for_each(|replication| replication.is_leaving = self.departure.is_some());
        let Some(Departure { how, askers, .. }) = departure else { return Ok(Continue(())) };
        if let Some(replication) = replication {
            replication.catch_up(engine, &self.sockets)?;
            replication.make_way(engine);
        }
        if self.shut_down(how).is_break() {
            return Ok(Break(()));
        }
        askers.into_iter().for_each(|asker| self.engine.answer(asker, Err(PersistenceError::ShutdownFailed)));
        self.sockets.attend(&mut self.engine);
        Ok(Continue(()))
    }

    /// Breaks unless stopping would lose data.
    fn shut_down(&mut self, how: Shutdown) -> ControlFlow<()> {
        let copied = self.replicate();
        match self.storage.close(how, &mut self.engine) {
            Ok(()) => self.sockets.release(copied, &mut self.engine),
            Err(error) if how.is_forced => tracing::error!("{error}; stopping anyway, as told"),
            Err(error) => {
                tracing::error!(
                    "{error}; not stopping, as data would be lost (SHUTDOWN FORCE or a second signal does)"
                );
                return Continue(());
            }
        }
        supervision::stopping(&self.engine.config().process);
        Break(())
    }
}

#[inline]
fn timed<T>(event: Event, engine: &mut Engine, work: impl FnOnce(&mut Engine) -> T) -> T {
    let start = engine.keeps_spikes().then(Instant::now);
    let outcome = work(engine);
    start.inspect(|start| engine.note_event(event, start.elapsed()));
    outcome
}

/// How long it is until `deadline` has passed.
fn time_until(deadline: UnixMillis, host: &impl Host) -> Duration {
    match deadline {
        UnixMillis::NEVER => Duration::MAX,
        _ => Duration::from_millis(deadline.0 as u64 + 1).saturating_sub(host.clock()),
    }
}
