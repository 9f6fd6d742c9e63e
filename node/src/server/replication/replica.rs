//! Following a master: writing its log, acknowledging that, applying it, and starting over from an image.

use std::time::Duration;

use levee_engine::replication::Uplink;
use levee_engine::{Engine, Host};
use levee_membership::shard::{Fitness, Integrity};

use super::Replication;
use super::intake::{Intake, Opening};
use super::wire::{Acknowledgement, LinkError};
use crate::persistence::{Storage, StorageError};
use crate::server::sockets::{Sockets, Stir};
use crate::{NodeError, coupling};

/// Each try costs the master a walk.
const IMAGE_RETRY: Duration = Duration::from_secs(10);

impl Replication {
    #[inline]
    pub(super) fn follow(
        &mut self,
        stir: Stir,
        engine: &mut Engine,
        sockets: &mut Sockets,
        storage: &mut Storage,
    ) -> Result<(), NodeError> {
        if let Some(mut intake) = self.intake.take() {
            intake.wire.note(stir);
            let outcome = self.take_in(&mut intake, engine, storage);
            engine.replication.uplink = intake.state();
            self.intake = Some(intake);
            outcome.unwrap_or_else(|error| self.lose_master(&error, engine));
        }
        // The master has its answer already, and works on while this copy does.
        self.applier.apply_some(engine, sockets.clock().into())?;
        engine.serve_changes(sockets);
        self.tend_image(engine, sockets, storage)
    }

    /// Brings the data up to the log's head, which must precede anything but following.
    pub fn catch_up(&mut self, engine: &mut Engine, sockets: &Sockets) -> Result<(), NodeError> {
        Ok(self.applier.apply_all(engine, sockets.clock().into())?)
    }

    /// A snapshot that the disk is slow to take holds this copy's writers back, and the master is the only one.
    #[inline]
    pub(super) fn has_room(&self, engine: &Engine) -> bool {
        !engine.is_congested() && !self.applier.is_full(engine)
    }

    #[inline]
    fn take_in(
        &mut self,
        intake: &mut Intake,
        engine: &mut Engine,
        storage: &mut Storage,
    ) -> Result<(), LinkError> {
        if self.has_room(engine) {
            match intake.receive(&mut self.image, storage, engine)? {
                Some(Opening::Continue(head)) => self.integrity.meet_master_at(head),
                Some(Opening::Image) => self.integrity = Integrity::Doubtful,
                None => {}
            }
        }
        self.applier.expect_records(engine);
        let adopted = intake.adopt(engine);
        storage.is_whole = self.integrity == Integrity::Whole;
        storage.flush(engine);
        if let Some(cause) = storage.fault() {
            return Err(std::io::Error::other(cause).into());
        }
        adopted.and(self.acknowledge(intake, engine, storage))
    }

    #[inline]
    fn acknowledge(
        &mut self,
        intake: &mut Intake,
        engine: &Engine,
        storage: &Storage,
    ) -> Result<(), LinkError> {
        self.coupling.gauges.set_position(engine.store.changes.effects.position());
        let written = storage.safe(engine);
        self.integrity.reach(written);
        intake.acknowledge(Acknowledgement { written, synced: engine.persistence.synced })
    }

    /// Tells the master of a sync that has ended during this turn.
    #[inline]
    pub(super) fn acknowledge_syncs(&mut self, engine: &mut Engine, storage: &Storage) {
        if let Some(mut intake) = self.intake.take_if(|_| storage.fault().is_none()) {
            let outcome = self.acknowledge(&mut intake, engine, storage);
            self.intake = Some(intake);
            outcome.unwrap_or_else(|error| self.lose_master(&error, engine));
        }
    }

    pub(super) fn lose_master(&mut self, error: &LinkError, engine: &mut Engine) {
        if self.intake.is_some() {
            tracing::info!("the link to the master has ended: {error}");
        }
        self.drop_uplink(engine);
    }

    pub(super) fn drop_uplink(&mut self, engine: &mut Engine) {
        self.intake.take().into_iter().for_each(Intake::close);
        self.image.iter_mut().for_each(|image| image.abandon());
        engine.replication.uplink = Uplink::Down;
    }

    /// An image that has reached the disk has replaced the old data there, so it is loaded whatever else happens.
    fn tend_image(
        &mut self,
        engine: &mut Engine,
        sockets: &mut Sockets,
        storage: &mut Storage,
    ) -> Result<(), NodeError> {
        let Some(outcome) = self.image.as_mut().and_then(|image| image.outcome()) else { return Ok(()) };
        let image = self.image.take().expect("it has just answered");
        if let Err(error) = outcome {
            if !matches!(error, StorageError::Interrupted) {
                tracing::error!("cannot keep the master's copy: {error}");
                self.next_uplink = coupling::now() + IMAGE_RETRY;
            }
            self.drop_uplink(engine);
            return Ok(());
        }
        self.report(Fitness::Loading, engine);
        self.catch_up(engine, sockets)?;
        let (mailbox, intake) = (sockets.surroundings.mailbox.clone(), &mut self.intake);
        storage.load_image(image, engine, sockets, &mut |engine| {
            intake.take_if(|intake| intake.spool().is_err()).into_iter().for_each(Intake::close);
            mailbox.is_told_to_stop(engine)
        })?;
        self.integrity = Integrity::Whole;
        self.coupling.gauges.set_position(engine.store.changes.effects.position());
        match &mut self.intake {
            Some(intake) => intake.image_is_loaded(),
            None => self.drop_uplink(engine),
        }
        Ok(())
    }
}
